"""Finding TensorBoard's event files, and reading those of a folder together."""

import heapq
import math
import os
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from operator import attrgetter
from pathlib import Path
from typing import Any

from ... import wording
from ...history.points import FIRST, LAST
from ..spellings import EXPORTED_KEYS
from .event_attempts import EventRows, NewMedia, restarts_of_media
from .event_file import Event, EventFile
from .event_media import EventMedia
from .event_records import HEAD_SIZE, TensorBoard, is_event_file
from .reader import CELLS_A_GROUP, Cells, ParseReport, RowGroup, StartOver
from .subfolders import Folder, prefix_of, run_of
from .trainer_folder import has_launches, without_launch

_EVENTS_A_GROUP = CELLS_A_GROUP // 4
_MOST_ENTRIES = 20_000  # of a folder that is searched
_MOST_RESULTS = 10  # that are quoted
_MOST_NOT_SHOWN = 6
_EMBEDDINGS = "projector_config.pbtxt"  # they are in files of their own, which this one lists


def has_events(file_names: Iterable[str]) -> bool:
    return any("tfevents" in name for name in file_names)


def event_files(folder: Path, without: Collection[Path] = ()) -> list[Path]:
    """Finds event files by their content. In sub-folders the name must fit too, as in TensorBoard."""
    found, folders, budget = [], deque([folder]), _MOST_ENTRIES
    while folders and budget > 0:
        place = folders.popleft()
        with suppress(OSError), os.scandir(place) as entries:
            for entry in islice(entries, budget):
                budget -= 1
                if entry.is_dir(follow_symlinks=place == folder):
                    folders += [] if entry.name.startswith(".") or Path(entry) in without else [Path(entry)]
                elif (place == folder or "tfevents" in entry.name) and entry.is_file():
                    with suppress(OSError), open(entry, "rb") as file:
                        found += [Path(entry)] if is_event_file(file.read(HEAD_SIZE)) else []
    return sorted(found)


class EventsReader:
    """Reads one event file, or all under a folder. A sub-folder's name prefixes its metrics."""

    def __init__(
        self, path: Path, report: ParseReport, media: EventMedia, without: Collection[Path], is_one_run: bool
    ) -> None:
        """`without` are the sub-folders to leave out. If it `is_one_run`, a Trainer's launches are joined."""
        self._path, self._without, self._is_one_run = path, without, is_one_run
        self._report, self._media = report, media
        self._library = TensorBoard()
        self._files: dict[Path, EventFile] = {}
        self._newest: dict[Folder, float] = {}  # by run, the time of the last event that was read
        self._media_places: dict[EventFile, tuple[Folder, int]] = {}  # the run and restarts of given items
        report.unit = "record"

    def row_groups(self, is_final: bool) -> Iterator[RowGroup]:
        self._look_for_files()
        folders, read_until = {file.folder for file in self._files.values()}, dict(self._newest)
        for events in self._batches(is_final):
            if not events:
                yield RowGroup([])
                continue
            if any(restarts for _, restarts in self._media_places.values()) and any(
                event.values for event in events
            ):
                raise StartOver  # from now on the scalars decide
            by_run: defaultdict[Folder, list[Event]] = defaultdict(list)
            for event in events:
                file, run = event.file, event.file.run
                if run is None:
                    run = file.run = run_of(file.folder, next(iter(event.values), None), folders)
                    file.prefix = prefix_of(file.folder[len(run) :])
                    if event.time < read_until.get(run, -math.inf):  # its writer flushed after the others
                        raise StartOver
                by_run[run].append(event)
                for tag in event.values:
                    file.curves_end[tag] = event.time
                self._newest[run] = event.time
            self._note_hparams(folders)
            for run, own in by_run.items():
                yield from _row_groups(run, own)
        self._note_hparams(folders)
        self._note_runs()
        self._note_not_shown()

    def new_media(self) -> Iterator[NewMedia]:
        """What the files have gained. Call it after `row_groups`, whose restarts decide where it belongs."""
        folders = {file.folder for file in self._files.values()}
        with_scalars = {file.run for file in self._files.values() if file.curves_end}
        by_run = defaultdict(list)
        for file in self._files.values():
            own = run_of(file.folder, None, folders) if file.run is None else file.run
            # A folder of samples has no loss to show a restart, so it is part of the run around it.
            around = (own[:depth] for depth in range(len(own), -1, -1))
            by_run[next((run for run in around if run in with_scalars), own)].append(file)
        for run, files in by_run.items():
            restarts = {} if with_scalars else restarts_of_media(files)
            for file in sorted(files, key=lambda file: restarts.get(file, 0)):
                place = run, restarts.get(file, 0)
                if self._media_places.get(file, place) != place:
                    raise StartOver
                for name, kind in list(file.media.new):
                    self._media_places[file] = place
                    records = file.media.new.pop((name, kind)).read(FIRST, LAST)
                    yield NewMedia(
                        prefix_of(run), file, prefix_of(file.folder) + name, kind, records, place[1]
                    )

    def _note_not_shown(self) -> None:
        kinds = {kind for file in self._files.values() for kind in file.media.not_shown}
        if any(os.path.exists(folder / _EMBEDDINGS) for folder in {path.parent for path in self._files}):
            kinds.add("embeddings")
        if listed := sorted(kinds, key=str.lower)[:_MOST_NOT_SHOWN]:
            listed += ["more"] if len(kinds) > len(listed) else []
            note = f"This log also holds {wording.joined(listed, 'and')}, which only TensorBoard shows."
            self._report.note = f"{self._report.note} {note}".lstrip()

    def _batches(self, is_final: bool) -> Iterator[list[Event]]:
        """In the order of writing, so that a restart falls at the same moment in every file.

        An empty one is a pause. It does not move the ends of the others.
        """
        events: list[Event] = []
        for event in heapq.merge(
            *(file.events(is_final) for file in self._files.values()), key=attrgetter("time")
        ):
            if event.is_pause:
                yield []
                continue
            events.append(event)
            if len(events) == _EVENTS_A_GROUP:
                yield events
                events = []
        yield events

    def _note_runs(self) -> None:
        """A run whose folder holds other runs too is opened by its file."""
        files = {file.run: (path, file) for path, file in reversed(self._files.items())}
        outer = {run[:depth] for run in self._newest for depth in range(len(run))}
        self._report.runs = {}
        for run in sorted(self._newest, key=self._newest.__getitem__):
            path, file = files[run]
            self._report.runs[prefix_of(run)] = (
                path if run in outer else path.parents[len(file.folder) - len(run)]
            )

    def _look_for_files(self) -> None:
        paths = event_files(self._path, self._without) if self._path.is_dir() else [self._path]
        if self._files.keys() - paths:
            raise StartOver
        self._report.progress.total = sum(path.stat().st_size for path in paths)
        root = Path(os.path.commonpath([path.parent for path in paths] or [self._path]))
        is_joined = self._is_one_run and has_launches(self._path)
        for path in paths:
            folder = path.parent.relative_to(self._path if is_joined else root).parts
            folder = without_launch(folder) if is_joined else folder
            if path not in self._files:
                index, address = len(self._files), self._media.address_of(path)
                self._files[path] = EventFile(path, index, folder, self._library, self._report, address)
            elif self._files[path].folder != folder:
                raise StartOver

    def _note_hparams(self, folders: Collection[Folder]) -> None:
        """Settings are named as their run's metrics are. Several sets in one run keep their own folders."""
        files = [file for file in self._files.values() if file.hparams.settings or file.results]
        runs: dict[Folder, Folder] = {}
        for file in files:
            is_attached = not file.hparams.has_curves and file.folder[:-1] in folders
            runs[file.folder] = run_of(file.folder[:-1] if is_attached else file.folder, None, folders)
        sets = Counter(runs.values())
        config, curves_end = self._trainers_settings(), self._curves_end() if files else {}
        results: dict[str, float] = {}
        quoted = []
        for file in files:
            owner = runs[file.folder] if sets[runs[file.folder]] == 1 else file.folder
            prefix = prefix_of(owner)
            config |= {prefix + name: value for name, value in file.hparams.settings.items()}
            own = [(prefix + tag, value) for tag, value in file.final_results(curves_end.get(owner, {}))]
            results.update(own)
            quoted += [f"{name} = {value:.7g}" for name, value in own]
        if not any(file.hparams.settings for file in files):
            config |= self._report.config_beside
        self._report.config, self._report.note = config, _results_note(quoted)
        self._report.results, self._report.has_results = results, any(file.results for file in files)

    def _trainers_settings(self) -> dict[str, Any]:
        """Of each run's last launch that logged. One that died before that has made none of the results."""
        logged = (file for file in self._files.values() if file.trainer_settings and file.curves_end)
        last = {
            file.run or (): file for file in sorted(logged, key=lambda file: max(file.curves_end.values()))
        }
        return {
            prefix_of(run) + name: value
            for run, file in last.items()
            for name, value in file.trainer_settings.items()
        }

    def _curves_end(self) -> dict[Folder, dict[str, float]]:
        by_run: defaultdict[Folder, dict[str, float]] = defaultdict(dict)
        for file in self._files.values():
            for tag, time in file.curves_end.items():
                ends = by_run[file.run or ()]
                ends[tag] = max(time, ends.get(tag, time))
        return by_run


def _results_note(results: list[str]) -> str:
    if not results:
        return ""
    more = f", and {len(results) - _MOST_RESULTS:,} more" if len(results) > _MOST_RESULTS else ""
    return f"The results of add_hparams belong to no step: {', '.join(results[:_MOST_RESULTS])}{more}."


def _row_groups(run: Folder, events: list[Event]) -> Iterator[RowGroup]:
    """Each purge begins a group."""
    starts = sorted({0, *(index for index, event in enumerate(events) if not event.values)})
    for start, stop in zip(starts, [*starts[1:], len(events)], strict=True):
        logged = [event for event in events[start:stop] if event.values]
        group = EventRows.of_rows([(event.record, _cells(event)) for event in logged], is_exact=True)
        group.writers, group.subfolder = [event.file.index for event in logged], prefix_of(run)
        group.events = logged
        if not events[start].values:
            group.purge, group.purge_step = events[start], events[start].step
        yield group


def _cells(event: Event) -> Cells:
    cells: Cells = {"step": event.step, "timestamp": event.time}
    for tag, value in event.values.items():
        name = event.file.prefix + tag
        cells[f"{name} (metric)" if name in EXPORTED_KEYS else name] = value
    return cells
