"""What workers and viewers ask a relay, and its answers. Frames travel in a second part, end to end."""

from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType, field
from msgspec.structs import fields

from ..errors import FormatError
from .labels import Change, Labels
from .limits import MAX_RANKS, Rank
from .messages import FrameNumber, LastNumber, Message

MOST_PIECES = 4096  # in one question
MOST_ANSWER_BYTES = 4 << 20  # of frames
LARGEST_QUESTION = 256 << 10  # without its frames

Count = Annotated[int, Meta(ge=0, lt=1 << 62)]
ShortText = Annotated[str, Meta(max_length=64)]
StreamId = Annotated[int, Meta(ge=0)]
Seconds = Annotated[float, Meta(ge=0, le=1e10)]


class RelayMessage(Message, kw_only=True):
    ticket: int = 0  # an answer repeats its question's


class Push(RelayMessage, kw_only=True):
    """A worker's frames from `first` to `through`. Those of them that do not follow no longer exist."""

    kind: str = "push"
    folder: str
    stream: StreamId
    rank: Rank
    world: Annotated[int, Meta(ge=1, le=MAX_RANKS)]
    attempt: Count = 0  # as the worker's own folder has it
    launch: ShortText = ""
    marks: Annotated[dict[ShortText, ShortText], Meta(max_length=32)] | UnsetType = UNSET
    age: Seconds = 0.0  # since the stream began
    ended: Seconds | None = None  # set for a journal that a dead worker left: the time since its last write
    count: FrameNumber = 0  # frames made so far
    first: FrameNumber = 0
    through: LastNumber = -1
    journal_version: Count | UnsetType = UNSET  # the newest that the relay may store them in; 1 if left out
    media: Count | UnsetType = UNSET  # the size of the stream's media file, if it has one
    media_start: Count | UnsetType = UNSET  # the second part is then that file from here on, not frames


class Ack(RelayMessage, kw_only=True):
    kind: str = "ack"
    have: Count  # the number of the next frame that the relay wants
    attempt: Count = 0  # as the relay's folder has it
    has_rival: bool | UnsetType = UNSET  # another job was running under the name when this stream began
    trouble: str = ""
    media: Count | UnsetType = UNSET  # the bytes that it has of the media file, if the push told of one


class Piece(Struct, array_like=True, gc=False):
    """Bytes of a journal or a media file. They need not begin or end with a frame."""

    stream: StreamId
    start: Count
    size: Count


class FetchRequest(RelayMessage, kw_only=True):
    """A viewer asks what has changed since the `epoch` and `revision` of its last answer, and for bytes."""

    kind: str = "look"
    folder: str | None = None  # None is the newest run
    epoch: int = 0
    revision: int = 0
    wanted: Annotated[list[Piece], Meta(max_length=MOST_PIECES)] = field(default_factory=list)
    media: Annotated[list[Piece], Meta(max_length=MOST_PIECES)] | UnsetType = UNSET  # asks for nothing else


class JournalSize(Struct, array_like=True, gc=False):
    stream: StreamId
    size: Count  # of its journal, or of its media file
    silence: Seconds


class FetchReply(RelayMessage, kw_only=True):
    """With another `epoch` than the question's, `streams` is all of them."""

    kind: str = "view"
    folder: str | None = None  # None if there is no such run
    epoch: int = 0
    revision: int = 0
    streams: list[JournalSize] = field(default_factory=list)
    pieces: list[Piece] = field(default_factory=list)  # one for each that was wanted, perhaps shorter
    listening: Seconds = 0.0  # for how long workers have been able to reach the relay
    trouble: str = ""
    labels: Labels | UnsetType = UNSET  # left out if the run has none
    media: list[JournalSize] | UnsetType = UNSET  # the files of the pieces, if those are of media


class ListRequest(RelayMessage, kw_only=True):
    """Asks which runs there are."""

    kind: str = "browse"


class ListReply(RelayMessage, kw_only=True):
    kind: str = "catalogue"
    folders: list[str]  # the newest first


class RelabelRequest(RelayMessage, kw_only=True):
    """A viewer changes the tags or the note of the run that has this stream."""

    kind: str = "relabel"
    folder: str
    stream: StreamId
    change: Change


class RelabelReply(RelayMessage, kw_only=True):
    kind: str = "labels"
    labels: Labels


class Refusal(RelayMessage, kw_only=True):
    kind: str = "refusal"
    reason: str


_KINDS = {
    next(one.default for one in fields(message) if one.name == "kind"): message
    for message in RelayMessage.__subclasses__()
}


def decode(data: bytes) -> RelayMessage | None:
    """None for a message of the kind that viewers and workers exchange with no relay between them."""
    if (kind := Message.decode(data).kind) is UNSET:
        return None
    if kind not in _KINDS:
        raise FormatError(f"A message is of the unknown kind {kind!r:.40}")
    return _KINDS[kind].decode(data)
