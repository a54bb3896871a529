"""Keeping what was worked out about runs that have ended, so that a later listing reads no journal."""

import hashlib
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from ..history.cache.folder import RunCache, cache_limit
from ..protocol.folders import is_journal
from .state import RunState

_Row = TypeVar("_Row")
_Entries = dict[bytes, tuple[bytes, msgspec.Raw]]  # a stamp and a row, by the run's place

_decode_entries = msgspec.msgpack.Decoder(_Entries).decode


class RowCache(Generic[_Row]):
    """The rows of the runs in one folder or on one relay. Each holds for as long as its run's stamp does.

    It shares the limit of the histories' cache, and like that is of use only to the code that wrote it.
    """

    def __init__(self, home: str, kind: type[_Row]) -> None:
        limit = cache_limit()
        self._file = RunCache(f"{kind.__name__} in {home}", limit) if limit else None
        self._decode = msgspec.msgpack.Decoder(kind).decode
        self._saved: _Entries | None = None
        self._new: _Entries = {}

    def get(self, place: str, stamp: bytes) -> _Row | None:
        if self._saved is None:
            self._saved = self._read()
        known_stamp, row = self._saved.get(os.fsencode(place), (None, msgspec.Raw()))
        with suppress(msgspec.DecodeError):
            return self._decode(row) if known_stamp == stamp else None
        return None

    def put(self, place: str, stamp: bytes, row: _Row) -> None:
        with suppress(OverflowError, TypeError, UnicodeError):  # such a row is worked out each time
            self._new[os.fsencode(place)] = stamp, msgspec.Raw(msgspec.msgpack.encode(row))

    def save(self, exists: Callable[[bytes], bool]) -> None:
        """Adds to what others have saved meanwhile. A cache that cannot be written costs only time."""
        new, self._new = self._new, {}
        if new and self._file is not None:
            self._saved = {place: entry for place, entry in self._read().items() if exists(place)} | new
            with suppress(OSError):
                self._file.write_index(msgspec.msgpack.encode(self._saved), [], [])

    def forget(self, place: str) -> None:
        """The run was deleted or renamed, and its settings and note are to go with it."""
        entries = self._read()
        if self._file is not None and entries.pop(os.fsencode(place), None) is not None:
            with suppress(OSError):
                self._file.write_index(msgspec.msgpack.encode(entries), [], [])

    def _read(self) -> _Entries:
        content = None if self._file is None else self._file.read_index()
        with suppress(msgspec.DecodeError):
            return {} if content is None else _decode_entries(content)
        return {}


def stamp_of(facts: object) -> bytes:
    return hashlib.blake2b(ascii(facts).encode(), digest_size=16).digest()


def files_stamp(paths: Iterable[str | Path]) -> bytes:
    """Changes when any of the files does, also by a copy that keeps times. Raises `OSError`."""
    facts = []
    for path in sorted(map(str, paths)):
        with suppress(FileNotFoundError):
            status = os.stat(path)
            facts.append((path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return stamp_of(facts)


def folder_stamp(folder: str | Path) -> bytes | None:
    """Of a run's journals and all that lies beside them. None if it has none. Raises `OSError`."""
    try:
        entries = os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    return (
        files_stamp(f"{folder}{os.sep}{name}" for name in entries) if any(map(is_journal, entries)) else None
    )


def is_settled(state: RunState) -> bool:
    """Whether only a change of its files can change what is said of it. A fault in reading may pass."""
    report = state.report
    return state.liveness().has_ended and report.error is None and not report.problems
