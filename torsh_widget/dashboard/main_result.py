"""Which result ranks runs, until the viewer picks one."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import Literal, NamedTuple

from .. import metric_names as names
from ..run.sweep.row import RunRow

_OF_TRAINING = re.compile(r"(?<![a-z])(train|training)(?![a-z])", re.IGNORECASE)
_COST = re.compile(r"time|seconds|latency|duration|throughput|per_sec|_ms$|_s$", re.IGNORECASE)


def claim(row: RunRow, kind: str, name: str) -> int | None:
    """The lower, the stronger. None for what the job did not report itself, such as its memory."""
    if kind != "summary" and name not in row.logged:
        return None
    end = row.best_end.get(name)
    if end is None or _COST.search(name):
        return 30 if kind == "summary" else 31
    is_held_out = name == row.validation_loss or names.has_held_out((name,))
    is_loss = name in (row.loss, row.validation_loss) or names.is_loss(name)
    is_defined = end != names.best_end(name)
    is_score = not (is_loss or _OF_TRAINING.search(name))
    if kind == "summary":
        return (1 if is_loss else 0) if is_held_out else 2 if is_score or is_defined else 15
    # A validation's best is the checkpoint that one keeps. The best of noisy training values is luck.
    second_choice = 10 * ((kind == "best") != is_held_out)
    if is_held_out:
        return second_choice + (3 if not is_loss else 4 if name == row.validation_loss else 5)
    if is_defined or names.is_reward(name):
        return second_choice + 6
    return second_choice + (7 if name == row.loss else 9 if is_loss else 8)


class Result(NamedTuple):
    kind: str  # "summary", "last" or "best"
    name: str
    end: Literal["min", "max"] | None  # None unless the runs know it and agree

    def of(self, row: RunRow) -> float | None:
        """None for NaN too, which has no rank."""
        value = getattr(row, self.kind).get(self.name)
        return value if type(value) in (int, float) and value == value else None


def main_result(rows: Sequence[RunRow], headline: Sequence[str] = ()) -> Result | None:
    """The strongest claim among those that half of the finished runs have. A headline comes before all."""
    claims: dict[tuple[str, str], float] = {}
    ends: dict[str, set[Literal["min", "max"]]] = defaultdict(set)
    alike = {(r.logged, tuple(r.summary), tuple(r.last), tuple(r.best), *r.best_end.items()): r for r in rows}
    for row in alike.values():  # a sweep's runs mostly log the same names
        for kind in ("summary", "last", "best"):
            for name in getattr(row, kind):
                own = claim(row, kind, name)
                claims[kind, name] = min(claims.get((kind, name), math.inf), math.inf if own is None else own)
        for name, end in row.best_end.items():
            ends[name].add(end)
    results = [
        Result(kind, name, min(ends[name]) if len(ends[name]) == 1 else None)
        for kind, name in sorted(claims, key=lambda column: (claims[column], column[1], column[0]))
    ]
    named = [result for name in headline for result in results if result.name == name and result.end]
    reported = [result for result in results if claims[result.kind, result.name] < math.inf]
    judged = [row for row in rows if row.status == "finished"] or rows
    common = (r for r in named + reported if 2 * sum(r.of(row) is not None for row in judged) >= len(judged))
    any_at_all = (result for result in reported if any(result.of(row) is not None for row in rows))
    return next(chain(common, any_at_all), None)


def best_row(rows: Sequence[RunRow], result: Result) -> RunRow | None:
    """The first, if several are level."""
    values = [(value, row) for row in rows if (value := result.of(row)) is not None]
    if result.end is None or not values:
        return None
    return (min if result.end == "min" else max)(values, key=lambda pair: pair[0])[1]
