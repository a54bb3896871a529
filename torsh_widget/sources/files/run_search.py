"""Telling the runs in a folder apart, such as those of a sweep that TensorBoard or Lightning logged."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ...errors import TorshWidgetError
from ...metric_names import is_split
from ...protocol.folders import is_journal
from .detect import detect
from .event_file import glance_at
from .events import event_files, has_events
from .folder_search import looks_like_log, own_logs
from .subfolders import run_of
from .trainer_folder import has_launches

_DEEPEST = 8
_MOST_ENTRIES, _MOST_GLIMPSED = 500_000, 2_000


class FoundRun(NamedTuple):
    path: Path  # a log, or a folder of journals or logs
    is_log: bool = True
    without: tuple[Path, ...] = ()  # the folders under it that hold the events of other runs


def runs_under(paths: Iterable[Path]) -> list[FoundRun]:
    """The runs that these files and folders are or hold, in the order of their names, with 2 before 10."""
    search = _Search(_MOST_ENTRIES, _MOST_ENTRIES)
    found = [run for path in paths for run in search.runs(path, 0)]
    if search.stopped_at is not None:
        raise TorshWidgetError(
            f"The search for runs has met over {_MOST_ENTRIES:,} files, at {search.stopped_at}, which is the "
            "limit. Give a folder nearer to the runs."
        )
    return sorted(found, key=lambda run: in_order(run.path))


def first_runs_under(folder: Path) -> list[FoundRun]:
    """As many as a short search finds, since a folder that was not meant may be one of data."""
    return _Search(_MOST_GLIMPSED, _MOST_GLIMPSED // 2).runs(folder, 0)


def in_order(name: object) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), str(name))


class _Search:
    def __init__(self, most_entries: int, widest: int) -> None:
        self.stopped_at: Path | None = None
        self._room = most_entries
        self._widest = widest  # entries of one folder

    def runs(self, folder: Path, depth: int) -> list[FoundRun]:
        try:
            files, folders = self._list(folder, depth)
        except PermissionError:  # its row says so
            return [] if folder.name == "lost+found" else [FoundRun(folder, is_log=False)]
        except NotADirectoryError:
            return [FoundRun(folder)] if has_events([folder.name]) or looks_like_log(folder, detect) else []
        except OSError:
            return []
        if any(map(is_journal, files)):
            return [FoundRun(folder, is_log=False)]
        splits = [path for path in folders if is_split(path.name)]
        if has_events(files) or any(has_events(_names_in(path)) for path in splits):
            return (
                _runs_of_events(folder)
                if any(map(event_files, set(folders) - set(splits)))
                else [FoundRun(folder)]
            )
        own = own_logs(folder, files, folders, detect)
        if own.speak_for_all or (folders and has_launches(folder)):
            return [FoundRun(folder)]
        inner = [run for path in folders if depth < _DEEPEST for run in self.runs(path, depth + 1)]
        # Console output beside other logs is taken to be of the same jobs.
        logs = own.tables or ([] if inner else own.consoles)
        if len(logs) == 1 and (not inner or (len(inner) == 1 and event_files(folder))):
            return [FoundRun(folder)]
        return [*map(FoundRun, logs), *inner]

    def _list(self, folder: Path, depth: int) -> tuple[list[str], list[Path]]:
        files, folders = [], []
        room = min(self._room, self._widest)
        with os.scandir(folder) as entries:
            for count, entry in enumerate(entries):
                if count >= room:
                    self.stopped_at = self.stopped_at or folder
                    break
                self._room -= 1
                if entry.is_file():
                    files.append(entry.name)
                elif entry.is_dir(follow_symlinks=not depth) and not entry.name.startswith("."):
                    folders.append(Path(entry))
        return files, folders


def _names_in(folder: Path) -> list[str]:
    with suppress(OSError):
        return os.listdir(folder)
    return []


def _runs_of_events(top: Path) -> list[FoundRun]:
    """A folder with events of its own may hold parts of its run, and other runs. Their first records tell."""
    paths = event_files(top)
    folders = {path.parent.relative_to(top).parts for path in paths}
    if len(folders) < 2:
        return [FoundRun(top)]
    runs, results = {}, set()  # the run of each folder, and those with nothing but `add_hparams`
    for path in paths:
        folder, (tag, has_settings) = path.parent.relative_to(top).parts, glance_at(path)
        if tag is not None:
            runs[folder] = run_of(folder, tag, folders)
        elif has_settings:
            results.add(folder)
    results -= runs.keys()
    siblings = Counter(folder[:-1] for folder in results if folder)
    for folder in results:
        is_attached = folder[:-1] in folders and siblings[folder[:-1]] == 1
        runs[folder] = run_of(folder[:-1] if is_attached else folder, None, folders)
    return [
        FoundRun(
            top.joinpath(*run),
            without=tuple(top.joinpath(*f) for f in sorted(runs) if runs[f] != run and f[: len(run)] == run),
        )
        for run in set(runs.values()) or {()}
    ]
