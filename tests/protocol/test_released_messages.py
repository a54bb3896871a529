"""Messages as released workers, viewers and relays send them. Add to them; never change them."""

import msgspec
import pytest

from torsh_widget.protocol import relay, replay

RELAY_MESSAGES = {
    "push": {
        "folder": "resnet",
        "stream": 7,
        "rank": 1,
        "world": 2,
        "attempt": 3,
        "launch": "ab",
        "age": 1.5,
        "ended": 2.5,
        "count": 9,
        "first": 4,
        "through": 8,
    },
    "ack": {"have": 9, "attempt": 3, "trouble": "disk"},
    "look": {"folder": "resnet", "epoch": 5, "revision": 6, "wanted": [[7, 0, 100]]},
    "view": {
        "folder": "resnet",
        "epoch": 5,
        "revision": 6,
        "streams": [[7, 100, 0.5]],
        "pieces": [[7, 0, 100]],
        "listening": 3.5,
        "trouble": "disk",
    },
    "browse": {},
    "catalogue": {"folders": ["resnet"]},
    "refusal": {"reason": "no"},
}
REQUEST = {"version": 1, "stream": 7, "first": 4, "last": 8}
REPLY = {"version": 1, "stream": 7, "count": 9, "publish_port": 55, "first": 4, "through": 8, "relay": False}


WITH_MEDIA = {
    "push": {"media": 900, "media_start": 100},
    "ack": {"media": 200},
    "look": {"media": [[7, 8, 100]]},
    "view": {"media": [[7, 900, 0.5]]},
}


@pytest.mark.parametrize("kind", WITH_MEDIA)
def test_a_relays_message_about_media_is_read_and_written_as_released(kind):
    released = {"kind": kind, "version": 1, "ticket": 3, **RELAY_MESSAGES[kind], **WITH_MEDIA[kind]}
    assert msgspec.msgpack.decode(relay.decode(msgspec.msgpack.encode(released)).encode()) == released


@pytest.mark.parametrize("kind", RELAY_MESSAGES)
def test_a_relays_message_is_read_and_written_as_released(kind):
    released = {"kind": kind, "version": 1, "ticket": 3, **RELAY_MESSAGES[kind]}
    message = relay.decode(msgspec.msgpack.encode(released))
    assert msgspec.msgpack.decode(message.encode()) == released


@pytest.mark.parametrize(
    ("kind", "released"),
    [
        (replay.Request, REQUEST),
        (replay.Reply, REPLY),
        (replay.Request, REQUEST | {"media": [[8, 100]]}),
        (replay.Reply, REPLY | {"media": True}),
    ],
)
def test_a_workers_message_is_read_and_written_as_released(kind, released):
    message = kind.decode(msgspec.msgpack.encode(released))
    assert msgspec.msgpack.decode(message.encode()) == released
