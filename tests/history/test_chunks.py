"""Runs that are larger than the cache, which is made small here."""

import os
import tracemalloc
from contextlib import contextmanager

import numpy as np
import pandas as pd
import psutil
import pytest
from hypothesis import given, strategies as st

import torsh_widget as tw
from torsh_widget.dashboard.dashboard import Dashboard
from torsh_widget.history import store, whole
from torsh_widget.history.buckets import thin
from torsh_widget.history.storage import chunks, spill, table
from torsh_widget.history.whole import WholeHistory
from torsh_widget.protocol import batches, frames
from torsh_widget.protocol.content import Block, Body
from torsh_widget.sources.folder.journals import JournalFile

from ..findings.jobs import troubled
from ..streams import EPOCH, Script
from ..ui.test_dashboard import draw
from ..waiting import wait_until
from .jobs import expected, held, jobs, scripts

STEPS = 40_000
FRAME_SIZES = pytest.mark.parametrize("a_frame", [40, 500, 20_000])


@contextmanager
def sizes(chunk_bytes, cache_bytes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(table, "CHUNK_BYTES", chunk_bytes)
        patch.setattr(chunks, "CACHE_BYTES", cache_bytes)
        yield


@pytest.fixture
def small_cache():
    with sizes(1 << 14, 1 << 16):
        yield


def long_script(a_frame=500, rank=0, world=1, factor=0.5):
    script = Script(rank, world)
    for first in range(0, STEPS, a_frame):
        steps = np.arange(first, first + a_frame)
        script.rows(steps, loss=steps * factor + rank, flat=0.0)
    return script.goodbye()


@pytest.mark.slow
@given(jobs, st.randoms(use_true_random=True), st.sampled_from([24, 72, 200]), st.sampled_from([0, 0.3, 1]))
def test_any_mix_of_journal_and_socket_reads_back_the_same(tmp_path, job, random, chunk_bytes, by_socket):
    history = WholeHistory()
    with sizes(chunk_bytes, 0):
        for script in scripts(job):
            path = script.write(tmp_path)
            for batch in JournalFile(path, script.journal.stream).new_batches(history):
                while random.random() < by_socket * 0.8:
                    history.add(frames.decode(random.choice(script.frames)))
                    if random.random() < 0.2:
                        held(history)
                history.add_batch(batch)
        assert held(history) == expected(job)


@pytest.mark.slow
@given(jobs, st.sampled_from([24, 72, 200]), st.sampled_from([1, 400, 10_000]))
def test_frames_that_are_read_together_give_the_same(tmp_path_factory, job, chunk_bytes, batch_bytes):
    folder = tmp_path_factory.mktemp("job")
    for script in scripts(job):
        script.write(folder)
    with sizes(chunk_bytes, 0), pytest.MonkeyPatch.context() as patch:
        patch.setattr(batches, "_MOST_BYTES", batch_bytes)
        assert held(tw.load(folder)._state.history) == expected(job)


@given(
    st.lists(st.lists(st.integers(0, 60), min_size=1, max_size=4), min_size=1, max_size=12),
    st.integers(-1, 61),
    st.integers(-1, 61),
)
def test_a_range_is_found_among_chunks_in_any_order(batches, first, last):
    script, history = Script(), WholeHistory()
    with sizes(48, 0):
        for steps in batches:
            history.add(frames.decode(script.rows(steps, loss=1.0).frames[-1]))
        (found,) = history.attempts(0)[0].tables
        inside = sorted({step for steps in batches for step in steps if first <= step <= last})
        assert found.bounds(first, last) == ((inside[0], inside[-1]) if inside else None)
        assert list(history.points("loss", 0, first, last).steps) == inside


def test_consecutive_steps_and_several_blocks_a_frame_read_back(tmp_path):
    def block(first, count, rank=None):
        values = np.arange(first, first + count) + (rank or 0) / 2
        return Block(("loss",), first, bytes(8 * count), values.tobytes(), rank=rank)

    script = Script()
    for first in range(0, 200, 40):
        blocks = [block(first, 2), block(first + 2, 30), block(first, 3, rank=1), block(first + 32, 3)]
        body = Body(0, 1, blocks=blocks)
        script.frames.append(frames.encode(1, len(script.frames), body, (first, first + 34)))
    script.write(tmp_path)
    with sizes(100, 0):
        run = tw.load(tmp_path)
        assert run.series("loss", rank=0).to_dict() == {n: n for n in range(200) if n % 40 < 35}
        assert run.series("loss", rank=1).to_dict() == {n: n + 0.5 for n in range(200) if n % 40 < 3}


@pytest.mark.slow
@FRAME_SIZES
def test_a_read_only_run_opens_in_little_memory_and_holds_no_file(tmp_path, small_cache, a_frame):
    folder = tmp_path / "job"
    paths = [long_script(a_frame, rank, 8).write(folder) for rank in range(8)]
    for path in (*paths, folder):
        path.chmod(0o555)
    load = tw.load
    tracemalloc.start()
    try:
        run = load(folder)
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert kept < sum(path.stat().st_size for path in paths) / 8
    np.testing.assert_equal(run.series("loss").to_numpy(), np.arange(STEPS) / 2 + 3.5)
    zoomed = run.history("loss", ranks=5, steps=(19_998, 20_001))
    assert list(zoomed.loss) == [step / 2 + 5 for step in range(19_998, 20_002)]
    assert not [file for file in psutil.Process().open_files() if file.path.startswith(str(folder))]
    assert sorted(folder.iterdir()) == sorted(paths)
    folder.chmod(0o755)


@pytest.mark.parametrize("change", ["deleted", "cut", "replaced"])
def test_an_open_run_does_not_depend_on_its_journals(runs_dir, small_cache, change):
    path = long_script().write(runs_dir / "job")
    run = tw.load("job")
    {
        "deleted": path.unlink,
        "cut": lambda: os.truncate(path, 5000),
        "replaced": lambda: long_script(factor=2.0).write(path.parent),
    }[change]()
    np.testing.assert_equal(run.series("loss").to_numpy(), np.arange(STEPS) / 2)


def test_rows_around_damage_read_back(runs_dir, small_cache):
    script = long_script(100)
    script.frames[12] = script.frames[12][:-9]
    script.write(runs_dir / "job")
    with pytest.warns(tw.TorshWidgetWarning, match="damaged"):
        run = tw.load("job")
    assert run.series("loss").to_dict() == {step: step / 2 for step in range(STEPS) if step // 100 != 11}


def test_the_rows_of_a_live_job_read_back(runs_dir, small_cache):
    with tw.Publisher("job") as pub, tw.attach("job") as run:
        wait_until(lambda: run.route == "zeromq")
        for step in range(8000):
            pub.log(loss=step / 2, step=step)
            if step % 500 == 499:
                pub.flush()
        wait_until(lambda: len(run.series("loss")) == 8000)
        np.testing.assert_equal(run.series("loss").to_numpy(), np.arange(8000) / 2)


@pytest.mark.slow
@pytest.mark.parametrize("world", [1, store.WIDE])
def test_another_choice_of_names_at_each_step_does_not_make_a_table_a_step(tmp_path, monkeypatch, world):
    monkeypatch.setattr(whole, "_MOST_TABLES", 4)
    random, names = np.random.default_rng(0), list("abcdefgh")
    logged = np.where(random.random((60, 1, 8)) < 0.5, random.random((60, world, 8)), np.nan)
    logged[:, :, 0] = 1.0
    ranks, history = [Script(rank, world) for rank in range(world)], WholeHistory()
    with sizes(240, 0):
        for step, of_ranks in enumerate(logged):
            for script, row in zip(ranks, of_ranks, strict=True):
                script.rows([step], **pd.Series(row, names).dropna())
                history.add(frames.decode(script.frames[-1]))
            np.testing.assert_equal(
                history.grid("b", 0, step).at(np.arange(step + 1)), logged[: step + 1, :, 1]
            )
        for script in ranks:
            script.write(tmp_path)
        table = tw.load(tmp_path).history()
    np.testing.assert_equal(table[names].to_numpy(), logged.reshape(-1, 8))
    assert list(table.timestamp) == list(pd.to_datetime(EPOCH + table.step, unit="s", utc=True))
    assert len(history.attempts(0)[0].tables) <= 4 + 2 * len(names)


@pytest.mark.parametrize("disk_is_full", [False, True])
def test_rows_that_leave_memory_wait_in_a_temporary_file(monkeypatch, small_cache, disk_is_full):
    monkeypatch.setattr(spill, "_SPARE_BYTES", 1 << 62 if disk_is_full else 0)
    script, history = long_script(), WholeHistory()
    tracemalloc.start()
    try:
        for frame in script.frames:
            history.add(frames.decode(frame))
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (kept > sum(map(len, script.frames)) / 4) == disk_is_full
    for _ in range(2):
        np.testing.assert_equal(history.points("loss", 0).values, np.arange(STEPS) / 2)


@pytest.mark.slow
@pytest.mark.parametrize("trouble", ["none", "not finite", "repeat", "restart"])
def test_a_series_is_thinned_the_same_from_summaries_as_from_rows(runs_dir, small_cache, trouble):
    random, script = np.random.default_rng(0), Script()
    loss = random.integers(0, 300, STEPS).astype(float)  # with ties
    if trouble == "not finite":
        loss[random.integers(0, STEPS, 9)] = [np.nan, np.inf, -np.inf] * 3
    for first in range(0, STEPS, 100):
        script.rows(range(first - 77, first + 23), loss=loss[first : first + 100], flat=1.0)
    if trouble == "repeat":
        script.rows([5000], loss=1e4)
    if trouble == "restart":
        Script(attempt=1).rows(range(20_001, 25_000), loss=7.0).goodbye().write(runs_dir / "job")
    script.goodbye().write(runs_dir / "job")
    run = tw.load("job")
    for metric in ("loss", "flat"):
        for most in (2, 5, 8, 50, 300, 3000):
            for steps in ((-100, STEPS), sorted(random.integers(0, STEPS, 2).tolist())):
                wanted = thin(run._state.history.points(metric, 0, *steps), most)
                got = run.series(metric, steps=steps, max_points=most)
                np.testing.assert_equal((got.index.to_numpy(), got.to_numpy()), wanted[:2])


@pytest.fixture
def reads(monkeypatch):
    """The chunks that are read back from a file."""
    seen, stored = [], chunks._stored
    monkeypatch.setattr(chunks, "_stored", lambda chunk: seen.append(chunk) or stored(chunk))
    return seen


def test_a_thinned_series_of_the_whole_run_reads_its_rows_only_once(runs_dir, small_cache, reads):
    long_script().write(runs_dir / "job")
    run = tw.load("job")
    run.series("loss", max_points=300)
    reads.clear()
    assert run.series("loss", max_points=200).max() == (STEPS - 1) / 2
    assert reads == []


def without_skipped(part):
    """What the page smooths with is exact only for a run in memory."""
    if isinstance(part, dict):
        return {key: without_skipped(value) for key, value in part.items() if key != "skipped"}
    return list(map(without_skipped, part)) if isinstance(part, list) else part


def test_a_first_draw_reads_the_rows_in_few_passes_and_is_as_from_memory(runs_dir, reads, monkeypatch):
    for script in troubled(0).scripts(range(0, 900, 10)):
        script.write(runs_dir / "job")
    monkeypatch.setattr("torsh_widget.dashboard.listing.run_id", lambda state: 0)
    from_memory = without_skipped(draw(Dashboard(tw.load("job")._state)))
    with sizes(1 << 11, 1 << 17):
        run = tw.load("job")
        assert run.findings
        count = sum(len(table.full_chunks) for _, table in run._state.history.all_tables())
        assert 0 < len(reads) < 1.3 * count
        reads.clear()
        assert repr(without_skipped(draw(Dashboard(run._state)))) == repr(from_memory)
        assert len(reads) < 2.1 * count  # so short a run's heat map is finer than its summaries
