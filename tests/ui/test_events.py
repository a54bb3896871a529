"""Events tells what happened in order of time, and "show" leads to what it tells of."""

import math

import numpy as np
import pytest

from torsh_widget.dashboard.dashboard import Dashboard
from torsh_widget.protocol.content import Goodbye
from torsh_widget.run.labels import run_id

from ..findings.jobs import Job, state_of, troubled
from ..streams import EPOCH, Script
from .test_dashboard import decode, draw


def leaking(attempt=0, *, by_step=False, started=0, steps=200, error="MemoryError"):
    script = Script(attempt=attempt, started=EPOCH + started)
    for start in range(0, steps, 10):
        megabytes, own = 500.0 + 5 * start, np.arange(start, start + 10)
        script.rows(own, started + own, loss=1.0, **({"batch_memory_mb": megabytes} if by_step else {}))
        script.pulse(step=start + 9, system={} if by_step else {"memory_mb": megabytes})
    return script._add(goodbye=Goodbye(EPOCH + started + steps, error, "Traceback: MemoryError"))


def rerun(first=0, started=500):
    steps = np.arange(first, first + 20)
    return Script(attempt=1, started=EPOCH + started).rows(steps, started + steps - first, loss=1.0)


def rows(*states):
    return [row for row in draw(Dashboard(*states))["events"]["data"] if "kind" in row]


def link(kind, *states):
    return next(row["link"]["choices"] for row in reversed(rows(*states)) if row["kind"] == kind)


def test_events_have_their_time_and_attempt_and_go_by_time():
    told = [
        (row["kind"], row["attempt"], row["time"] - EPOCH) for row in rows(state_of([leaking(), rerun(150)]))
    ]
    assert told == [
        ("restart", 1, 500),
        ("end", 0, 200),
        ("crash", 0, 200),
        ("memory growth", 0, 19),
        ("start", 0, 0),
    ]


def test_attempts_keep_their_order_when_the_second_hosts_clock_is_behind():
    kinds = [row["kind"] for row in rows(state_of([leaking(), rerun(started=-900)]))]
    assert kinds.index("restart") < kinds.index("crash")


def test_missing_steps_are_an_event():
    assert rows(state_of([leaking(), rerun(250)]))[0]["text"].startswith("Steps 200–249 are missing")


@pytest.mark.parametrize("by_step", [False, True])
def test_a_leak_outlives_the_rerun_that_supersedes_its_steps(by_step):
    before = state_of([leaking(by_step=by_step)]).findings()[0]
    assert before.kind == "memory_growth"
    state = state_of([leaking(by_step=by_step), rerun()])
    assert state.findings()[0] == before
    last_line = draw(Dashboard(state))["header"]["notices"][-1]["text"]
    assert last_line.startswith("The earlier attempt 0 leaked memory and crashed")


def test_each_attempt_has_its_own_leak():
    state = state_of([leaking(), leaking(1, started=500)])
    assert [row["attempt"] for row in rows(state) if row["kind"] == "memory growth"] == [1, 0]


@pytest.mark.parametrize(
    ("kind", "tab", "ranks", "has_step"),
    [
        ("straggler", "Ranks", [1], False),
        ("imbalance", "Ranks", [], False),
        ("input bound", "Overview", [], False),
        ("slowdown", "Overview", [], False),
        ("gradient outlier", "Ranks", [0], True),
        ("desync", "Ranks", [3], True),
        ("loss spike", "Overview", [], True),
        ("non finite", "Overview", [2], True),
        ("memory growth", "System", [0, 1, 2, 3], False),
    ],
)
def test_show_goes_to_the_onset_on_the_tab_that_shows_it(kind, tab, ranks, has_step):
    state = state_of(troubled(0).scripts())
    onset = next(f.first_step for f in state.findings() if f.kind.replace("_", " ") == kind)
    choices = link(kind, state)
    assert (choices["tab"], choices["ranks"], choices["step"]) == (tab, ranks, onset if has_step else None)
    first, last = choices["window"]
    assert first < onset < last
    assert has_step or onset - first <= (last - first) / 5


def test_a_metric_that_no_panel_draws_is_picked():
    job = Job(1)
    job.metrics["grad_norm"] = np.where(job.steps[:, None] == 70, math.nan, 1.0)
    choices = link("non finite", state_of(job.scripts()))
    assert (choices["tab"], choices["metrics"], choices["step"]) == ("Metrics", ["grad_norm"], 70)
    assert link("memory growth", state_of([leaking(by_step=True)]))["metrics"] == ["batch_memory_mb"]


def test_an_earlier_attempts_crash_leads_to_its_traceback_and_on_to_its_steps():
    dashboard = Dashboard(state_of([leaking(), rerun()]))
    screen = draw(dashboard)
    assert screen["header"]["notices"][-1]["link"]["choices"]["tab"] == "Events"
    [crash] = [row for row in screen["events"]["data"] if row.get("kind") == "crash"]
    assert crash["stack"] == "Traceback: MemoryError"
    assert crash["link"]["choices"]["tab"] == "Overview"
    dashboard.choose(crash["link"]["choices"])
    screen = draw(dashboard)
    assert 199 in screen["loss"]["sources"]["superseded"]["step"]
    assert screen["strip"]["whole"][1] == 199


def test_another_runs_finding_opens_that_run():
    job = Job()
    job.phases["data"][200:, 2] += 30
    alone = Script(name="alone").rows(range(300), loss=1.0).goodbye()
    slow = state_of(job.scripts())
    dashboard = Dashboard(state_of([alone]), slow)
    for header in (draw(dashboard)["header"], decode(dashboard.offline_parts()["header"])):
        choices = header["notices"][0]["link"]["choices"]
        assert (choices["tab"], choices["ranks"], choices["opened"]) == ("Ranks", [2], str(run_id(slow)))
