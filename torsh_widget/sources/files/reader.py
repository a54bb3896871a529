"""The interface of a reader: the row groups that it yields, and its report of what it skipped."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self

from ... import wording
from ...errors import FormatError
from ...protocol.content import Reports
from ...protocol.limits import MAX_METRICS

CELLS_A_GROUP = 1 << 18

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Cells = dict[str, float | str]


class Column(NamedTuple):
    """A column's numbers with their rows, in order. An empty cell is left out, so it differs from NaN."""

    rows: Integers
    values: Floats

    @classmethod
    def of(cls, by_row: dict[int, float]) -> "Column":
        return cls(np.array(list(by_row), np.int64), np.array(list(by_row.values()), np.float64))

    def take(self, which: NDArray[np.bool_]) -> "Column":
        return Column(self.rows[which], self.values[which])


def sharing_rows(columns: Mapping[str, Column]) -> list[list[str]]:
    """The names of the columns that have numbers, with those that are in the same rows together."""
    together: defaultdict[Hashable, list[str]] = defaultdict(list)
    for name, (rows, _) in columns.items():
        if len(rows):
            has_gaps = rows[-1] - rows[0] >= len(rows)
            together[rows.tobytes() if has_gaps else (rows.item(0), len(rows))].append(name)
    return list(together.values())


def by_owner(owners: Integers | Floats) -> list[Integers | slice]:
    """The places of each owner's entries, from the lowest owner up. Most logs have only one owner."""
    if not len(owners) or (owners == owners[0]).all():
        return [slice(None)] if len(owners) else []
    order = np.argsort(owners, kind="stable")
    ordered = owners[order]
    return list(np.split(order, np.flatnonzero(ordered[1:] != ordered[:-1]) + 1))


@dataclass
class RowGroup:
    """Some consecutive rows of a log."""

    lines: Sequence[int]  # where each row is, for messages
    numbers: dict[str, Column] = field(default_factory=dict)
    texts: dict[str, Mapping[int, str]] = field(default_factory=dict)  # by column, then by row
    is_exact: bool = False  # its keys are `step`, `rank` and `timestamp`, and all else is a metric
    writers: Sequence[int] | None = None  # which file each row is from, where there are several
    subfolder: str = ""  # of the rows' run, in a log that holds several; it prefixes their names
    purge_step: int | None = None  # a new attempt begins before these rows, at this step
    times: Floats | None = None  # Unix seconds, where the reader knows them and no column does

    @classmethod
    def of_rows(cls, rows: Sequence[tuple[int, Cells]], is_exact: bool) -> Self:
        """From each row's line and cells."""
        numbers: defaultdict[str, dict[int, float]] = defaultdict(dict)
        texts: defaultdict[str, dict[int, str]] = defaultdict(dict)
        for row, (_, cells) in enumerate(rows):
            for name, cell in cells.items():
                if isinstance(cell, str):
                    texts[name][row] = cell
                else:
                    numbers[name][row] = cell
        columns = {name: Column.of(values) for name, values in numbers.items()}
        return cls([line for line, _ in rows], columns, dict(texts), is_exact)

    def part(self, rows: list[int]) -> "RowGroup":
        """The cells of these rows, which are in order."""
        part, wanted = RowGroup([self.lines[row] for row in rows]), np.array(rows)
        for name, column in self.numbers.items():
            places = np.searchsorted(column.rows, wanted)
            found = np.flatnonzero(places < len(column.rows))
            if len(found := found[column.rows[places[found]] == wanted[found]]):
                part.numbers[name] = Column(found, column.values[places[found]])
        for name, texts in self.texts.items():
            part.texts[name] = {place: texts[row] for place, row in enumerate(rows) if row in texts}
        return part

    def text_rows(self, name: str) -> Integers:
        texts = self.texts[name]
        return np.arange(len(texts)) if len(texts) == len(self.lines) else np.fromiter(texts, np.int64)

    def spread(self, name: str | None, default: float = np.nan) -> Floats:
        """A column's number in every row, or the default where there is none."""
        if name in self.numbers and len(self.numbers[name].rows) == len(self.lines):
            return self.numbers[name].values.copy()
        values = np.full(len(self.lines), default)
        if name in self.numbers:
            values[self.numbers[name].rows] = self.numbers[name].values
        return values

    def whole_parts(self, name: str | None) -> Floats:
        """For telling ranks or epochs apart. A row with none, or with NaN, has 0."""
        values = self.spread(name, 0.0)
        return np.trunc(values if np.isfinite(values).all() else np.nan_to_num(values))


@dataclass
class Progress:
    """How far a reader is, in bytes or, where a format is not read byte by byte, in rows."""

    done: int = 0
    total: int = 0

    @property
    def share(self) -> float:
        return self.done / self.total if self.done < self.total else 1.0


@dataclass
class ParseReport:
    """Collects what a log says of its job beside the rows, and what had to be skipped."""

    label: str
    unit: str = "line"
    config: dict[str, Any] = field(default_factory=dict)
    config_beside: dict[str, Any] = field(default_factory=dict)  # from a file of settings next to the log
    results: dict[str, float] = field(default_factory=dict)  # final figures that belong to no step
    has_results: bool = False  # even if all are placeholders
    total_steps: int | None = None
    total_epochs: int | None = None
    nodes: dict[int, str] = field(default_factory=dict)
    records: Reports = field(default_factory=Reports)
    note: str = ""  # what is worth knowing, and no fault
    last_error: str = ""  # a sentence on the traceback that the log ends in
    runs: dict[str, Path] = field(default_factory=dict)  # what opens each alone, by prefix, the newest last
    is_complete: bool = False  # the log itself says that training is over
    is_followed: bool = False  # some of it was read at an earlier look
    progress: Progress = field(default_factory=Progress)
    _skipped: dict[tuple[str, str], tuple[int, str]] = field(default_factory=dict)
    _remarks: dict[str, str] = field(default_factory=dict)

    def skip(self, line: int, cause: str, count: int = 1, noun: str = "", sample: str = "") -> None:
        key = noun or self.unit, cause
        place = f"{self.unit} {line}" + (f": {sample[:40]!r}" if sample else "")
        earlier, first = self._skipped.get(key, (0, place))
        self._skipped[key] = earlier + count, first

    def remark(self, topic: str, line: int, text: str) -> None:
        """Only the first remark on a topic is kept."""
        self._remarks.setdefault(topic, f"{self.label}, {self.unit} {line}: {text}")

    def withdraw(self, topic: str) -> None:
        """Drops a remark that later rows proved wrong."""
        self._remarks.pop(topic, None)

    def refusal(self, line: int, text: str) -> FormatError:
        return FormatError(f"{self.label}, {self.unit} {line}: {text}")

    def check_width(self, columns: int, line: int) -> None:
        if columns > MAX_METRICS:
            raise self.refusal(line, f"there are over {MAX_METRICS:,} columns, which is the limit.")

    def warnings(self) -> str:
        skipped = [
            f"{wording.count(count, noun)} {cause} ({'first at ' if count > 1 else ''}{first})"
            for (noun, cause), (count, first) in self._skipped.items()
        ]
        skips = [f"{self.label}: skipped {'; '.join(skipped)}."] if skipped else []
        return " ".join([*skips, *self._remarks.values()])


class Unfinished(FormatError):
    """A file that is written whole cannot be read, perhaps only because it is being written."""


class StartOver(Exception):
    """What was read no longer holds: the file was rewritten, or its later rows changed its meaning."""


class Reader(Protocol):
    def row_groups(self, is_final: bool) -> Iterator[RowGroup]:
        """What is new since the last call. Unless `is_final`, a half-written end waits for its rest.

        The caller can pause only between groups, so a long stretch with no rows gives empty ones. The
        report's `progress` is up to date at each.
        """
