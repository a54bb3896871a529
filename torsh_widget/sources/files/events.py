"""TensorBoard's event files."""

import heapq
import math
import os
import struct
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...errors import require
from ...protocol.limits import MAX_STEP
from ..spellings import EXPORTED_KEYS
from .hparams import PLUGIN, Hparams
from .placeholders import is_result
from .reader import CELLS_A_GROUP, Cells, ParseReport, RowGroup, StartOver
from .subfolders import Folder, follows_training, prefix_of, run_of
from .tail import Tail
from .trainer_folder import SETTINGS_TAGS, has_launches, settings_in, without_launch

_HEADER, _CHECKSUM = struct.Struct("<QI"), struct.Struct("<I")
_LARGEST_RECORD = 1 << 30
_CHUNK = 1 << 16  # every file of a folder holds one at a time
_EVENTS_A_GROUP = CELLS_A_GROUP // 4
_MOST_ENTRIES = 20_000  # of a folder that is searched
_MOST_HELD = 200  # events at step 0, which a later record may show to be placeholders
_MOST_RESULTS = 10  # that are quoted


class _Event(NamedTuple):
    time: float
    file: "_EventFile"
    record: int
    step: int
    values: dict[str, float]  # by tag; a purge has none

    @property
    def is_pause(self) -> bool:
        return not self.record


def is_event_file(head: bytes) -> bool:
    """A short record that begins with an event's wall time."""
    return head[3:8] == bytes(5) and head[_HEADER.size : _HEADER.size + 1] == b"\x09"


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
                        found += [Path(entry)] if is_event_file(file.read(_HEADER.size + 1)) else []
    return sorted(found)


class _TensorBoard:
    """What the reader needs of the optional `tensorboard` extra, imported on first use."""

    def __init__(self) -> None:
        def module(name: str) -> Any:
            return require(name, "tensorboard", "Reading TensorBoard's event files")

        self.parse = module("tensorboard.compat.proto.event_pb2").Event.FromString
        self.parse_hparams = module(
            "tensorboard.plugins.hparams.plugin_data_pb2"
        ).HParamsPluginData.FromString
        self.as_array = module("tensorboard.util.tensor_util").make_ndarray
        self.malformed = module("google.protobuf.message").DecodeError
        self._crc = module("google_crc32c").value

    def checksum(self, data: bytes) -> int:
        crc: int = self._crc(data)
        return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


class _EventFile:
    def __init__(
        self, path: Path, index: int, folder: Folder, library: _TensorBoard, report: ParseReport
    ) -> None:
        self.index, self.folder = index, folder
        self.run: Folder | None = None  # known from its first value on
        self.prefix = ""  # of its names within the run
        self.hparams = Hparams()
        self.results: list[_Event] = []  # held back for as long as they are the file's only values
        self.trainer_settings: dict[str, Any] = {}
        self.curves_end: dict[str, float] = {}  # by tag, the time of its last value
        self._doubles: set[str] = set()  # the tags whose values are not stored as float32
        self._early: list[_Event] = []  # at step 0, and passed on only because nothing followed yet
        self._name = path.name
        self._tail = Tail(path)
        self._library = library
        self._report = report
        self._buffer = bytearray()
        self._count = 0
        self._plugins: dict[str, str] = {}  # only a tag's first value need name its plugin
        self._is_broken = self._told_of_end = False
        self._pause = _Event(-math.inf, self, 0, 0, {})  # so early that merging passes it on at once

    def events(self, is_final: bool) -> Iterator[_Event]:
        """With a pause before each chunk, since a file may hold much that is no scalar."""
        held: list[_Event] = []
        for event in self._with_placeholders(is_final):
            if event.is_pause:
                yield event
            elif event.step == 0 and event.values and len(held) < _MOST_HELD:
                held.append(event)
            else:
                if held or self._early:
                    yield from self._released(held)
                    held, self._early = [], []
                yield event
        released = list(self._released(held))
        self._early = (self._early + released)[-_MOST_HELD:]
        yield from released

    def _released(self, held: list[_Event]) -> Iterator[_Event]:
        def real(event: _Event) -> dict[str, float]:
            is_placeholder = self.hparams.is_placeholder
            return {tag: v for tag, v in event.values.items() if not is_placeholder(tag, v, event.record)}

        if any(len(real(event)) < len(event.values) for event in self._early):
            raise StartOver
        return (event._replace(values=values) for event in held if (values := real(event)))

    def final_results(self, curves_end: dict[str, float]) -> Iterator[tuple[str, float]]:
        """A float32 gets the shortest digits that stand for it, so that 0.6 is 0.6 again."""
        for event in self.results:
            for tag, value in event.values.items():
                if is_result(tag, value, event.time, curves_end):
                    is_exact = tag in self._doubles or value.is_integer()
                    yield tag, value if is_exact else float(str(np.float32(value)))

    def _with_placeholders(self, is_final: bool) -> Iterator[_Event]:
        for record in self._records():
            if record is None:
                yield self._pause
                continue
            try:
                event = self._library.parse(record)
                values = dict(self._values(event))
            except (self._library.malformed, ValueError, TypeError, KeyError):
                self._skip("with no readable event")
                continue
            found = _Event(event.wall_time, self, self._count, event.step, values)
            if values and self.hparams.has_curves:
                yield found
            elif values:
                self.results.append(found)
                self.hparams.note_values(set(values))
                if self.hparams.has_curves:
                    held, self.results = self.results, []
                    yield from held
            elif _is_purge(event) and not follows_training(self.folder):
                yield found
        if is_final and self._buffer and not self._is_broken:
            self._told_of_end = True
            self._report.skip(self._count + 1, f"left half-written at the end of {self._name}")

    def _values(self, event: Any) -> Iterator[tuple[str, float]]:
        for value in event.summary.value:
            name, kind = value.tag, value.WhichOneof("value")
            if kind == "simple_value":
                yield name, value.simple_value
            elif value.metadata.plugin_data.plugin_name == PLUGIN:
                data = self._library.parse_hparams(value.metadata.plugin_data.content)
                self.hparams.take(data, self._count)
            elif name in SETTINGS_TAGS and value.tensor.string_val:
                self.trainer_settings |= settings_in(name, value.tensor.string_val[0])
            elif kind == "tensor":
                plugin = self._plugins.setdefault(name, value.metadata.plugin_data.plugin_name)
                if plugin in ("scalars", "") and all(dim.size == 1 for dim in value.tensor.tensor_shape.dim):
                    array = self._library.as_array(value.tensor)
                    if array.dtype.kind not in "OSUc":
                        if array.dtype != np.float32:
                            self._doubles.add(name)
                        yield name, float(array.item())

    def _records(self) -> Iterator[bytes | None]:
        buffer, checksum = self._buffer, self._library.checksum
        for chunk in self._tail.chunks(_CHUNK):
            if self._told_of_end:
                raise StartOver
            yield None
            buffer += b"" if self._is_broken else chunk
            while len(buffer) >= _HEADER.size:
                length, expected = _HEADER.unpack_from(buffer)
                if expected != checksum(bytes(buffer[:8])) or length > _LARGEST_RECORD:
                    cause = f"{self._name} is damaged here, and the rest of it cannot be read."
                    self._report.remark(self._name, self._count + 1, cause)
                    self._is_broken = True
                    buffer.clear()
                    break
                end = _HEADER.size + length
                if len(buffer) < end + _CHECKSUM.size:
                    break
                record, (expected,) = bytes(buffer[_HEADER.size : end]), _CHECKSUM.unpack_from(buffer, end)
                del buffer[: end + _CHECKSUM.size]
                self._count += 1
                self._report.progress.done += end + _CHECKSUM.size
                if expected == checksum(record):
                    yield record
                else:
                    self._skip("with a wrong checksum")

    def _skip(self, cause: str) -> None:
        self._report.skip(self._count, f"{cause} in {self._name}")


def glance_at(path: Path) -> tuple[str | None, bool]:
    """The tag of a file's first curve, and whether settings or final results come before that."""
    file = _EventFile(path, 0, (), _TensorBoard(), ParseReport(str(path)))
    with suppress(OSError):
        for event in file.events(is_final=False):
            if event.values:
                return next(iter(event.values)), bool(file.hparams.settings)
    return None, bool(file.hparams.settings or file.results)


def _is_purge(event: Any) -> bool:
    """A writer that is given `purge_step` begins with the start of a session at that step."""
    is_start = event.HasField("session_log") and event.session_log.status == event.session_log.START
    return bool(is_start and abs(event.step) <= MAX_STEP)


class EventsReader:
    """Reads one event file, or all under a folder. A sub-folder's name prefixes its metrics."""

    def __init__(
        self, path: Path, report: ParseReport, without: Collection[Path] = (), is_one_run: bool = False
    ) -> None:
        """`without` are the sub-folders to leave out. If it `is_one_run`, a Trainer's launches are joined."""
        self._path, self._without, self._is_one_run = path, without, is_one_run
        self._report = report
        self._library = _TensorBoard()
        self._files: dict[Path, _EventFile] = {}
        self._newest: dict[Folder, float] = {}  # by run, the time of the last event that was read
        report.unit = "record"

    def row_groups(self, is_final: bool) -> Iterator[RowGroup]:
        self._look_for_files()
        folders, read_until = {file.folder for file in self._files.values()}, dict(self._newest)
        for events in self._batches(is_final):
            if not events:
                yield RowGroup([])
                continue
            by_run: defaultdict[Folder, list[_Event]] = defaultdict(list)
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

    def _batches(self, is_final: bool) -> Iterator[list[_Event]]:
        """In the order of writing, so that a restart falls at the same moment in every file.

        An empty one is a pause. It does not move the ends of the others.
        """
        events: list[_Event] = []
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
                self._files[path] = _EventFile(path, len(self._files), folder, self._library, self._report)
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


def _row_groups(run: Folder, events: list[_Event]) -> Iterator[RowGroup]:
    """Each purge begins a group."""
    starts = sorted({0, *(index for index, event in enumerate(events) if not event.values)})
    for start, stop in zip(starts, [*starts[1:], len(events)], strict=True):
        logged = [event for event in events[start:stop] if event.values]
        group = RowGroup.of_rows([(event.record, _cells(event)) for event in logged], is_exact=True)
        group.writers, group.subfolder = [event.file.index for event in logged], prefix_of(run)
        group.purge_step = None if events[start].values else events[start].step
        yield group


def _cells(event: _Event) -> Cells:
    cells: Cells = {"step": event.step, "timestamp": event.time}
    for tag, value in event.values.items():
        name = event.file.prefix + tag
        cells[f"{name} (metric)" if name in EXPORTED_KEYS else name] = value
    return cells
