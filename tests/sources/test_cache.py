"""What a later process gets from the cache equals what it would have read from the journals."""

import os
import random
import shutil
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

import torsh_widget as tw
from torsh_widget.analysis.engine import checkpoints
from torsh_widget.dashboard.dashboard import Dashboard
from torsh_widget.errors import ignoring
from torsh_widget.history import store
from torsh_widget.history.cache import folder as cache_folder, keeper
from torsh_widget.history.storage import chunks, table
from torsh_widget.history.summaries import pyramid
from torsh_widget.history.whole import WholeHistory
from torsh_widget.protocol import checksums
from torsh_widget.sources import journal_cache

from ..relays import serving_relay
from ..streams import EPOCH
from ..ui.test_dashboard import draw
from ..waiting import wait_until
from .slow_jobs import MEASURED, SlowJob

pytestmark = pytest.mark.filterwarnings("ignore::torsh_widget.TorshWidgetWarning")


@pytest.fixture(autouse=True)
def small_runs_are_cached(monkeypatch):
    monkeypatch.setattr(journal_cache, "SMALLEST_CACHED", 1)
    monkeypatch.setattr(journal_cache, "_UNSAVED_SHARE", 1 << 30)
    monkeypatch.setattr(table, "CHUNK_BYTES", 1 << 11)
    monkeypatch.setattr(store, "_MOST_PIECES", 6)  # with no room for rows, each step would be read by itself
    monkeypatch.setattr(checksums, "BLOCK_BYTES", 1 << 12)
    monkeypatch.setattr(pyramid, "_WORTH_SAVING", 4)
    monkeypatch.setattr(checkpoints, "_PAGE_CELLS", 1 << 9)
    monkeypatch.setattr("torsh_widget.dashboard.listing.run_id", lambda state: 0)


@pytest.fixture
def frames_read(monkeypatch):
    """How many frames each batch had that a history was given."""
    counts, add_batch = [], WholeHistory.add_batch
    monkeypatch.setattr(
        WholeHistory, "add_batch", lambda h, b: counts.append(len(b.numbers)) or add_batch(h, b)
    )
    return counts


@contextmanager
def no_cache():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TORSH_WIDGET_CACHE_MB", "0")
        yield


def cached_files(pattern="*"):
    return sorted(cache_folder.cache_root().glob(f"*/{pattern}"))


class Job:
    """A run's folder, and what can happen to it between two opens."""

    def __init__(self, folder, seed, world=2):
        self.folder, self.dice, self.world = folder, random.Random(seed), world
        self.replace()

    def _launch(self, attempt, first_step):
        self.ranks = [
            SlowJob(
                self.dice.random(),
                rank=rank,
                world=self.world,
                attempt=attempt,
                first_step=first_step,
                oddness=0.003,
                version=self.dice.choice([1, 2]),
            )
            for rank in range(self.world)
        ]
        self.written = [0] * self.world
        self.append()

    def _write(self):
        """Some rank's last frame is left half written."""
        self.folder.mkdir(parents=True, exist_ok=True)
        for place, rank in enumerate(self.ranks):
            data, path = b"".join(rank.stored), self.folder / str(rank.journal)
            stop = max(len(data) - self.dice.choice([0, 0, 9]), self.written[place])
            with path.open("ab") as file:
                file.write(data[self.written[place] : stop])
            self.written[place] = stop
            os.utime(path, (EPOCH, EPOCH))

    def append(self, steps=None):
        steps, is_slow = steps or self.dice.choice([1, 40, 400]), self.dice.random() < 0.5
        for rank in self.ranks:
            for step in range(rank.step, rank.step + 60 * is_slow):  # a straggler, and a spike
                times = [300.0, 5.0, 200.0 * rank.journal.rank, 32.0]
                measured = rank.block(MEASURED, [step], measured=True, values=times)
                loss = rank.block(("loss",), [step], values=[0.5 if step % 50 else 90.0])
                rank.add((step, step), blocks=[loss, measured])
                rank.step += 1
            rank.train(steps)
        self._write()

    def restart(self):
        self._launch(self.ranks[0].journal.attempt + 1, self.dice.randrange(self.ranks[0].step + 20))

    def late_point(self):
        rank = self.dice.choice(self.ranks)
        step = self.dice.randrange(rank.plan.first_step, rank.step)
        name, value = self.dice.choice(["loss", "val_loss"]), self.dice.choice([500.0, float("nan")])
        rank.add((step, step), blocks=[rank.block((name,), [step], values=[value])])
        self._write()

    def damage(self):
        path = self.dice.choice(sorted(self.folder.glob("*.journal")))
        with path.open("r+b") as file:
            file.seek(self.dice.randrange(path.stat().st_size - 1))
            file.write(b"\x55")
        os.utime(path, (EPOCH, EPOCH))

    def damage_and_append(self):
        self.damage()
        self.append()

    def replace(self):
        """The new run's streams have the old one's ids."""
        shutil.rmtree(self.folder, ignore_errors=True)
        self._launch(0, 0)
        self.append(400)

    def lose_a_journal(self):
        paths = sorted(self.folder.glob("*.journal"))
        if len(paths) > self.world:
            paths[0].unlink()

    def spoil_the_cache(self):
        if paths := cached_files():
            path = self.dice.choice(paths)
            data = bytearray(path.read_bytes())
            data[self.dice.randrange(len(data))] ^= 1
            self.dice.choice([path.unlink, lambda: path.write_bytes(data), lambda: os.truncate(path, 99)])()


CHANGES = [
    *[Job.append, Job.late_point] * 3,
    *(Job.restart, Job.damage, Job.damage_and_append, Job.replace, Job.lose_a_journal, Job.spoil_the_cache),
    lambda job: None,
]


def assert_alike(got, wanted, where=""):
    """Exactly, but for means, whose last digits depend on the order of their sums."""
    if isinstance(wanted, dict):
        assert got.keys() == wanted.keys(), where
        for key in wanted:
            assert_alike(got[key], wanted[key], f"{where}/{key}")
    elif isinstance(wanted, list) and set(map(type, wanted)) == {float}:
        assert set(map(type, got)) == {float}, where
        assert_alike(np.array(got), np.array(wanted), where)
    elif isinstance(wanted, list):
        assert len(got) == len(wanted), where
        for place, pair in enumerate(zip(got, wanted, strict=True)):
            assert_alike(*pair, f"{where}/{place}")
    elif isinstance(wanted, float) or (isinstance(wanted, np.ndarray) and wanted.dtype.kind == "f"):
        assert np.shape(got) == np.shape(wanted), where
        if not np.array_equal(got, wanted):
            np.testing.assert_allclose(got, wanted, rtol=1e-9, err_msg=where)
    else:
        assert got == wanted, where


def assert_same_answers(run, plain, *, is_drawn=True):
    for ask in (
        lambda one: (one.status, one.metrics, one.config, one.findings, one._state.losses()),
        lambda one: [
            (s.id, s.received, s.plan, s.heartbeats) for s in one._state.history.attempt_index.streams
        ],
    ):
        assert repr(ask(run)) == repr(ask(plain))
    pd.testing.assert_frame_equal(run.attempts, plain.attempts)
    pd.testing.assert_frame_equal(*(one.history(superseded=True) for one in (run, plain)), check_exact=True)
    for rank in (None, 0):
        thinned = (one.series("loss", rank=rank, max_points=20) for one in (run, plain))
        pd.testing.assert_series_equal(*thinned, check_exact=True)
    if is_drawn:
        for one in (run, plain):  # the screen tells how long ago a rank was heard
            for stream in one._state.history.streams.values():
                stream.heard_at = one._state._sink.frozen_at - 1e6
        assert_alike(*(draw(Dashboard(one._state)) for one in (run, plain)))


def check(folder, *, is_drawn=True):
    run = tw.load(folder)
    with no_cache():
        assert_same_answers(run, tw.load(folder), is_drawn=is_drawn)
    return run


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("CACHE_SEEDS", "4"))))
def test_answers_with_the_cache_equal_those_without(seed, tmp_path, monkeypatch, frames_read):
    monkeypatch.setattr(chunks, "CACHE_BYTES", [1 << 14, 1 << 27][seed % 2])
    monkeypatch.setattr(keeper, "_MOST_FILES", 3)
    monkeypatch.setattr(keeper, "_FILES_LEFT", 1)
    job = Job(tmp_path / "job", seed)
    for change in job.dice.sample(CHANGES, 8):
        check(job.folder, is_drawn=job.dice.random() < 0.7)
        change(job)
    check(job.folder)
    frames_read.clear()
    tw.load(job.folder)
    assert frames_read == []


def test_a_later_open_reads_only_what_is_new_and_summarises_nothing_again(tmp_path, frames_read, monkeypatch):
    job = Job(tmp_path / "job", 0)
    job.append(2000)
    draw(Dashboard(tw.load(job.folder)._state))
    known, first_new = sum(len(rank.frames) for rank in job.ranks), job.ranks[0].step
    job.append(5)
    frames_read.clear()
    steps_read, read = [], table.Table.read

    def noting_read(table, name, first, last):
        parts = read(table, name, first, last)
        steps_read.extend(step for points, _ in parts if name == "loss" for step in points.steps)
        return parts

    monkeypatch.setattr(table.Table, "read", noting_read)
    run = tw.load(job.folder)
    assert sum(frames_read) <= sum(len(rank.frames) for rank in job.ranks) - known + len(job.ranks)
    assert run.findings
    assert len(run.series("loss", max_points=40)) > 10
    assert min(steps_read) > first_new - 300


def test_other_thresholds_are_not_answered_with_those_that_were_saved(tmp_path):
    job = Job(tmp_path / "job", 0)
    assert "loss_spike" in {finding.kind for finding in tw.load(job.folder).findings}
    run = tw.load(job.folder)
    run.thresholds = tw.Thresholds(spike_spreads=float("inf"))
    assert "loss_spike" not in {finding.kind for finding in run.findings}


@pytest.mark.slow
def test_one_attempt_by_itself_is_the_same_from_the_cache(tmp_path):
    job = Job(tmp_path / "job", 1)
    job.restart()
    check(job.folder)
    run = tw.load(job.folder, attempt=0)
    with no_cache():
        assert_same_answers(run, tw.load(job.folder, attempt=0))


def test_the_cache_can_be_deleted_under_an_open_run(tmp_path, monkeypatch, frames_read):
    monkeypatch.setattr(chunks, "CACHE_BYTES", 0)
    job = Job(tmp_path / "job", 0)
    runs = [tw.load(job.folder) for _ in range(2)]
    shutil.rmtree(cache_folder.cache_root())
    with no_cache():
        plain = tw.load(job.folder)
    for run in runs:
        assert_same_answers(run, plain, is_drawn=False)
    frames_read.clear()
    tw.load(job.folder)
    assert frames_read == []
    check(job.folder, is_drawn=False)


def test_rows_that_change_under_an_open_run_are_an_error_and_the_next_open_is_right(tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "CACHE_BYTES", 0)
    job = Job(tmp_path / "job", 0)
    run = tw.load(job.folder)
    (path,) = cached_files("*.rows")
    with path.open("r+b") as file:
        file.write(bytes(100))
    with pytest.raises(tw.TorshWidgetError, match=r"has changed\. Open the run again"):
        run.history()
    check(job.folder, is_drawn=False)


@pytest.mark.slow
def test_the_cache_stays_within_its_limit_and_keeps_the_runs_used_last(tmp_path, monkeypatch, frames_read):
    monkeypatch.setenv("TORSH_WIDGET_CACHE_MB", "2")
    stranger = cache_folder.cache_root() / ("0" * 32) / "notes.txt"
    stranger.parent.mkdir(parents=True)
    stranger.write_text("not ours")
    jobs = [Job(tmp_path / f"job{number}", 0) for number in range(14)]
    for job in jobs:
        tw.load(job.folder)
        assert sum(path.stat().st_size for path in cached_files()) <= 2e6 + 8
    frames_read.clear()
    tw.load(jobs[-1].folder)
    assert not frames_read
    tw.load(jobs[0].folder)
    assert frames_read
    assert stranger.exists()


@pytest.mark.slow
def test_a_run_that_is_larger_than_the_limit_opens_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(cache_folder, "_DEFAULT_LIMIT_MB", 1)
    monkeypatch.setattr(chunks, "CACHE_BYTES", 0)
    job = Job(tmp_path / "job", 0)
    job.append(7000)
    check(job.folder, is_drawn=False)
    assert cached_files() == []


def test_a_cache_that_cannot_be_written_costs_nothing_but_time(tmp_path, monkeypatch):
    (tmp_path / "a file").touch()
    monkeypatch.setenv("TORSH_WIDGET_CACHE_DIR", str(tmp_path / "a file"))
    monkeypatch.setattr(chunks, "CACHE_BYTES", 0)
    check(Job(tmp_path / "job", 0).folder, is_drawn=False)


def test_a_run_is_cached_without_a_write_to_its_folder(tmp_path):
    job = Job(tmp_path / "job", 0)
    before = job.folder.stat().st_mtime_ns, sorted(job.folder.iterdir())
    check(job.folder)
    assert cached_files("index")
    assert (job.folder.stat().st_mtime_ns, sorted(job.folder.iterdir())) == before


@pytest.mark.parametrize("limit", ["5 GB", "-1", "1.5"])
def test_a_limit_that_is_no_number_is_an_error(limit, tmp_path, monkeypatch):
    monkeypatch.setenv("TORSH_WIDGET_CACHE_MB", limit)
    with pytest.raises(tw.TorshWidgetError, match="TORSH_WIDGET_CACHE_MB must be a whole number"):
        tw.load(Job(tmp_path / "job", 0).folder)


VIEWER = """
import sys, torsh_widget as tw
from torsh_widget.history import store
from torsh_widget.history.storage import chunks, table
from torsh_widget.sources import journal_cache
journal_cache.SMALLEST_CACHED, table.CHUNK_BYTES, chunks.CACHE_BYTES, store._MOST_PIECES = 1, 1 << 11, 0, 6
for _ in sys.stdin:
    run = tw.load(sys.argv[1])
    print(run.history("loss").loss.fillna(0).clip(0, 9).sum(), len(run.findings), flush=True)
"""


@pytest.mark.slow
def test_viewers_in_several_processes_write_at_once(tmp_path):
    job, command = Job(tmp_path / "job", 0), [sys.executable, "-W", "ignore", "-c", VIEWER, tmp_path / "job"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as one, subprocess.Popen(command, **pipes) as other:
        for _ in range(6):
            job.append(100)
            for viewer in (one, other):
                print(file=viewer.stdin, flush=True)
            with no_cache():
                plain = tw.load(job.folder)
            wanted = f"{plain.history('loss').loss.fillna(0).clip(0, 9).sum()} {len(plain.findings)}\n"
            assert [viewer.stdout.readline() for viewer in (one, other)] == [wanted, wanted]
    assert cached_files("index")


@pytest.mark.slow
def test_a_run_that_is_followed_by_socket_is_saved_as_its_journal_has_it(monkeypatch, frames_read):
    monkeypatch.setattr(keeper, "_SHORTEST_REST", 0.0)
    monkeypatch.setattr(keeper, "_SHARE_OF_TIME", 1.0)
    with tw.Publisher("job") as pub, tw.attach("job") as run:
        wait_until(lambda: run.route == "zeromq")
        for step in range(3000):
            pub.log(loss=step / 2, step=step)
        pub.flush()

        def is_saved():
            frames_read.clear()
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(keeper.HistoryKeeper, "save", lambda *_: None)
                patch.setattr("torsh_widget.sources.folder.journals.JournalFile.new_batches", lambda *_: [])
                return len(tw.load("job").series("loss")) == 3000

        wait_until(is_saved)
    np.testing.assert_equal(tw.load("job").series("loss").to_numpy(), np.arange(3000) / 2)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_run_on_a_relay_is_the_same_from_the_cache(seed, tmp_path, frames_read, monkeypatch):
    monkeypatch.setattr(
        keeper.HistoryKeeper, "rest", lambda *_: None
    )  # so that the last frames are saved too
    job = Job(tmp_path / "relay" / "job", seed)

    def fetched(address):
        with ignoring(Warning), tw.attach(f"{address}/job") as run:
            assert run._feed.catch_up(60)
            return run

    with serving_relay("tcp://127.0.0.1", job.folder.parent) as relay:
        for change in (Job.append, Job.late_point, Job.restart, Job.damage, Job.replace, Job.append):
            fetched(relay.address).findings  # noqa: B018
            change(job)
            sizes = {path.stat().st_size for path in job.folder.iterdir()}
            wait_until(
                lambda sizes=sizes: (
                    sizes
                    == {j.size for j in fetched(relay.address)._feed.route._follower.plan.journals.values()}
                )
            )
            run = fetched(relay.address)
            with no_cache():
                plain = fetched(relay.address)
            pd.testing.assert_frame_equal(*(one.history(superseded=True) for one in (run, plain)))
            assert run.findings == plain.findings
        frames_read.clear()
        assert fetched(relay.address).metrics
        assert frames_read == []
