"""What is said of a job that has stopped, or has not got going."""

import os
import signal
import traceback

import pytest

from torsh_widget.protocol.content import Goodbye
from torsh_widget.run.covered_steps import covered_steps
from torsh_widget.run.rank_states import rank_states
from torsh_widget.run.summary import summarise

from ..streams import EPOCH, Script
from .jobs import state_of
from .test_first_cause import ended, stand, wait, workers


class Faulty:
    def __init__(self, is_killed):
        self.is_killed = is_killed

    def __len__(self):
        return 1

    def __getitem__(self, index):
        if self.is_killed:
            os.kill(os.getpid(), signal.SIGKILL)
        raise FileNotFoundError(2, "No such file", "missing.jpg")


def crash_of(dataset):
    data = pytest.importorskip("torch.utils.data")
    batches = None
    with pytest.raises((RuntimeError, FileNotFoundError)) as caught:
        list(batches := iter(data.DataLoader(dataset, num_workers=1)))
    if batches is not None:  # left to the collector, it would wait 5 s for its worker
        batches._shutdown_workers()
    error = f"{caught.typename}: {caught.value}"[:500]  # cut short, as a long one is
    (script,) = workers(1)
    script._add(goodbye=Goodbye(EPOCH, error, "".join(traceback.format_exception(caught.value))))
    (finding,) = ended([script]).findings()
    return finding


def test_an_exception_in_a_loaders_worker_is_told_without_its_wrapper():
    finding = crash_of(Faulty(is_killed=False))
    assert finding.where.endswith("in __getitem__")
    assert finding.message == (
        "Rank 0 failed after step 39 (FileNotFoundError: [Errno 2] No such file: 'missing.jpg', in "
        f"DataLoader worker process 0): start at {finding.where}."
    )


def test_a_loaders_worker_that_was_killed_has_no_line():
    finding = crash_of(Faulty(is_killed=True))
    assert (finding.where, "the out-of-memory killer" in finding.message) == (None, True)


@pytest.mark.parametrize(
    ("error", "how"),
    [("InterruptedError: the job was stopped by SIGTERM", "SIGTERM"), ("KeyboardInterrupt",) * 2],
)
def test_an_interrupted_job_has_no_failed_rank(error, how):
    state = ended([script.goodbye(error) for script in workers(2)])
    (finding,) = state.findings()
    assert (finding.ranks, finding.message) == ((), f"The job was interrupted after step 39 ({how}).")
    history, live = state.history, state.liveness()
    ranks = rank_states(history, live, covered_steps(history, live), state.thresholds)
    assert {summarise(state).condition, *(rank.words for rank in ranks)} == {"interrupted"}


@pytest.mark.parametrize(("step", "phase", "words"), [(2, "data", "after step 2"), (3, None, "at step 3")])
def test_a_hang_between_steps_is_after_the_last_one(step, phase, words):
    script = Script().rows(range(3), batch_time_ms=50)
    (finding,) = state_of([stand(script, 12, step=step, phase=phase)]).findings()
    assert words in finding.message


@pytest.mark.parametrize("call", ["init_process_group", ""])
def test_an_absent_rank_is_not_excused_while_others_wait(call):
    state = state_of([wait(Script(0, 2), 14, call, step=None)])
    (text,) = [notice.text for notice in summarise(state).notices if "not appeared" in notice.text]
    assert ("as it should be" in text) == (not call)


@pytest.mark.parametrize(
    ("total", "is_hinted"), [(1000, True), (62_500, False), (100_000, False), (130, False)]
)
def test_step_is_only_suggested_where_a_logging_interval_would_explain_the_early_end(total, is_hinted):
    script = Script(total_steps=total).rows(range(100), loss=1.0, batch_time_ms=40).goodbye()
    text = summarise(state_of([script])).notices[0].text
    assert (text.startswith("The job ended early"), "pass step=" in text) == (True, is_hinted)
