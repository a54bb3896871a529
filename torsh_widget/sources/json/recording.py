"""Keeping a stream's frames, so that it can be stored as a run from its beginning."""

import io
import threading
import zlib
from pathlib import Path

from msgspec.structs import replace

from ...errors import TorshWidgetError
from ...history.storage.spill import Spill
from ...protocol import frames
from ...protocol.folders import JournalName, journals_in, make_root, run_folder
from ...protocol.journal import JournalReader

_PIECE_BYTES = 1 << 20
_QUICKEST = 1


class Recording:
    """Stores a JSON stream as a run. Until it has a folder, frames wait in a temporary file. Thread-safe."""

    def __init__(self) -> None:
        self.folder: Path | None = None
        self.problem: str | None = None
        self._name = ""
        self._lock = threading.Lock()
        self._spill = Spill()
        self._pieces: list[tuple[int, int] | bytes] = []  # a start and size in the spill, or else the bytes
        self._tail = bytearray()
        self._journals: dict[int, JournalName] = {}
        self._written: dict[int, int] = {}  # by stream, the number of frames

    def add(self, new: list[frames.Frame]) -> None:
        with self._lock:
            for frame in new:
                self._tail += frame.data
                if len(self._tail) >= _PIECE_BYTES:
                    piece = zlib.compress(self._tail, _QUICKEST)
                    start = self._spill.append(piece)
                    self._pieces.append(piece if start is None else (start, len(piece)))
                    self._tail.clear()
            self._write()

    def start(self, name: str, root: Path) -> Path:
        folder = run_folder(root, name)
        with self._lock:
            if self.folder is not None:
                raise TorshWidgetError(f"This stream is already recorded in {self.folder}.")
            try:
                if journals_in(folder):
                    raise TorshWidgetError(
                        f"There is already a run named {name!r} in {root}. Choose another."
                    )
                make_root(root)
                folder.mkdir(exist_ok=True)
            except OSError as error:
                raise TorshWidgetError(_cannot_write(folder, error)) from None
            self.folder, self._name = folder, name
            self._write()
            return folder

    def _write(self) -> None:
        """What a full disk refuses is kept, and tried again."""
        if self.folder is None:
            return
        try:
            while self._pieces:
                piece = self._pieces[0]
                piece = piece if isinstance(piece, bytes) else self._spill.fetch(*piece)
                self._append(self.folder, zlib.decompress(piece))
                del self._pieces[0]
            self._spill = Spill()  # frees the file
            self._append(self.folder, bytes(self._tail))
            self._tail.clear()
            self.problem = None
        except OSError as error:
            self.problem = f"{_cannot_write(self.folder, error)} What is not yet stored is kept for later."

    def _append(self, folder: Path, data: bytes) -> None:
        by_stream: dict[int, list[bytes]] = {}
        for frame in JournalReader().read(io.BytesIO(data)):
            if frame.number >= self._written.get(frame.stream, 0):
                by_stream.setdefault(frame.stream, []).append(
                    frame.data if frame.number else self._first(frame)
                )
        for stream, made in by_stream.items():
            with (folder / str(self._journals[stream])).open("ab", buffering=0) as file:
                size, rest = file.tell(), memoryview(b"".join(made))
                try:
                    while rest:
                        rest = rest[file.write(rest) :]
                except OSError:
                    file.truncate(size)
                    raise
            self._written[stream] = self._written.get(stream, 0) + len(made)

    def _first(self, frame: frames.Frame) -> bytes:
        """A stream's first frame, under the name that the run is stored by."""
        body = frame.body()
        self._journals[frame.stream] = JournalName(body.attempt, body.rank, body.world, frame.stream)
        body.hello = body.hello and replace(body.hello, name=self._name)
        return frames.encode(frame.stream, 0, body, (frame.min_step, frame.max_step))


def _cannot_write(folder: Path, error: OSError) -> str:
    return f"Cannot record in {folder}: {error.strerror or error}."
