"""One stream's media file in the relay's folder."""

import math
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ..protocol.media import media_file_name
from ..protocol.media_file import Range, read_ranges
from .files import open_no_link


class RelayMediaFile:
    """A copy of the worker's, byte for byte. Its size is all that the relay need know, so it is not kept."""

    __slots__ = ("_folder", "_stream", "grown_at", "problem")

    def __init__(self, folder: Path, stream: int) -> None:
        self._folder, self._stream = folder, stream
        self.grown_at = -math.inf  # on the monotonic clock
        self.problem = ""

    @property
    def _path(self) -> Path:
        return self._folder / media_file_name(self._stream)

    def size(self) -> int:
        with suppress(OSError):
            return self._path.lstat().st_size
        return 0

    def write(self, start: int, data: bytes) -> None:
        """Only what continues the file is stored, so no offset can make a hole or change an item."""
        if not start <= (size := self.size()) < start + len(data):
            return
        try:
            flags = os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0)
            with open(open_no_link(str(self._path), flags), "wb") as file:
                file.seek(size)
                file.write(memoryview(data)[size - start :])
        except FileNotFoundError:  # the run was deleted, and its worker's next frames make the folder again
            return
        except OSError as error:
            self.problem = (
                f"The relay cannot write media to {self._folder}: {error.strerror}. The worker keeps them."
            )
        else:
            self.grown_at, self.problem = time.monotonic(), ""

    def read(self, ranges: Sequence[Range]) -> tuple[list[bytes], str]:
        """The pieces, and why they are empty if that is not for want of a file."""
        try:
            with open(self._path, "rb", buffering=0, opener=open_no_link) as file:
                return read_ranges(file, ranges), self.problem
        except FileNotFoundError:
            problem = self.problem
        except OSError as error:
            problem = f"The relay cannot read {self._path}: {error.strerror}."
        return [b""] * len(ranges), problem
