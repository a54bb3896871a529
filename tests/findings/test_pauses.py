"""Rare stalls get one finding with their cause, their rank and their cost."""

import gc
import math
import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from IPython.core.events import EventManager, available_events
from torch.utils.data import DataLoader, IterableDataset

import torsh_widget as tw
from torsh_widget.analysis import timing
from torsh_widget.analysis.rules.pauses import Pauses
from torsh_widget.dashboard.choices import Choices
from torsh_widget.dashboard.panels.phases import phases
from torsh_widget.dashboard.panels.time_spent import time_spent as time_bar
from torsh_widget.dashboard.scene import Scene
from torsh_widget.history.points import NO_POINTS
from torsh_widget.run.state import RunState
from torsh_widget.run.time_spent import time_spent_series
from torsh_widget.sources.sink import Sink

from ..frameworks.launching import TORCHRUN, Launch
from ..versions import needs_torch
from .jobs import Job, ScriptOnHost, alarms, brief, feed, state_of
from .pause_jobs import SlowGarbage, SlowToSave, line_of, watched

OF_SPEED = ("pauses", "straggler", "imbalance", "input_bound", "slowdown")


class StalledJob(Job):
    """Its rows have the times at which its steps ended."""

    def __init__(self, *shape, **options):
        super().__init__(*shape, **options)
        self.stalls = {}

    def stall(self, metric, where, milliseconds, phase="forward"):
        self.phases[phase][where] += milliseconds
        self.stalls.setdefault(metric, np.zeros(self.shape))[where] += milliseconds
        return self

    def scripts(self, starts=(0,), *, ended=True):
        edges, ends = [*starts, len(self.steps)], self.step_ms.cumsum() / 1000
        columns, scripts = self.columns(), []
        for rank, host in enumerate(self.hosts):
            scripts.append(script := ScriptOnHost(host, rank, len(self.hosts), self.attempt))
            for rows in map(np.arange, edges, edges[1:]):
                values = {name: table[rows, rank] for name, table in columns.items()}
                script.rows(self.steps[rows], ends[rows], measured=True, **values)
                for name, table in self.stalls.items():
                    if len(hit := rows[table[rows, rank] > 0]):
                        script.rows(self.steps[hit], ends[hit], measured=True, **{name: table[hit, rank]})
            script.goodbye()
        return scripts


def of_speed(run):
    return [finding for finding in alarms(run.findings) if finding.kind in OF_SPEED]


def pauses(name):
    return [finding for finding in tw.load(name).findings if finding.kind == "pauses"]


@pytest.mark.parametrize("every", [1, 2, 5, 40])
def test_collection_on_one_rank_is_one_finding_however_often_it_comes(every):
    job = StalledJob(4, 400).stall("gc_pause_ms", np.s_[::every, 2], 50 * every + 20)
    (finding,) = job.findings()
    assert (finding.kind, finding.ranks) == ("pauses", (2,))
    assert finding.speedup == pytest.approx(job.step_ms.sum() / StalledJob(4, 400).step_ms.sum(), rel=0.07)
    assert finding.message.startswith("Garbage collection stalled rank 2 in steps 0–")


def test_collection_that_moves_from_rank_to_rank_is_no_imbalance():
    job = StalledJob(4, 300).stall("gc_pause_ms", (np.arange(300), np.arange(300) % 4), 80)
    assert brief(job.findings()) == [("pauses", (), None)]


def test_a_loader_that_starts_anew_is_no_slow_input_unless_it_is_slow_too():
    job = StalledJob(2, 300).stall("loader_pause_ms", np.s_[::8], 400, "data")
    assert brief(job.findings()) == [("pauses", (), "data")]
    job.phases["data"] += 40
    assert sorted(finding.kind for finding in job.findings()) == ["input_bound", "pauses"]


@pytest.mark.parametrize("slow_rank", [1, 2])
def test_a_straggler_beside_the_stalls_stays(slow_rank):
    job = StalledJob(4, 300).stall("gc_pause_ms", np.s_[::5, 2], 400)
    job.phases["forward"][:, slow_rank] += 25
    assert {(f.kind, f.ranks) for f in job.findings()} == {("pauses", (2,)), ("straggler", (slow_rank,))}


def test_ranks_that_collect_at_nearby_steps_are_one_finding():
    steps = np.arange(8)[:, None] + np.arange(0, 3000, 300)
    job = StalledJob(8, 3000).stall("gc_pause_ms", (steps, np.arange(8)[:, None]), 300)
    (finding,) = job.findings()
    assert (finding.kind, finding.first_step, finding.last_step) == ("pauses", 0, 2707)


def test_stalls_that_begin_late_are_not_thinned_by_the_healthy_past():
    job = StalledJob(2, 20_000).stall("gc_pause_ms", np.s_[:19_000:500, 0], 100)
    (finding,) = job.stall("gc_pause_ms", np.s_[19_000::20, 0], 1000).findings()
    assert (finding.first_step, finding.last_step) == (19_000, 19_980)
    assert finding.speedup == pytest.approx(2, rel=0.05)


@pytest.mark.parametrize("seed", range(5))
def test_cheap_stalls_that_come_at_random_raise_no_warning(seed):
    job = StalledJob(4, 20_000, seed=seed)
    assert alarms(job.stall("gc_pause_ms", job.random.random(job.shape) < 0.003, 150).findings()) == []


def test_the_thresholds_decide():
    state = state_of(StalledJob(2, 2000).stall("checkpoint_pause_ms", np.s_[::50], 150).scripts())
    assert state.findings() == []
    for changes, count in (({}, 1), ({"pause_ms": 200}, 0), ({"pause_share": math.inf}, 0)):
        state.thresholds = tw.Thresholds(**{"pause_share": 0.03, **changes})
        assert len(state.findings()) == count


@pytest.mark.parametrize("seed", range(3))
def test_any_order_of_arrival_gives_the_loaded_findings(seed):
    job = StalledJob(3, 900, seed=seed).stall("gc_pause_ms", np.s_[100:300:4, 1], 200)
    job.stall("gc_pause_ms", np.s_[700::9, 2], 300).stall("compile_pause_ms", np.s_[400:420:3], 2000)
    scripts = job.scripts([0, *sorted(job.random.choice(np.arange(1, 900), 12, replace=False))])
    frames = [(at + 4 * job.random.random(), one) for s in scripts for at, one in enumerate(s.frames)]
    live = RunState(Sink("job"))
    live._sink.freeze()
    for _, frame in sorted(frames):
        feed(live, [frame]).findings()
    assert live.findings() == state_of(scripts).findings()
    assert [(f.kind, f.ranks) for f in live.findings()] == [("pauses", ranks) for ranks in ((1,), (), (2,))]


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    launch = Launch(tmp_path_factory.mktemp("pauses"), "tests.findings.pause_jobs", launcher=TORCHRUN)
    assert launch.code == 0, launch.output
    return launch


@pytest.mark.slow
def test_real_collection_is_blamed_on_its_rank_and_line(ranks):
    (finding,) = of_speed(ranks.run("collection"))
    assert (finding.kind, finding.ranks, finding.where) == (
        "pauses",
        (1,),
        line_of("collects") + "collection",
    )
    assert finding.where in finding.message
    assert finding.speedup > 1.3
    seconds = ranks.run("collection").time_spent
    assert seconds["garbage collection"] > 0.9 * 22 * 0.15 > 3 * seconds.get("waiting for data", 0)


@pytest.mark.slow
def test_automatic_collection_blames_no_line_and_hides_no_straggler(ranks):
    found = {finding.kind: finding for finding in of_speed(ranks.run("beside"))}
    assert {kind: one.ranks for kind, one in found.items()} == {"pauses": (1,), "straggler": (0,)}
    assert found["pauses"].where is None


@pytest.mark.slow
def test_one_ranks_checkpoints_are_the_whole_jobs_time(ranks):
    run = ranks.run("checkpoints")
    (finding,) = of_speed(run)
    assert (finding.kind, finding.ranks, finding.where) == ("pauses", (0,), line_of("saves") + "checkpoints")
    assert run.time_spent["checkpoints"] > 0.9 * 20 * 0.15 > run.time_spent["waiting for ranks"]


@pytest.mark.slow
def test_ranks_that_collect_in_turn_cost_the_job_every_collection(ranks):
    run = ranks.run("staggered")
    (finding,) = of_speed(run)
    assert finding.message.endswith("on all ranks at once.")
    assert run.time_spent["garbage collection"] > 0.9 * 8 * 0.3


@pytest.mark.slow
def test_one_ranks_upload_is_a_pause_with_its_line_and_its_validation_is_none(ranks):
    (finding,) = of_speed(ranks.run("upload"))
    assert (finding.kind, finding.ranks, finding.where) == ("pauses", (0,), line_of("uploads") + "alone")
    assert finding.message.startswith("Something between steps stalled rank 0")
    assert "pauses" not in [finding.kind for finding in ranks.run("validation").findings]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["checkpoints", "upload", "validation"])
def test_the_rank_that_works_between_steps_is_the_slowest_and_has_that_in_its_bar(ranks, name):
    state = ranks.run(name)._state
    slowest = timing.own_means(state.history, 0, 200)[2]
    assert slowest[0] > max(2 * slowest[1], 0.15)
    content = phases(Scene([state], Choices()))
    assert [label for label, _ in content.legend][-2:] == ["between steps", "wait"]
    first, second = (sum(bar["values"][:-1]) for bar in content.data)
    assert first > second
    assert [one.coverage for one in state.judgement().checks if "straggler" in one.kinds] == ["left out"]


@pytest.mark.slow
def test_a_phase_for_checkpoints_is_named_with_no_watch():
    with tw.Publisher("phase") as pub:
        for step in pub.batches(range(40)):
            time.sleep(0.005)
            with pub.phase("checkpoint"):
                time.sleep(0.3 if step % 10 == 5 else 0)
    (finding,) = pauses("phase")
    assert finding.phase == "checkpoint"
    assert finding.message.startswith("Saving checkpoints stalled the job in steps 5–35 (4 times")
    assert finding.where.startswith(__file__)


@pytest.mark.slow
def test_collection_is_found_in_a_job_that_only_logs():
    callbacks = gc.callbacks.copy()
    with tw.Publisher("logs") as pub:
        for step in range(40):
            pub.log(loss=1 / (1 + step))
            time.sleep(0.005)
            if step % 10 == 5:
                SlowGarbage(0.3)
                gc.collect(1)
    stalled = tw.load("logs").series("gc_pause_ms")
    assert list(stalled[stalled > 290].index) == [5, 15, 25, 35]
    assert len(pauses("logs")) == 1
    assert tw.load("logs").time_spent["garbage collection"] > 1.2
    assert set(gc.callbacks) <= set(callbacks)


INTERRUPTED_WHILE_COLLECTING = """
import _thread, gc, signal, torsh_widget as tw
signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background inherits none
class Cycle: ...
heap = [[] for _ in range(200_000)]
with tw.Publisher("interrupted"):
    gc.collect()
    cycle = Cycle()
    cycle.itself = cycle
    # This trips the signal during the collection, and runs no Python code that could handle it.
    Cycle.__del__ = _thread.interrupt_main
    del cycle
    try:
        gc.collect()
        print("lost")
    except KeyboardInterrupt:
        print("interrupted")
    gc.collect()
"""


def test_a_short_collection_runs_no_python_code(monkeypatch):
    monkeypatch.setattr("torsh_widget.worker.health.garbage._SHORTEST", 60.0)
    called = []
    with tw.Publisher("short"):
        gc.collect()
        sys.setprofile(
            lambda frame, event, _: called.append(frame.f_code.co_filename) if event == "call" else None
        )
        gc.collect(0)
        sys.setprofile(None)
    assert [path for path in called if "torsh_widget" in path] == []


@pytest.mark.slow
def test_ctrl_c_during_a_collection_is_not_lost():
    job = subprocess.run([sys.executable, "-c", INTERRUPTED_WHILE_COLLECTING], capture_output=True, text=True)
    assert (job.stdout, job.stderr) == ("interrupted\n", "")


class Stream(IterableDataset):
    def __init__(self, at_start, each):
        self.at_start, self.each = at_start, each

    def __iter__(self):
        time.sleep(self.at_start)
        for _ in range(5):
            time.sleep(self.each)
            yield torch.randn(8, 4)


@pytest.mark.slow
@pytest.mark.parametrize("wraps", [False, True])
def test_a_loader_that_is_slow_to_start_is_named(wraps):
    loader = DataLoader(Stream(0.3, 0), batch_size=None)
    with watched("starts") as (pub, _, update):
        for _ in range(6):
            for batch in pub.batches(loader) if wraps else loader:
                update(0.005, batch)
    (finding,) = of_speed(run := tw.load("starts"))
    assert (finding.kind, finding.phase) == ("pauses", "data")
    assert finding.where.startswith(__file__)
    assert "persistent_workers" not in finding.message
    assert list(run.series("loader_pause_ms").index) == [4, 9, 14, 19, 24]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("persists", [False, True])
def test_only_a_loader_that_restarts_its_workers_is_told_to_keep_them(persists):
    loader = DataLoader(Stream(0.4, 0), batch_size=None, num_workers=1, persistent_workers=persists)
    with watched("workers") as (pub, _, update):
        for _ in range(5):
            for batch in pub.batches(loader):
                update(0.005, batch)
    del loader
    assert ("persistent_workers=True" in pauses("workers")[0].message) != persists


@pytest.mark.slow
def test_a_loader_that_is_slow_throughout_is_not():
    with watched("slow") as (_, _, update):
        for _ in range(8):
            for batch in DataLoader(Stream(0, 0.1), batch_size=None):
                update(0, batch)
    assert [finding.kind for finding in of_speed(tw.load("slow"))] == ["input_bound"]


@pytest.mark.slow
@needs_torch("2.3", "callbacks in its compiler")
def test_recompilation_is_a_pause_and_the_first_compilation_is_start_up():
    def backend(graph, inputs):
        time.sleep(0.3)
        return graph

    torch.compiler.reset()
    model = torch.compile(torch.nn.Sequential(torch.nn.Linear(4, 1)), backend=backend, dynamic=False)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    with tw.Publisher("compiles") as pub:
        tw.watch(pub, model, optimizer)
        for step in range(30):
            optimizer.zero_grad()
            model(torch.randn(2 + step // 5, 4)).sum().backward()
            optimizer.step()
    run, (finding,) = tw.load("compiles"), pauses("compiles")
    assert finding.message.startswith("Recompilation stalled the job in steps 5–25 (5 times")
    assert finding.where.startswith(__file__)
    assert run.time_spent["start-up"] > 0.3
    assert run.time_spent["recompilation"] > 1.5
    assert run.time_spent["training"] < run.series("batch_time_ms").sum() / 1000 - 1.8
    assert not torch._dynamo.callback_handler.start_callbacks


@pytest.mark.slow
@pytest.mark.parametrize("stance", ["default", "fail_on_recompile"])
@needs_torch("2.6", "set_stance")
def test_a_collection_within_compiled_code_is_not_compiled(stance, monkeypatch):
    monkeypatch.setattr("torsh_widget.worker.health.garbage._SHORTEST", 0)
    torch.compiler.reset()
    double, usual = torch.compile(lambda x: 2 * x, backend="eager", fullgraph=True), gc.get_threshold()
    double(torch.ones(1))
    with tw.Publisher("compiled") as pub, torch.compiler.set_stance(stance):
        pub.log(loss=1.0)
        gc.set_threshold(1, 1000, 1000)
        try:
            assert sum(double(torch.ones(1)) for _ in range(20)) == 40
        finally:
            gc.set_threshold(*usual)


@pytest.mark.filterwarnings("ignore:.*torch.distributed is", "ignore:.*existing checkpoint")
@pytest.mark.parametrize("saver", ["safetensors", "distributed"])
def test_other_ways_to_save_are_checkpoints(saver, tmp_path):
    from safetensors.torch import save_file
    from torch.distributed import checkpoint

    with watched(saver) as (_, model, update):
        update()
        weights = {"large": torch.zeros(1 << 22)}
        if saver == "safetensors":
            save_file(model.state_dict() | weights, tmp_path / "model")
        else:
            checkpoint.save(
                weights | {"rest": SlowToSave(0.01)},
                storage_writer=checkpoint.FileSystemWriter(tmp_path / "model"),
                no_dist=True,
            )
        update()
    assert tw.load(saver).time_spent["checkpoints"] > 0


def coverage_of_pauses(name):
    return next(one.coverage for one in tw.load(name)._state.judgement().checks if one.kinds == ("pauses",))


@pytest.mark.slow
def test_stalls_of_unknown_cause_get_no_cause_and_no_all_clear():
    with watched("unknown") as (_, _, update):
        for step in range(40):
            update(0.4 if step % 10 == 5 else 0.002)
    assert pauses("unknown") == []
    assert coverage_of_pauses("unknown") == "left out"


def evaluate(model):
    until = time.monotonic() + 0.35
    while time.monotonic() < until:
        model(torch.zeros(512, 4))


@pytest.mark.slow
@pytest.mark.parametrize("work", ["upload", "unsampled", "rollout", "another model", "logged"])
def test_time_between_steps_is_a_pause_unless_it_may_be_work_and_never_gets_an_all_clear(work, monkeypatch):
    monkeypatch.setenv("TORSH_WIDGET_PROFILE", "0" if work == "unsampled" else "1")
    with watched("between") as (pub, model, update):
        for _ in range(5):
            for _ in range(8):
                update(0.002)
            model.state_dict()
            if work == "another model":
                evaluate(torch.nn.Sequential(torch.nn.Linear(4, 512), torch.nn.Linear(512, 1)))
            else:
                time.sleep(0.35)
            pub.log({{"rollout": "reward", "logged": "val_loss"}.get(work, "loss"): 1.0})
    assert [finding.where.startswith(__file__) for finding in pauses("between")] == [True] * (
        work == "upload"
    )
    assert coverage_of_pauses("between") == "left out"


@pytest.mark.slow
def test_a_pause_between_cells_is_no_part_of_a_findings_share(monkeypatch):
    shell = SimpleNamespace(events=EventManager(None, available_events))
    monkeypatch.setattr("torsh_widget.worker.health.pauses.current_shell", lambda: shell)
    with watched("cells") as (_, _, update):
        for _ in range(2):
            shell.events.trigger("pre_run_cell", None)
            for _ in range(3):
                update(0.1)
                SlowGarbage(0.3)
                gc.collect(1)
            update(0)
            shell.events.trigger("post_run_cell", None)
            time.sleep(1.5)
    (finding,) = pauses("cells")
    assert finding.speedup > 2.2  # it is 4, and would be 1.75 with the pause
    assert ", of which it ran " in time_bar(Scene([tw.load("cells")._state], Choices())).note


def test_the_runs_thresholds_say_what_trouble_remains_without_the_stalls():
    job = StalledJob(4, 300).stall("gc_pause_ms", np.s_[::2, 2], 400)
    job.phases["forward"][:, 2] += 25
    state = state_of(job.scripts())
    assert {finding.kind for finding in state.findings()} == {"pauses", "straggler"}
    state.thresholds = tw.Thresholds(straggler_ms=40)
    assert {finding.kind for finding in state.findings()} == {"pauses"}


def test_a_toy_jobs_checkpoints_and_epochs_raise_no_warning(tmp_path):
    with watched("toy") as (_, model, update):
        for _ in range(8):
            for batch in DataLoader(Stream(0.02, 0), batch_size=None):
                update(0, batch)
            torch.save([model.state_dict(), SlowToSave(0.055)], tmp_path / "model.pt")
    assert pauses("toy") == []
    assert coverage_of_pauses("toy") == "checked"
    assert "checkpoint_pause_ms" not in tw.load("toy").metrics


def test_saved_summaries_give_the_same_findings_and_time_without_reading_the_steps(monkeypatch):
    scripts = StalledJob(2, 2000).stall("gc_pause_ms", np.s_[:1000:5, 1], 200).scripts()
    first, second = state_of(scripts), state_of(scripts)
    expected = first.findings(), time_spent_series(first).to_dict()
    second.history.summaries.restore(first.history.summaries.saved())
    monkeypatch.delattr(Pauses, "_with_stalls")
    monkeypatch.delattr("torsh_widget.analysis.step_sums.attempt_span")
    monkeypatch.setattr("torsh_widget.analysis.rank_time.row_before", lambda *_: NO_POINTS)
    assert (second.findings(), time_spent_series(second).to_dict()) == expected
    assert expected[0]
