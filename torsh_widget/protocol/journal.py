"""Reading a journal: frames laid end to end, perhaps damaged, perhaps still growing."""

from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple, Protocol, TypeVar

from ..errors import FormatError
from . import frames
from .batches import FrameBatch, Unreadable, extended, single
from .checksums import Checksums
from .content import Body, step_bounds
from .expander import Expander, UndefinedError
from .frames import JOURNAL_VERSION, MAGIC, NO_STEPS, Frame
from .stored_frames import FRAME_START, SHORT, stored_at

_FIRST_LOOK_BACK = 1 << 16
_LONGEST_LOOK_BACK = 1 << 22  # at a time


class _Sized(Protocol):
    @property
    def size(self) -> int: ...


class Stored(NamedTuple):
    frame: Frame
    size: int


_Found = TypeVar("_Found", bound=_Sized)
Condense = Callable[[bytes, int], FrameBatch | None]


class JournalReader:
    """Reads on from where it stopped. A torn tail is no damage: the rest may yet be written."""

    def __init__(
        self,
        offset: int = 0,
        piece_bytes: int = 1 << 20,
        *,
        expander: Expander | None = None,
        checksums: Checksums | None = None,
    ) -> None:
        """An `expander` knows the definitions before `offset`. With none, they are looked for.

        `checksums` are of the bytes before `offset`, and are kept so.
        """
        self.checksums = checksums
        self.offset = offset
        self.damaged_bytes = 0
        self.first_damage: int | None = None
        self.expander = expander or Expander()
        self.piece_bytes = piece_bytes
        self._unseen = offset if expander is None else 0  # bytes at the start that may hold definitions

    def read_stored(self, file: BinaryIO) -> Iterator[Frame]:
        """The whole frames from `offset` to the end of the file, as they are stored."""
        return (stored.frame for stored in self._read_with(file, _stored_at))

    def read(self, file: BinaryIO) -> Iterator[Frame]:
        """The same frames as sockets carry them. Those that cannot be made so are left out."""
        for frame in self.read_stored(file):
            if frame.version not in (SHORT, JOURNAL_VERSION):
                yield frame
            elif isinstance(batch := self._batch_of(frame, file), FrameBatch):
                for one in (*self._released(), batch):
                    yield _for_sockets(one.stream, *one.bodies[0])

    def read_batches(
        self, file: BinaryIO, condense: Condense | None = None
    ) -> Iterator[FrameBatch | Unreadable]:
        """The same frames, decoded several at a time. `condense` is a quicker way to some of them."""

        def find(data: bytes, start: int) -> FrameBatch | Unreadable | Stored | int | None:
            if condense is not None and (condensed := condense(data, start)) is not None:
                return condensed
            if not isinstance(stored := _stored_at(data, start), Stored):
                return stored
            batch = self._batch_of(stored.frame, file)
            return extended(batch, data, start, self.expander) if isinstance(batch, FrameBatch) else batch

        for found in self._read_with(file, find):
            if not isinstance(found, Stored):
                yield found
            yield from self._released()

    def _batch_of(self, frame: Frame, file: BinaryIO) -> FrameBatch | Unreadable | Stored:
        """`Stored` if it must wait for a definition."""
        size, reach = len(frame.data), _FIRST_LOOK_BACK
        while True:
            try:
                stream, body = self.expander.expand(frame)
                return single(stream, frame.number, body, size)
            except FormatError as error:
                return Unreadable(error, size)
            except UndefinedError:
                if not self._unseen:
                    self.expander.hold(frame)
                    return Stored(frame, size)
                self._look_back(file, reach)
                reach = min(4 * reach, _LONGEST_LOOK_BACK)

    def _look_back(self, file: BinaryIO, reach: int) -> None:
        """Learn the definitions of the frames that begin in the last bytes that were not seen."""
        start = max(self._unseen - reach, 0)
        file.seek(start)
        data = file.read(self._unseen - start + frames.HEADER_BYTES)
        stop = self._unseen - start + len(MAGIC) - 1
        while (position := data.rfind(MAGIC, 0, stop)) >= 0:
            if isinstance(found := frames.read_at(data, position), int):
                file.seek(start + position)
                found = frames.read_at(file.read(found))
            if isinstance(found, Frame):
                self.expander.learn_from_earlier(found)
            stop = position
        self._unseen = start

    def _released(self) -> list[FrameBatch]:
        expander = self.expander
        return [single(*one) for one in expander.released()] if expander.has_news else []

    def _read_with(
        self, file: BinaryIO, find: Callable[[bytes, int], _Found | int | None]
    ) -> Iterator[_Found]:
        """`find` answers as `read_at` does, with one or more whole frames."""
        wanted = self.piece_bytes
        while True:
            file.seek(self.offset)
            data = file.read(wanted)
            at_end = len(data) < wanted
            position = 0
            while not isinstance(found := find(data, position), int):
                if found is None:
                    position = self._skip(data, position, _next_candidate(data, position + 1))
                else:
                    position = self._advance(data, position, position + found.size)
                    yield found
            wanted = max(self.piece_bytes, found)
            if at_end:
                # A write cut short by a full disk can be followed by whole frames.
                later = _next_whole_frame(data, position + 1)
                if later is None:
                    return
                self._skip(data, position, later)

    def _skip(self, data: bytes, position: int, resume: int) -> int:
        if self.first_damage is None:
            self.first_damage = self.offset
        self.damaged_bytes += resume - position
        return self._advance(data, position, resume)

    def _advance(self, data: bytes, position: int, resume: int) -> int:
        if self.checksums is not None:
            self.checksums.extend(memoryview(data)[position:resume])
        self.offset += resume - position
        return resume


def _stored_at(data: bytes, start: int) -> Stored | int | None:
    found = stored_at(data, start)
    return Stored(found, len(found.data)) if isinstance(found, Frame) else found


def _for_sockets(stream: int, number: int, body: Body) -> Frame:
    lows, highs = zip(*map(step_bounds, body.blocks), strict=True) if body.blocks else ((), ())
    return frames.framed(stream, number, body, (min(lows), max(highs)) if lows else NO_STEPS)


def _next_candidate(data: bytes, start: int) -> int:
    found = FRAME_START.search(data, start)
    # With no match, the last bytes may still be the beginning of one.
    return found.start() if found else max(start, len(data) - len(MAGIC) + 1)


def _next_whole_frame(data: bytes, start: int) -> int | None:
    while found := FRAME_START.search(data, start):
        if isinstance(stored_at(data, found.start()), Frame):
            return found.start()
        start = found.start() + 1
    return None
