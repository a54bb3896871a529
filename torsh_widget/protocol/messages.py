"""The envelope of every message between viewers, workers and the relay."""

from typing import Annotated

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType
from typing_extensions import Self

from ..errors import FormatError
from .frames import VERSION, NewerFormatError
from .limits import MAX_FRAME_NUMBER

FrameNumber = Annotated[int, Meta(ge=0, le=MAX_FRAME_NUMBER)]
LastNumber = Annotated[int, Meta(ge=-1, le=MAX_FRAME_NUMBER)]  # -1 ends an empty range


class Message(Struct, kw_only=True):
    """The fields that any release can read in any message. Subclasses add their own."""

    kind: str | UnsetType = UNSET  # only the relay's messages have one
    version: int = VERSION

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        """The version is read first, so that a newer message is not called malformed."""
        try:
            version = msgspec.msgpack.decode(data, type=Message).version
            if version <= VERSION:
                return msgspec.msgpack.decode(data, type=cls)
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise FormatError(f"A message is malformed: {error}") from None
        raise NewerFormatError(version, VERSION)
