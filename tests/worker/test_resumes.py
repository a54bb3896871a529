"""A restart keeps what came before it, and all its ranks are in one attempt."""

import os
import signal
import sys
import time
from contextlib import suppress

import pytest
from msgspec.structs import replace

import torsh_widget as tw
from torsh_widget.protocol.endpoint import Endpoint
from torsh_widget.protocol.folders import JournalName, journals_in, next_attempt
from torsh_widget.worker.steps import early

from ..waiting import wait_until


@pytest.fixture
def long_hold(monkeypatch):
    monkeypatch.setattr(early, "_LONGEST_HOLD", 600)


def log_after_step(pub, steps, loss):
    for step in steps:
        with pub.step():
            pass
        pub.log(loss=loss, step=step)


def log_now_and_then(pub, steps, loss):
    for step in pub.batches(steps):
        if step % 5 == 0:
            pub.log(loss=loss, step=step)


@pytest.mark.parametrize(("train", "every"), [(log_after_step, 1), (log_now_and_then, 5)])
def test_a_resume_by_explicit_steps_keeps_the_steps_before_it(long_hold, train, every):
    for steps, loss in ((range(20), 1), (range(12, 25), 2)):
        with tw.Publisher("job") as pub:
            train(pub, steps, loss)
    run = tw.load("job")
    assert run.series("loss").to_dict() == {step: 1 + (step >= 12) for step in range(0, 25, every)}
    timed = run.history("batch_time_ms", superseded=True)
    assert timed[timed["attempt"] == 1]["step"].tolist() == list(range(12, 25))


def test_timings_follow_steps_that_count_from_one(long_hold):
    with tw.Publisher("job") as pub:
        log_after_step(pub, range(1, 4), 1)
    assert tw.load("job").series("batch_time_ms").index.tolist() == [1, 2, 3]


@pytest.mark.slow
def test_timings_arrive_though_nothing_is_logged(pub):
    with pub.step():
        pass
    wait_until(lambda: "batch_time_ms" in tw.load("job").metrics)


def publish_epochs(epochs, loss, first_batch=0):
    with tw.Publisher("job") as pub:
        for epoch in epochs:
            for batch in range(first_batch, first_batch + 3):
                pub.publish(tw.NodeMetricsUpdate("node", 0, 1, loss, 0.5, epoch, batch))


@pytest.mark.parametrize("first_batch", [0, 1])
@pytest.mark.parametrize("resumed_at", [0, 4, 19, 20])
def test_records_resume_at_their_epoch(resumed_at, first_batch):
    publish_epochs(range(20), 1.0, first_batch)
    publish_epochs([], 0.0)
    publish_epochs([resumed_at], 2.0, first_batch)
    loss = tw.load("job").series("loss")
    assert loss.tolist() == [1] * 3 * resumed_at + [2] * 3
    assert loss.index.tolist() == list(range(first_batch, first_batch + len(loss)))


@pytest.mark.slow
def test_a_rank_that_died_before_publishing_starts_the_next_attempt(execute, monkeypatch, runs_dir):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "elastic")
    for restarts, rank in ((0, 0), (1, 1), (1, 0)):
        monkeypatch.setenv("TORCHELASTIC_RESTART_COUNT", str(restarts))
        execute(f"tw.Publisher('job', rank={rank}, world_size=2).log(loss=1)")
    assert [(j.attempt, j.rank) for j in journals_in(runs_dir / "job")] == [(0, 0), (1, 0), (1, 1)]


@pytest.mark.parametrize(("silence", "launch", "attempt"), [(60, "b", 1), (-60, "b", 0), (60, "a", 0)])
def test_another_hosts_attempt_is_over_only_if_silent_and_of_another_launch(
    tmp_path, silence, launch, attempt
):
    journal = tmp_path / str(JournalName(0, 0, 2, 1))
    journal.touch()
    os.utime(journal, (time.time() - silence,) * 2)
    replace(Endpoint.of_this_process("", "a"), machine="another").write(journal)
    assert next_attempt(tmp_path, 1, 2, launch) == attempt


def test_with_no_launcher_the_rank_still_counts_in_the_new_attempt():
    tw.Publisher("job", rank=0, world_size=2).close()
    with suppress(ValueError), tw.Publisher("job", rank=1, world_size=2):
        tw.Publisher("job", rank=0, world_size=2).close()
        raise ValueError("late")
    run = tw.load("job")
    assert (run.status, len(run.progress.node_statistics)) == ("failed", 2)
    assert [(finding.kind, finding.ranks, finding.active) for finding in run.findings] == [
        ("crash", (1,), True)
    ]


RANK = """
import time
pub = tw.Publisher("job", rank={rank}, world_size=3)
pub.log(loss=1)
pub.flush()
def watched():
    links = [f"/proc/self/fd/{{name}}" for name in os.listdir("/proc/self/fd")]
    return sum("pidfd" in os.path.realpath(link) for link in links)
while watched() < 2:
    time.sleep(0.05)
print("ready")
sys.stdin.read()
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows how another process died")
def test_a_killed_rank_is_told_from_those_that_the_launcher_ended(start, runs_dir):
    ranks = [start(RANK.format(rank=rank)) for rank in range(3)]
    assert [process.stdout.readline() for process in ranks] == ["ready\n"] * 3
    ranks[1].send_signal(signal.SIGKILL)
    wait_until(
        lambda: any(stream.heartbeat.killed for stream in tw.load("job")._state.history.streams.values())
    )
    for process in ranks[::2]:
        process.terminate()
    assert [process.wait() for process in ranks] == [-signal.SIGTERM, -signal.SIGKILL, -signal.SIGTERM]
    (finding,) = tw.load("job").findings
    assert (finding.kind, finding.ranks) == ("lost", (1,))
    assert "SIGKILL" in finding.message
