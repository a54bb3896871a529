"""What all routes share in fetching items from their streams' media files."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ..history.media_entry import MediaEntry
from ..protocol.media import MediaContent
from ..protocol.media_file import HEADER_RANGE, Range, is_newer
from .media_content import UPGRADE, content_of
from .media_source import Unavailable

_NEWER = Unavailable(f"A newer release wrote its media file. {UPGRADE}")


class Pieces(NamedTuple):
    data: list[bytes]  # for the first ranges, or for all
    lack: Unavailable  # why any is short or missing


class MediaFiles(ABC):
    """A `MediaSource` for a place that can give ranges of bytes."""

    @abstractmethod
    def read(self, stream: int, ranges: Sequence[Range]) -> Pieces:
        """Never raises."""

    def fetch(self, entries: Sequence[MediaEntry]) -> list[MediaContent | Unavailable]:
        by_stream = defaultdict(list)
        for entry in dict.fromkeys(entries):
            by_stream[entry.stream].append(entry)
        answers: dict[MediaEntry, MediaContent | Unavailable] = {}
        for stream, own in by_stream.items():
            data, lack = self.read(stream, [HEADER_RANGE, *((entry.offset, entry.size) for entry in own)])
            if data and is_newer(data[0]):
                data, lack = [], _NEWER
            answers |= dict.fromkeys(own, lack)
            for entry, piece in zip(own, data[1:], strict=False):
                if len(piece) == entry.size:
                    answers[entry] = content_of(entry, piece)
        return [answers[entry] for entry in entries]
