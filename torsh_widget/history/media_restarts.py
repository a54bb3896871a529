"""Which items a restart abandoned. All others are kept, also beside a later attempt's at the same step."""

import math
from typing import NamedTuple

import numpy as np

from .media_entry import MediaEntry
from .points import FIRST, LAST, NO_POINTS, Steps
from .restarts import RankAttempt
from .storage.media_table import MediaRecords, MediaTable
from .store import History
from .training_clock import TrainingClock, clock_of


class Cut(NamedTuple):
    """Hides one attempt's items of one name that are at or beyond both the step and the time."""

    step: int = LAST + 1
    time: float = -math.inf

    def kept(self, table: MediaTable, first: int = FIRST, last: int = LAST) -> MediaRecords:
        if self.time == -math.inf:
            return table.read(first, min(last, self.step - 1))
        records = table.read(first, last)
        return records[(records["step"] < self.step) | (records["time"] < self.time)]


def cut_of(history: History, attempt: RankAttempt, name: str) -> Cut:
    if attempt.only_adds or attempt.stream.plan.first_step is None:
        return Cut(min(attempt.superseded_from, _made_again_from(history, attempt, name)))
    if attempt.superseded_from > LAST:
        return Cut()
    known: dict[tuple[int, str], tuple[object, Cut]] = history.summary("cuts of media", dict)
    step = _first_abandoned(history, attempt, name)
    key, news = (attempt.stream.id, name), (len(attempt.stream.received), attempt.stream.media_count, step)
    if key not in known or known[key][0] != news:
        known[key] = news, _cut_of_training(history, attempt, name, step)
    return known[key][1]


def _first_abandoned(history: History, attempt: RankAttempt, name: str) -> int:
    """An item at the very step of a resume may be the checkpoint's own, so it stays until it is made anew."""
    step, stream = attempt.superseded_from, attempt.stream
    restarts = [
        later.stream
        for rank in {attempt.rank, history.ranks[0]}  # the restart may no longer have its rank
        for later in history.attempts(rank)
        if later.stream.attempt > stream.attempt and later.stream.subfolder == stream.subfolder
        if not later.only_adds
    ]
    if any(one.hello and one.hello.purges and one.plan.first_step == step for one in restarts):
        return step  # the job has asked for that step to be dropped
    tables = (table for one in restarts for table in one.media.get(name, {}).values())
    return step if any(len(table.read(step, step)) for table in tables) else step + 1


def _cut_of_training(history: History, attempt: RankAttempt, name: str, first_abandoned: int) -> Cut:
    step, subfolder = attempt.superseded_from, attempt.stream.subfolder
    starts = (
        one.stream.plan.first_step
        for one in history.attempts(attempt.rank)
        if one.age <= attempt.age and not one.only_adds and one.stream.subfolder == subfolder
    )
    if all(first is None or step <= first for first in starts):  # the training began anew
        return Cut(FIRST)
    if (clock := clock_of(history, attempt)) is None:
        return Cut(first_abandoned)
    if _is_apart(clock, name):
        return Cut(FIRST, clock.reached(step))
    return Cut(first_abandoned, clock.began if step > clock.span[0] else -math.inf)


def _made_again_from(history: History, attempt: RankAttempt, name: str) -> int:
    """Where no training shows a restart, the name's own steps do: a later attempt goes through them again.

    One step alone may be a single sample more. An evaluation may pick any checkpoints, so it only counts
    if both begin at step 0, as those that state no step do.
    """
    step = LAST + 1
    for later in history.attempts(attempt.rank):
        if later.age <= attempt.age or name not in later.stream.media:
            continue
        if later.only_adds or later.stream.plan.first_step is None:
            first, last = later.stream.media_span(name)
            is_evaluation = attempt.only_adds and later.only_adds
            if first < last and (not is_evaluation or first == attempt.stream.media_span(name)[0] == 0):
                step = min(step, first)
    return step


def kept_steps(
    history: History, attempt: RankAttempt, name: str, first: int = FIRST, last: int = LAST
) -> Steps:
    """The step of each item of this name that the attempt still shows."""
    cut, tables = cut_of(history, attempt, name), attempt.stream.media[name].values()
    return np.concatenate([NO_POINTS.steps, *(cut.kept(table, first, last)["step"] for table in tables)])


def _is_apart(clock: TrainingClock, name: str) -> bool:
    return clock.is_apart(*max(table.highest() for table in clock.attempt.stream.media[name].values()))


def clock_apart(history: History, attempt: RankAttempt, name: str) -> TrainingClock | None:
    """The attempt's clock, if the name's steps count something other than the training's."""
    clock = clock_of(history, attempt)
    return clock if clock is not None and _is_apart(clock, name) else None


def training_step(history: History, entry: MediaEntry) -> int | None:
    """The step at which an item was logged, if its own step counts something else."""
    attempt = next(one for one in history.attempts(entry.rank) if one.stream.id == entry.stream)
    clock = clock_apart(history, attempt, entry.name)
    return None if clock is None else clock.step_at(entry.time)
