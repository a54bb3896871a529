"""Reopening a finished run is no restart, and replaces nothing of the training in silence."""

import contextlib

import numpy as np
import pytest

import torsh_widget as tw
from torsh_widget.dashboard.axis import make_axis
from torsh_widget.dashboard.dashboard import Dashboard
from torsh_widget.dashboard.panels.system import _launch_starts
from torsh_widget.errors import ignoring
from torsh_widget.history.summaries.reader import SummaryReader
from torsh_widget.run.run import state_of
from torsh_widget.run.sweep.row import row_of
from torsh_widget.run.time_spent import time_spent_series

from ..analysis.test_time_spent import Attempt
from ..findings import jobs
from ..ui.test_dashboard import draw
from ..waiting import wait_until
from .test_habits import told  # noqa: F401

BATCHES = [np.zeros((4, 2))] * 5


def train(steps=range(20), *, every=1):
    with tw.Publisher("job", total_steps=20, config={"lr": 0.1}) as pub:
        for step in steps:
            pub.log(loss=1.0, step=step, **({} if (step + 1) % every else {"val_acc": step / 100}))


def load(**options):
    with ignoring(Warning):
        return tw.load("job", **options)


def times(run):
    state = state_of(run)
    dashboard = Dashboard(state)
    bar = draw(dashboard)["time_spent"]  # a very brief run may have none
    return run.time_spent.to_dict(), row_of(state, "job", "job").seconds, bar and (bar["note"], bar["data"])


def events(run):
    rows = draw(Dashboard(state_of(run)))["events"]["data"]
    return [(row["kind"], row["text"]) for row in rows if row.get("attempt") == 1 and row["kind"] != "crash"]


def a_summary(pub):
    pub.summary["test_acc"] = 0.9


def a_score(pub):
    pub.log(test_acc=0.9, step=19)


def a_pass_and_a_summary(pub):
    list(pub.batches(BATCHES))
    pub.summary["test_acc"] = 0.9


def a_crash(pub):
    raise FileNotFoundError("best.pt")


@pytest.mark.slow
@pytest.mark.parametrize("evaluate", [a_summary, a_score, a_pass_and_a_summary, a_crash, lambda pub: None])
def test_a_reopening_is_no_restart(evaluate):
    train()
    before = times(load())
    with tw.attach("job") as live:
        with contextlib.suppress(FileNotFoundError), tw.Publisher("job") as pub:
            evaluate(pub)
        wait_until(lambda: len(live.attempts) == 2 and live.attempts.status.iloc[1] != "running")
        for run in (live, load()):
            assert times(run) == before
            assert len(run.series("loss")) == 20
            assert events(run) == [
                ("end", "Attempt 1 failed." if evaluate is a_crash else "Attempt 1 finished."),
                ("reopened", "Attempt 1 reopened the run, with no training."),
            ]


def test_nor_is_it_while_it_is_open_until_it_trains():
    train(range(10))
    before = times(load())
    with tw.Publisher("job") as pub:
        a_summary(pub)
        pub.flush()
        assert times(load()) == before
        pub.log(loss=1.0, step=10)
    assert "downtime" in load().time_spent
    assert events(load())[-1][0] == "restart"


def test_a_relaunch_that_dies_is_a_restart():
    train(range(10))
    with contextlib.suppress(FileNotFoundError), tw.Publisher("job", total_steps=20) as pub:
        a_crash(pub)
    assert "downtime" in load().time_spent
    assert events(load())[-1][0] == "restart"


def test_the_wait_before_a_later_training_is_downtime_whatever_reopened_the_run_meanwhile():
    first = Attempt().steps(0, 10, at=0).rows([0], [1], loss=1.0).end(10)
    evaluation = Attempt(attempt=1, at=500).rows([9], [502], test_acc=0.5).end(504)
    resumed = Attempt(attempt=2, at=1000).steps(10, 10, at=1000).end(1010)
    assert time_spent_series(jobs.state_of([first, evaluation])).sum() == pytest.approx(10)
    state = jobs.state_of([first, evaluation, resumed.rows([10], [1001], loss=1.0)])
    assert time_spent_series(state)["downtime"] == pytest.approx(990)
    assert [start for _, start in _launch_starts(state.history.attempt_index).values()] == [0, 10, 1000]


@pytest.mark.parametrize("step", [0, 9, 12])
def test_the_elapsed_axis_is_the_trainings(step):
    training = Attempt().steps(0, 10, at=0).rows(np.arange(10), np.arange(10) + 1, loss=1.0, val_acc=0.1)
    evaluation = Attempt(attempt=1, at=500).rows([step], [502], val_acc=0.5).end(504)
    state = jobs.state_of([training.end(10), evaluation])
    with state.held():
        axis = make_axis(SummaryReader(state.history), "elapsed", None)
    assert (axis.gaps, float(axis.x(step))) == ((), pytest.approx(step + 1))


@pytest.mark.parametrize(("batches", "step"), [([], 0), (BATCHES, 4)])
def test_a_value_with_no_step_is_told_once_in_the_job_and_in_the_run(told, batches, step):  # noqa: F811
    train()
    with tw.Publisher("job") as pub:
        list(pub.batches(batches))
        pub.log(val_acc=0.95)
        pub.flush()
        assert "belongs in pub.summary" in repr(load())
    (in_job,) = told()
    assert f"went to step {step}," in in_job
    assert "pub.summary['val_acc'], or state step=" in in_job
    with tw.Publisher("job") as pub:  # a later reopening does not hide it
        a_summary(pub)
    text = " ".join(repr(load()).split())
    assert f"Attempt 1 replaces the training's 'val_acc' at step {step}." in text
    assert (text.count("pub.summary"), "only adds" in text, "attempt=0" in text) == (1, False, True)
    assert [load(**which).series("val_acc")[step] for which in ({}, {"attempt": 0})] == [0.95, step / 100]


def test_so_is_one_that_joins_a_curve_with_no_value_there(told):  # noqa: F811
    train(every=10)
    with tw.Publisher("job") as pub:
        pub.log(val_acc=0.95)
    assert len(told()) == 1
    assert "adds to the training's curve of 'val_acc' at step 0" in repr(load())


def test_a_stated_step_wins_and_the_run_says_what_it_replaced():
    train()
    with tw.Publisher("job") as pub:
        pub.log(val_acc=0.95, step=19)
    assert tw.load("job").series("val_acc")[19] == 0.95
    assert "replaces the training's 'val_acc' at step 19" in repr(load())


def test_a_resumed_trainings_baseline_says_what_it_replaced():
    train(range(10))
    with tw.Publisher("job") as pub:
        pub.log(val_acc=0.95)
        pub.log(loss=1.0, step=10)
    assert "replaces the training's 'val_acc' at step 0" in repr(load())


def test_a_rerun_that_begins_with_a_baseline_has_only_the_reruns_warning(told):  # noqa: F811
    train()
    with tw.Publisher("job") as pub:
        pub.log(val_acc=0.95)
        pub.log(loss=1.0)
    (in_job,) = told()
    assert "replaces its steps from the start" in in_job
    assert "the training's" not in repr(load())


def test_a_name_that_a_long_training_logged_only_early_is_told_too(told):  # noqa: F811
    with tw.Publisher("job") as pub:
        pub.log(loss=1.0, val_acc=0.1)
        for row in np.random.default_rng(0).random((3_000, 32)).tolist():
            pub.log({f"m{at}": value for at, value in enumerate(row)}, loss=1.0)
    with tw.Publisher("job") as pub:
        pub.log(val_acc=0.95)
    assert len(told()) == 1
    assert "replaces the training's 'val_acc' at step 0" in repr(load())
