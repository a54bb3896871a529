"""What all routes share in fetching items from their streams' media files."""

from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence

from ..history.media_entry import MediaEntry
from ..protocol.media import MediaContent
from ..protocol.media_file import HEADER_RANGE, Range, is_newer
from .media_content import UPGRADE, content_of
from .media_source import Unavailable

_NEWER = Unavailable(f"A newer release wrote its media file. {UPGRADE}")


class Download:
    """Ranges of one stream's media file, which may come in pieces of any size."""

    def __init__(self, ranges: Sequence[Range]) -> None:
        self.ranges = ranges
        self.data = [bytearray() for _ in ranges]
        self.lack = Unavailable("The media file ends before it.")  # why any of them is short
        self._open = deque(range(len(ranges)))

    @property
    def is_over(self) -> bool:
        return not self._open

    def wanted(self, most_bytes: int, most_pieces: int) -> list[Range]:
        """The next pieces."""
        pieces: list[Range] = []
        for index in self._open:
            if most_bytes <= 0 or len(pieces) >= most_pieces:
                break
            (offset, size), have = self.ranges[index], len(self.data[index])
            pieces.append((offset + have, min(size - have, most_bytes)))
            most_bytes -= pieces[-1][1]
        return pieces

    def take(self, wanted: Range, piece: bytes | memoryview) -> None:
        """Each piece that was wanted, in order. A short one means that the file ends there."""
        index = self._open[0]
        self.data[index] += piece[: wanted[1]]
        if len(piece) < wanted[1] or len(self.data[index]) == self.ranges[index][1]:
            self._open.popleft()

    def give_up(self, lack: Unavailable) -> None:
        if self._open:
            self.lack = lack
            self._open.clear()


class MediaFiles(ABC):
    """A `MediaSource` for a place that can give ranges of bytes."""

    @abstractmethod
    def download(self, by_stream: Mapping[int, Download]) -> None:
        """Fill each, or say what it lacks. Never raises."""

    def fetch(self, entries: Sequence[MediaEntry]) -> list[MediaContent | Unavailable]:
        by_stream = defaultdict(list)
        for entry in dict.fromkeys(entries):
            by_stream[entry.stream].append(entry)
        downloads = {
            stream: Download([HEADER_RANGE, *((entry.offset, entry.size) for entry in own)])
            for stream, own in by_stream.items()
        }
        if downloads:
            self.download(downloads)
        answers: dict[MediaEntry, MediaContent | Unavailable] = {}
        for stream, download in downloads.items():
            if is_newer(bytes(download.data[0])):
                answers |= dict.fromkeys(by_stream[stream], _NEWER)
                continue
            for entry in reversed(by_stream[stream]):
                data = download.data.pop()  # so that a large batch is not held twice
                answers[entry] = content_of(entry, data) if len(data) == entry.size else download.lack
        return [answers[entry] for entry in entries]
