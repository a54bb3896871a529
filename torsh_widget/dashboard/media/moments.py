"""Which items a card needs: those of one step, and a sample of its histograms over the steps."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ...history.media import media_entries
from ...history.media_entry import MediaEntry
from ...history.media_restarts import training_step
from ...history.points import Steps
from ...run.state import RunState
from ..choices import Choices
from ..panels.strip import strip
from ..scene import Scene
from .items import Item, Request, request_for
from .tree import Node, node_of
from .wishes import Pick

_MOST_ITEMS = 12  # of one step, that are sent unasked
_BYTES_OF_A_STEP = 2 << 20  # likewise
_SHOWN_TOGETHER = "image", "text"
_MOST_SAMPLED = 96
_STEPS_A_PART = 1024

Lookup = Callable[[Request], Item | None]


class Moment(NamedTuple):
    """The items of one name at one step."""

    step: int
    entries: list[MediaEntry]  # all of them
    requests: dict[tuple[int, int], Request]  # those to send, by rank and by place among that rank's
    logged_at: int | None  # the training's step, if `step` counts something else

    def node(self, lookup: Lookup, **more: object) -> Node | None:
        """None until all are fetched."""
        items = _fetched(list(self.requests.values()), lookup)
        ranks = Counter(entry.rank for entry in self.entries)
        told = {"step": self.step, "ranks": list(ranks.items()), "places": list(self.requests), **more}
        return None if items is None else node_of(told | {"items": items, "logged_at": self.logged_at})


class Sample(NamedTuple):
    """One rank's histograms at some of the steps."""

    requests: list[Request]
    step_count: int  # of all steps, if only some are taken; or else 0

    def node(self, lookup: Lookup) -> Node | None:
        items = _fetched(self.requests, lookup)
        entries = [request.entry for request in self.requests]
        told = {"steps": [entry.step for entry in entries], "rank": entries[0].rank if entries else None}
        return None if items is None else node_of(told | {"step_count": self.step_count, "items": items})


def _fetched(requests: Sequence[Request], lookup: Lookup) -> list[Node] | None:
    nodes = [item.node for item in map(lookup, requests) if item is not None]
    return nodes if len(nodes) == len(requests) else None


def moment_at(
    state: RunState, name: str, step: int, pick: Pick, *, is_whole: bool = False, with_spares: bool = False
) -> Moment:
    """The run is held. Spares are the first few items that are not on show, for a page that cannot ask."""
    entries = media_entries(state.history, name, step, step)
    by_rank: dict[int, list[MediaEntry]] = {}
    for entry in entries:
        by_rank.setdefault(entry.rank, []).append(entry)
    rank = pick.rank if pick.rank is not None and pick.rank in by_rank else min(by_rank)
    own = by_rank[rank]
    picked = rank, min(pick.index or 0, len(own) - 1)
    places = [picked]
    shown = _gathered(own) if pick.index is None else [picked[1]]
    if pick.index is None or with_spares:
        places += [(rank, index) for index in _gathered(own)]
    if with_spares:
        places += [(rank, index) for index in range(min(len(own), _MOST_ITEMS))]
        places += [(other, 0) for other in by_rank]
    places = list(dict.fromkeys(places))[:_MOST_ITEMS]
    sizes = accumulate(by_rank[rank][index].size for rank, index in places)
    requests = {
        place: request_for(state, by_rank[place[0]][place[1]], pick, is_whole=is_whole and place == picked)
        for place, size in zip(places, sizes, strict=True)
        if place == picked or size <= _BYTES_OF_A_STEP
    }
    return Moment(step, entries, requests, training_step(state.history, own[max(shown)]))


def _gathered(entries: list[MediaEntry]) -> list[int]:
    """Those that a card shows at once: the first of each kind, and then further pictures and texts."""
    firsts: dict[str, int] = {}
    for index, entry in enumerate(entries):
        firsts.setdefault(entry.kind, index)
    further = [index for index, entry in enumerate(entries) if entry.kind in _SHOWN_TOGETHER]
    return [*firsts.values(), *further[:_MOST_ITEMS]]


def sample_of(
    state: RunState, name: str, steps: Steps, pick: Pick, known: dict[int, list[MediaEntry]]
) -> Sample:
    """Every second, fourth or eighth step, so that the sample keeps still as the run grows, and the last.

    The run is held. `known` keeps the entries that were looked up, for the next call with this pick.
    """
    stride = 1 << (max(len(steps) - 1, 0) // _MOST_SAMPLED).bit_length()
    taken = np.union1d(steps[::stride], steps[-1:]).tolist()
    rank = pick.rank
    if rank is None or not any(media_entries(state.history, name, one, one, [rank]) for one in taken):
        ends = taken[:1] + taken[-1:]
        rank = min(entry.rank for step in ends for entry in media_entries(state.history, name, step, step))
    requests = []
    for step in taken:
        if not known.get(step) or known[step][0].rank != rank or step == taken[-1]:
            known[step] = media_entries(state.history, name, step, step, [rank])
        entries = known[step] if pick.index is None else known[step][pick.index :][:1]
        requests += [Request(state, entry) for entry in entries if entry.kind == "histogram"][:1]
    for step in known.keys() - taken:
        del known[step]
    return Sample(requests, len(steps) if stride > 1 else 0)


def step_nodes(steps: Steps) -> list[Node]:
    """A further step changes only the last of them."""
    return [node_of({"steps": steps[at : at + _STEPS_A_PART]}) for at in range(0, len(steps), _STEPS_A_PART)]


def loss_node(key: str, state: RunState) -> Node:
    """The curve along the slider, by step. The run is held."""
    with np.errstate(all="ignore"):
        curve = strip(Scene([state], Choices(), with_findings=False))
    return node_of({"run": key, "step": curve["x"], "value": curve["value"], "attempt": curve["attempt"]})
