"""Values that a later attempt put on the training's curves, at steps that it did not train again."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .. import metric_names as names, wording
from ..history.points import FIRST, LAST, resolve
from ..history.restarts import RankAttempt
from ..history.spans import Span, attempt_span
from ..history.store import History, raw_points
from ..history.training_clock import abandoned_values

_MOST_NAMES = 3
_RANKS_ASKED = 8  # of each attempt


class Overwrite(NamedTuple):
    metric: str
    steps: Span
    replaces: int | None  # the attempt whose values gave way; None if they only joined its curve


def overwrites(history: History) -> dict[int, list[Overwrite]]:
    """By the attempt that logged them. An answer stays until its attempt or an earlier one gets frames."""
    index, found, frames = history.attempt_index, {}, 0
    known: dict[int, tuple[int, list[Overwrite]]] = history.summary("overwrites", dict)
    for number, launch in zip(index.numbers, index.launches, strict=True) if len(index.numbers) > 1 else ():
        frames += sum(len(stream.received) for stream in launch)
        if number not in known or known[number][0] != frames:
            own = [one for one in index.attempts if one.tables and index.number_of[one.stream] == number]
            known[number] = frames, [each for one in own[:_RANKS_ASKED] for each in _of_rank(history, one)]
        if known[number][1]:
            found[number] = known[number][1]
    return found


def _of_rank(history: History, attempt: RankAttempt) -> Iterator[Overwrite]:
    first_step = attempt.stream.plan.first_step
    # The step before a training's first is its checkpoint's, which it may well evaluate again.
    until = LAST if attempt.only_adds or first_step is None else first_step - 2
    until = min(until, attempt.superseded_from - 1)
    if attempt_span(attempt, None, last=until) is None:
        return
    number = history.attempt_number(attempt.stream)
    trainings = [
        one
        for one in history.attempt_index.attempts
        if not one.only_adds and history.attempt_number(one.stream) < number
    ]
    logged = {name for table in attempt.tables if not table.measured for name in table.names} - {names.EPOCH}
    abandoned = abandoned_values(history)
    for metric in sorted(logged):
        holders = [one for one in trainings if attempt_span(one, metric, last=one.superseded_from - 1)]
        if not holders or (span := attempt_span(attempt, metric, last=until)) is None:
            continue
        new, is_taken = resolve(raw_points(attempt, metric, FIRST, until)), False
        for holder in (one for one in holders if one.rank == attempt.rank):
            # A resumed job that counts this metric in epochs does the abandoned ones again.
            redone = [
                one.steps[0]
                for one in abandoned.get(metric, ())
                if not attempt.only_adds and one.attempt.stream.attempt == holder.stream.attempt
            ]
            last = min([holder.superseded_from, *redone]) - 1
            old = resolve(raw_points(holder, metric, span[0], min(span[1], last)))
            shared = old.take(np.isin(old.steps, new.steps))
            is_taken |= span[0] in shared.steps
            is_same = np.isclose(shared.values, new.at(shared.steps), rtol=0, atol=0, equal_nan=True)
            if len(steps := shared.steps[~is_same]):
                yield Overwrite(
                    metric, (int(steps[0]), int(steps[-1])), history.attempt_number(holder.stream)
                )
        if attempt.only_adds and span[0] == 0 and not is_taken:  # where a value with no step goes
            yield Overwrite(metric, span, None)


def overwrite_text(number: int, found: list[Overwrite], *, with_remedy: bool) -> str:
    replacing = [one for one in found if one.replaces is not None]
    told = replacing or found
    metrics = [f"{name!r:.60}" for name in dict.fromkeys(one.metric for one in told)]
    more = [f"{len(metrics) - _MOST_NAMES:,} more"] if len(metrics) > _MOST_NAMES else []
    what = wording.joined(metrics[:_MOST_NAMES] + more, "and")
    first, last = min(one.steps[0] for one in told), max(one.steps[1] for one in told)
    where = f"at step {first:,}" if first == last else f"within steps {first:,}–{last:,}"
    if replacing:
        holders = " or ".join(dict.fromkeys(f"attempt={one.replaces}" for one in replacing))
        text = (
            f"Attempt {number} replaces the training's {what} {where}. "
            f"To open the training's own, pass {holders} to tw.load or tw.attach."
        )
    else:
        text = f"Attempt {number} adds to the training's curve of {what} {where}."
    if with_remedy:
        text += " A final figure belongs in pub.summary, and any other value needs its step=."
    return text
