"""JSON records with the worst values, beside a sound publisher, from a socket and from a file."""

from random import Random

import pytest

import torsh_widget as tw
from torsh_widget.errors import ignoring

from ..jsonstream.publishers import GOODBYE, RUST, encoded, heard, rust
from .hostile import ask_everything, mutated

pytestmark = pytest.mark.slow

RECORDS = [
    *(record for path in sorted(RUST.glob("*.jsonl")) for record in rust(path.stem)[:4]),
    {"step": 3, "rank": 1, "world_size": 2, "loss": 0.5, "timestamp": 1.79e9, "grad": {"norm": 1.0}},
    {"epoch": 1, "batch": 2, "loss": 0.5, "batch_time_ms": 50.0, "samples": 32},
    {"rank": 1, "goodbye": {"error": "E"}},
    GOODBYE,
]


def hostile_messages(random):
    chance = random.choice([0.03, 0.1, 0.3])
    for record in random.choices(RECORDS, k=12):
        message = bytearray(encoded(mutated(record, random, chance)))
        if random.random() < chance:
            at = random.randrange(len(message))
            message[at : at + random.randrange(3)] = random.choice(
                [b"\\ud800", b"\xff", b"9" * 400, b'"', b"-"]
            )
        yield bytes(message)


@pytest.mark.parametrize("seed", range(40))
def test_no_message_breaks_a_query_or_costs_a_sound_rank_its_rows(seed):
    sound = [(0, {"rank": 5, "step": step, "witness": step / 7}) for step in range(12)]
    pairs = zip([(1, message) for message in hostile_messages(Random(seed))], sound, strict=True)
    run = heard(*(message for pair in pairs for message in pair), addresses=2)
    kept = ask_everything(run).dropna(subset="witness")
    assert dict(zip(kept.step, kept.witness, strict=True)) == {step: step / 7 for step in range(12)}
    assert "malformed frame" not in repr(run)


@pytest.mark.parametrize("seed", range(40, 60))
def test_no_line_of_a_file_breaks_a_query(seed, tmp_path):
    path = tmp_path / "log.jsonl"
    path.write_bytes(b"\n".join([b'{"step": 0, "witness": 7}', *hostile_messages(Random(seed)), b""]))
    with ignoring(tw.TorshWidgetWarning):
        kept = ask_everything(tw.load(path)).dropna(subset="witness")
    assert dict(zip(kept.step, kept.witness, strict=True)) == {0: 7}
