"""Ranked runs as a table that fits the terminal."""

import json
import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from rich.table import Table
from rich.text import Text

from .. import wording
from ..dashboard.main_result import why_no_direction
from ..dashboard.standings import caveat
from ..run.sweep.row import RunRow
from ..run.sweep.table import hashable, order_of
from .ranking import Line, Ranking, Spread
from .terminal import symbol, text
from .views import styled

_MOST_RESULTS = 4  # beside those that were asked for
_WIDEST_SETTING = 24
_NARROWEST_NAME = 12
_GAP = 2
_MOST_NAMED = 5
_ABSENT = "-"
_NUMBER = re.compile(r"-?\d{1,20}(\.\d{1,20})?(e[+-]?\d{1,3})?")


class _Column(NamedTuple):
    title: str
    cells: list[Text]
    is_numeric: bool = False

    @property
    def width(self) -> int:
        return max(cell.cell_len for cell in (text(self.title), *self.cells))


def leaderboard(ranking: Ranking, shown: Sequence[str], width: int | None) -> list[Text | Table]:
    """`shown` are columns that were asked for. With a `width`, the least telling of the others give way."""
    lines, asked = ranking.lines, list(filter(None, [ranking.order, *map(ranking.column, shown)]))
    results = [name for name in ranking.columns if not name.startswith("config.")]
    results = [name for name in results if any(name in line.cells for line in lines)]
    weakness = {name: ranking.weakness(name) for name in results}
    by_metric: dict[str, str] = {}
    for name in sorted(results, key=weakness.__getitem__):
        if weakness[name] < math.inf:
            by_metric.setdefault(name.partition(".")[2], name)
    wanted = [name for name in (*asked, ranking.judged_by) if name in results]
    results = list(dict.fromkeys([*wanted, *list(by_metric.values())[:_MOST_RESULTS]]))
    differing = [
        name for name in ranking.columns if name.startswith("config.") and _differs(ranking.rows, name)
    ]

    if ranking.grouped_by:
        settings = ranking.grouped_by
        columns = {name: _setting(name, lines) for name in settings} | _about_groups(lines)
        needed = [*settings, "runs", *wanted]
    else:
        settings = [
            name for name in ranking.columns if name.startswith("config.") and name in (*differing, *asked)
        ]
        columns = _about_runs(lines) | {name: _setting(name, lines) for name in settings}
        needed = ["name", "status", *asked, *wanted]
    columns |= {name: _result(name, ranking) for name in results}
    if ranking.judged_by and (best := ranking.best(ranking.judged_by)) is not None:
        marks = [text("*" if line.number(ranking.judged_by) == best else "", "green") for line in lines]
        columns = {"mark": _Column("", marks)} | columns
    by_need = ["mark", *needed, "verdict", *settings, *results, "tags"]
    kept = _fitted(columns, [name for name in dict.fromkeys(by_need) if name in columns], needed, width)

    grid = Table(box=None, pad_edge=False, header_style="dim")
    for name, column in columns.items():
        if name in kept:
            side: Any = "right" if column.is_numeric else "left"
            grid.add_column(text(column.title), justify=side, overflow="fold", width=kept[name])
    for cells in zip(*(column.cells for name, column in columns.items() if name in kept), strict=True):
        grid.add_row(*cells)
    unshown = [name for name in dict.fromkeys([*columns, *by_metric.values()]) if name not in kept]
    notes = [text(note, "dim") for note in _notes(ranking, "mark" in kept, unshown)]
    problems = [text(f"{row.name}: {row.problem}", "yellow") for row in ranking.rows if row.problem]
    return [grid, *notes, *problems]


def _fitted(
    columns: dict[str, _Column], by_need: list[str], needed: list[str], width: int | None
) -> dict[str, int]:
    """The width of each column that there is room for. A long name is folded, and never cut."""
    widths = {name: columns[name].width for name in by_need}
    if width is None:
        return widths
    kept = {name: widths[name] for name in by_need if name in ("mark", "verdict", *needed)}
    room = width + _GAP - sum(own + _GAP for own in kept.values())
    if "name" in kept:
        folded = max(min(kept["name"], kept["name"] + room, width // 2), min(kept["name"], _NARROWEST_NAME))
        room, kept["name"] = room + kept["name"] - folded, folded
    if room < 0 and "verdict" in kept and "verdict" not in needed:
        room += kept.pop("verdict") + _GAP
    for name in by_need:
        if name not in kept and widths[name] + _GAP <= room:
            kept[name], room = widths[name], room - widths[name] - _GAP
    if "name" in kept:
        kept["name"] = min(kept["name"] + max(room, 0), widths["name"])
    return kept


def _differs(rows: Sequence[RunRow], column: str) -> bool:
    values = (
        hashable(row.config.get(column.removeprefix("config."))) for row in rows if row.status != "unreadable"
    )
    return len({(order_of(value), isinstance(value, bool)) for value in values}) > 1


def _about_runs(lines: Sequence[Line]) -> dict[str, _Column]:
    rows = [line.rows[0] for line in lines]
    columns = {
        "name": _Column("name", [text(row.name, "bold") for row in rows]),
        "status": _Column("status", [styled(row.condition, row.condition) for row in rows]),
        "verdict": _Column("verdict", [styled(row.verdict, row.verdict_severity) for row in rows]),
        "tags": _Column("tags", [text(", ".join(row.tags)) for row in rows]),
    }
    return {name: column for name, column in columns.items() if any(column.cells)}


def _about_groups(lines: Sequence[Line]) -> dict[str, _Column]:
    def trouble(row: RunRow) -> str:
        if row.verdict and row.verdict_severity != "info":
            return row.verdict
        return "" if row.state in ("finished", "done", "log ended") else row.state

    counts = [Counter(filter(None, map(trouble, line.rows))).most_common() for line in lines]
    troubles = [text(", ".join(f"{count} {word}" for word, count in own), "yellow") for own in counts]
    columns = {"runs": _Column("runs", [text(f"{len(line.rows):,}") for line in lines], is_numeric=True)}
    return columns | ({"verdict": _Column("of which", troubles)} if any(counts) else {})


def _setting(name: str, lines: Sequence[Line]) -> _Column:
    def written(line: Line, plain: str) -> str:
        if name not in line.cells:
            return _ABSENT
        value = line.cells[name]
        return (
            json.dumps(value, ensure_ascii=False, default=repr) if isinstance(value, list | dict) else plain
        )

    texts = list(map(written, lines, wording.settings([line.cells.get(name) for line in lines])))
    short = {own: own if len(own) <= _WIDEST_SETTING else _shortened(own) for own in texts}
    if len(set(short.values())) == len(short):
        texts = [short[own] for own in texts]
    is_numeric = all(type(line.cells.get(name)) in (int, float, type(None)) for line in lines)
    return _Column(name.removeprefix("config."), list(map(text, texts)), is_numeric)


def _shortened(setting: str) -> str:
    half = _WIDEST_SETTING // 2
    head, tail = half - 1, len(setting) - half
    for number in _NUMBER.finditer(setting):  # half of one would read as another
        head = number.start() if number.start() < head < number.end() else head
        tail = number.start() if number.start() < tail < number.end() else tail
    return f"{setting[:head]}{symbol('…', '~')}{setting[tail:]}" if tail > head else setting


def _result(name: str, ranking: Ranking) -> _Column:
    numbers = [line.number(name) for line in ranking.lines]
    digits, best = wording.digits_to_tell_apart(n for n in numbers if n is not None), ranking.best(name)

    def written(value: Any, runs: int) -> str:
        if isinstance(value, Spread):
            if value.mean is None:
                return _ABSENT
            spread = "" if value.std is None else f" {symbol('±', '+-')} {wording.number(value.std, 2)}"
            count = f" ({value.number:,} of {runs:,})" if value.number < runs else ""
            return wording.number(value.mean, digits) + spread + count
        if isinstance(value, float):
            return wording.number(value, digits)
        return _ABSENT if value is None else f"{value:,}" if type(value) is int else str(value)

    cells = [
        text(
            written(line.cells.get(name), len(line.rows)),
            "green" if best is not None and number == best else "",
        )
        for line, number in zip(ranking.lines, numbers, strict=True)
    ]
    return _Column(name, cells, is_numeric=True)


def _caveats(ranking: Ranking, column: str) -> list[str]:
    """What to know before the mark is believed. The footer says already if the results may yet change."""
    best = ranking.best(column)
    rows = [row for line in ranking.lines if line.number(column) == best for row in line.rows]
    counts = Counter(word for word in map(caveat, rows) if word not in ("", "running"))
    found = ", ".join(word if len(rows) == 1 else f"{count:,} {word}" for word, count in counts.most_common())
    doubts = [found if len(rows) == 1 else f"{found} among the {len(rows):,} marked runs"] if found else []
    kind, _, name = column.partition(".")
    values = (getattr(row, kind).get(name) for row in rows)
    if (known := sum(type(value) in (int, float) and value == value for value in values)) < len(rows):
        doubts.append(f"the mean is of only {known:,} of {len(rows):,} runs")
    if sum(name in getattr(row, kind) or name in row.last for row in ranking.rows) == 1 < len(ranking.rows):
        doubts.append("no other run has it")
    return [f"  But: {'; '.join(doubts)}."] if doubts else []


def _notes(ranking: Ranking, is_marked: bool, unshown: list[str]) -> list[str]:
    notes = []
    if is_marked and ranking.judged_by:
        end = "lowest" if ranking.end(ranking.judged_by) == "min" else "highest"
        so_far = " so far" if any(row.goes_on for row in ranking.rows) else ""
        notes.append(f"* The {end} {'mean ' if ranking.grouped_by else ''}{ranking.judged_by}{so_far}.")
        notes += _caveats(ranking, ranking.judged_by)
    elif ranking.judged_by and not ranking.end(ranking.judged_by):
        name = ranking.judged_by.partition(".")[2]
        notes.append(f"No best {name} is marked: {why_no_direction(ranking.rows, name)}")
    if ranking.grouped_by:
        notes.append(f"Results are a group's mean {symbol('±', '+-')} its standard deviation.")
    if unshown:
        more = f" and {len(unshown) - _MOST_NAMED:,} more" if len(unshown) > _MOST_NAMED else ""
        notes.append(
            f"Not shown: {', '.join(unshown[:_MOST_NAMED])}{more}. --show adds one, and --csv has all."
        )
    return notes
