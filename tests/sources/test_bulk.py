"""Reading small frames in bulk gives what reading them one by one does."""

import dataclasses
import os
import random
from contextlib import closing
from functools import partial
from io import BytesIO

import numpy as np
import pandas as pd
import pytest

import torsh_widget as tw
from torsh_widget.history.heartbeat_sieve import HeartbeatColumns, may_be_kept
from torsh_widget.history.heartbeats import HeartbeatLog
from torsh_widget.history.storage import chunks
from torsh_widget.protocol import frames
from torsh_widget.protocol.content import Heartbeat
from torsh_widget.protocol.journal import JournalReader
from torsh_widget.sources.bulk import reading
from torsh_widget.sources.bulk.condense import condense_at

from ..streams import EPOCH
from ..waiting import wait_until
from .slow_jobs import SlowJob

# The warnings of both ways are compared instead.
pytestmark = pytest.mark.filterwarnings("ignore::torsh_widget.TorshWidgetWarning")


def all_about(run):
    history = run._state.history
    streams = {
        number: (s.received, s.plan, s.reports, s.warnings, s.goodbye, s.started, s.heartbeat, s.heartbeats)
        for number, s in history.streams.items()
    }
    report = dataclasses.replace(run._state.report, stopped_at=None)
    return streams, list(history.metrics), report, run._state.losses(), run.findings, run.status


@pytest.fixture(params=[1, 2], ids="format {}".format)
def slow_job(request):
    return partial(SlowJob, version=request.param)


@pytest.fixture
def compare(monkeypatch):
    """Loads a folder in both ways, and returns the run with the share of its frames read in bulk."""
    monkeypatch.setenv("TORSH_WIDGET_CACHE_MB", "0")

    def both_ways(folder):
        found = []
        with monkeypatch.context() as patch:
            patch.setattr(reading, "condense_at", lambda *args: found.append(condense_at(*args)) or found[-1])
            quick = tw.load(folder)
            patch.setattr(reading, "condense_at", lambda *args: None)
            plain = tw.load(folder)
        assert all_about(quick) == all_about(plain)
        tables = (run.history(superseded=True) for run in (quick, plain))
        pd.testing.assert_frame_equal(*tables, check_exact=True)
        return quick, sum(len(one.numbers) for one in found if one) / quick._state.report.frames_taken

    return both_ways


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "first_step"), list(enumerate([0, 200, 65_000, 2**32 - 900, -700])))
def test_any_slow_job_reads_the_same(seed, first_step, tmp_path, compare, slow_job):
    # A wide job keeps few heartbeats, so a short one of them is thinned many times.
    world = [64, 1024][seed % 2]
    for attempt, start in enumerate([first_step, first_step + 1000]):
        job = slow_job(seed + attempt, world=world, attempt=attempt, first_step=start, oddness=0.002)
        job.train(1500).train(800, rows_a_frame=1 + (seed + attempt) % 3).write(tmp_path / "job")
    assert compare(tmp_path / "job")[1] > 0.1


def test_a_routine_job_is_read_in_bulk_and_comes_back_exactly(tmp_path, compare, slow_job):
    job = slow_job(0, world=1024).train(6000)
    job.write(tmp_path / "job")
    run, share = compare(tmp_path / "job")
    assert share > 0.95
    assert run.series("loss").to_dict() == job.losses
    reader = JournalReader()
    list(reader.read(BytesIO(b"".join(job.stored[:3000]))))
    condensed = condense_at(b"".join(job.stored[3000:6000]), 0, reader.expander, job.now)
    assert len(condensed.bodies) < len(condensed.numbers) / 10


@pytest.mark.parametrize("seed", range(6))
def test_damage_costs_the_same_frames(seed, tmp_path, compare, slow_job):
    job, choose = slow_job(seed).train(1500), random.Random(seed).choice
    path, number = job.write(tmp_path / "job"), choose(range(600, 2000, 2))
    # The same bit in two like frames, which a sum of their checksums would miss.
    place = [20, 45, 50, 60, 90, 140][seed]
    for hit in (number, number + 2):
        job.stored[hit] = bytearray(job.stored[hit])
        job.stored[hit][place % len(job.stored[hit])] ^= 4
    path.write_bytes(b"".join(job.stored)[: -choose(range(1, 300))])
    os.utime(path, (EPOCH, EPOCH))
    run, _ = compare(tmp_path / "job")
    lost = {number // 2 - 1, number // 2}
    assert lost.isdisjoint(run.series("loss").index)
    assert run.series("loss").loc[:1400].to_dict() == {s: job.losses[s] for s in range(1401) if s not in lost}


@pytest.mark.parametrize("figure", [-1.0, float("nan"), 1e300])
def test_a_heartbeat_that_would_be_thinned_away_is_still_checked(figure, tmp_path, compare, slow_job):
    job = slow_job(0, world=1024).train(300)
    job.add(plan=job.plan, pulse=job.heartbeat(system={"cpu_percent": 1.0, "memory_mb": figure}))
    job.train(3000).write(tmp_path / "job")
    run, _ = compare(tmp_path / "job")
    assert run._state.report.frames_taken == len(job.frames) - 1


def test_two_waits_with_work_between_them_do_not_run_together(tmp_path, compare, slow_job):
    job = slow_job(0, world=1024).train(300)
    for place, idles in (("load", range(3, 30)), ("save", range(40, 120))):
        for idle in idles:
            job.add(plan=job.plan, pulse=job.heartbeat(float(idle), stack=[f"train.py:7 in {place}"]))
        job.train(1)
    job.train(3000).write(tmp_path / "job")
    (stream,) = compare(tmp_path / "job")[0]._state.history.streams.values()
    index = [heartbeat.idle for heartbeat in stream.heartbeats].index(119)
    assert stream.heartbeat_log.has_stood_still(index, 110)


def test_a_job_with_other_names_at_each_step_reads_the_same(tmp_path, compare, slow_job):
    job = slow_job(0)
    for step in range(3000):
        names = (f"task{job.random.randrange(100 if step < 1500 else 3):03}", "loss")
        job.add((step, step), blocks=[job.block(names, [step])])
    job.write(tmp_path / "job")
    assert len(compare(tmp_path / "job")[0].series("loss")) == 3000


def test_rows_come_back_after_they_left_memory(tmp_path, monkeypatch, slow_job):
    monkeypatch.setattr(chunks, "CACHE_BYTES", 0)
    monkeypatch.setattr("torsh_widget.history.store._MOST_PIECES", 6)
    job = slow_job(0).train(6000).train(200, rows_a_frame=100).train(6000)
    job.write(tmp_path / "job")
    assert tw.load(tmp_path / "job").series("loss").to_dict() == job.losses


def test_frames_that_came_by_another_way_count_once(tmp_path, slow_job):
    job = slow_job(0).train(1000)
    path = job.write(tmp_path / "job", has_ended=False)
    with closing(tw.attach(tmp_path / "job")) as run:
        wait_until(lambda: run._state.report.frames_taken == len(job.frames))
        known = len(job.frames)
        run._state._sink.take(frames.decode(job.train(2000).frames[known + 801]))
        with path.open("ab") as file:
            file.write(b"".join(job.stored[known:]))
        wait_until(lambda: run._state.report.frames_taken >= len(job.frames))
        assert run._state.report.frames_taken == len(job.frames)
        assert run.series("loss").to_dict() == job.losses


@pytest.mark.parametrize("seed", range(30))
def test_no_heartbeat_is_left_out_that_thinning_keeps(seed):
    generator, count = np.random.default_rng(seed), 4000
    gaps = generator.choice([0.1, 0.4, 1, 1.05, 90, 4000], count, p=[0.01, 0.1, 0.44, 0.445, 0.004, 0.001])
    times, world = EPOCH + np.append(gaps[1:], generator.choice([1, 200, 9000])).cumsum(), 2 ** (6 + seed % 6)
    moves = generator.random(count) < [1, 0.3, 0.1][seed % 3]
    idles = times - np.maximum.accumulate(np.where(moves, times, times[0])) + 0.25
    steps = np.cumsum(moves & (generator.random(count) < 0.5))
    stacks = np.where(idles > 2, 1 + np.cumsum(generator.random(count) < 0.2) % 2, 0)
    columns = HeartbeatColumns(times, idles, steps, stacks)
    halves = (HeartbeatColumns(*(one[part] for one in columns)) for part in (slice(1500), slice(1500, None)))
    is_taken = np.concatenate([may_be_kept(half, times[-1], world) for half in halves])
    whole, thinned = HeartbeatLog(seed, world), HeartbeatLog(seed, world)
    for time, idle, step, stack, taken in zip(*(one.tolist() for one in columns), is_taken, strict=True):
        for log in (whole, thinned)[: 1 + taken]:
            log.add(Heartbeat(time, step, idle, stack=[f"train.py:{stack} in load"] if stack else []))
    assert thinned.saved() == whole.saved()
    assert not is_taken.all()


def test_an_old_pause_is_kept_when_a_shorter_one_follows_in_its_step():
    log, now = HeartbeatLog(0, 1024), EPOCH
    for step in range(2000):
        for length in (600 if step == 7 else 3, 3):
            for idle in range(length + 1):
                log.add(Heartbeat(now := now + 1, step, idle, stack=["train.py:7 in load"] * (idle > 2)))
    assert max(heartbeat.idle for heartbeat in log.kept) == 600


def test_a_job_whose_heartbeats_have_stacks_reads_the_same(tmp_path, compare, slow_job):
    job = slow_job(0, world=1024)
    for _ in range(700):
        for idle in range(job.random.randrange(2, 12)):
            stack = [f"train.py:{idle // 4} in load"] if idle > 1 else []
            job.add(plan=job.plan, pulse=job.heartbeat(idle + job.random.random(), stack=stack))
        job.train(1)
    job.write(tmp_path / "job")
    assert compare(tmp_path / "job")[1] > 0.4
