"""Following a relay's journals by their bytes: which to ask for next, and the frames that they hold."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from ...history.whole import WholeHistory
from ...protocol.batches import FrameBatch, Unreadable
from ...protocol.checksums import Checksums
from ...protocol.expander import Expander
from ...protocol.journal import JournalReader
from ...protocol.relay import MOST_PIECES, JournalSize, Piece
from .cursor import Cursor

_LONG_BACKLOG = 1 << 20  # and two of the shortest tails for each stream
_ALL_TAILS = 2 << 20
_SHORTEST_TAIL, _LONGEST_TAIL = 4 << 10, 128 << 10
_HEAD = 2 << 10
_LEAST_OF_HISTORY = 64 << 10  # frames are cheaper to take many at a time


def _from_the_start() -> Cursor:
    return Cursor(JournalReader(expander=Expander(), checksums=Checksums()))


@dataclass(slots=True)
class _RemoteJournal:
    size: int = 0
    heard_at: float = -math.inf
    main: Cursor = field(default_factory=_from_the_start)
    tail: Cursor | None = None  # runs ahead while `main` is far behind, until that has caught up with it
    tail_start: int = 0
    size_at_tail: int = 0  # the journal's, when the last tail began
    has_ends: bool = False  # its first frames have been read, and those that were its last

    def begin_tail(self, size: int) -> None:
        self.tail_start, self.size_at_tail, self.tail = self.size - size, self.size, None
        if self.tail_start > self.main.position:  # the definitions at the journal's start serve it too
            self.tail = Cursor(JournalReader(self.tail_start, expander=self.main.reader.expander))

    def review_tail(self, tail: Cursor) -> None:
        length, reader = self.size - self.tail_start, tail.reader
        if self.main.position >= tail.position:
            self.tail = None
        elif tail.position == self.size and self.main.reader.offset:
            # With long frames the newest rows may have been cut off, and short ones need their definitions.
            in_frames = reader.offset - self.tail_start - reader.damaged_bytes
            if in_frames < length / 2 or reader.expander.waiting:
                self.begin_tail(4 * length)


class FetchPlan:
    """Chooses the bytes to fetch next, and finds their frames. `is_brief` skips long journals' middles."""

    def __init__(self, *, is_brief: bool = False) -> None:
        self.has_lost_bytes = False  # the relay no longer has some that were read
        self.wants_all_news = self.wants_everything = False  # whether the last `wanted` fit its budget
        self._is_brief = is_brief
        self.journals: dict[int, _RemoteJournal] = {}
        self._behind: dict[int, _RemoteJournal] = {}  # the one served longest ago comes first

    @property
    def is_behind(self) -> bool:
        return bool(self._behind)

    @property
    def is_far_behind(self) -> bool:
        return self._backlog() > _LONG_BACKLOG + 2 * _SHORTEST_TAIL * len(self.journals)

    @property
    def has_gaps(self) -> bool:
        return any(journal.tail for journal in self._behind.values())

    @property
    def has_ends(self) -> bool:
        return all(journal.has_ends for journal in self._behind.values())

    @property
    def size(self) -> int:
        return sum(journal.size for journal in self.journals.values())

    @property
    def damaged_bytes(self) -> int:
        return sum([journal.main.reader.damaged_bytes for journal in self.journals.values()])

    def share_read(self) -> float:
        return 1 - self._backlog() / max(self.size, 1)

    def _backlog(self) -> int:
        return sum([journal.size - journal.main.position for journal in self._behind.values()])

    def note(self, listed: JournalSize, now: float) -> None:
        if (journal := self.journals.get(listed.stream)) is None:
            journal = self.journals[listed.stream] = _RemoteJournal()
        if listed.size < (journal.tail or journal.main).position:  # a relay was killed, and lost its end
            self._start_over(journal)
        journal.size, journal.heard_at = listed.size, now - listed.silence
        if journal.main.position < journal.size:
            self._behind[listed.stream] = journal
        else:
            self._behind.pop(listed.stream, None)

    def _start_over(self, journal: _RemoteJournal) -> None:
        journal.main, journal.tail, self.has_lost_bytes = _from_the_start(), None, True

    def resume(self, stream: int, reader: JournalReader) -> None:
        """Go on from where an earlier process stopped."""
        journal = self.journals[stream]
        journal.main = Cursor(reader)
        if journal.main.position >= journal.size:
            self._behind.pop(stream, None)

    def forget(self, streams: set[int]) -> None:
        for stream in streams:
            self.journals.pop(stream, None)
            self._behind.pop(stream, None)

    def skip_ahead(self) -> None:
        """Read the end of each long backlog first."""
        size = min(max(_ALL_TAILS // max(len(self.journals), 1), _SHORTEST_TAIL), _LONGEST_TAIL)
        for journal in self._behind.values():
            # One whose tail has grown back to `main` would only do so again.
            is_outgrown = journal.tail_start <= journal.main.position < journal.size_at_tail
            if journal.tail is None and not is_outgrown and journal.size - journal.main.position > 2 * size:
                journal.begin_tail(size)

    def wanted(self, budget: int) -> list[Piece]:
        """The newest frames, then those that say who is writing, then the history."""
        news, heads, history = [], [], []
        for stream, journal in self._behind.items():
            main, front = journal.main, journal.tail or journal.main
            if front.position < journal.size:
                news.append(Piece(stream, front.ask_from, journal.size - front.ask_from))
            if journal.tail is None:
                continue
            rest = journal.size - main.ask_from
            if not main.reader.offset:
                heads.append(Piece(stream, main.ask_from, min(max(_HEAD, main.position), rest)))
            elif not self._is_brief:
                history.append(Piece(stream, main.ask_from, rest))
        pieces: list[Piece] = []
        is_whole = True
        for group in (news, heads, history):
            total = sum([piece.size for piece in group])
            is_whole &= total <= budget and len(pieces) + len(group) <= MOST_PIECES
            share = budget if total <= budget else max(budget // len(group), _LEAST_OF_HISTORY)
            for piece in group[: MOST_PIECES - len(pieces)]:
                if (size := min(piece.size, share, budget)) > 0:
                    piece.size, budget = size, budget - size
                    pieces.append(piece)
            if group is news:
                self.wants_all_news = is_whole
        self.wants_everything = is_whole and not heads
        return pieces

    def read(self, piece: Piece, data: bytes, history: WholeHistory) -> Iterator[FrameBatch | Unreadable]:
        """The frames that these bytes complete, for a history that takes each batch as it comes."""
        if (journal := self._behind.pop(piece.stream, None)) is None:
            return
        tail = journal.tail
        cursor = tail if tail is not None and tail.ask_from == piece.start else journal.main
        if cursor.ask_from == piece.start and cursor.goes_on_with(data):
            yield from cursor.read(data, history, piece.stream)
        elif cursor.ask_from == piece.start:
            self._start_over(journal)
        if journal.tail is not None:
            journal.review_tail(journal.tail)
        main = journal.main
        journal.has_ends |= main.reader.offset > 0 and (journal.tail or main).position >= journal.size
        if journal.main.position < journal.size:
            self._behind[piece.stream] = journal
