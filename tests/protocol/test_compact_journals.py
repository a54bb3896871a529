"""A journal of format 2 gives back the very frames that were sent, and damage costs only what it touches."""

import itertools
import random
import struct
import zlib
from io import BytesIO

import msgspec
import numpy as np
import pytest

import torsh_widget as tw
from torsh_widget.protocol import compactor, definitions, frames
from torsh_widget.protocol.batches import Unreadable
from torsh_widget.protocol.compactor import Compactor
from torsh_widget.protocol.journal import JournalReader
from torsh_widget.protocol.seeking import frames_from, last_frame
from torsh_widget.protocol.stored_frames import SHORT_MARKER, encode_short

from ..sources.slow_jobs import SlowJob


def job_of(seed, steps=300):
    choose = random.Random(seed).choice
    first_step = choose([0, 120, 65_500, 2**24 - 100, 2**32 - 100, -150])
    job = SlowJob(seed, first_step=first_step, oddness=0.01, version=2)
    return job.train(steps).train(20, rows_a_frame=choose([2, 4, 30])).train(steps // 3)


def read(data, offset=0):
    return {frame.number: frame.data for frame in JournalReader(offset).read(BytesIO(data))}


@pytest.fixture
def short_segments(monkeypatch):
    monkeypatch.setattr(compactor, "_SEGMENT_FRAMES", 100)


@pytest.mark.parametrize("seed", range(12))
def test_every_frame_comes_back_byte_for_byte(seed, short_segments):
    job = job_of(seed)
    assert list(read(b"".join(job.stored)).values()) == job.frames
    assert sum(frame[0] == SHORT_MARKER for frame in job.stored) > len(job.frames) / 2


@pytest.mark.parametrize("seed", range(6))
def test_a_reader_can_begin_at_any_byte(seed):
    job, dice = job_of(seed, 900), random.Random(seed)
    data, starts = b"".join(job.stored), [0, *itertools.accumulate(map(len, job.stored))]
    for offset in dice.sample(range(len(data)), 5):
        assert read(data, offset) == {n: frame for n, frame in enumerate(job.frames) if starts[n] >= offset}
    number = dice.randrange(len(job.frames))
    assert next(frames_from(BytesIO(data), number)).data == job.frames[number]
    assert last_frame(BytesIO(data)) == (frames.decode(job.frames[-1]), len(data))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_any_one_damaged_frame_of_a_killed_job_costs_only_itself(seed, short_segments):
    job = job_of(seed, 45)
    for hit, frame in enumerate(job.stored):
        damaged = bytearray(frame)
        damaged[(7 * hit) % len(frame)] ^= 1 << hit % 8
        found = read(b"".join([*job.stored[:hit], damaged, *job.stored[hit + 1 :]]))
        assert found == {number: frame for number, frame in enumerate(job.frames) if number != hit}


@pytest.mark.parametrize("seed", range(20))
def test_any_damaged_stretch_of_an_ended_job_costs_only_its_frames(seed, tmp_path):
    job, dice = job_of(seed), random.Random(seed)
    data = job.write(tmp_path).read_bytes()
    starts = [0, *itertools.accumulate(map(len, job.stored))]
    start = dice.choice([0, dice.randrange(starts[-2])])
    stop = min(start + dice.choice([512, 4096, 30_000]), starts[-2])
    data = data[:start] + dice.randbytes(stop - start) + data[stop:]
    intact = [n for n, stored in enumerate(job.stored) if data[starts[n] : starts[n + 1]] == stored]
    assert read(data) == {number: job.frames[number] for number in intact}


def test_a_journal_cut_at_any_byte_gives_its_whole_frames():
    job = SlowJob(0, version=2).train(12)
    data, stops = b"".join(job.stored), list(itertools.accumulate(map(len, job.stored)))
    for size in range(len(data)):
        reader = JournalReader()
        found = [frame.data for frame in reader.read(BytesIO(data[:size]))]
        assert (found, reader.damaged_bytes) == (job.frames[: sum(stop <= size for stop in stops)], 0)


def test_a_new_writer_takes_over_at_any_frame():
    job, writer, stored = job_of(0), Compactor(), []
    for number, frame in enumerate(job.frames):
        writer = writer if number % 97 else Compactor()
        stored.append(writer.compact(frames.decode(frame)))
    assert list(read(b"".join(stored)).values()) == job.frames


def test_ever_new_names_are_stored_in_bounded_memory(monkeypatch, short_segments):
    monkeypatch.setattr(compactor, "_MOST_DEFINED_BYTES", 20_000)
    job = SlowJob(0, version=2)
    for step in range(1500):
        job.add((step, step), blocks=[job.block((f"task {step}", "loss"), [step])])
    job.train(600)
    assert list(read(b"".join(job.stored)).values()) == job.frames
    assert job.stored[-1][0] == SHORT_MARKER or job.stored[-2][0] == SHORT_MARKER


def long_frame(**keys):
    return frames.encode_payload(1, 0, msgspec.msgpack.encode({"rank": 0, "world": 1, **keys}), (0, -1), 2)


NAMES = definitions.pack_names(msgspec.msgpack.encode(["loss"]))
BOMB = zlib.compress(msgspec.msgpack.encode({"names": ["a" * (17 << 20)]}))
ONE = struct.pack("<d", 1.0)


@pytest.mark.parametrize(
    "keys",
    [
        {"definitions": [b"not compressed"]},
        {"definitions": [BOMB]},
        {"definitions": [zlib.compress(msgspec.msgpack.encode({"body": b"ab", "varies": b"\xff"}))]},
        {"definitions": [NAMES], "filled": [definitions.id_of(NAMES), b""]},
        {"definitions": [NAMES], "rows": [[definitions.id_of(NAMES), 0, ONE, ONE + ONE]]},
    ],
    ids=["junk", "too large", "holes", "names as a template", "too many values"],
)
def test_a_malformed_long_frame_is_told_with_its_cause(keys):
    (found,) = JournalReader().read_batches(BytesIO(long_frame(**keys)))
    assert isinstance(found, Unreadable)
    assert "Frame 0 is malformed: " in str(found.error)


def test_a_frame_whose_definition_never_comes_is_told_as_missing(tmp_path):
    job = SlowJob(0, version=2).train(20)
    job.stored[8] = encode_short(8, 12345, b"")
    job.write(tmp_path)
    with pytest.warns(tw.TorshWidgetWarning, match="Missing from rank 0: 1 frame"):
        assert len(tw.load(tmp_path).series("loss")) == 19


def test_a_row_of_many_metrics_takes_under_ten_bytes_a_value(runs_dir):
    names = [f"gradients/model.layers.{n // 20}.attention.projection_{n % 20}.weight" for n in range(2000)]
    values = np.random.default_rng(0).normal(size=(40, len(names)))
    with tw.Publisher("job") as pub:
        for step, row in enumerate(values.tolist()):
            pub.log(dict(zip(names, row, strict=True)), step=step)
            pub.flush()
    (journal,) = (runs_dir / "job").glob("*.journal")
    assert journal.stat().st_size < 10 * values.size
    np.testing.assert_equal(tw.load("job").history(names)[names].to_numpy(), values)
