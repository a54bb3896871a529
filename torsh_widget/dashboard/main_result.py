"""Which result ranks runs, until the viewer picks one."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Literal, NamedTuple

from .. import metric_names as names
from ..analysis.results import rewards
from ..history.best_end import best_end
from ..run.sweep.row import RunRow

_NO_SCORE = 30
_OF_TRAINING = re.compile(r"(?<![a-z])(train|training)(?![a-z])", re.IGNORECASE)
_COST = re.compile(r"time|seconds|latency|duration|throughput|per_sec|_ms$|_s$", re.IGNORECASE)


class _Names(NamedTuple):
    """What a row's claims depend on. A sweep's runs mostly have the same."""

    logged: tuple[str, ...]
    summary: tuple[str, ...]
    best: tuple[str, ...]
    ends: tuple[tuple[str, Literal["min", "max"]], ...]
    loss: str | None
    validation_loss: str | None


def _names(row: RunRow) -> _Names:
    ends = tuple(row.best_end.items())
    return _Names(row.logged, tuple(row.summary), tuple(row.best), ends, row.loss, row.validation_loss)


def claims_of(row: RunRow) -> Mapping[tuple[str, str], int]:
    """By kind and name. The lower, the stronger. What was only measured, such as the memory, has none."""
    return _claims(_names(row))


@lru_cache(maxsize=64)
def _claims(own: _Names) -> Mapping[tuple[str, str], int]:
    ends, has_best, outcomes = dict(own.ends), set(own.best), rewards(own.logged)

    def claim(kind: str, name: str, place: int) -> int:
        if name not in ends or _COST.search(name):
            return _NO_SCORE if kind == "summary" else _NO_SCORE + 1 + place
        is_held_out = name == own.validation_loss or names.has_held_out((name,))
        is_loss = name in (own.loss, own.validation_loss) or names.is_loss(name)
        is_defined = ends[name] != best_end(name)
        if kind == "summary":
            is_score = is_defined or not (is_loss or _OF_TRAINING.search(name))
            return (1 if is_loss else 0) if is_held_out else 2 if is_score else 15
        # A validation's best is the checkpoint that one keeps. The best of noisy training values is luck.
        second_choice = 10 * ((kind == "best") != is_held_out)
        if is_held_out:
            return second_choice + (3 if not is_loss else 4 if name == own.validation_loss else 5)
        if is_defined or name in outcomes:
            return second_choice + 6
        return second_choice + (7 if name == own.loss else 9 if is_loss else 8)

    claims = {("summary", name): claim("summary", name, 0) for name in own.summary}
    for place, name in enumerate(own.logged):
        kinds = ("last", "best") if name in has_best else ("last",)
        claims |= {(kind, name): claim(kind, name, place) for kind in kinds}
    return claims


class Result(NamedTuple):
    kind: str  # "summary", "last" or "best"
    name: str
    end: Literal["min", "max"] | None  # None unless the runs know it and agree

    def of(self, row: RunRow) -> float | None:
        """None for NaN too, which has no rank."""
        value = getattr(row, self.kind).get(self.name)
        return value if type(value) in (int, float) and value == value else None

    def count_in(self, rows: Sequence[RunRow]) -> int:
        return sum(self.of(row) is not None for row in rows)


def _reported(rows: Sequence[RunRow]) -> list[Result]:
    """The strongest claim first."""
    claims: dict[tuple[str, str], int] = {}
    ends: dict[str, set[Literal["min", "max"]]] = defaultdict(set)
    for own in set(map(_names, rows)):
        for column, claim in _claims(own).items():
            claims[column] = min(claims.get(column, claim), claim)
        for name, end in own.ends:
            ends[name].add(end)
    return [
        Result(kind, name, min(ends[name]) if len(ends[name]) == 1 else None)
        for kind, name in sorted(claims, key=lambda column: (claims[column], column[1], column[0]))
    ]


def main_result(rows: Sequence[RunRow], headline: Sequence[str] = ()) -> Result | None:
    """The strongest claim among those that half of the finished runs have. A headline comes before all.

    A result that only one run has compares nothing, so it comes last.
    """
    reported = _reported(rows)
    named = [result for name in headline for result in reported if result.name == name and result.end]
    judged = [row for row in rows if row.status == "finished" and row.condition != "pruned"] or rows

    def is_common(result: Result) -> bool:
        return 2 * result.count_in(judged) >= len(judged)

    compares = (result for result in reported if result.end and result.count_in(rows) > 1)
    common = filter(is_common, chain(named, compares, reported))
    return next(chain(common, (result for result in reported if result.count_in(rows))), None)


def headline_results(rows: Sequence[RunRow], headline: Sequence[str]) -> list[Result]:
    """The column of each name that some run has, whether or not it can rank."""
    if not headline:
        return []
    measured = [Result("last", name, None) for name in headline if any(name in row.last for row in rows)]
    strongest = {result.name: result for result in reversed(_reported(rows) + measured)}
    return [strongest[name] for name in headline if name in strongest]


def why_no_headline_ranks(rows: Sequence[RunRow], headline: Sequence[str], main: Result | None) -> str:
    """Empty if one does."""
    if not headline or main is None or main.name in headline:
        return ""
    if not (found := headline_results(rows, headline)):
        return f"Not ranked by “{headline[0]}”: no run has it."
    result = found[0]
    if not (count := result.count_in(rows)):
        return f"Not ranked by “{result.name}”: no run has a number for it."
    if not any((result.kind, result.name) in claims_of(row) for row in rows):
        why = "it was measured, and is no result of the job."
    elif result.end is None:
        why = why_no_direction(rows, result.name)
    else:
        why = f"under half of the finished runs have it ({count:,} of all {len(rows):,})."
    return f"Not ranked by “{result.name}”: {why} A click on its column sorts by it."


def why_no_direction(rows: Sequence[RunRow], name: str) -> str:
    if any(name in row.best_end for row in rows):
        return "the runs disagree on which way is better. Give pub.define the same best= in all."
    call = f'pub.define({json.dumps(name, ensure_ascii=False)}, best="min")'
    return f'it is not known which way is better. {call} or "max" in the job says it.'


def best_row(rows: Sequence[RunRow], result: Result) -> RunRow | None:
    """The first, if several are level."""
    values = [(value, row) for row in rows if (value := result.of(row)) is not None]
    if result.end is None or not values:
        return None
    return (min if result.end == "min" else max)(values, key=lambda pair: pair[0])[1]
