"""The question that a viewer asks a worker, and the answer that comes before the frames."""

from typing import Annotated

from msgspec import UNSET, Meta, UnsetType

from .messages import FrameNumber, LastNumber, Message

# Of one answer. The thread that reads them also sends the frames.
MOST_MEDIA_PIECES, MOST_MEDIA_BYTES = 128, 512 << 10

_Size = Annotated[int, Meta(ge=0, lt=1 << 62)]


class Request(Message):
    """Asks for frames `first` to `last`, or only for news. The viewer needs none before `first`."""

    stream: int | None = None
    first: int = 0
    last: int = -1
    # Asks instead for these ranges of the media file, each an offset and a size.
    media: Annotated[list[tuple[_Size, _Size]], Meta(max_length=MOST_MEDIA_PIECES)] | UnsetType = UNSET


class Reply(Message):
    """Of the frames from `first` to `through`, those that do not follow no longer exist."""

    stream: int
    count: FrameNumber  # frames made so far
    publish_port: int
    first: FrameNumber = 0
    through: LastNumber = -1
    relay: bool = False  # a relay answers, and the other fields mean nothing
    media: bool | UnsetType = UNSET  # what follows is a part for each range of media, not frames
