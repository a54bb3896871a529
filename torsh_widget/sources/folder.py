"""Reading a run's journals, once or as they grow."""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ..discovery import Endpoint, JournalName, journals_in
from ..errors import TorshWidgetError
from ..protocol.frames import Frame
from ..protocol.journal import JournalReader


@dataclass
class Journal:
    path: Path
    stream: int
    endpoint: Endpoint | None = None
    tried_socket: bool = False
    problem: str | None = None
    _reader: JournalReader = field(default_factory=JournalReader)
    _size: int | None = None

    def new_frames(self) -> Iterator[tuple[Frame, float]]:
        """The frames written since the last call, each with how many seconds old it is at least."""
        try:
            # Opened anew each time: that makes NFS show new data, and holds no descriptor a rank.
            with self.path.open("rb", buffering=0) as file:
                status = os.fstat(file.fileno())
                if status.st_size == self._size:
                    return
                if status.st_size < self._reader.offset:
                    self._reader = JournalReader()
                # Only the first look needs the file's clock; after it, growth is seen as it happens.
                age = max(time.time() - status.st_mtime, 0.0) if self._size is None else 0.0
                for frame in self._reader.read(file):
                    yield frame, age
                self._size = status.st_size
        except FileNotFoundError:
            return
        except OSError as error:
            self.problem = f"Cannot read {self.path}: {error.strerror or error}."
            return
        self.problem = None
        if self._reader.damaged_bytes:
            self.problem = (
                f"The journal {self.path.name} is damaged: {self._reader.damaged_bytes:,} bytes, from byte "
                f"{self._reader.first_damage:,} on, fail their checksum. The frames around them were kept."
            )


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.journals: dict[JournalName, Journal] = {}

    def scan(self) -> list[int]:
        """Find new journals. Returns the streams of a deleted run that a new one has replaced."""
        present = self._list()
        replaced = []
        if any(name not in self.journals for name in present):
            replaced = [self.journals.pop(name).stream for name in self.journals.keys() - set(present)]
        for name in present:
            if name not in self.journals:
                self.journals[name] = Journal(self.path / str(name), name.stream)
        return replaced

    def _list(self) -> list[JournalName]:
        try:
            return journals_in(self.path)
        except OSError as error:
            raise TorshWidgetError(f"Cannot read the run's folder {self.path}: {error.strerror}.") from None
