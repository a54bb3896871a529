"""Reading Linux's small status files with few system calls, since each one hands the GIL over and back."""

import mmap
import os
from typing import NamedTuple

MB = 2**20
_LONGEST = 1 << 14


class Sizes(NamedTuple):
    """A process's memory in bytes."""

    address_space: int
    resident: int
    anonymous: int  # resident, and neither a file's pages nor shared memory


def read(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, _LONGEST)
    finally:
        os.close(descriptor)


def field(text: bytes, name: bytes) -> int:
    """The number on the line that begins with `name`. A ValueError if there is none."""
    start = (0 if text.startswith(name) else text.index(b"\n" + name) + 1) + len(name)
    return int(text[start : text.index(b"\n", start)].removesuffix(b"kB"))


def sizes(statm: bytes) -> Sizes:
    total, resident, shared = (int(pages) * mmap.PAGESIZE for pages in statm.split()[:3])
    return Sizes(total, resident, resident - shared)
