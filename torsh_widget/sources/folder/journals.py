"""Reading a run's journals, once or as they grow."""

import math
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ...history.frame_numbers import FrameNumbers
from ...history.whole import WholeHistory
from ...protocol.batches import FrameBatch, Unreadable
from ...protocol.checksums import Checksums, stamp_of
from ...protocol.endpoint import Endpoint
from ...protocol.journal import JournalReader
from ...relay.journal import OWN_SUFFIX
from ..bulk.reading import LONG, last_heartbeat_in, read_in_bulk

_CHECK_INTERVAL = 0.4
_PIECE_BYTES = 2 << 20


def _new_reader() -> JournalReader:
    return JournalReader(checksums=Checksums())


@dataclass
class JournalFile:
    path: Path
    stream: int
    endpoint: Endpoint | None = None
    has_writer: bool | None = None  # None where that cannot be seen
    problem: str | None = None
    reader: JournalReader = field(default_factory=_new_reader)
    frames: FrameNumbers = field(default_factory=FrameNumbers)  # of its stream, that were found in it
    _size: int | None = None
    _checked_at: float = -math.inf

    @cached_property
    def is_relayed(self) -> bool:
        return os.path.lexists(self.path.with_suffix(OWN_SUFFIX))

    def check_writer(self) -> None:
        if self.has_writer is not False and time.monotonic() - self._checked_at >= _CHECK_INTERVAL:
            self._checked_at = time.monotonic()
            self.endpoint = self.endpoint or Endpoint.read(self.path)
            self.has_writer = self.endpoint.is_alive() if self.endpoint else None

    def age(self) -> float:
        """Seconds since the last write, if the file's clock and this host's agree."""
        try:
            return max(time.time() - self.path.stat().st_mtime, 0.0)
        except OSError:
            return 0.0

    def size(self) -> int:
        try:
            return self.path.stat().st_size
        except OSError:
            return 0

    @property
    def is_far_behind(self) -> bool:
        return self.size() - self.reader.offset >= LONG

    def new_batches(self, history: WholeHistory) -> Iterator[FrameBatch | Unreadable]:
        """The frames written since the last call, for a history that takes each batch as it comes."""
        try:
            # Opened anew each time: that makes NFS show new data, and holds no descriptor a rank.
            with self.path.open("rb", buffering=0) as file:
                stamp = stamp_of(file)
                if (size := stamp[0]) == self._size:
                    return
                if size < self.reader.offset:
                    self.reader, self.frames = _new_reader(), FrameNumbers()
                reader = self.reader
                if reader.checksums is not None:
                    reader.checksums.stamp = stamp
                batches = reader.read_batches(file)
                if size - reader.offset >= LONG:
                    reader.piece_bytes = _PIECE_BYTES
                    newest = last_heartbeat_in(file, self.stream)
                    batches = read_in_bulk(reader, file, history, self.stream, newest)
                for batch in batches:
                    if isinstance(batch, FrameBatch) and batch.stream == self.stream:
                        self.frames.add(batch.numbers[0], batch.numbers[-1])
                    yield batch
                self._size = size
        except FileNotFoundError:
            return
        except OSError as error:
            self.problem, self._size = f"Cannot read {self.path}: {error.strerror or error}.", None
            return
        self.problem = None
        if reader.damaged_bytes:
            self.problem = (
                f"The journal {self.path.name} is damaged: {reader.damaged_bytes:,} bytes, from byte "
                f"{reader.first_damage:,} on, fail their checksum. The frames around them were kept."
            )
