"""One log, read once or again and again as it changes."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path

import pandas as pd

from ...errors import FormatError
from ...protocol.frames import Frame
from ..sink import MediaRows
from .columnar import DataFrameReader
from .detect import FORMATS, detect, log_files
from .event_media import EventMedia
from .events import EventsReader
from .frame_builder import FrameBuilder
from .hparams_yaml import read_settings, settings_file
from .layout import ColumnDetector
from .reader import ParseReport, Reader, StartOver

_MOST_READINGS = 20  # in one pass; a file that is rewritten faster than it can be read has to wait


class Log:
    """Turns a file, a folder or a DataFrame into frames, and starts over if it changes."""

    def __init__(
        self,
        source: Path | pd.DataFrame,
        name: str = "",
        without: Collection[Path] = (),
        *,
        is_one_run: bool = False,
    ) -> None:
        """`without` are the sub-folders whose events are those of other runs.

        If it `is_one_run`, as in a set of runs, a Trainer's launches are joined and give no prefix.
        """
        self._source, self._without, self._is_one_run = source, frozenset(without), is_one_run
        if isinstance(source, Path):
            self.name, self._label = "/".join(source.parts[-1 if source.is_dir() else -2 :]), str(source)
        else:
            self.name, self._label = str(source.attrs.get("name", "DataFrame")), "The DataFrame"
        self.name = name or self.name
        self._detectors: defaultdict[str, ColumnDetector] = defaultdict(ColumnDetector)
        self.media = EventMedia()
        self.reading = 0  # rises whenever the frames so far must be dropped
        self.start_over()

    def start_over(self) -> None:
        self.reading += 1
        self.report = ParseReport(self._label)
        self._builders: dict[str, FrameBuilder] = {}  # by sub-folder, as the detectors are
        self._reader: Reader | None = None
        self._identity: object = None
        self._settings_version: object = None
        self.settings_problem = ""

    @property
    def has_rows(self) -> bool:
        return any(builder.has_rows for builder in self._builders.values())

    @property
    def is_empty(self) -> bool:
        return not any(builder.has_rows or builder.has_media for builder in self._builders.values())

    def files(self) -> list[Path]:
        if not isinstance(self._source, Path):
            return []
        paths = log_files(self._source, self._without) if self._source.is_dir() else [self._source]
        return [*paths, *dict.fromkeys(filter(None, map(settings_file, [*paths[:1], self._source])))]

    def version(self) -> list[tuple[float, int]]:
        """When each of its files last changed, and its size."""
        return [(status.st_mtime, status.st_size) for status in map(Path.stat, self.files())]

    def new_frames(self, is_final: bool) -> Iterator[Frame | MediaRows | None]:
        """None follows each group of rows. The frames so far are whole there, so the caller may pause."""
        for _ in range(_MOST_READINGS):
            is_rewritten = True
            try:
                reader = self._fitting_reader(is_final)
                for group in () if reader is None else reader.row_groups(is_final):
                    is_rewritten = False
                    if group.lines or group.purge_step is not None:
                        yield from self._builder(group.subfolder).frames_of(group)
                    is_rewritten = True
                    yield None
                for new in reader.new_media() if isinstance(reader, EventsReader) else ():
                    yield from self._builder(new.subfolder).media_of(new)
                for builder in self._builders.values():
                    yield from builder.late_news(is_final)
                self.report.is_followed = True
                return
            except StartOver:
                if is_rewritten:
                    self._detectors.clear()
                self.start_over()
        raise FormatError(f"{self._label} keeps changing while it is read. Try again.")

    def _builder(self, subfolder: str) -> FrameBuilder:
        if subfolder not in self._builders:
            self._builders[subfolder] = FrameBuilder(
                self.name, subfolder, self._detectors[subfolder], self.report
            )
        return self._builders[subfolder]

    def _fitting_reader(self, is_final: bool) -> Reader | None:
        source = self._source
        found = detect(source, is_final) if isinstance(source, Path) else partial(DataFrameReader, source)
        # The format, the file that a folder gave, and a table's header.
        identity = found and (found.func, found.args if isinstance(source, Path) else ())
        if self._reader is not None and identity != self._identity:
            raise StartOver
        if self._reader is None and found is not None:
            of_events = {"media": self.media, "without": self._without, "is_one_run": self._is_one_run}
            options = of_events if found.func is EventsReader else {}
            self._reader, self._identity = found(self.report, **options), identity
        if found is not None and isinstance(source, Path):
            self._read_settings(beside=found.args[0])
        return self._reader

    def _read_settings(self, beside: Path) -> None:
        if (path := settings_file(beside)) is not None:
            status = path.stat()
            if (version := (status.st_mtime_ns, status.st_size)) != self._settings_version:
                self._settings_version = version
                settings, self.settings_problem = read_settings(path)
                self.report.config = self.report.config_beside = settings

    def why_empty(self) -> str:
        if self._reader is None:
            return (
                f"{self._label} has no rows of numbers under a header, and no line of text with a step and "
                f"named numbers. A log is {FORMATS}."
            )
        return f"{self._label} has no metrics. {self.report.warnings() or self.report.note}".strip()
