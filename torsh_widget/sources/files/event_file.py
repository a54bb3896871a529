"""One of TensorBoard's event files: the values and settings in its records, and where its media lie."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...protocol.limits import MAX_STEP
from .event_index import MediaIndex
from .event_records import CHECKSUM, HEADER, LARGEST_RECORD, TensorBoard
from .hparams import PLUGIN, Hparams
from .placeholders import is_result
from .reader import ParseReport, StartOver
from .subfolders import Folder, follows_training
from .tail import Tail
from .trainer_folder import SETTINGS_TAGS, settings_in

_CHUNK = 1 << 16  # every file of a folder holds one at a time
_MOST_HELD = 200  # events at step 0, which a later record may show to be placeholders


class Event(NamedTuple):
    time: float
    file: "EventFile"
    record: int
    step: int
    values: dict[str, float]  # by tag; a purge has none
    offset: int = 0  # of its record

    @property
    def is_pause(self) -> bool:
        return not self.record


class EventFile:
    def __init__(
        self, path: Path, index: int, folder: Folder, library: TensorBoard, report: ParseReport, address: int
    ) -> None:
        self.index, self.folder = index, folder
        self.run: Folder | None = None  # known from its first value on
        self.prefix = ""  # of its names within the run
        self.hparams = Hparams()
        self.media = MediaIndex(address, self._skip)
        self.results: list[Event] = []  # held back for as long as they are the file's only values
        self.trainer_settings: dict[str, Any] = {}
        self.curves_end: dict[str, float] = {}  # by tag, the time of its last value
        self._doubles: set[str] = set()  # the tags whose values are not stored as float32
        self._early: list[Event] = []  # at step 0, and passed on only because nothing followed yet
        self._name = path.name
        self._tail = Tail(path)
        self._library = library
        self._report = report
        self._buffer = bytearray()
        self._count = self._offset = 0  # the records so far, and where the next one begins
        self._first_value_at = math.inf
        self._plugins: dict[str, str] = {}  # only a tag's first value need name its plugin
        self._is_broken = self._told_of_end = False
        self._pause = Event(-math.inf, self, 0, 0, {})  # so early that merging passes it on at once

    @property
    def began(self) -> float:
        """When it first logged anything."""
        return min(self._first_value_at, self.media.began)

    def events(self, is_final: bool) -> Iterator[Event]:
        """With a pause before each chunk, since a file may hold much that is no scalar."""
        held: list[Event] = []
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

    def _released(self, held: list[Event]) -> Iterator[Event]:
        def real(event: Event) -> dict[str, float]:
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

    def _with_placeholders(self, is_final: bool) -> Iterator[Event]:
        for whole in self._records():
            if whole is None:
                yield self._pause
                continue
            record, offset, checksum = whole
            try:
                event = self._library.parse(record)
                values, others = self._values(event)
            except (self._library.malformed, ValueError, TypeError, KeyError):
                self._skip("with no readable event")
                continue
            if others:
                self.media.add(event, others, offset, len(record), checksum)
                if not values:
                    continue
            found = Event(event.wall_time, self, self._count, event.step, values, offset)
            if values and found.time < self._first_value_at:
                self._first_value_at = found.time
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

    def _values(self, event: Any) -> tuple[dict[str, float], list[int]]:
        """Its scalars by tag, and the places of the values that may be media."""
        scalars, others, values = {}, [], event.summary.value
        for place in range(len(values)):  # quicker than protobuf's own iteration
            value = values[place]
            name, kind = value.tag, value.WhichOneof("value")
            if kind == "simple_value":
                scalars[name] = value.simple_value
            elif kind in ("histo", "image"):
                others.append(place)
            elif value.metadata.plugin_data.plugin_name == PLUGIN:
                data = self._library.parse_hparams(value.metadata.plugin_data.content)
                self.hparams.take(data, self._count)
            elif name in SETTINGS_TAGS and value.tensor.string_val:
                self.trainer_settings |= settings_in(name, value.tensor.string_val[0])
                others.append(place)
            elif kind == "tensor" and (scalar := self._scalar_of_tensor(name, value)) is not None:
                scalars[name] = scalar
            else:
                others.append(place)
        return scalars, others

    def _scalar_of_tensor(self, name: str, value: Any) -> float | None:
        plugin = self._plugins.setdefault(name, value.metadata.plugin_data.plugin_name)
        if plugin not in ("scalars", "") or any(dim.size != 1 for dim in value.tensor.tensor_shape.dim):
            return None
        array = self._library.as_array(value.tensor)
        if array.dtype.kind in "OSUc":
            return None
        if array.dtype != np.float32:
            self._doubles.add(name)
        return float(array.item())

    def _records(self) -> Iterator[tuple[bytes, int, int] | None]:
        """Each with its offset and its checksum."""
        buffer, checksum = self._buffer, self._library.checksum
        for chunk in self._tail.chunks(_CHUNK):
            if self._told_of_end:
                raise StartOver
            yield None
            buffer += b"" if self._is_broken else chunk
            while len(buffer) >= HEADER.size:
                length, expected = HEADER.unpack_from(buffer)
                if expected != checksum(bytes(buffer[:8])) or length > LARGEST_RECORD:
                    cause = f"{self._name} is damaged here, and the rest of it cannot be read."
                    self._report.remark(self._name, self._count + 1, cause)
                    self._is_broken = True
                    buffer.clear()
                    break
                end = HEADER.size + length
                if len(buffer) < (size := end + CHECKSUM.size):
                    break
                record, (expected,) = bytes(buffer[HEADER.size : end]), CHECKSUM.unpack_from(buffer, end)
                del buffer[:size]
                self._count += 1
                self._offset += size
                self._report.progress.done += size
                if expected == checksum(record):
                    yield record, self._offset - size, expected
                else:
                    self._skip("with a wrong checksum")

    def _skip(self, cause: str) -> None:
        self._report.skip(self._count, f"{cause} in {self._name}")


def glance_at(path: Path) -> tuple[str | None, bool]:
    """The tag of a file's first curve, and whether settings or final results come before that."""
    file = EventFile(path, 0, (), TensorBoard(), ParseReport(str(path)), 0)
    with suppress(OSError):
        for event in file.events(is_final=False):
            if event.values:
                return next(iter(event.values)), bool(file.hparams.settings)
    return None, bool(file.hparams.settings or file.results)


def _is_purge(event: Any) -> bool:
    """A writer that is given `purge_step` begins with the start of a session at that step."""
    is_start = event.HasField("session_log") and event.session_log.status == event.session_log.START
    return bool(is_start and abs(event.step) <= MAX_STEP)
