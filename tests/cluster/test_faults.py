"""Faults between real processes. Each test ends with a history equal to what was logged."""

import re
import resource
import signal
import sys
import time
from pathlib import Path

import pytest

import torsh_widget as tw
from torsh_widget.protocol.journal import JournalReader

from ..waiting import wait_until
from .cluster import KEY, finish, log, logged, losses, shows

pytestmark = pytest.mark.slow

BOTH = (0, 1)
IMPATIENT = tw.Thresholds(lost_seconds=1.5, late_rank_seconds=0.1)


def test_the_relay_starts_late(cluster):
    run, workers = cluster.attach(), cluster.workers("ab")
    log(workers, 0, 10_000)
    wait_until(lambda: "no worker or relay listens" in repr(run))
    assert (run.status, run.wait(0)) == ("waiting", False)
    cluster.relay()
    shows(run, logged(0, 10_000, BOTH))
    assert (run.name, run.route, run.status) == ("job", "relay", "running")
    log(workers, 10_000, 10_100)
    finish(workers)
    cluster.check(run, logged(0, 10_100, BOTH))


def frames_in(journal):
    with journal.open("rb") as file:
        return list(JournalReader().read(file))


def test_the_relay_is_killed_in_mid_write_and_restarted(cluster):
    relay, workers, run = cluster.relay(), cluster.workers("ab"), cluster.attach("job")
    log(workers, 0, 1000)
    shows(run, logged(0, 1000, BOTH))
    relay.die()
    for journal in cluster.stored.glob("job/*.journal"):
        journal.write_bytes(journal.read_bytes()[:-5000])
    log(workers, 1000, 2000)
    wait_until(lambda: "The relay is out of reach" in repr(run))
    cluster.relay()
    shows(run, logged(0, 2000, BOTH))
    finish(workers)
    cluster.check(run, logged(0, 2000, BOTH))
    for host in "ab":
        (original,) = cluster.folder.glob(f"{host}/job/*.journal")
        assert frames_in(cluster.stored / "job" / original.name) == frames_in(original)


def test_an_outage_comes_before_a_finding_and_a_job_that_ended_in_it_is_not_called_killed(cluster):
    relay, (worker,), run = cluster.relay(), cluster.workers("a"), cluster.attach("job")
    run.thresholds = tw.Thresholds(hang_seconds=0.5, hang_steps=1)
    worker.log(0, 100)
    wait_until(lambda: [finding.kind for finding in run.findings] == ["hang"])
    relay.die()
    wait_until(lambda: ": disconnected" in repr(run))
    assert repr(run).index("The relay is out of reach") < repr(run).index("no progress")
    wait_until(lambda: "the relay is not getting this run" in worker.errors)
    wait_until(lambda: re.search(r"No news for \d\d s", repr(run)))
    assert str(cluster.folder / "a" / "job") in worker.finish()

    cluster.relay()
    words = set()
    wait_until(lambda: words.add(repr(run).split(": ")[1].split(",")[0]) or "out of contact" in words)
    assert words <= {"disconnected", "out of contact"}
    assert "relay was down" in tw.load("job", dir=cluster.stored).findings[-1].message
    for viewer in (run, cluster.attach("job")):
        wait_until(lambda viewer=viewer: ": out of contact" in repr(viewer))
        (lost,) = (finding for finding in viewer.findings if finding.kind == "lost")
        assert (viewer.status, lost.severity) == ("lost", "warning")
        assert "may have finished" in lost.message


def test_a_worker_that_was_seen_to_die_stays_lost_when_the_relay_restarts(cluster):
    relay, (worker,), run = cluster.relay(), cluster.workers("a"), cluster.attach("job")
    run.thresholds = IMPATIENT
    worker.log(0, 100)
    shows(run, logged(0, 100))
    worker.die()
    wait_until(lambda: ": lost" in repr(run))
    relay.die()
    cluster.relay()
    wait_until(lambda: cluster.attach("job").metrics)
    assert run.wait(60)
    assert ": lost" in repr(run)
    assert "kill signal" in run.findings[-1].message


def test_a_workers_link_is_cut_and_restored(cluster):
    _, workers, run = cluster.relay(), cluster.workers("ab"), cluster.attach("job")
    log(workers, 0, 100)
    shows(run, logged(0, 100, BOTH))
    cluster.hosts.cut("b")
    log(workers, 100, 10_000)
    shows(run, logged(0, 10_000) | logged(0, 100, [1]))
    cluster.hosts.mend("b")
    shows(run, logged(0, 10_000, BOTH))
    finish(workers)
    cluster.check(run, logged(0, 10_000, BOTH))


def test_a_viewers_cut_link_is_not_taken_for_lost_workers(cluster):
    _, workers, run = cluster.relay(), cluster.workers("ab"), cluster.attach("job")
    log(workers, 0, 100)
    shows(run, logged(0, 100, BOTH))
    cluster.hosts.cut("laptop")
    cut_at = time.monotonic()
    wait_until(lambda: "The relay is out of reach" in repr(run))
    run.thresholds = tw.Thresholds(lost_seconds=2.5)
    log(workers, 100, 200)
    finish(workers)
    wait_until(lambda: time.monotonic() - cut_at > 3)
    assert (run.status, run.findings, run.wait(0)) == ("running", [], False)
    cluster.hosts.mend("laptop")
    cluster.check(run, logged(0, 200, BOTH))
    assert "out of reach" not in repr(run)


def test_a_stopped_viewer_holds_nothing_up_and_a_new_notebook_gets_everything(cluster):
    _, workers, viewer = cluster.relay(), cluster.workers("ab"), cluster.viewer()
    log(workers, 0, 100)
    wait_until(lambda: viewer.ask("run.metrics and len(run.history('loss'))") == "200")
    viewer.send_signal(signal.SIGSTOP)
    log(workers, 100, 10_000)
    with tw.attach(cluster.address, key=KEY) as other:
        shows(other, logged(0, 10_000, BOTH))
    viewer.send_signal(signal.SIGCONT)
    is_whole = "run.series('loss', rank=1).tolist() == [step / 7 for step in range(10_000)]"
    wait_until(lambda: viewer.ask(is_whole) == "True")
    viewer.die()
    log(workers, 10_000, 10_100)
    restarted = cluster.attach()
    finish(workers)
    cluster.check(restarted, logged(0, 10_100, BOTH))


def torchrun(cluster, host, world, restarts, *arguments):
    command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={world}"]
    command += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command += [f"--max-restarts={restarts}", Path(__file__).with_name("elastic.py"), *arguments]
    process = cluster.start(host, *command, TORSH_WIDGET_RELAY=cluster.hosts.relay_address(host))
    cluster.callback(process.ended)
    cluster.callback(process.terminate)  # it then ends its workers
    return process


def test_torchrun_restarts_its_workers_and_then_with_another_world_size(cluster):
    pytest.importorskip("torch")
    _, run, three = cluster.relay(), cluster.attach("job"), range(3)
    launch = torchrun(cluster, "a", 3, 1, 0, 100, 0)
    wait_until(lambda: losses(run) == logged(0, 50, three), timeout=180, what=lambda: launch.errors)
    (cluster.folder / "die").touch()
    launch.finish()
    cluster.check(run, logged(0, 10, three) | logged(10, 100, three, mark=1))
    torchrun(cluster, "b", 2, 0, 70, 90, 5).finish()
    cluster.check(run, logged(0, 10, three) | logged(10, 70, three, mark=1) | logged(70, 90, BOTH, mark=5))
    rows = run.history("loss", superseded=True)
    assert rows.groupby("attempt").size().to_dict() == {0: 3 * 50, 1: 3 * 90, 2: 2 * 20}


def test_clocks_that_are_an_hour_off_change_no_verdict(cluster):
    _, run = cluster.relay(), cluster.attach("job")
    first = cluster.workers("ab", skews=(3600, -3600))
    log(first, 0, 100)
    shows(run, logged(0, 100, BOTH))
    assert (run.status, run.findings, len(run.progress.active_nodes)) == ("running", [], 2)
    assert tw.runs(cluster.address, key=KEY).status.tolist() == ["running"]
    finish(first)
    # By its own clock, rank 0 now starts two hours before it first did.
    second = cluster.workers("ab", skews=(-3600, 3600), dir=str(cluster.folder / "empty"))
    log(second, 60, 80, mark=1)
    finish(second)
    cluster.check(run, logged(0, 60, BOTH) | logged(60, 80, BOTH, mark=1))


def through_a_full_disk(cluster, fill, free):
    relay, workers, run = cluster.relay(), cluster.workers("ab"), cluster.attach("job")
    log(workers, 0, 100)
    shows(run, logged(0, 100, BOTH))
    fill(relay)
    log(workers, 100, 5000)
    shows(run, logged(0, 5000, BOTH))
    wait_until(lambda: "The relay cannot write" in repr(run))
    assert finish(workers).count("The relay cannot write") == 2
    free(relay)
    wait_until(lambda: "now stored" in relay.errors and "cannot write" not in repr(run))
    cluster.check(run, logged(0, 5000, BOTH))
    assert relay.errors.count("cannot write") == 1


def allow_files_of(process, size):
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))


needs_prlimit = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="prlimit is Linux's")


@needs_prlimit
def test_the_relay_reaches_its_quota(loopback):
    unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
    through_a_full_disk(loopback, lambda p: allow_files_of(p, 10_000), lambda p: allow_files_of(p, unlimited))


def test_the_relays_disk_fills(namespaces):
    namespaces.stored = namespaces.hosts.small_disk(namespaces.stored, "1m")
    ballast = namespaces.stored / "ballast"

    def fill(relay):
        with pytest.raises(OSError, match="No space left"):
            ballast.write_bytes(bytes(2 << 20))

    through_a_full_disk(namespaces, fill, lambda relay: ballast.unlink())


@needs_prlimit
def test_a_worker_whose_disk_is_full_is_stored_by_the_relay(cluster):
    _, workers, run = cluster.relay(), cluster.workers("ab"), cluster.attach("job")
    allow_files_of(workers[1], 2000)
    log(workers, 0, 5000)
    assert finish(workers).count("cannot write") == 1
    cluster.check(run, logged(0, 5000, BOTH))


def test_what_killed_workers_could_not_send_comes_with_the_next_attempt(loopback):
    cluster = loopback
    _, workers, run = cluster.relay(), cluster.workers("aab"), cluster.attach("job")
    run.thresholds = IMPATIENT
    log(workers, 0, 100)
    shows(run, logged(0, 100, range(3)))
    cluster.hosts.cut("a")
    log(workers, 100, 20_000)
    wait_until(lambda: len(run.series("loss", rank=2)) == 20_000)
    for worker in workers:
        worker.die()
    wait_until(lambda: run.status == "lost")
    cluster.hosts.mend("a")
    expected = logged(0, 19_000, range(3)) | logged(19_000, 19_100, mark=1)
    workers = cluster.workers("a")
    log(workers, 19_000, 19_100, mark=1)
    shows(run, expected)
    finish(workers)
    assert run.wait(60)
    assert (run.status, len(run.history(superseded=True))) == ("finished", 3 * 20_000 + 100)
    assert losses(tw.load("job", dir=cluster.stored)) == expected


def test_a_frozen_relay_holds_up_neither_training_nor_its_end(loopback):
    relay, workers, run = loopback.relay(), loopback.workers("a"), loopback.attach("job")
    log(workers, 0, 10)
    shows(run, logged(0, 10))
    relay.send_signal(signal.SIGSTOP)
    log(workers, 10, 20_000)
    warnings = finish(workers)
    assert warnings.count("TorshWidgetWarning") == 1
    assert "does not answer" in warnings
    assert losses(tw.load("job", dir=loopback.folder / "a")) == logged(0, 20_000)
