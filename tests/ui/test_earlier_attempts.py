"""What the banner, Events and the plots say of earlier attempts."""

import math

import numpy as np
import pytest

from torsh_widget.dashboard.dashboard import Dashboard
from torsh_widget.run.notices import notices
from torsh_widget.run.state import RunState
from torsh_widget.sources.sink import LINK, Sink

from ..findings.jobs import Job, feed, state_of
from ..streams import Script
from .test_dashboard import decode, draw
from .test_events import leaking, rows


def told(state):
    return [notice.text for notice in notices(state, with_findings=True)]


def attempts(*ranges):
    return [Script(attempt=n).rows(steps, loss=1.0).goodbye() for n, steps in enumerate(ranges)]


@pytest.mark.parametrize(
    ("earlier", "advice"),
    [
        ([range(600), range(600, 700)], "pass attempt=0 (steps 0–599) or attempt=1 (steps 600–699) to"),
        ([range(600), range(500, 700)], "pass attempt=0 (steps 0–499) or attempt=1 (steps 500–699) to"),
        ([range(600), range(700)], "pass attempt=1 to"),
        ([range(n, n + 10) for n in range(0, 50, 10)], "run.attempts lists their attempts"),
    ],
)
def test_a_rerun_names_every_attempt_whose_steps_it_replaced(earlier, advice):
    (text,) = (text for text in told(state_of(attempts(*earlier, range(5)))) if "began again" in text)
    assert advice in text


@pytest.mark.parametrize("failures", [1, 4])
def test_reruns_that_fail_at_once_hide_no_leak(failures):
    failed = [Script(attempt=1 + n).goodbye("OSError: no checkpoint") for n in range(failures)]
    last = Script(attempt=1 + failures).rows(range(200, 220), loss=1.0).goodbye()
    notice = notices(state_of([leaking(), *failed, last]), with_findings=True)[-1]
    assert notice.text.startswith("The earlier attempt 0 leaked memory and crashed. ")
    assert f"Attempt {failures} crashed before its first step." in notice.text
    assert notice.text.endswith("Events has 2 more attempts with trouble.") == (failures == 4)
    assert notice.found.attempt == 0


def test_a_known_signal_is_still_told_after_the_restart():
    victim = Script(1, 2).rows(range(10), loss=1.0).pulse(step=9)
    witness = Script(0, 2).rows(range(10), loss=1.0).pulse(step=9, killed={victim.journal.stream: 9})
    state = state_of([victim, witness, *Job(2, 20, first=10, attempt=1).scripts()])
    assert told(state)[-1] == "The earlier attempt 0 was killed by SIGKILL."


def test_ctrl_c_is_not_called_a_crash():
    stopped = Script().rows(range(10), loss=1.0).goodbye("KeyboardInterrupt")
    state = state_of([stopped, Script(attempt=1).rows(range(10, 20), loss=1.0).goodbye()])
    assert told(state)[-1] == "The earlier attempt 0 was interrupted."
    assert {"interrupt", "crash"} & {row["kind"] for row in rows(state)} == {"interrupt"}


def test_a_relay_that_is_down_is_told_once():
    state = feed(RunState(sink := Sink("job")), Script().rows(range(5), loss=1.0).frames)
    sink.note_problem(LINK, "The relay does not answer.")
    for sink.report.is_cut_off in (False, True):
        assert " ".join(told(state)).count("The relay does not answer.") == 1


def crashed_and_resumed(at):
    first = Job(8, 260).scripts(ended=False)
    first[7].goodbye("MemoryError")
    return Dashboard(state_of(first + Job(8, 400 - at, first=at, attempt=1).scripts()))


def crash_in(events):
    return next(row for row in events["data"] if row.get("kind") == "crash")


def test_show_on_a_superseded_crash_says_whose_steps_are_in_view():
    dashboard = crashed_and_resumed(at=200)
    screen = draw(dashboard)
    crash = crash_in(screen["events"])
    assert "attempt" not in screen["loss"]["note"]
    assert crash["text"].endswith("pass attempt=0 to tw.load or tw.attach.")
    assert crash["link"]["choices"]["ranks"] == []
    assert crash_in(decode(dashboard.offline_parts()["events"]))["link"] is None
    dashboard.choose(crash["link"]["choices"])
    screen = draw(dashboard)
    for panel in ("loss", "throughput", "own_time", "phases"):
        assert screen[panel]["note"].count("attempt 1") == 1
    assert screen["loss"]["legend"][-1][0] == "attempt 0"
    assert "attempt" not in screen["memory"].get("note", "")


def test_show_on_a_crash_whose_steps_were_kept_chooses_its_rank():
    crash = crash_in(draw(crashed_and_resumed(at=260))["events"])
    assert crash["link"]["choices"]["ranks"] == [7]
    assert "superseded" not in crash["text"]


@pytest.mark.parametrize(("slow", "label"), [([4, 5, 6, 7], "ranks 4–7"), ([1, 3, 5, 7, 9], "5 ranks")])
def test_an_event_of_several_ranks_leads_to_them_all(slow, label):
    job = Job(12)
    job.phases["data"][50:, slow] += 50
    (row,) = (row for row in rows(state_of(job.scripts())) if row["kind"] == "straggler")
    assert (row["ranks"], row["ranks_label"]) == (slow, label)


@pytest.mark.parametrize(
    ("broken", "every", "advice"),
    [
        (range(120, 200), 1, "'loss' became NaN at step 120"),
        (range(120, 141), 10, "'loss' became NaN at step 120"),
        (range(120, 123), 1, "check the validation data"),
        (range(160, 200), 1, "check the validation data"),
    ],
)
def test_the_validation_data_is_blamed_only_while_the_training_is_sound(broken, every, advice):
    steps = np.arange(0, 200, every)
    script = Script().rows(steps, loss=np.where(np.isin(steps, broken), math.nan, 1.0))
    findings = state_of([script.rows([149], val_loss=math.nan).goodbye()]).findings()
    (message,) = (finding.message for finding in findings if "val_loss" in finding.message)
    assert advice in message
