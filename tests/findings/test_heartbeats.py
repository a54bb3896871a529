"""Findings that come from heartbeats and goodbyes. A script's frames are a second apart."""

import pytest

import torsh_widget as tw
from torsh_widget.run.state import RunState
from torsh_widget.run.summary import summarise
from torsh_widget.run.sweep.row import row_of
from torsh_widget.sources.sink import Sink

from ..streams import Script
from .jobs import brief, feed, state_of

PEER_GONE = "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [127.0.0.1]:5000"


def workers(world=3, step_ms=50, attempt=0, **plan):
    scripts = [Script(rank, world, attempt, **plan) for rank in range(world)]
    return [script.rows(range(40), batch_time_ms=step_ms).pulse(step=39) for script in scripts]


def idle(script, seconds, phase=None, line=7, step=40):
    for second in range(1, seconds + 1):
        place = line(second) if callable(line) else line
        stack = ["train.py:90 in <module>", f"train.py:{place} in work"] * (second > 2)
        script.pulse(step=step, idle=second + 0.2, phase=phase, stack=stack)
    return script


def hung(seconds=12, **options):
    scripts = workers(**options)
    return [
        idle(s, seconds, *(("forward", 31) if rank == 1 else ("wait",))) for rank, s in enumerate(scripts)
    ]


def verdict(scripts, dead=()):
    state = state_of(scripts)
    for stream in state.history.streams.values():
        stream.process_alive = (stream.attempt, stream.rank) not in dead
    return state.liveness().status, state.findings()


def test_a_hang_names_the_rank_its_phase_and_its_line():
    status, (finding,) = verdict(hung())
    assert (status, finding.severity, finding.first_step, finding.active) == ("stalled", "error", 40, True)
    assert brief([finding]) == [("hang", (1,), "forward")]
    assert finding.message == (
        "The job has made no progress for 12 s at step 40, and rank 1 is stuck in the forward pass at "
        "train.py:31 in work while ranks 0, 2 wait: see what blocks there."
    )


@pytest.mark.parametrize(
    ("step_ms", "seconds", "is_hang"), [(50, 9, False), (50, 10, True), (5000, 49, False), (5000, 50, True)]
)
def test_patience_scales_with_the_step_and_the_status_agrees(step_ms, seconds, is_hang):
    status, findings = verdict(hung(seconds, step_ms=step_ms))
    assert (status == "stalled", bool(findings)) == (is_hang, is_hang)


def test_thresholds_reach_the_status():
    state = state_of(hung(4))
    state.thresholds = tw.Thresholds(hang_seconds=3)
    assert (state.liveness().status, brief(state.findings())) == ("stalled", [("hang", (1,), "forward")])


def test_start_up_has_longer():
    before_any_step = idle(Script(0, 2), 59, step=None)
    in_the_first_step = idle(Script(1, 2).rows([0], val_loss=1), 59, "forward", step=0)
    assert verdict([before_any_step, in_the_first_step]) == ("running", [])


def test_what_follows_the_last_step_is_no_hang():
    assert verdict([idle(script, 60, step=39) for script in workers(total_steps=40)]) == ("running", [])


@pytest.mark.parametrize("watched", [True, False])
def test_a_long_validation_on_one_rank_is_no_hang(watched):
    first, *others = workers()
    for _ in range(60 * watched):
        first.pulse(step=40, idle=0.1)
    idle(first, 60 * (not watched), line=lambda second: 20 + second % 4 // 3)
    assert verdict([first, *(idle(script, 60, "wait") for script in others)]) == ("running", [])


def test_a_hang_that_ends_stays_one_finding_live_and_loaded():
    scripts = [script.rows(range(40, 60), batch_time_ms=50).pulse(step=59) for script in hung(30)]
    live, states = RunState(Sink("job")), []
    live._sink.freeze()
    for frames in zip(*(script.frames for script in scripts), strict=True):
        states.append([finding.active for finding in feed(live, frames).findings()])
    assert states == [[]] * 12 + [[True]] * 22 + [[False]]
    (finding,) = live.findings()
    assert (finding.severity, "stood still for 30 s" in finding.message) == ("warning", True)
    backwards = RunState(Sink("job"))
    backwards._sink.freeze()  # or one slow evaluation would put off the next
    for frame in [frame for script in scripts for frame in script.frames][::-1]:
        feed(backwards, [frame]).findings()
    assert state_of(scripts).findings() == backwards.findings() == [finding]


def test_a_hang_is_a_row_s_verdict_only_until_it_ends():
    assert row_of(state_of(hung(30)), "key", "job").verdict == "hang"
    scripts = [script.rows(range(40, 60), batch_time_ms=50).pulse(step=59) for script in hung(30)]
    row = row_of(state_of(scripts), "key", "job")
    assert (row.status, row.verdict) == ("running", "")


def test_without_waits_the_places_are_given_and_no_culprit():
    _, (finding,) = verdict([idle(s, 12, line=31 if rank == 2 else 7) for rank, s in enumerate(workers())])
    assert finding.ranks == ()
    assert "rank 2 is at train.py:31 in work, ranks 0–1 are at train.py:7 in work" in finding.message


def test_a_stuck_loader_is_named_without_waits():
    scripts = [idle(script, 12, "data" if rank == 2 else None) for rank, script in enumerate(workers())]
    assert brief(verdict(scripts)[1]) == [("hang", (2,), "data")]


def test_ranks_that_all_wait_have_no_culprit():
    _, (finding,) = verdict([idle(script, 12, "wait") for script in workers()])
    assert (finding.ranks, "same collective calls" in finding.message) == ((), True)


def test_a_rank_that_ran_out_of_batches_is_named():
    first, *others = workers()
    _, (finding,) = verdict([first.goodbye(), *(idle(script, 12, "wait") for script in others)])
    assert (finding.ranks, "same number of batches" in finding.message) == ((0,), True)


def test_ranks_that_log_nothing_do_not_hide_a_hang():
    status, findings = verdict([idle(workers(2)[0], 12, "data"), idle(Script(1, 2), 12, step=None)])
    assert (status, brief(findings)) == ("stalled", [("hang", (0,), "data")])


def test_a_hang_is_kept_when_the_job_is_killed():
    status, (hang,) = verdict(hung(), dead={(0, 0), (0, 1), (0, 2)})
    assert (status, hang.ranks, hang.severity, hang.active) == ("lost", (1,), "error", True)
    assert hang.message.endswith("After about 12 s, the job ended with no goodbye, as on SIGTERM.")


@pytest.mark.parametrize("others", ["wait", "fail", "wait and are killed"])
def test_the_rank_that_went_silent_is_named_and_not_those_that_followed(others):
    first, second, third = workers()
    for script in (first, third):
        script.goodbye(PEER_GONE) if others == "fail" else idle(script, 20, "wait")
    dead = {(0, 0), (0, 1), (0, 2)} if "killed" in others else {(0, 1)}
    status, (finding,) = verdict([first, second, third], dead)
    assert status == ("failed" if others == "fail" else "lost")
    assert (finding.kind, finding.ranks, finding.first_step, finding.active) == ("lost", (1,), 39, True)


@pytest.mark.parametrize("echo", [PEER_GONE, "threading.BrokenBarrierError"])
def test_a_crash_is_blamed_on_its_cause(echo):
    first, second, third = workers()
    scripts = [first.goodbye(echo), second, third.goodbye("ValueError: a bad\nbatch")]
    _, (finding,) = verdict(scripts, dead={(0, 1)})
    assert brief([finding]) == [("crash", (2,), None)]
    assert (
        "Rank 2 failed after step 39 (ValueError: a bad batch), and ranks 0–1 went down next"
        in finding.message
    )
    assert tw.Run(state_of(scripts), None).error == "ValueError: a bad\nbatch"


def test_a_worker_that_dies_in_its_first_step_has_not_done_it():
    _, (finding,) = verdict([Script().pulse(step=100, idle=0.5)], dead={(0, 0)})
    assert "went silent in step 100" in finding.message


def test_one_error_on_many_ranks_is_one_finding():
    scripts = [script.goodbye(f"MemoryError: {rank} GB") for rank, script in enumerate(workers(64))]
    assert brief(verdict(scripts)[1]) == [("crash", tuple(range(64)), None)]


def test_a_rank_that_worked_on_was_lost_for_its_own_reasons():
    first, second = workers(2)
    for step in range(40, 60):
        second.pulse(step=step)
    _, findings = verdict([first.goodbye("KeyError: 3"), second], dead={(0, 1)})
    assert brief(findings) == [("crash", (0,), None), ("lost", (1,), None)]


def test_a_crash_is_over_once_the_job_restarts():
    first, second = workers(2)
    status, (finding,) = verdict(
        [first, second.goodbye("KeyError: 3"), *workers(2, attempt=1)], dead={(0, 0)}
    )
    assert (status, finding.kind, finding.ranks, finding.active) == ("running", "crash", (1,), False)


def test_a_hang_is_no_alarm_once_a_later_attempt_has_finished():
    state = state_of([*hung(), *(script.goodbye() for script in workers(attempt=1))])
    assert [notice.level for notice in summarise(state).notices if "stood still" in notice.text] == ["info"]


@pytest.mark.parametrize("also_by_step", [False, True])
def test_growing_process_memory_is_found_once(also_by_step):
    script = Script()
    for step in range(0, 600, 20):
        by_step = {"batch_memory_mb": 500 + step} if also_by_step else {}
        script.rows(range(step, step + 20), loss=1, **by_step).pulse(
            step=step, system={"memory_mb": 500 + step}
        )
    assert brief(verdict([script])[1]) == [("memory_growth", (0,), None)]
