"""Noticing that an open file has lost its path, and giving it that again."""

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import Path

_COPY_BYTES = 1 << 20


def leads_to(path: Path, file: FileIO) -> bool:
    try:
        found, own = path.stat(), os.fstat(file.fileno())
    except OSError as error:
        return error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ESTALE)
    # Not every file system keeps its inode numbers. A copy falls behind with the next write.
    return os.path.samestat(found, own) or found.st_size == own.st_size


@contextmanager
def replacement_of(path: Path) -> Iterator[FileIO]:
    """A file to fill, which then takes the path and stays open. Readers never see half of it."""
    draft = path.with_suffix(".draft")
    file = FileIO(draft, "a+")
    try:
        file.truncate(0)
        yield file
        draft.replace(path)
    except OSError:
        file.close()
        draft.unlink(missing_ok=True)
        raise


def piece_at(file: FileIO | None, start: int) -> bytes:
    if file is None:
        return b""
    file.seek(start)
    return file.read(_COPY_BYTES)


def copy_readable(read_at: Callable[[int], bytes], copy: FileIO) -> tuple[int, bool]:
    """How many bytes were copied, and whether those are all."""
    copied = 0
    while True:
        try:
            piece = read_at(copied)
        except OSError:  # NFS forgets a file that another host has deleted
            return copied, False
        if not piece:
            return copied, True
        copied += copy.write(piece)
