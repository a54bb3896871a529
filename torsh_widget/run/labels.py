"""Names that tell apart the runs on one screen."""

import itertools
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath
from weakref import WeakKeyDictionary

from ..history.attempt_view import AttemptView
from .state import RunState

_ids: WeakKeyDictionary[RunState, int] = WeakKeyDictionary()
_next_id = itertools.count()


def run_id(state: RunState) -> int:
    """By this the page points at a run. Unlike a place or a label, it never passes to another run."""
    return _ids.setdefault(state, next(_next_id))


def run_labels(states: Sequence[RunState]) -> list[str]:
    """Each run's name. Runs of one name also get what differs: their place, their attempt, or a number."""
    labels = [state.name for state in states]
    for name in [name for name, count in Counter(labels).items() if count > 1]:
        alike = {index: state for index, state in enumerate(states) if labels[index] == name}
        places = differing_parts([PurePath(state.report.origin).parts for state in alike.values()])
        for (index, state), place in zip(alike.items(), places, strict=True):
            attempt = f"attempt {state.history.number}" if isinstance(state.history, AttemptView) else ""
            if details := ", ".join(filter(None, (place, attempt))):
                labels[index] = f"{name} ({details})"
    for index, label in enumerate(labels):
        number = 1
        while labels[index] in labels[:index]:
            number += 1
            labels[index] = f"{label} ({number})"
    return labels


def differing_parts(places: list[tuple[str, ...]]) -> list[str]:
    """The least of each path that tells it from the others, before the end that they share."""
    if len(set(places)) == 1:
        return [""] * len(places)
    while len({place[-1:] for place in places}) == 1:
        places = [place[:-1] for place in places]
    length = 1
    while len({place[-length:] for place in places}) < len(set(places)):
        length += 1
    return [str(PurePath(*place[-length:])) if place else "" for place in places]
