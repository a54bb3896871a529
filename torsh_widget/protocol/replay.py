"""The question that a viewer asks a worker, and the answer that comes before the frames."""

from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Struct

from ..errors import FormatError
from .frames import VERSION, NewerFormatError
from .limits import MAX_FRAME_NUMBER

FrameNumber = Annotated[int, Meta(ge=0, le=MAX_FRAME_NUMBER)]
LastNumber = Annotated[int, Meta(ge=-1, le=MAX_FRAME_NUMBER)]  # -1 ends an empty range


class Message(Struct, kw_only=True):
    version: int = VERSION

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)


class Request(Message):
    """Asks for frames `first` to `last`, or only for news. The viewer needs none before `first`."""

    stream: int | None = None
    first: int = 0
    last: int = -1


class Reply(Message):
    """Of the frames from `first` to `through`, those that do not follow no longer exist."""

    stream: int
    count: FrameNumber  # frames made so far
    publish_port: int
    first: FrameNumber = 0
    through: LastNumber = -1
    relay: bool = False  # a relay answers, and the other fields mean nothing


AnyMessage = TypeVar("AnyMessage", bound=Message)


def decode(kind: type[AnyMessage], data: bytes) -> AnyMessage:
    try:
        version = msgspec.msgpack.decode(data, type=Message).version
        if version <= VERSION:
            return msgspec.msgpack.decode(data, type=kind)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise FormatError(f"A message is malformed: {error}") from None
    raise NewerFormatError(version)
