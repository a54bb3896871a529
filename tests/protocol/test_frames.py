import struct
from zlib import crc32

import msgspec
import pytest
from hypothesis import given, strategies as st

import torsh_widget as tw
from torsh_widget.protocol import frames, replay
from torsh_widget.protocol.content import Block, Body, Goodbye
from torsh_widget.protocol.limits import MAX_FRAME_NUMBER, MAX_STEP

ONE = struct.pack("<d", 1.0)


def by_the_manual(body, version=1, number=0):
    """A frame as docs/reference/protocol.md describes it, made without the package."""
    payload = body if isinstance(body, bytes) else msgspec.msgpack.encode(body)
    fields = struct.pack("<4sIIQQqqI", b"\x89TWF", version, len(payload), 7, number, 0, 0, crc32(payload))
    return fields + struct.pack("<I", crc32(fields)) + payload


@st.composite
def blocks(draw):
    names = tuple(draw(st.lists(st.text(), min_size=1, max_size=3)))
    size = 8 * draw(st.integers(1, 4))
    column, values = (st.binary(min_size=n, max_size=n) for n in (size, size * len(names)))
    step = st.integers(-MAX_STEP, MAX_STEP)
    each = st.lists(step, min_size=size // 8, max_size=size // 8)
    steps = draw(step | each.map(lambda steps: struct.pack(f"<{len(steps)}q", *steps)))
    return Block(names, steps, draw(column), draw(values), draw(st.booleans()))


bodies = st.builds(
    Body,
    rank=st.integers(0, 1023),
    world=st.just(1024),
    blocks=st.lists(blocks(), max_size=3),
    goodbye=st.none() | st.builds(Goodbye, time=st.just(1.5), error=st.text()),
)


@pytest.mark.slow
@given(st.integers(0, 2**64 - 1), st.integers(0, MAX_FRAME_NUMBER - 1), bodies)
def test_a_frame_comes_back_as_it_was_made(stream, number, body):
    frame = frames.decode(frames.encode(stream, number, body, (-3, 9)))
    assert (frame.stream, frame.number, frame.min_step, frame.max_step) == (stream, number, -3, 9)
    assert frame.body() == body


def test_every_flipped_bit_and_every_wrong_length_is_noticed():
    data = frames.encode(1, 2, Body(0, 1, blocks=[Block(("loss",), 0, ONE, ONE)]))
    flipped = [
        (int.from_bytes(data, "big") ^ 1 << bit).to_bytes(len(data), "big") for bit in range(8 * len(data))
    ]
    for message in [*flipped, *(data[:size] for size in range(len(data))), data + b"\0"]:
        with pytest.raises(tw.FormatError):
            frames.decode(message)


def test_unknown_fields_are_ignored():
    block = [["loss"], 0, ONE, ONE, False, None, "new"]
    body = {"rank": 0, "world": 1, "new": {"a": [1]}, "blocks": [block], "goodbye": {"time": 1.0, "new": 2}}
    expected = Body(0, 1, blocks=[Block(("loss",), 0, ONE, ONE)], goodbye=Goodbye(1.0))
    assert frames.decode(by_the_manual(body)).body() == expected
    assert replay.Request.decode(msgspec.msgpack.encode({"first": 3, "new": 1})).first == 3


def test_a_newer_version_is_told_from_damage(runs_dir):
    (runs_dir / "job").mkdir(parents=True)
    (runs_dir / "job" / f"attempt0-rank0of1-{7:016x}.journal").write_bytes(by_the_manual(b"?", version=3))
    with pytest.raises(tw.FormatError, match=r"version 3.*Upgrade"):
        tw.load("job")
    with pytest.raises(tw.FormatError, match=r"version 2.*Upgrade"):
        replay.Reply.decode(msgspec.msgpack.encode({"version": 2}))


@pytest.mark.parametrize(
    "changes",
    [
        {"rank": -1},
        {"world": 0},
        {"blocks": [[["a", "b"], 0, ONE, ONE]]},
        {"blocks": [[["a"], ONE * 2, ONE, ONE]]},
        {"blocks": [[["a"], 0, b"", b""]]},
        {"blocks": [[["a"], 2**60, ONE, ONE]]},
        {"blocks": [[["a"], struct.pack("<q", -(2**60)), ONE, ONE]]},
        {"rank": 2**20},
        {"world": 2**20 + 1},
        {"plan": {"total_steps": -1}},
        {"pulse": {"time": float("nan")}},
        {"pulse": {"time": 1.0, "system": {"memory_mb": float("inf")}}},
        {"pulse": {"time": 1.0, "system": dict.fromkeys(map(str, range(257)), 1.0)}},
        {"hello": {"name": "", "node_id": "", "host": "", "started": 1e300}},
    ],
)
def test_a_body_that_makes_no_sense_is_refused(changes):
    with pytest.raises(tw.FormatError, match="Frame 4 is malformed"):
        frames.decode(by_the_manual({"rank": 0, "world": 1} | changes, number=4)).body()


@given(st.binary())
def test_random_bytes_are_no_body(payload):
    with pytest.raises(tw.FormatError):
        frames.decode(by_the_manual(payload)).body()
