"""What a reader should know of media: those that a restart hides, and steps that are not what they seem."""

from collections.abc import Collection, Iterable
from itertools import islice
from typing import NamedTuple

import numpy as np

from .. import wording
from ..history.media import attempts_with_media
from ..history.media_restarts import clock_apart, cut_of, kept_steps
from ..history.points import FIRST, LAST, Steps
from ..history.restarts import RankAttempt
from ..history.store import History

_LONGEST_NAME = 58
_MOST_TOLD = 3
_RANKS_ASKED = 8
_NAMES_TIMED = 32  # each card tells of its own


class _Found(NamedTuple):
    names: set[str]
    attempts: set[int]


def media_notices(history: History) -> list[str]:
    ranks = sorted({one.rank for one in attempts_with_media(history)})[:_RANKS_ASKED]
    hidden, shared = _Found(set(), set()), _Found(set(), set())
    for rank in ranks:
        attempts = list(attempts_with_media(history, [rank]))
        for place, attempt in enumerate(attempts):
            _compare(history, attempt, attempts[place + 1 :], hidden, shared)
    notices = []
    if hidden.names:
        notices.append(
            f"A restart hides the items of {listed_names(hidden.names)} that came after the point which it "
            f"went back to. To open those, {how_to_open(hidden.attempts)}."
        )
    if shared.names:
        notices.append(
            f"Some steps of {listed_names(shared.names)} hold the items of several attempts, the oldest "
            f"first. To open one attempt's, {how_to_open(shared.attempts)}."
        )
    return notices + _counting_notices(history, ranks[:1])


def _compare(
    history: History, attempt: RankAttempt, later: list[RankAttempt], hidden: _Found, shared: _Found
) -> None:
    stream, number = attempt.stream, history.attempt_number(attempt.stream)
    for name, (kept, has_lost) in _kept(history, attempt, later).items():
        if has_lost:
            hidden.names.add(name)
            hidden.attempts.add(number)
        for other in (one for one in later if len(kept) and name in one.stream.media):
            if other.stream.media_span(name)[0] > kept[-1] or other.stream.subfolder != stream.subfolder:
                continue
            if np.isin(kept_steps(history, other, name, int(kept[0]), int(kept[-1])), kept).any():
                shared.names.add(name)
                shared.attempts.update((number, history.attempt_number(other.stream)))


def _kept(history: History, attempt: RankAttempt, later: list[RankAttempt]) -> dict[str, tuple[Steps, bool]]:
    """By name, the steps that it still shows, and whether it has lost any item."""
    stream = attempt.stream
    if not later and attempt.superseded_from > LAST:
        return {}
    known: dict[int, tuple[object, dict[str, tuple[Steps, bool]]]] = history.summary("kept media", dict)
    news = len(stream.received), stream.media_count, [cut_of(history, attempt, name) for name in stream.media]
    if stream.id not in known or known[stream.id][0] != news:
        found = {}
        for name, tables in stream.media.items():
            steps = kept_steps(history, attempt, name)
            logged = sum(len(table.read(FIRST, LAST)) for table in tables.values())
            found[name] = np.unique(steps), len(steps) < logged
        known[stream.id] = news, found
    return known[stream.id][1]


def _counting_notices(history: History, ranks: list[int]) -> list[str]:
    """A name that is only ever at step 0 counts nothing, so only its card says when it was logged."""
    asked = (
        (one, name)
        for one in [*attempts_with_media(history, ranks)][::-1]
        for name in sorted(one.stream.media)
    )
    apart = {
        name
        for attempt, name in islice(asked, _NAMES_TIMED)
        if clock_apart(history, attempt, name) and attempt.stream.media_span(name)[1] > 0
    }
    if not apart:
        return []
    return [
        f"The steps of {listed_names(apart)} count something other than the training's, such as epochs, so "
        "a step picked on the loss does not find their items of that moment. Each card says when its item "
        "was logged. To line them up, log them with the loss's step."
    ]


def listed_names(names: Collection[str]) -> str:
    told = [
        repr(name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…")
        for name in sorted(names)[:_MOST_TOLD]
    ]
    more = [f"{len(names) - _MOST_TOLD:,} more"] if len(names) > _MOST_TOLD else []
    return wording.joined(told + more, "and")


def how_to_open(attempts: Iterable[int]) -> str:
    numbers = sorted(set(attempts))
    choices = [f"attempt={number}" for number in numbers[-_MOST_TOLD:]]
    earlier = ["an earlier one"] if len(numbers) > _MOST_TOLD else []
    return f"pass {' or '.join(choices + earlier)} to tw.load or tw.attach"
