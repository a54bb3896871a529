"""A stream's media file: it only grows, so an offset that a frame has named stays right."""

from contextlib import suppress
from functools import partial
from io import FileIO
from pathlib import Path

from ...protocol.folders import JournalName
from ...protocol.media import MEDIA_FILE_HEADER, media_file_name
from ..warn_once import WarnOnce
from .in_place import copy_readable, leads_to, piece_at, replacement_of


class MediaFile:
    """One thread writes it. Any may read `path` and `size`, which counts the bytes of whole items."""

    def __init__(self, folder: Path, journal: JournalName, warner: WarnOnce) -> None:
        self.path = folder / media_file_name(journal.stream)
        self.size = 0
        self._journal_path = folder / str(journal)
        self._warner = warner
        self._file: FileIO | None = None
        self._written = 0  # with the part of an item that a full disk cut short
        self._can_be_watched = True
        self._was_missing = False

    def append(self, data: bytes) -> int:
        """Its offset. After an `OSError`, the next call must give the same bytes again."""
        if self._file is None:
            self._file = FileIO(self.path, "a+")
            self._file.truncate(0)
        if not self.size:
            self._write(self._file, MEDIA_FILE_HEADER)
            self._can_be_watched = leads_to(self.path, self._file)
        offset = self.size
        self._write(self._file, data)
        return offset

    def _write(self, file: FileIO, data: bytes) -> None:
        while (done := self._written - self.size) < len(data):
            self._written += file.write(memoryview(data)[done:])
        self.size = self._written

    def keep_in_place(self, *, at_once: bool) -> None:
        """It follows the journal, which is written again unless another job has taken the folder."""
        if self._file is None:
            return
        is_missing = self._can_be_watched and not leads_to(self.path, self._file)
        is_due, self._was_missing = is_missing and (at_once or self._was_missing), is_missing
        lost = f"this rank's media file in {self.path.parent} was deleted or replaced while the job ran"
        try:
            if is_due and self._journal_path.exists():
                extent = (
                    "in full" if self._write_again() else "without the items that could no longer be read"
                )
                self._warner.warn("media restored", f"{lost}. It was written again {extent}", in_run=True)
        except OSError as error:
            text = f"{lost}, and cannot be written again: {error.strerror or error}"
            self._warner.warn("media not restored", text, in_run=True)

    def _write_again(self) -> bool:
        with replacement_of(self.path) as copy:
            copied, _ = copy_readable(partial(piece_at, self._file), copy)
            if copied < len(MEDIA_FILE_HEADER):
                copy.write(MEDIA_FILE_HEADER[copied:])
            copy.truncate(self._written)  # zeros stand for what is lost, and fail their checksums
        self.close()
        self._file, self._was_missing = copy, False
        return copied >= self._written

    def close(self) -> None:
        if self._file is not None:
            with suppress(OSError):
                self._file.close()
