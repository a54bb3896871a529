"""Checksums of a file as far as it was read, by which a later process knows that it is still that file."""

import os
from typing import BinaryIO
from zlib import crc32

from msgspec import Struct

BLOCK_BYTES = 1 << 16

Stamp = tuple[int, int, int, int]


def stamp_of(file: BinaryIO) -> Stamp:
    """Its size, and what any write changes. A program can set the first of the two times, but not both."""
    status = os.fstat(file.fileno())
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


class Checksums(Struct):
    """A CRC-32 for each block of a file's first `size` bytes."""

    size: int = 0
    blocks: list[int] = []
    stamp: Stamp = (0, 0, 0, 0)  # the file's, when it had these bytes

    def extend(self, data: bytes | memoryview) -> None:
        rest = memoryview(data)
        while rest:
            if not (used := self.size % BLOCK_BYTES):
                self.blocks.append(0)
            part, rest = rest[: BLOCK_BYTES - used], rest[BLOCK_BYTES - used :]
            self.blocks[-1] = crc32(part, self.blocks[-1])
            self.size += len(part)

    def match(self, file: BinaryIO, budget: int) -> bool:
        """Whether the file still begins with these bytes. Raises `OSError`.

        All are compared if it was written to without growing, and otherwise a `sample`.
        """
        stamp = stamp_of(file)
        is_rewritten = stamp != self.stamp and stamp[0] <= self.stamp[0]
        for start, size in self.sample(self.size if is_rewritten else budget):
            file.seek(start)
            if not self.has(start, file.read(size)):
                return False
        self.stamp = stamp
        return True

    def sample(self, budget: int) -> list[tuple[int, int]]:
        """The start and size of the last block, and of evenly spread ones that take about `budget` bytes."""
        starts = range(0, self.size, BLOCK_BYTES)
        chosen = dict.fromkeys([*starts[-1:], *starts[:: -(-self.size // max(budget, 1)) or 1]])
        return [(start, min(BLOCK_BYTES, self.size - start)) for start in chosen]

    def has(self, start: int, block: bytes) -> bool:
        is_whole = len(block) == min(BLOCK_BYTES, self.size - start)
        return is_whole and crc32(block) == self.blocks[start // BLOCK_BYTES]
