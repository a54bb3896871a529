"""Finding the logs in a folder that has no event files, among its settings, weights and data."""

import os
import re
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import TorshWidgetError
from .. import spellings
from .columnar import ParquetReader
from .delimited import DelimitedReader
from .json_readers import JsonDocumentReader, JsonLinesReader
from .reader import ParseReport

Detect = Callable[[Path, bool], partial[Any] | None]

_MOST_ENTRIES = 2_000
_DEEPEST = 3
_HEAD = 1 << 16
_LARGEST_UNNAMED_JSON = 1 << 25
_TRAINER_STATE = "trainer_state.json"
_CHECKPOINT = re.compile(r"checkpoint-(\d+)")
_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".log", ".txt", ".out")
_TABLE_READERS = (DelimitedReader, JsonDocumentReader, JsonLinesReader, ParquetReader)
_SIGN_OF_A_LOG = re.compile(rb"loss|step|epoch|iter|^PAR1|^\s*\[\s*\[", re.IGNORECASE)


def logs_in(folder: Path, detect: Detect) -> list[Path]:
    """A folder of runs has none. Console output beside a table is taken to be of the same job."""
    files = sorted(_files(folder))
    if any(path.suffix == ".journal" for path in files):
        return []
    # A Trainer's or Sacred's own log speaks for its whole folder.
    known = _newest_states([path for path in files if path.name == _TRAINER_STATE])
    known += [path for path in files if path.name == "metrics.json" and path.with_name("run.json") in files]
    others = [path for path in _outside(files, known) if path.suffix.lower() in _SUFFIXES]
    readers = {path: reader for path in others if (reader := _reader_of(path, detect)) is not None}
    tables = [path for path, reader in readers.items() if reader in _TABLE_READERS]
    return sorted({*known, *tables, *_outside(readers, tables)})


class OwnLogs(NamedTuple):
    tables: list[Path]
    consoles: list[Path]
    speak_for_all: bool = False  # as a Trainer's or Sacred's does for its whole folder


def own_logs(folder: Path, files: Collection[str], folders: Iterable[Path], detect: Detect) -> OwnLogs:
    """The logs directly in a folder that has these files and sub-folders."""
    states = (place / _TRAINER_STATE for place in folders if _CHECKPOINT.fullmatch(place.name))
    if (
        _TRAINER_STATE in files
        or {"metrics.json", "run.json"} <= set(files)
        or any(map(os.path.isfile, states))
    ):
        return OwnLogs([], [], speak_for_all=True)
    paths = [folder / name for name in files if name.lower().endswith(_SUFFIXES)]
    readers = {path: reader for path in paths if (reader := _reader_of(path, detect)) is not None}
    tables = [path for path, reader in readers.items() if reader in _TABLE_READERS]
    return OwnLogs(tables, [path for path in readers if readers[path] not in _TABLE_READERS])


def looks_like_log(path: Path, detect: Detect) -> bool:
    return _reader_of(path, detect) is not None


def _outside(files: Iterable[Path], logs: list[Path]) -> list[Path]:
    taken = set(map(_output_folder, logs))
    return [path for path in files if taken.isdisjoint(path.parents)]


def _files(folder: Path) -> Iterator[Path]:
    places, budget = deque([(folder, 0)]), _MOST_ENTRIES
    while places and budget > 0:
        place, depth = places.popleft()
        with suppress(OSError), os.scandir(place) as entries:
            for entry in islice(entries, budget):
                budget -= 1
                if entry.is_file():
                    yield Path(entry)
                elif depth < _DEEPEST and entry.is_dir() and not entry.name.startswith("."):
                    places.append((Path(entry), depth + 1))


def _output_folder(log: Path) -> Path:
    return log.parent.parent if _CHECKPOINT.fullmatch(log.parent.name) else log.parent


def _newest_states(states: list[Path]) -> list[Path]:
    """Each state of a Trainer holds the whole log until then, so only its last one counts."""

    def age(state: Path) -> tuple[bool, int]:
        checkpoint = _CHECKPOINT.fullmatch(state.parent.name)
        return checkpoint is None, int(checkpoint[1]) if checkpoint else 0

    newest: dict[Path, Path] = {}
    for state in sorted(states, key=age):
        with suppress(OSError):
            earlier = newest.get(folder := _output_folder(state))
            # A job that was resumed after its end writes checkpoints beside its old final state.
            if earlier is None or not age(state)[0] or state.stat().st_size >= earlier.stat().st_size:
                newest[folder] = state
    return list(newest.values())


def _reader_of(path: Path, detect: Detect) -> object:
    """The class that reads the file, or None if it is no log."""
    try:
        status = path.stat()
    except OSError:
        return None
    if path.suffix == ".json" and status.st_size > _LARGEST_UNNAMED_JSON:
        return None
    version = status.st_ino, (status.st_size, status.st_mtime_ns) if status.st_size < _HEAD else None
    return _reader_by_content(path, version, detect)


@lru_cache(maxsize=_MOST_ENTRIES)
def _reader_by_content(path: Path, version: object, detect: Detect) -> object:
    """A JSON file with one row holds settings or final results. `version` only keys the cache."""
    try:
        with path.open("rb") as file:
            has_sign = _SIGN_OF_A_LOG.search(file.read(_HEAD).replace(b"\0", b""))
        if not has_sign or (reader := detect(path, True)) is None:
            return None
        groups = reader(ParseReport(str(path))).row_groups(True)
        group = next((group for group in groups if group.lines), None)
    except (OSError, TorshWidgetError):
        return None
    if group is None or (path.suffix == ".json" and len(group.lines) < 2):
        return None
    has_curves = any(spellings.is_step_like(name) or "loss" in name.lower() for name in group.numbers)
    return reader.func if has_curves else None
