"""One stream's journal in the relay's folder."""

import math
import os
import time
from contextlib import suppress
from pathlib import Path

from ..protocol.compactor import Compactor
from ..protocol.endpoint import Marks
from ..protocol.folders import JournalName
from ..protocol.seeking import last_frame
from .files import open_no_link
from .media import RelayMediaFile

OWN_SUFFIX = ".relayed"  # marks a journal that the relay writes, and holds its worker's launch mark


class RelayJournal:
    """One stream's bytes: those on disk, followed by those that the disk has so far refused.

    A journal that is not the relay's own is written by a worker that shares the folder, and is only read.
    """

    def __init__(self, folder: Path, name: JournalName, *, is_own: bool, is_on_disk: bool) -> None:
        self.name = name
        self.path = folder / str(name)
        self.media = RelayMediaFile(folder, name.stream)
        self.is_own = is_own
        self.is_on_disk = is_on_disk
        self.unsaved = bytearray()
        self.compactor = Compactor()
        self.have: int | None = None if is_on_disk else 0  # the next frame's number, once that is known
        self.launch = ""
        self.marks: Marks = {}  # each push brings them, so they are not stored
        self.has_rival = self.has_ended = False
        self.routing_id: bytes | None = None  # of its worker's connection
        self.began: float | None = None  # this and the next are on the relay's monotonic clock
        self.heard_at = -math.inf
        self.revision = 0
        self.problem = ""
        self._saved = 0

    @property
    def size(self) -> int:
        return self._saved + len(self.unsaved)

    def measure(self) -> bool:
        """Look at a file that another process wrote. True if it has changed."""
        try:
            with open(self.path, "rb", buffering=0, opener=open_no_link) as file:  # opening refreshes NFS
                status = os.fstat(file.fileno())
        except OSError as error:
            self.problem = f"The relay cannot read {self.path}: {error.strerror}."
            return False
        self.problem = ""
        if self.heard_at == -math.inf:
            self.heard_at = time.monotonic() - max(time.time() - status.st_mtime, 0.0)
        elif status.st_size != self._saved:
            self.heard_at = time.monotonic()
        else:
            return False
        self._saved = status.st_size
        return True

    def read_launch(self) -> str:
        if not self.launch:
            with (
                suppress(OSError),
                open(self.path.with_suffix(OWN_SUFFIX), "rb", opener=open_no_link) as file,
            ):
                self.launch = (file.read(256) or b"").decode(errors="replace")
        return self.launch

    def resume(self) -> int:
        """The number of the next frame to store. After a kill, this drops the half of a frame."""
        if self.have is None:
            frame, end = None, 0
            with (
                suppress(FileNotFoundError),
                open(self.path, "r+b", buffering=0, opener=open_no_link) as file,
            ):
                frame, end = last_frame(file)
                if end < file.seek(0, os.SEEK_END):
                    file.truncate(end)
            self._saved, self.have = end, 0 if frame is None else frame.number + 1
        return self.have

    def discard_unsaved(self) -> None:
        self.unsaved.clear()
        self.compactor = Compactor()
        self.have = None if self.is_on_disk else 0

    def save(self) -> None:
        """Raises `OSError`, and keeps what was not written."""
        if not self.is_on_disk:
            self._create()
        descriptor = open_no_link(str(self.path), os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0))
        try:
            while self.unsaved:
                written = os.write(descriptor, self.unsaved)
                self._saved += written
                del self.unsaved[:written]
        finally:
            os.close(descriptor)

    def _create(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        mark = self.path.with_suffix(OWN_SUFFIX)
        with open(mark, "wb", opener=open_no_link) as file:
            file.write(self.launch.encode())
        try:
            open(self.path, "xb", opener=open_no_link).close()
        except FileExistsError:  # its worker shares the folder, and has just become able to write there
            mark.unlink()
            raise
        self.is_on_disk = True

    def read(self, start: int, size: int) -> bytes:
        stored = b""
        if (wanted := min(size, self._saved - start)) > 0:
            with suppress(OSError), open(self.path, "rb", buffering=0, opener=open_no_link) as file:
                file.seek(start)
                stored = file.read(wanted)
            if len(stored) < wanted:
                return stored
        return stored + self.unsaved[max(start - self._saved, 0) : max(start + size - self._saved, 0)]
