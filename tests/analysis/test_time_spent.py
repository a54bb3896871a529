"""`run.time_spent` for runs whose every time is chosen."""

import numpy as np
import pytest

import torsh_widget as tw
from torsh_widget.history.storage.table import Table
from torsh_widget.protocol.content import Goodbye, Heartbeat
from torsh_widget.protocol.time_use import TimeUse
from torsh_widget.run.state import RunState
from torsh_widget.run.time_spent import time_spent_of, time_spent_series
from torsh_widget.sources.sink import Sink

from ..findings.jobs import feed, state_of
from ..streams import EPOCH, Script

STEP = {"batch_time_ms": 1000, "data_time_ms": 100, "communication_time_ms": 200, "backward_time_ms": 500}


class Attempt(Script):
    def __init__(self, rank=0, world=1, attempt=0, *, at=0):
        super().__init__(rank, world, attempt, started=EPOCH + at)

    def steps(self, first, count, *, at, **times):
        """Steps of a second each, of which the first begins `at`."""
        steps = np.arange(count)
        return self.rows(first + steps, at + 1 + steps, measured=True, loss=1.0, **(STEP | times))

    def tell(self, **use):
        return self._add(time_use=TimeUse(is_watched=True, **use))

    def beat(self, at, **fields):
        return self._add(pulse=Heartbeat(EPOCH + at, system={"memory_mb": 1.0}, **fields))

    def end(self, at, **fields):
        return self.beat(at, **fields)._add(goodbye=Goodbye(EPOCH + at))


def spent(*scripts):
    return pytest.approx(time_spent_series(state_of(scripts)).to_dict(), abs=1e-3)


def of_steps(count):
    return {"training": 0.7 * count, "waiting for data": 0.1 * count, "waiting for ranks": 0.2 * count}


def test_attempts_add_up_with_downtime_and_steps_done_twice(tmp_path):
    killed = Attempt().steps(0, 50, at=10).tell(activities={"checkpoints": 4.0}).beat(66)
    resumed = Attempt(attempt=1, at=100).steps(30, 70, at=105).end(175)
    for script in (killed, resumed):
        script.write(tmp_path / "job")
    whole = tw.load("job", dir=tmp_path).time_spent
    expected = {"start-up": 15, **of_steps(100), "checkpoints": 4, "downtime": 34, "steps done twice": 20}
    assert whole.to_dict() == pytest.approx(expected | {"other": 2})
    assert (list(whole.index), whole.sum()) == ([*expected, "other"], pytest.approx(175))
    alone = tw.load("job", dir=tmp_path, attempt=0).time_spent
    assert alone.to_dict() == pytest.approx({"start-up": 10, **of_steps(50), "checkpoints": 4, "other": 2})


def test_a_job_that_is_killed_after_its_last_heartbeat_keeps_its_steps():
    assert spent(Attempt().beat(5).steps(0, 10, at=2)) == {"start-up": 2, **of_steps(10)}


@pytest.mark.parametrize(("phase", "part"), [("wait", "waiting for ranks"), ("rollout", "rollout")])
def test_the_phase_that_a_job_stands_in_counts(phase, part):
    expected = of_steps(10)
    expected[part] = expected.get(part, 0) + 30
    assert spent(Attempt().steps(0, 10, at=0).beat(40, phase=phase, idle=30)) == expected


def test_a_job_with_no_step_yet_is_starting_up():
    assert spent(Attempt().beat(20, phase="data", idle=5)) == {"start-up": 20}


def test_a_phase_keeps_its_name_and_ours_gives_way():
    phases = {"training_time_ms": 100, "other_time_ms": 50, "batch_phase_time_ms": 25}
    script = Attempt().steps(0, 10, at=0, computation_time_ms=525, **phases).end(12)
    ours = {"training (outside the phase)": 5.25, "other (outside the phase)": 2}
    assert spent(script) == of_steps(10) | ours | {"training": 1, "other": 0.5, "batch": 0.25}


def test_a_phase_between_steps_is_counted_once_with_the_totals_or_without():
    def script():
        rows = Attempt().steps(0, 10, at=3, computation_time_ms=700)
        return rows.rows([4], [8], measured=True, evaluate_time_ms=6000)

    assert spent(script().end(19)) == {"start-up": 3, **of_steps(10), "evaluate": 6}
    told = script().tell(phases={"evaluate": 8.0}, early_phases={"evaluate": 2.0}).end(19)
    assert spent(told) == {"start-up": 1, **of_steps(10), "evaluate": 8}


def test_waiting_for_one_ranks_checkpoint_is_checkpoints():
    saver = Attempt(0, 2).steps(0, 10, at=0).tell(activities={"checkpoints": 5.0}).end(15)
    waiter = Attempt(1, 2).steps(0, 10, at=0, batch_time_ms=1500, communication_time_ms=700).end(15)
    assert spent(saver, waiter) == of_steps(10) | {"checkpoints": 5}


def test_a_row_at_every_tenth_step_stands_for_ten_but_not_one_that_counts_tokens():
    ends = np.arange(1, 11) * 10
    sparse = Attempt().rows([0], [0], loss=1.0).rows(ends, ends, measured=True, batch_time_ms=1000)
    assert spent(sparse.end(100)) == {"training": 100}
    tokens = Attempt().rows(4096 * ends, ends, measured=True, batch_time_ms=1000)
    assert spent(tokens.end(100)) == {"start-up": 9, "training": 10, "other": 81}


@pytest.mark.parametrize("stated", [5000, np.nan, np.inf, -5])
def test_times_that_cannot_be_true_still_add_up(stated):
    seconds = time_spent_series(state_of([Attempt().steps(0, 10, at=0, batch_time_ms=stated).end(10)]))
    assert seconds.sum() == pytest.approx(10)
    assert (seconds > 0).all()


def test_an_evaluation_beside_the_training_adds_no_time():
    training = Attempt().steps(0, 20, at=0).rows([0], [1], loss=1.0).end(20)
    evaluation = Attempt(attempt=1, at=5).rows([3], [8], test_accuracy=0.5).end(9)
    assert spent(training, evaluation) == of_steps(20)


def test_hosts_whose_clocks_disagree_add_no_time():
    late = Attempt(1, 2, at=500)
    scripts = Attempt(0, 2).steps(0, 10, at=0).end(10), late.steps(0, 10, at=500).end(510)
    state = state_of(scripts)
    state.history.streams[late.journal.stream].hello.host = "elsewhere"
    assert time_spent_series(state).to_dict() == pytest.approx(of_steps(10))


def test_another_tools_log_has_only_what_it_measured(tmp_path):
    (timed := tmp_path / "timed.csv").write_text(
        "step,timestamp,loss\n" + "".join(f"{step},{EPOCH + step},1.0\n" for step in range(11))
    )
    assert tw.load(timed).time_spent.to_dict() == {"other": 10}
    (bare := tmp_path / "bare.csv").write_text("step,loss\n0,1.0\n1,0.5\n")
    assert tw.load(bare).time_spent.empty


@pytest.mark.parametrize("seed", range(3))
def test_any_order_of_arrival_gives_the_loaded_answer(seed):
    random, scripts = np.random.default_rng(seed), []
    for attempt, rank in np.ndindex(2, 2):
        scripts.append(script := Attempt(rank, 2, attempt, at=100 * attempt))
        for first in range(0, 60, 5):
            script.steps(40 * attempt + first, 5, at=100 * attempt + 3 + first, data_time_ms=random.random(5))
            script.tell(activities={"validation": first / 10})
        script.end(100 * attempt + 70)
    frames = [(at + 6 * random.random(), one) for s in scripts for at, one in enumerate(s.frames)]
    live = RunState(Sink("job"))
    for _, frame in sorted(frames):
        time_spent_series(feed(live, [frame]))
    assert time_spent_series(live).to_dict() == time_spent_series(state_of(scripts)).to_dict()


def test_a_refresh_reads_only_the_new_steps_of_a_few_ranks(monkeypatch):
    scripts = [Attempt(rank, 64).steps(0, 5000, at=0) for rank in range(64)]
    state = state_of(scripts)
    assert time_spent_of(state).is_sampled
    feed(state, [script.steps(5000, 10, at=5000).frames[-1] for script in scripts])
    rows, read = [], Table.read

    def counted(*arguments):
        parts = list(read(*arguments))
        rows.extend(len(points.steps) for points, _ in parts)
        return parts

    monkeypatch.setattr(Table, "read", counted)
    assert time_spent_series(state).to_dict() == pytest.approx(of_steps(5010))
    assert 0 < sum(rows) < 1000


@pytest.mark.parametrize(("first", "is_killed", "downtime"), [(0, False, 0), (0, True, 90), (10, False, 90)])
def test_a_finished_job_is_not_down_until_it_is_run_anew(first, is_killed, downtime):
    earlier = Attempt().steps(0, 10, at=0)
    scripts = earlier.beat(10) if is_killed else earlier.end(10), Attempt(attempt=1, at=100)
    scripts[1].steps(first, 10, at=100).end(110)
    seconds = time_spent_series(state_of(scripts))
    assert (seconds.get("downtime", 0), seconds.sum()) == pytest.approx((downtime, 20 + downtime))
