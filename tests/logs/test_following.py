import json
import os
from itertools import permutations

import pytest
from hypothesis import given, settings, strategies as st

import torsh_widget as tw
from torsh_widget.run.run import Run
from torsh_widget.run.state import RunState
from torsh_widget.sources.files import follower as log_follower
from torsh_widget.sources.files.follower import LogFollower
from torsh_widget.sources.files.log import Log
from torsh_widget.sources.sink import Sink

from ..waiting import wait_until
from .reading import logged, values_in


def append(path, data):
    with path.open("ab") as file:
        file.write(data.encode() if isinstance(data, str) else data)


def follower(path):
    """A run, and a function that makes it look at its file."""
    state = RunState(Sink("log"))
    route = LogFollower(state._sink, lambda: Log(path))
    return Run(state, None), lambda: route.follow(bool)


def test_a_file_is_followed_from_before_it_exists(tmp_path):
    path = tmp_path / "metrics.csv"
    with tw.attach(str(path)) as run:
        assert run.status == "waiting"
        append(path, "step,loss\n0,2.5\n1,1.")
        wait_until(lambda: logged(run) == {"loss": {0: 2.5}})
        append(path, "25\n")
        wait_until(lambda: logged(run) == {"loss": {0: 2.5, 1: 1.25}})
        assert (run.status, run.route, run.findings) == ("running", "log", [])


@pytest.mark.slow
def test_a_still_file_is_finished_until_it_grows(save, monkeypatch):
    path = save("step,loss\n0,2.5\n1,1.5")
    os.utime(path, (1, 1))
    with tw.attach(path) as run:
        assert run.wait(10)
        assert (run.status, logged(run)) == ("finished", {"loss": {0: 2.5, 1: 1.5}})
        append(path, "5\n")
        wait_until(lambda: run.status == "running" and logged(run) == {"loss": {0: 2.5, 1: 1.55}})
        monkeypatch.setattr(log_follower, "_QUIET_SECONDS", 0)
        monkeypatch.setattr(log_follower, "_QUIET_GAPS", 0)
        assert run.wait(10)
        assert (run.status, run.findings) == ("finished", [])


def test_a_rewritten_file_is_read_anew_and_never_looks_empty(save):
    path = save("step,loss\n0,2\n")
    run, look = follower(path)
    look()
    save("")
    look()
    path.unlink()
    look()
    assert logged(run) == {"loss": {0: 2}}
    assert "Cannot read" in repr(run)
    save("step,loss,val_loss\n0,2,\n0,,3\n")
    look()
    assert logged(run) == {"loss": {0: 2}, "val_loss": {0: 3}}
    assert not run.history(superseded=True)["superseded"].any()
    assert "Cannot read" not in repr(run)


def test_a_trainer_state_caught_half_written_keeps_what_it_had(save):
    def state(steps):
        return json.dumps({"log_history": [{"step": step, "loss": 1} for step in range(steps)]}, indent=1)

    run, look = follower(save(state(1)[:30]))
    for text, steps in [(state(1)[:30], 0), (state(1), 1), (state(2)[:40], 1), (state(2), 2)]:
        save(text)
        look()
        assert len(run.history()) == steps


ROWS = [(0, 0, 9), (0, 1, 8), (1, 0, 7), (1, 1, 6), (1, 0, 5)]
LOGS = [
    ("Run 3\r\nepoch;batch;é;loss\r\n" + "".join(f'{e};{b};"a\nb";{v},5\r\n' for e, b, v in ROWS)).encode(
        "utf-16"
    ),
    "".join(json.dumps({"epoch": e, "batch": b, "loss": v + 0.5}) + "\n" for e, b, v in ROWS).encode(),
]


@pytest.mark.slow
@settings(max_examples=40)
@given(st.sampled_from(LOGS), st.lists(st.integers(1, 40), max_size=12))
def test_following_in_any_pieces_equals_loading(save, data, sizes):
    path = save("")
    run, look = follower(path)
    for size in [*sizes, len(data)]:
        append(path, data[:size])
        data = data[size:]
        look()
    assert logged(run) == values_in(path)
    assert logged(run)["loss"] == {0: 9.5, 1: 8.5, 2: 5.5}


def test_a_run_wins_over_a_file_of_its_name(save, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("step,other\n0,1\n", "job")
    with tw.attach("job") as run:
        with tw.Publisher("job") as pub:
            pub.log(loss=2)
        wait_until(lambda: run.status == "finished")
        assert "other" not in run.metrics
        assert run.series("loss").tolist() == [2]


def test_a_file_that_is_no_log_is_refused_unless_it_may_be_a_runs_name(save, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(tw.FormatError, match="binary"):
        tw.attach(save(bytes(range(256)), "job"))
    with tw.attach("job") as run:
        assert run.status == "waiting"


def test_keys_in_any_order_share_one_table(save):
    path, figures = save(""), [("loss", 1.0), ("a", 2.0), ("b", 3.0)]
    run, look = follower(path)
    for order in permutations(figures):
        append(path, json.dumps(dict(order)) + "\n")
        look()
    assert logged(run) == {name: dict.fromkeys(range(6), value) for name, value in figures}
    assert len(run._state.history.attempts(0)[0].tables) == 1


def test_a_status_that_is_asked_while_new_rows_are_taken_does_not_stay_finished(save):
    path = save("step,loss\n0,2\n")
    os.utime(path, (1, 1))
    state = RunState(Sink("log"))
    run, route = Run(state, None), LogFollower(state._sink, lambda: Log(path))
    route.follow(bool)
    assert run.status == "finished"
    append(path, "1,3\n")
    route.follow(lambda: run.status is None)  # called after each group of rows, when another thread may ask
    assert run.status == "running"
