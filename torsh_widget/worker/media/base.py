"""What the four classes share beyond their base."""

import time
from collections.abc import Callable

import msgspec

from ..launcher import is_disabled
from ..values.media import Media, Refusal, Taken, open_queues

encode = msgspec.msgpack.encode  # an `Encoder` is for one thread


class Item(Media):
    """It takes nothing while publishing is disabled."""

    def __init__(self, take: Callable[[], Taken]) -> None:
        super().__init__(take if open_queues or not is_disabled() else _take_nothing)


def let_others_run() -> None:
    """For the media thread. Without this, a thread that wants the GIL would wait 5 ms each time."""
    time.sleep(1e-5)


def _take_nothing() -> Taken:
    raise Refusal("it was built while TORSH_WIDGET_DISABLED was set")
