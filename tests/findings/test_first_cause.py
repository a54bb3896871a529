"""Which comes first, a hang or what ended the job? Real ones would need a GPU, hosts or minutes."""

import copy
import itertools

import pytest

import torsh_widget as tw
from torsh_widget.protocol.content import GRADIENT_SYNC, Goodbye
from torsh_widget.protocol.training import Mistake, TrainingChecks
from torsh_widget.run.rank_rows import rank_rows
from torsh_widget.run.state import RunState
from torsh_widget.run.summary import summarise
from torsh_widget.sources.sink import Sink

from ..streams import EPOCH, Script
from .jobs import ScriptOnHost, feed, state_of

TIMEOUT = (
    "RuntimeError: [gloo/transport/tcp/unbound_buffer.cc:78] Timed out waiting 5000ms for recv operation"
)
PEER_GONE = "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [127.0.0.1]:5000"
STUCK, WAIT = "train.py:31 in work", "train.py:7 in work"


def workers(world=3, attempt=0):
    """Each on a host of its own, so that their clocks cannot be compared."""
    scripts = [ScriptOnHost(f"host{rank}", rank, world, attempt) for rank in range(world)]
    return [script.rows(range(40), batch_time_ms=50).pulse(step=39) for script in scripts]


def stand(
    script, seconds, line=STUCK, *, step=40, is_busy=False, growth=0, cpu=None, collective="", **fields
):
    for idle in (second + 0.2 for second in range(1, seconds + 1)):
        seen = {"stack": [line], "collective": collective, "busy_until": idle * is_busy} if idle > 2 else {}
        system = {"memory_mb": 500 + growth * idle} | ({} if cpu is None else {"cpu_percent": cpu})
        script.pulse(step=step, idle=idle, system=system, **seen, **fields)
    return script


def wait(script, seconds, collective=GRADIENT_SYNC, line=WAIT, **fields):
    return stand(script, seconds, line, collective=collective, **fields)


def hung(seconds, killed=None, **fields):
    """Rank 1 is stuck. `killed` has the signals that rank 0 saw, by rank."""
    first, second, third = workers()
    seen = {1 + rank: signal for rank, signal in (killed or {}).items()}
    return [wait(first, seconds, killed=seen), stand(second, seconds, **fields), wait(third, seconds)]


def ended(scripts):
    state = state_of(scripts)
    for stream in state.history.streams.values():
        stream.process_alive = stream.attempt > 0
    return state


def causes(state):
    return [(finding.kind, finding.ranks) for finding in state.findings()]


HANG = [("hang", (1,))]


def stopped(seconds, errors):
    return [s.goodbye(error) if error else s for s, error in zip(hung(seconds), errors, strict=True)]


TIMED_OUT, CTRL_C, SILENCE = (TIMEOUT, None, PEER_GONE), ("KeyboardInterrupt",) * 3, (None,) * 3


@pytest.mark.parametrize(
    ("seconds", "errors"), [(4, TIMED_OUT), *itertools.product([11, 600], [TIMED_OUT, CTRL_C, SILENCE])]
)
def test_what_ends_a_hang_is_told_as_its_ending(seconds, errors):
    (finding,) = ended(stopped(seconds, errors)).findings()
    assert (finding.kind, finding.ranks, finding.where, finding.active) == ("hang", (1,), STUCK, True)
    assert finding.message.count("After ") == 1


@pytest.mark.parametrize(
    ("errors", "kind", "ending"),
    [(CTRL_C, "crash", "was interrupted"), (SILENCE, "lost", "ended with no goodbye, as on SIGTERM")],
)
def test_a_stop_within_hang_seconds_shows_the_place_and_is_no_hang(errors, kind, ending):
    (finding,) = ended(stopped(4, errors)).findings()
    assert (finding.kind, finding.ranks, finding.where) == (kind, (1,), STUCK)
    assert finding.message == (
        f"The job {ending}. For its last 4.2 s, at step 40, rank 1 was at {STUCK} while ranks 0, 2 waited in "
        "DDP's gradient sync in backward. That is too short to tell a pause from a hang. If it was no pause, "
        "see what blocks there."
    )


def test_an_earlier_attempt_was_interrupted_though_the_awaited_rank_said_nothing():
    state = ended([*stopped(4, ("KeyboardInterrupt", None, "KeyboardInterrupt")), *workers(attempt=1)])
    assert summarise(state).notices[-1].text == "The earlier attempt 0 was interrupted."


def test_the_stack_of_a_rank_that_woke_to_find_its_peers_gone_ends_where_it_was_stuck():
    state = ended(stopped(11, (TIMEOUT, PEER_GONE, PEER_GONE)))
    rows = rank_rows(state.history, state.liveness())
    assert [row.stack.endswith(f"it was stuck at:\n{STUCK}") for row in rows] == [False, True, False]


def test_the_error_is_the_timeout_and_not_the_connection_that_it_broke():
    first, second, third = hung(5)
    assert tw.Run(ended([first.goodbye(PEER_GONE), second, third.goodbye(TIMEOUT)]), None).error == TIMEOUT


def test_a_hang_is_heard_once_while_its_ranks_go_down_one_by_one():
    first, second, third = hung(5)
    state, heard = RunState(Sink("job")), []
    state._sink.freeze()
    state.notifier.add(heard.append, [])
    for frames in (
        first.frames + second.frames + third.frames,
        *(s.goodbye(TIMEOUT).frames[-1:] for s in (first, third)),
    ):
        state.notifier.check(feed(state, frames).findings, has_ended=True)
    assert [(finding.kind, finding.ranks) for finding in heard] == HANG


def test_nccl_aborts_the_waiting_ranks():
    (finding,) = ended(hung(600, killed={2: 6})).findings()
    assert (finding.kind, finding.ranks) == HANG[0]
    assert finding.message.endswith("rank 2 aborted, as NCCL does at its timeout.")


def test_a_launcher_kills_the_ranks_that_cannot_take_an_interrupt():
    first, second, third = workers()
    scripts = [wait(first, 35, killed={3: 9}), stand(second, 5).goodbye("KeyboardInterrupt"), wait(third, 35)]
    assert causes(ended(scripts)) == [("crash", (1,))]


@pytest.mark.parametrize(
    ("seconds", "signal", "growth", "kinds"),
    [
        (5, 9, 0, ["lost"]),
        (30, 9, 0, ["hang"]),
        (30, 9, 100, ["hang", "lost"]),
        (30, 11, 0, ["hang", "lost"]),
    ],
)
def test_a_kill_leads_unless_it_only_ended_a_hang(seconds, signal, growth, kinds):
    state = ended(hung(seconds, killed={1: signal}, growth=growth))
    assert causes(state) == [(kind, (1,)) for kind in kinds]
    assert summarise(state).notices[0].found.finding.kind == kinds[-1]


def test_an_exception_after_a_long_standstill_leads():
    first, second, third = hung(30)
    state = ended([first, second.goodbye("OSError: no route"), third])
    assert "OSError: no route" in summarise(state).notices[0].text


@pytest.mark.parametrize("stood", [0, 4])
def test_a_rank_that_died_long_before_the_timeout_is_lost(stood):
    first, second, third = workers()
    scripts = [wait(first, 60).goodbye(TIMEOUT), stand(second, stood), wait(third, 60)]
    assert causes(ended(scripts)) == [("lost", (1,))]


def test_a_rank_that_was_still_at_work_at_the_timeout_is_named():
    first, second = workers(2)
    for _ in range(30):
        second.pulse(step=39, idle=0.1)
    (finding,) = ended([wait(first, 30, "barrier", step=39).goodbye(TIMEOUT), second]).findings()
    assert (finding.kind, finding.ranks, finding.where) == ("hang", (1,), None)
    assert "rank 1 was still at work while rank 0 waited in barrier" in finding.message


def test_a_stuck_rank_that_exits_cleanly_on_sigterm_had_not_finished():
    first, second, third = hung(8)
    (finding,) = ended([first.goodbye(TIMEOUT), second.goodbye(), third]).findings()
    assert (finding.ranks, finding.where) == ((1,), STUCK)


@pytest.mark.parametrize(("silent", "ranks"), [(1, (0,)), (2, (0, 1)), (3, ())])
def test_a_silent_host_is_named_but_not_most_of_the_job(silent, ranks):
    scripts = [
        script.goodbye(PEER_GONE) if rank >= silent else script for rank, script in enumerate(workers(4))
    ]
    assert causes(ended(scripts)) == [("lost", ranks)]


def test_a_sigterm_that_the_job_handles_blames_no_rank():
    scripts = workers()
    scripts[1]._add(goodbye=Goodbye(EPOCH, "SystemExit: 1", signal=15))
    (finding,) = ended(scripts).findings()
    assert (finding.ranks, finding.message) == ((), "The job was interrupted after step 39 (SIGTERM).")


@pytest.mark.parametrize("how", ["busy", "as before"])
def test_an_interrupt_during_a_checkpoint_blames_no_rank(how):
    first, second = workers(2)
    if how == "as before":
        stand(second, 5, step=39)
    scripts = [wait(first, 5, "barrier"), stand(second, 5, is_busy=how == "busy")]
    assert causes(ended([script.goodbye("KeyboardInterrupt") for script in scripts])) == [("crash", ())]


def test_an_interrupt_early_in_start_up_blames_no_rank():
    script = wait(Script(0, 2), 5, "init_process_group", step=None)
    assert causes(ended([script.goodbye("KeyboardInterrupt")])) == [("crash", ())]


def test_after_a_restart_the_banner_keeps_the_rank_and_the_line():
    first, second, third = hung(5)
    state = ended([first.goodbye(TIMEOUT), second, third, *workers(attempt=1)])
    assert [(finding.kind, finding.active) for finding in state.findings()] == [("hang", False)]
    assert summarise(state).notices[-1].text == f"The earlier attempt 0 stood still on rank 1 at {STUCK}."


def test_a_rank_with_more_batches_is_told_that_the_others_had_finished():
    first, second = workers(2)
    (finding,) = ended([first.goodbye(), second.goodbye(PEER_GONE)]).findings()
    assert (finding.kind, finding.ranks) == ("crash", (0,))
    assert finding.message.startswith("Rank 0 had already finished, so rank 1 failed")


@pytest.mark.parametrize("seconds", [4, 9, 30])
@pytest.mark.parametrize("error", [PEER_GONE, None])
def test_a_wait_for_a_finished_rank_is_a_hang_though_its_exit_ends_it(seconds, error):
    first, second, third = workers()
    wait(third, seconds)
    scripts = [
        wait(first, seconds).goodbye(PEER_GONE),
        second.goodbye(),
        third.goodbye(error) if error else third,
    ]
    (finding,) = ended(scripts).findings()
    assert (finding.kind, finding.ranks, finding.where) == ("hang", (1,), WAIT)
    assert "for rank 1, which had already finished" in finding.message


def test_of_two_ranks_in_different_collectives_neither_is_blamed():
    first, second = workers(2)
    (finding,) = state_of([wait(first, 12, "barrier", STUCK), wait(second, 12)]).findings()
    assert (finding.ranks, finding.where) == ((), STUCK)
    assert (
        f"rank 0 is in barrier at {STUCK}, rank 1 is in DDP's gradient sync in backward at {WAIT}"
        in finding.message
    )


def test_a_rank_that_may_be_waiting_on_its_gpu_is_not_blamed():
    first, second = workers(2)
    assert causes(state_of([wait(first, 12, "barrier"), stand(second, 12, collective=None)])) == [
        ("hang", ())
    ]


def test_a_rank_that_logs_nothing_is_named_when_it_is_the_stuck_one():
    scripts = [wait(workers(2)[0], 12), stand(Script(1, 2), 12, step=None)]
    assert causes(state_of(scripts)) == HANG


@pytest.mark.parametrize("has_finished", [False, True])
def test_a_rank_that_logs_nothing_may_rest_while_another_trains(has_finished):
    first = workers(2)[0]
    state = state_of([first.goodbye() if has_finished else first, stand(Script(1, 2), 100, step=None)])
    assert (state.liveness().status, state.findings()) == ("running", [])


@pytest.mark.parametrize(
    ("seconds", "is_busy", "is_hang"), [(59, False, False), (61, False, True), (300, True, False)]
)
def test_the_first_batch_has_start_seconds_and_any_time_while_it_works(seconds, is_busy, is_hang):
    scripts = [wait(Script(0, 2), seconds, step=0), stand(Script(1, 2), seconds, step=0, is_busy=is_busy)]
    state = state_of(scripts)
    assert (state.liveness().status == "stalled", causes(state)) == (is_hang, HANG * is_hang)
    assert not is_busy or not any(notice.is_alarm for notice in summarise(state).notices)


def test_a_slow_start_is_minor_once_the_job_trains():
    script = stand(Script(), 70, step=None, phase="data").rows(range(40), batch_time_ms=50).pulse(step=39)
    assert [(f.kind, f.severity, f.active) for f in state_of([script]).findings()] == [
        ("hang", "info", False)
    ]


@pytest.mark.parametrize(
    ("present", "call", "ranks", "severity"),
    [
        ((0, 1), "barrier", (2, 3), "error"),
        ((0,), "init_process_group", (), "error"),
        ((0,), "barrier", (), "warning"),
    ],
)
def test_ranks_that_never_joined_are_named_unless_only_rank_0_publishes(present, call, ranks, severity):
    state = state_of([wait(Script(rank, 4), 70, call, step=None) for rank in present])
    (finding,) = state.findings()
    assert (finding.ranks, finding.severity, finding.first_step) == (ranks, severity, None)
    assert f"have not joined while rank{'s 0–1 wait' if ranks else ' 0 waits'} in {call}" in finding.message
    assert not ranks or [notice.text for notice in summarise(state).notices] == [finding.message]


def test_a_loop_with_no_optimizer_step_did_not_end_early():
    script = Script(total_steps=60).rows([0], loss=1.0)
    assert summarise(state_of([copy.deepcopy(script).goodbye()])).condition == "ended early"
    mistake = Mistake("untrained_parameters", 0, 0, 60, goes_on=True, detail="no step")
    summary = summarise(state_of([script.checks(TrainingChecks(mistakes=[mistake])).goodbye()]))
    assert (summary.condition, summary.notices[0].found.finding.kind) == ("finished", "untrained_parameters")


def test_a_nan_leads_the_exception_that_it_raised():
    script = Script().rows(range(30), loss=1.0).rows([30], loss=float("nan")).goodbye("ValueError: NaN")
    state = state_of([script])
    assert [finding.kind for finding in state.findings()] == ["non_finite", "crash"]
    assert [notice.found.finding.kind for notice in summarise(state).notices] == ["non_finite", "crash"]


@pytest.mark.parametrize(
    ("seconds", "how", "severities"),
    [
        (30, {}, []),
        (70, {}, ["warning"]),
        (30, {"is_busy": False}, ["error"]),
        (30, {"cpu": 100}, ["error"]),  # as in a wait for a GPU
        (30, {"awaits_workers": True}, ["error"]),
    ],
)
def test_a_wait_for_a_busy_child_process_is_not_called_stuck(seconds, how, severities):
    (script,) = workers(1)
    findings = state_of([stand(script, seconds, **{"is_busy": True, "cpu": 1} | how)]).findings()
    assert [finding.severity for finding in findings] == severities
    assert all(("is busy at" in one.message) == (one.severity == "warning") for one in findings)


def test_ctrl_c_during_a_wait_for_a_busy_child_process_ends_no_hang():
    script = stand(workers(1)[0], 30, is_busy=True, cpu=1).goodbye("KeyboardInterrupt")
    assert causes(ended([script])) == [("crash", (0,))]
