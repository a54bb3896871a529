"""Reading a stream's media file back, for a viewer or a relay."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ...protocol.media import media_file_name
from ...protocol.media_file import Range, read_ranges


class StoredMedia:
    """A file that is not there, or cannot be read, counts as empty."""

    def __init__(self, folder: Path, stream: int) -> None:
        self._path = folder / media_file_name(stream)

    def size(self) -> int:
        with suppress(OSError):
            return self._path.stat().st_size
        return 0

    def read(self, ranges: Sequence[Range]) -> list[bytes]:
        with suppress(OSError), self._path.open("rb", buffering=0) as file:
            return read_ranges(file, ranges)
        return [b""] * len(ranges)
