"""Keeping a history in the cache together with how far each of its journals was read."""

from collections.abc import Callable, Mapping

import msgspec
from typing_extensions import Self

from ..history.cache.keeper import HistoryKeeper
from ..history.whole import WholeHistory
from ..protocol.checksums import Checksums
from ..protocol.expander import Expander
from ..protocol.frames import Frame
from ..protocol.journal import JournalReader

SMALLEST_CACHED = 2 << 20  # bytes of journals. Fewer are read about as quickly as a cache
_UNSAVED_SHARE = 64  # of a run, the part that a later open may have to read again


class Bookmark(msgspec.Struct):
    """A journal's reader, in a form that outlives the process."""

    read: Checksums
    damaged_bytes: int
    first_damage: int | None
    definitions: list[tuple[bytes, int, int]]  # each with the stream and the number of its last frame
    waiting: list[Frame]

    @classmethod
    def of(cls, reader: JournalReader) -> Self:
        assert reader.checksums is not None
        expander = reader.expander
        known = [(one.packed, one.stream, one.number) for one in expander.known.values()]
        return cls(reader.checksums, reader.damaged_bytes, reader.first_damage, known, expander.waiting)

    def reader(self) -> JournalReader:
        expander = Expander()
        for packed, stream, number in self.definitions:
            expander.learn([packed], stream, number)
        for frame in self.waiting:
            expander.hold(frame)
        reader = JournalReader(self.read.size, expander=expander, checksums=self.read)
        reader.damaged_bytes, reader.first_damage = self.damaged_bytes, self.first_damage
        return reader


_decode_bookmarks = msgspec.msgpack.Decoder(dict[str, Bookmark]).decode


class JournalCache:
    """The cache of one run, whose journals go by any names that last."""

    def __init__(self, origin: str, limit: int) -> None:
        self._keeper = HistoryKeeper(origin, limit)
        self._saved_bytes = 0

    def open(
        self, size: int, are_unchanged: Callable[[dict[str, Checksums]], bool]
    ) -> tuple[WholeHistory, dict[str, JournalReader]]:
        """The saved history with the readers that go on from it, or else an empty one.

        `size` is that of all the journals. `are_unchanged` tells whether they begin with what was read.
        """
        bookmarks: dict[str, Bookmark] = {}

        def accepts(basis: msgspec.Raw) -> bool:
            bookmarks.update(_decode_bookmarks(basis))
            return are_unchanged({name: bookmark.read for name, bookmark in bookmarks.items()})

        if size < SMALLEST_CACHED:
            return WholeHistory(), {}
        if (history := self._keeper.restored(accepts)) is None:
            history, bookmarks = WholeHistory(), {}
        self._keeper.take_rows_of(history)
        self._saved_bytes = sum(bookmark.read.size for bookmark in bookmarks.values())
        return history, {name: bookmark.reader() for name, bookmark in bookmarks.items()}

    def is_due(self, history: WholeHistory, size: Callable[[], int]) -> bool:
        """Whether a save would spare a later open much. It seldom asks for the journals' `size`."""
        has_work = history.summaries.has_unsaved_work
        if self._keeper.has_given_up or not (has_work or self._keeper.has_rested):
            return False
        unsaved = (total := size()) - (0 if has_work else self._saved_bytes)
        if unsaved >= max(SMALLEST_CACHED, total // _UNSAVED_SHARE):
            return True
        self.put_off(history)
        return False

    def put_off(self, history: WholeHistory) -> None:
        history.summaries.has_unsaved_work = False
        self._keeper.rest()

    def save(self, history: WholeHistory, readers: Mapping[str, JournalReader]) -> None:
        """The history must hold exactly the frames that these have found."""
        self._keeper.save(history, {name: Bookmark.of(reader) for name, reader in readers.items()})
        self._saved_bytes = sum(reader.offset for reader in readers.values())
