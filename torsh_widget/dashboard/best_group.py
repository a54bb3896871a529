"""The group that the leaderboard marks, as `static/board_header.js` tells it."""

import math
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from .. import wording
from ..run.sweep.row import RunRow
from ..run.sweep.table import setting_named
from . import standings
from .main_result import Result, main_result
from .standalone.groups import groups_of


def best_group(rows: Sequence[RunRow], choices: Mapping[str, Any], *, may_change: bool) -> str:
    """A line that names it, or says that there is none. Empty unless the runs are grouped."""
    known = {name for row in rows for name in row.config}
    settings = [name for name in choices.get("group_by", ()) if setting_named(name, known) is not None]
    if not settings:
        return ""
    hidden = set(choices.get("filtered_out", ()))
    passing = {row.key: row for row in rows if row.key not in hidden}
    title = "Best group" + (" of those filtered" if len(passing) < len(rows) else "")
    title += " so far" if may_change else ""
    result = _sorted_by(rows, choices) or main_result(rows, choices.get("headline", ()))
    if result is None or result.end is None:
        return f"{title}: none is marked"
    members = {
        group.label: [passing[key] for key in group.keys if key in passing]
        for group in groups_of(rows, settings)
    }
    values = {
        label: [value for row in own if (value := result.of(row)) is not None]
        for label, own in members.items()
    }
    means = {label: mean for label, own in values.items() if own and not math.isnan(mean := _mean(own))}
    if not means:
        return f"{title}: none is marked"
    sign = 1 if result.end == "min" else -1
    doubts = {label: _doubt(members[label], result) for label in means}
    first, *others = sorted(means, key=lambda label: (sign * means[label], bool(doubts[label])))
    digits = wording.digits_to_tell_apart(sorted(set(means.values()), key=lambda mean: sign * mean)[:2])
    figures = [f"with mean {standings.title_of(result)} {wording.number(means[first], digits)}"]
    if len(values[first]) > 1 and math.isfinite(means[first]):
        figures[0] += f" ± {wording.number(_deviation(values[first], means[first]))}"
    figures[0] += f" over {wording.count(len(values[first]), 'run')}"
    if level := sum(means[label] == means[first] for label in others):
        figures.append(f"level with {wording.count(level, 'other')}")
    return ", ".join([f"{title}: {first}" + (f" ({doubts[first]})" if doubts[first] else ""), *figures])


def _sorted_by(rows: Sequence[RunRow], choices: Mapping[str, Any]) -> Result | None:
    """The result that the viewer last sorted the table by."""
    kind, _, name = str(choices.get("leaderboard", {}).get("result")).partition(".")
    if kind not in ("summary", "last", "best"):
        return None
    having = [row for row in rows if name in getattr(row, kind)]
    ends = {row.best_end[name] for row in having if name in row.best_end}
    return Result(kind, name, ends.pop() if len(ends) == 1 else None) if having else None


def _mean(values: Sequence[float]) -> float:
    return float(statistics.mean(values))


def _deviation(values: Sequence[float], mean: float) -> float:
    """That of a sample. Unlike `statistics.stdev`, it does not raise at a diverged run's huge values."""
    return math.hypot(*(value - mean for value in values)) / math.sqrt(len(values) - 1)


def _doubt(rows: Sequence[RunRow], result: Result) -> str:
    words = [*map(standings.caveat, rows), *("with no value" for row in rows if result.of(row) is None)]
    return ", ".join(f"{count:,} {word}" for word, count in Counter(filter(None, words)).items())
