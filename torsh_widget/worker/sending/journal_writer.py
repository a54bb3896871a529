"""A stream's frames, kept for replay: in the journal, or in memory while the disk refuses them."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from io import FileIO
from itertools import islice
from pathlib import Path

from ...protocol.compactor import Compactor
from ...protocol.folders import make_root
from ...protocol.frames import Frame
from ...protocol.seeking import frames_from
from ..warn_once import WarnOnce
from .in_place import copy_readable, leads_to, piece_at, replacement_of

_BACKLOG_BYTES = 16 << 20
_RECENT_BYTES = 64 << 10  # of frames that a relay or a viewer is likely to ask for
_PIECE_BYTES, _PIECE_FRAMES = 128 << 10, 256  # replay holds the GIL, so it goes in small pieces


class JournalWriter:
    def __init__(self, path: Path, warner: WarnOnce) -> None:
        self.count = 0
        self.folder, self._path = path.parent, path
        self._warner = warner
        self._file: FileIO | None = None
        self._first = b""
        self._compactor = Compactor()
        self._recent: deque[bytes] = deque()
        self._recent_bytes = 0
        self._can_be_watched = True
        self._backlog: deque[tuple[Frame, bytes]] = deque()  # each also as it is stored
        self._backlog_bytes = 0
        self._head_written = 0  # how much of the backlog's first frame is on disk

    def append(self, frame: Frame) -> None:
        stored = self._compactor.compact(frame)
        self._backlog.append((frame, stored))
        self.count += 1
        self._first = self._first or stored
        self._backlog_bytes += len(frame.data)
        self._remember(frame.data)
        try:
            self._write_backlog()
        except OSError as error:
            self._compactor = Compactor()  # any frame may be dropped now, so none may depend on another
            self._warner.warn(
                "disk",
                f"cannot write {self._path}: {error.strerror or error}. A relay, and viewers that have "
                f"pub.address, still get the data, and the last {_BACKLOG_BYTES >> 20} MB are stored if "
                "the disk recovers",
            )
            # The oldest frame stays: it is either half written or the one that names the run.
            while self._backlog_bytes > _BACKLOG_BYTES and len(self._backlog) > 2:
                self._backlog_bytes -= len(self._backlog[1][0].data)
                del self._backlog[1]

    def append_after_close(self, frame: Frame) -> None:
        """Only to a journal that is whole, and still in its place."""
        if self._file is not None and not self._backlog:
            with suppress(OSError), FileIO(self._path, "a", opener=_open_existing) as file:
                file.write(Compactor().compact(frame))
                self.count += 1

    def _remember(self, frame: bytes) -> None:
        self._recent.append(frame)
        self._recent_bytes += len(frame)
        while self._recent_bytes > _RECENT_BYTES and len(self._recent) > 1:
            self._recent_bytes -= len(self._recent.popleft())

    def _write_backlog(self) -> None:
        is_new = self._file is None
        if self._file is None:
            self._make_folder()
            # A journal has one writer. If it exists by now, a relay that shares the folder has made it.
            self._file = FileIO(self._path, "a+", opener=_open_new)
        while self._backlog:
            frame, stored = self._backlog[0]
            self._head_written += self._file.write(memoryview(stored)[self._head_written :])
            if self._head_written == len(stored):
                self._backlog.popleft()
                self._backlog_bytes -= len(frame.data)
                self._head_written = 0
        if is_new:  # some mounts of object stores show a file only once it is closed
            self._can_be_watched = self.is_in_place()

    def _make_folder(self) -> None:
        make_root(self._path.parent.parent)
        self._path.parent.mkdir(exist_ok=True)

    def is_in_place(self) -> bool:
        """False if the journal's path no longer leads to the file that is being written."""
        return self._file is None or not self._can_be_watched or leads_to(self._path, self._file)

    def write_again(self) -> bool:
        """Copy the open file to its path, and go on there. False if some was unreadable. Raises `OSError`."""
        self._make_folder()
        with replacement_of(self._path) as copy:
            copied, is_whole = copy_readable(self._read_at, copy)
            if not is_whole and copied < len(self._first):  # the frame that names the run
                copy.write(self._first[copied:])
        self.close()
        self._file = copy
        if not is_whole:
            self._head_written, self._compactor = 0, Compactor()
        with suppress(OSError):  # the next frame reports it
            self._write_backlog()
        return is_whole

    def _read_at(self, start: int) -> bytes:
        return piece_at(self._file, start)

    def read(self, first: int, last: int) -> tuple[list[bytes], int]:
        """A piece of the frames from `first` to `last`, and the number up to which it is all there is."""
        return piece_of(self._frames_from(first), min(last, self.count - 1))

    def _frames_from(self, first: int) -> Iterator[tuple[int, bytes]]:
        if (skipped := first - self.count + len(self._recent)) >= 0:
            yield from enumerate(islice(self._recent, min(skipped, len(self._recent)), None), first)
            return
        backlog_start = self._backlog[0][0].number if self._backlog else self.count
        if self._file is not None and first < backlog_start:
            with suppress(OSError):
                yield from ((frame.number, frame.data) for frame in frames_from(self._file, first))
        yield from ((frame.number, frame.data) for frame, _ in self._backlog if frame.number >= first)

    def close(self) -> None:
        if self._file is not None:
            with suppress(OSError):
                self._file.close()


def piece_of(numbered: Iterable[tuple[int, bytes]], last: int) -> tuple[list[bytes], int]:
    """The first few frames up to number `last`, and the number up to which they are all there is."""
    piece: list[bytes] = []
    size = 0
    for number, frame in numbered:
        if number > last:
            break
        piece.append(frame)
        size += len(frame)
        if size >= _PIECE_BYTES or len(piece) >= _PIECE_FRAMES:
            return piece, number
    return piece, last


def _open_existing(path: str, flags: int) -> int:
    return os.open(path, flags & ~os.O_CREAT)


def _open_new(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_EXCL, 0o666)
