"""A file for data that has left memory."""

import shutil
import tempfile
import weakref
from typing import BinaryIO, cast

_SPARE_BYTES = 2 << 30  # the training may need this disk too


def has_room(folder: str) -> bool:
    return shutil.disk_usage(folder).free >= _SPARE_BYTES


class Spill:
    """Keeps bytes in a nameless temporary file, which goes with this object or with the process."""

    def __init__(self) -> None:
        self.size = 0
        self._file: BinaryIO | None = None

    def append(self, data: bytes) -> int | None:
        """Where the bytes begin, or None if there is no room."""
        try:
            if not self._admits(len(data)):
                return None
            file = self._file or self._hold(self._create())
            file.seek(self.size)
            if file.write(data) != len(data):
                return None
        except OSError:
            return None
        start, self.size = self.size, self.size + len(data)
        return start

    def fetch(self, start: int, size: int) -> bytes:
        """Raises `OSError`."""
        assert self._file is not None
        self._file.seek(start)
        return self._file.read(size)

    def disown(self) -> None:
        """It has been found damaged."""

    def _admits(self, size: int) -> bool:
        return has_room(tempfile.gettempdir())

    def _create(self) -> BinaryIO:
        return cast(BinaryIO, tempfile.TemporaryFile(buffering=0))

    def _hold(self, file: BinaryIO) -> BinaryIO:
        self._file = file
        weakref.finalize(self, file.close)
        return file
