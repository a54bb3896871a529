"""Several runs in words: how many stand how, which is the best, and which are in trouble."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from .. import wording
from ..run.condition import ERROR_IN_LOG
from ..run.sweep.row import RunRow
from .main_result import Result, best_row, main_result

_DOWN = "failed", "lost", "stalled"


class Best(NamedTuple):
    row: RunRow
    metric: str
    label: str  # such as "best val_loss"
    value: str
    is_alone: bool  # no other run has this result, so it has beaten none


def tally(rows: Sequence[RunRow]) -> str:
    """Such as "24 runs: 3 running, 2 diverged, 19 finished". Each run counts once."""
    counts = Counter(map(_standing, rows))
    in_order = sorted(counts, key=lambda word: (word != "running", word == "finished", word))
    return f"{wording.count(len(rows), 'run')}: " + ", ".join(f"{counts[word]:,} {word}" for word in in_order)


def _standing(row: RunRow) -> str:
    return "diverged" if row.has_diverged else row.state


def trouble(row: RunRow) -> tuple[str, str] | None:
    """What is wrong with a run, in a word or two and in a sentence."""
    if row.verdict_severity in ("warning", "error"):
        return named_for(row, row.verdict.replace("_", " ")), row.verdict_message
    if (problem := row.problem.replace(row.link_trouble, "").strip()) and row.status != "waiting":
        return "unreadable" if row.status == "unreadable" else "incomplete", problem
    if row.condition == "disconnected":  # its status is only what was last seen
        return None
    is_down = row.status in _DOWN or row.condition == ERROR_IN_LOG
    return (row.state, f"Its status is “{row.state}”.") if is_down else None


def named_for(row: RunRow, kind: str) -> str:
    """A run that fell silent while its relay was down is not known to be lost."""
    return row.condition if (kind, row.condition) == ("lost", "out of contact") else kind


def title_of(result: Result) -> str:
    return result.name if result.kind == "summary" else f"{result.kind} {result.name}"


def best(rows: Sequence[RunRow], headline: Sequence[str] = ()) -> Best | None:
    """By the result that the leaderboard marks."""
    result = main_result(rows, headline)
    if result is None or (row := best_row(rows, result)) is None:
        return None
    values = sorted(
        {value for one in rows if (value := result.of(one)) is not None}, reverse=result.end == "max"
    )
    text = wording.number(values[0], wording.digits_to_tell_apart(values[:2]))
    having = sum(result.name in getattr(one, result.kind) or result.name in one.last for one in rows)
    return Best(row, result.name, title_of(result), text, is_alone=having == 1 < len(rows))


def ranked(rows: Sequence[RunRow], headline: Sequence[str] = ()) -> list[RunRow]:
    """The best first, and those with no result last."""
    if (result := main_result(rows, headline)) is None or result.end is None:
        return list(rows)
    sign = 1 if result.end == "min" else -1
    return sorted(rows, key=lambda row: math.inf if (value := result.of(row)) is None else sign * value)


def caveat(row: RunRow) -> str:
    """What to know of a run before its result is believed, if anything."""
    found = trouble(row)
    return (
        found[0] if found else "" if _standing(row) in ("finished", "done", "log ended") else _standing(row)
    )
