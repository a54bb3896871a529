"""Frames whose checksums are right and whose contents are not, beside a sound rank."""

import json
from random import Random

import numpy as np
import pytest

import torsh_widget as tw
from torsh_widget.errors import ignoring
from torsh_widget.protocol import limits
from torsh_widget.protocol.folders import JournalName

from ..jsonstream.publishers import rust
from ..streams import EPOCH, Script
from .hostile import INTEGERS, ask_everything, mutated, sealed

ROWS = 20
SOUND = Script(rank=0, world=3).rows(range(60), witness=np.arange(60) / 7, loss=1.0, batch_time_ms=50.0)
PROGRESS = json.dumps(rust("distributed_training_progress")[1])
FIGURES = {
    "loss": 1.0,
    "epoch": 0.0,
    "batch_time_ms": 50.0,
    "communication_time_ms": 5.0,
    "data_time_ms": 4.0,
    "throughput_samples_per_sec": 640.0,
    "gradient_norm": 1.0,
    "batch_memory_mb": 100.0,
}


def body(rank, number):
    """Every field that a body can have."""
    steps, now = np.arange(number * ROWS, (number + 1) * ROWS), EPOCH + number
    values = np.tile(list(FIGURES.values()), ROWS).tobytes()
    first = steps.tobytes() if number % 2 else int(steps[0])
    return {
        "rank": rank,
        "world": 3,
        "attempt": 0,
        "blocks": [[list(FIGURES), first, (EPOCH + steps / 20).tobytes(), values, False, rank]],
        "hello": {"name": "job", "node_id": "n", "host": "h", "started": EPOCH, "config": {"lr": 0.1}},
        "plan": {"first_step": 0, "total_steps": 100, "total_epochs": 2, "nodes": {rank: "n"}},
        "pulse": {
            "time": now,
            "step": int(steps[-1]),
            "idle": 0.1,
            "phase": "data",
            "system": {"memory_mb": 100.0, "cpu_percent": 50.0},
            "dropped": 0,
            "stack": ["train.py:1 in main"],
            "killed": {1: 9},
        },
        "reports": {"progress": PROGRESS, "progress_step": 5, "memory_usage_mb": [1.0], "health": "Critical"},
    }


def hostile_journal(rank, random):
    chance, made = random.choice([0.02, 0.05, 0.15]), b""
    for number in range(3):
        ending = {"goodbye": {"time": EPOCH, "error": "E", "traceback": "T"}} if random.random() < 0.1 else {}
        header = [number, number * ROWS, (number + 1) * ROWS - 1]
        if random.random() < chance:
            header[random.randrange(3)] = abs(random.choice(INTEGERS[:-2]))
        frame = sealed(mutated(body(rank, number) | ending, random, chance), 10 + rank, header[0], header[1:])
        if random.random() < chance:  # valid checksums around broken MessagePack
            payload = bytearray(frame[52:])
            payload[random.randrange(len(payload))] = random.randrange(256)
            frame = sealed(bytes(payload), 10 + rank, header[0], header[1:])
        made += frame[: random.randrange(len(frame))] if random.random() < chance else frame
    return made


def load_beside_a_sound_rank(folder, journals):
    SOUND.write(folder)
    for rank, data in journals.items():
        (folder / str(JournalName(0, rank, 3, 10 + rank))).write_bytes(data)
    with ignoring(tw.TorshWidgetWarning):
        return tw.load(folder)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(60))
def test_no_frame_breaks_a_query_or_costs_a_sound_rank_its_rows(seed, runs_dir):
    random, folder = Random(seed), runs_dir / "job"
    run = load_beside_a_sound_rank(folder, {rank: hostile_journal(rank, random) for rank in (1, 2)})
    kept = ask_everything(run).dropna(subset="witness")
    assert dict(zip(kept.step, kept.witness, strict=True)) == {step: step / 7 for step in range(60)}
    assert len(tw.runs(folder.parent)) == 1


@pytest.mark.slow
def test_frames_beyond_the_limits_are_counted_and_the_stream_goes_on(runs_dir):
    def rows(number, *names):
        block = [names, number, np.zeros(1).tobytes(), np.ones(len(names)).tobytes()]
        return sealed({"rank": 1, "world": 3, "blocks": [block]}, 11, number, (number, number))

    made = [
        rows(0, "loss"),
        rows(1, "n" * (limits.MAX_NAME_CHARS + 1)),
        rows(2, *map(str, range(limits.MAX_METRICS))),
        sealed({"rank": 2**40, "world": 3}, 11, 3),
        sealed(b"\xc1", 11, 4),
        rows(limits.MAX_FRAME_NUMBER, "loss"),
        rows(5, "loss"),
    ]
    run = load_beside_a_sound_rank(runs_dir / "job", {1: b"".join(made)})
    assert (list(run.series("loss", rank=1).index), len(run.metrics)) == ([0, 5], limits.MAX_METRICS)
    told = "Dropped 1 value with a name of over 4,096 characters; 3 values beyond the limit of 50,000"
    assert f"{told} metrics; 2 malformed frames" in repr(run)
