"""Samples of layers, and a watch's checks, come back the same by every way of reading."""

import msgspec
import numpy as np
import pandas as pd
import pytest

import torsh_widget as tw
from torsh_widget.history import store
from torsh_widget.history.storage import chunks, table
from torsh_widget.protocol.definitions import pack_names
from torsh_widget.protocol.training import LayerSample, Mistake, TrainingChecks
from torsh_widget.sources import journal_cache

from ..lines.test_verdicts import SLOW, window
from ..relays import serving_relay
from .slow_jobs import SlowJob
from .test_cache import cached_files, frames_read  # noqa: F401 (a fixture)

LAYERS = ["stem", "<b>head</b>"]


def sample(job, names=LAYERS, norms=None):
    norms = np.float32([job.step, 4, 1] * len(LAYERS) if norms is None else norms)
    return LayerSample(job.step, job.now, pack_names(msgspec.msgpack.encode(names)), norms.tobytes())


def write(folder, job):
    folder.mkdir(parents=True)
    (folder / str(job.journal)).write_bytes(b"".join(job.stored))


@pytest.mark.parametrize("version", [1, 2])
def test_in_bulk_from_the_cache_and_through_a_relay(version, runs_dir, monkeypatch, frames_read):  # noqa: F811
    monkeypatch.setattr(journal_cache, "SMALLEST_CACHED", 1)
    monkeypatch.setattr(table, "CHUNK_BYTES", 1 << 9)
    monkeypatch.setattr(chunks, "CACHE_BYTES", 1 << 12)
    monkeypatch.setattr(store, "_MOST_PIECES", 6)
    job = SlowJob(0, version=version)
    for _ in range(60):
        job.train(50)
        job.add(layers=[sample(job)])
        job.add(profile=[window(job.step - 50, [(SLOW, "forward", job.step)], steps=50)])
        job.add(checks=TrainingChecks(job.step, mistakes=[Mistake("stale_gradients", 1, job.step, job.step)]))
    job.write(runs_dir / "job")

    first = tw.load("job")
    assert max(frames_read) > 1000
    assert first.layers().gradient_norm.tolist() == np.arange(50, 3001, 50).repeat(2).tolist()
    assert set(first.layers().update_ratio) == {0.25}
    assert cached_files()
    frames_read.clear()
    others = [tw.load("job")]
    assert sum(frames_read) < 100
    with serving_relay("tcp://127.0.0.1:0", runs_dir) as relay, tw.attach(f"{relay.address}/job") as far:
        assert far.wait(60)
        others.append(far)
    for run in (first, *others):
        assert run.profile(steps=(100, 199)).to_numpy().tolist() == [[0, SLOW, 175]]
        pd.testing.assert_frame_equal(run.layers(), first.layers())
        assert [one.last_step for one in run.findings if one.kind == "stale_gradients"] == [3000]


@pytest.mark.parametrize(
    "spoiled",
    [
        {"norms": [1, 2]},
        {"names": ["a", "a"]},
        {"names": []},
        {"names": [1, 2]},
        {"names": ["a" * 5000, "b"]},
    ],
)
def test_a_malformed_sample_is_dropped_and_counted_and_the_rest_kept(spoiled, runs_dir):
    job = SlowJob(0)
    for options in ({}, spoiled, {}):
        job.train(5)
        job.add(layers=[sample(job, **options)])
    write(runs_dir / "job", job)
    with pytest.warns(tw.TorshWidgetWarning, match="Dropped 1 sample of layers"):
        run = tw.load("job")
    assert set(run.layers().step) == {5, 15}
    assert len(run.series("loss")) == 15
