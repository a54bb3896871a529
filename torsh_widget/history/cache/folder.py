"""The cache on disk: a folder for each run, within one limit for all. Viewers share it and take no lock."""

import hashlib
import os
import re
import secrets
import time
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO
from zlib import crc32

import platformdirs
from typing_extensions import Self

from ...errors import TorshWidgetError
from ...protocol.checksums import Checksums, stamp_of
from ..storage.spill import Spill, has_room

_DEFAULT_LIMIT_MB = 5000
_INDEX = "index"
# Only files of these names are ever deleted, whatever folder the user has chosen.
_RUN_FOLDER, _FILE = re.compile(r"[0-9a-f]{32}"), re.compile(rf"{_INDEX}|[0-9a-f]{{16}}\.(rows|draft)")
_ABANDONED_AFTER = 600  # seconds with no write. Before that, a file may be one that a viewer is still making
_ROOM_AT_A_TIME = 16 << 20
_CRC_BYTES = 4


def cache_root() -> Path:
    chosen = os.environ.get("TORSH_WIDGET_CACHE_DIR")
    return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_cache_path("torsh_widget")


def cache_limit() -> int:
    """In bytes. 0 turns the cache off."""
    text = os.environ.get("TORSH_WIDGET_CACHE_MB", "").strip() or str(_DEFAULT_LIMIT_MB)
    if not (text.isascii() and text.isdigit() and len(text) < 16):
        raise TorshWidgetError(
            f"TORSH_WIDGET_CACHE_MB must be a whole number of megabytes, or 0 for no cache, not {text!r:.60}."
        )
    return int(text) * 10**6


@cache
def _code_version() -> bytes:
    """Summaries are of use only to the code that made them."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[2].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.digest()


class RunCache:
    """One run's folder: an index, which is replaced as a whole, and the files of rows that it names."""

    def __init__(self, origin: str, limit: int) -> None:
        name = hashlib.sha256(_code_version() + os.fsencode(origin)).hexdigest()[:32]
        self.path = cache_root() / name
        self._limit = limit

    def read_index(self) -> memoryview | None:
        """None if there is none, or it is damaged."""
        try:
            data = memoryview((self.path / _INDEX).read_bytes())
        except OSError:
            return None
        with suppress(OSError):
            os.utime(self.path)  # the runs that were used longest ago make room first
        content, checksum = data[_CRC_BYTES:], data[:_CRC_BYTES]
        return content if crc32(content).to_bytes(_CRC_BYTES, "big") == checksum else None

    def write_index(self, content: bytes, named: Collection[str], replaced: Collection[str]) -> None:
        """`named` are the files of rows that it needs, and `replaced` those that an earlier one did.

        Raises `OSError`.
        """
        if not self.make_room(len(content)):
            raise OSError("The cache is full")
        draft = self.new_file(".draft")
        try:
            with draft.open("xb") as file:
                file.writelines([crc32(content).to_bytes(_CRC_BYTES, "big"), content])
            draft.replace(self.path / _INDEX)
        finally:
            draft.unlink(missing_ok=True)
        for entry in _files_in(self.path):
            with suppress(OSError):
                is_spare = entry.name in replaced or time.time() - entry.stat().st_mtime > _ABANDONED_AFTER
                if is_spare and entry.name not in (_INDEX, *named):
                    os.unlink(entry)

    def new_file(self, suffix: str) -> Path:
        return self.path / f"{secrets.token_hex(8)}{suffix}"

    def make_room(self, size: int) -> bool:
        """Delete other runs until so many more bytes fit. False if they cannot. Raises `OSError`."""
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path.mkdir(mode=0o700, exist_ok=True)
        room = self._limit - size - _size_of(self.path)
        if room < 0:
            return False
        with os.scandir(self.path.parent) as entries:
            others = [Path(e) for e in entries if _RUN_FOLDER.fullmatch(e.name) and e.name != self.path.name]
        for folder in sorted(others, key=_used_at, reverse=True):
            if (room := room - _size_of(folder)) < 0:
                _delete(folder)
        return has_room(str(self.path))

    def delete(self) -> None:
        _delete(self.path)


class RowFile(Spill):
    """A file of rows in the cache. It is held open, so its reader is not harmed if it is deleted."""

    def __init__(self, run: RunCache) -> None:
        super().__init__()
        self.path = run.new_file(".rows")
        self.checksums = Checksums()
        self.is_full = False
        self._run = run
        self._room = 0

    @classmethod
    def reopen(cls, run: RunCache, name: str, checksums: Checksums, budget: int) -> Self:
        """Another viewer's, which is only read. Raises `OSError`, also if it is not as it was."""
        file = cls(run)
        file.path, file.checksums, file.size, file.is_full = run.path / name, checksums, checksums.size, True
        if not _FILE.fullmatch(name) or not checksums.match(file._hold(file.path.open("rb", 0)), budget):
            raise OSError(f"{name} has changed")
        return file

    def append(self, data: bytes) -> int | None:
        if (start := super().append(data)) is None:
            self.is_full = True
        else:
            assert self._file is not None
            self.checksums.extend(data)
            self.checksums.stamp = stamp_of(self._file)
        return start

    def disown(self) -> None:
        self._run.delete()

    def _admits(self, size: int) -> bool:
        if self.is_full:
            return False
        if size > self._room:  # looking for room reads the whole cache's folders
            wishes = (max(size, _ROOM_AT_A_TIME), size)
            self._room = next((wish for wish in wishes if self._run.make_room(wish)), -1)
        self._room -= size
        return self._room >= 0

    def _create(self) -> BinaryIO:
        return self.path.open("x+b", buffering=0)


def _files_in(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return [entry for entry in entries if _FILE.fullmatch(entry.name)]
    except OSError:
        return []


def _size_of(folder: Path) -> int:
    size = 0
    for entry in _files_in(folder):
        with suppress(OSError):  # another viewer may be deleting it
            size += entry.stat().st_size
    return size


def _used_at(folder: Path) -> float:
    with suppress(OSError):
        return folder.stat().st_mtime
    return 0.0


def _delete(folder: Path) -> None:
    with suppress(OSError):
        for entry in _files_in(folder):
            Path(entry).unlink(missing_ok=True)
        folder.rmdir()
