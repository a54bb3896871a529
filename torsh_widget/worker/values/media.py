"""What texts, pictures, histograms and tables share: each takes its value when it is built."""

import weakref
from collections.abc import Callable
from typing import Any, ClassVar, Protocol

from ...protocol.media import MediaKind

MOST_QUEUED_BYTES = 512 << 20  # of the copies that wait to be encoded, in the whole process
QUEUE_IS_FULL = (
    f"media come faster than they can be stored, and {MOST_QUEUED_BYTES >> 20} MB are waiting, so some are "
    "dropped. Log them less often, or smaller"
)

BELONGS_IN_LOG = "text, pictures, histograms and tables belong to a step, so give it to pub.log()"


class Refusal(Exception):
    """Why an item is not logged, and the remedy."""


class QueueFull(Refusal):
    """It is no fault of the item's, so all names share one warning."""


class Context(Protocol):
    """What an item may use while it is encoded."""

    @property
    def memory(self) -> dict[str, Any]:
        """Shared by the items of one name."""

    @property
    def is_resumed(self) -> bool:
        """Whether the job goes on from an earlier attempt, whose `memory` is gone."""

    def warn(self, topic: str, doubt: str, *, for_each_name: bool = True) -> None:
        """`doubt` goes on from the item's name, as in "was read as ..."."""


class Taken(Protocol):
    """A value that can no longer change. The media thread encodes it, once for each time it is logged."""

    @property
    def nbytes(self) -> int: ...

    def ready(self) -> bool: ...

    def encode(self, context: Context) -> bytes: ...


class Queue(Protocol):
    @property
    def waiting_bytes(self) -> int: ...


open_queues: "weakref.WeakValueDictionary[int, Queue]" = weakref.WeakValueDictionary()


def check_room(nbytes: int) -> None:
    """Call it before a value is copied. Raises `Refusal`."""
    if nbytes > MOST_QUEUED_BYTES:
        raise Refusal(f"it takes {nbytes >> 20:,} MB, and the limit is {MOST_QUEUED_BYTES >> 20}. Log a part")
    queues = (reference() for reference in open_queues.valuerefs())
    if nbytes + sum(queue.waiting_bytes for queue in queues if queue is not None) > MOST_QUEUED_BYTES:
        raise QueueFull


class Media:
    """The base of `Text`, `Image`, `Histogram` and `Table`."""

    _kind: ClassVar[MediaKind]

    def __init__(self, take: Callable[[], Taken]) -> None:
        self._value: Taken | Refusal
        try:
            self._value = take()
        except Refusal as refusal:  # made anew, since its traceback holds the user's tensors
            self._value = type(refusal)(*refusal.args)
        except Exception as error:  # any object's own code may run here
            self._value = Refusal(f"it cannot be read ({cause_of(error)})")

    def __repr__(self) -> str:
        fault = f", not to be logged: {self._value}" if isinstance(self._value, Refusal) else ""
        return f"<torsh_widget.{type(self).__name__}{fault}>"


def contents_of(media: Media) -> tuple[MediaKind, Taken | Refusal]:
    """As methods, these would be public API."""
    return media._kind, media._value


def cause_of(error: BaseException) -> str:
    try:
        first_line = str(error).partition("\n")[0]
    except Exception:  # the error is the user's too
        first_line = ""
    return f"{type(error).__name__}: {first_line:.200}" if first_line else type(error).__name__


def holds_media(value: object) -> bool:
    """Whether it is an item, or a list with any in it."""
    if isinstance(value, list | tuple):
        return any(issubclass(kind, Media) for kind in set(map(type, value)))
    return isinstance(value, Media)


def library_of(value: object) -> set[str]:
    """The packages that its class and the bases come from. None of them has to be imported to ask."""
    return {str(base.__module__).partition(".")[0] for base in type(value).__mro__}


def wrapper_for(value: Any) -> str | None:
    """The call that would let this value be logged."""
    if isinstance(value, list | tuple) and value:
        first = value[0]
        if isinstance(first, dict | list | tuple):
            return "tw.Table(...)"
        is_picture = len(getattr(first, "shape", ())) > 1
        return "tw.Image(...)" if is_picture else wrapper_for(first) or "tw.Histogram(...)"
    if isinstance(value, str | bytes | bytearray):
        return "tw.Text(...)"
    if library_of(value) & {"PIL", "matplotlib", "seaborn", "pathlib"}:
        return "tw.Image(...)"
    if hasattr(type(value), "columns"):
        return "tw.Table(...)"
    shape = getattr(value, "shape", None)
    if shape is None or all(size == 1 for size in shape):
        return None
    return "tw.Histogram(...)" if len(shape) == 1 else "tw.Image(...) or tw.Histogram(...)"
