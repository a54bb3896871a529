"""The selection of media that a report holds."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from ... import wording
from ...history.media import media_entries, media_steps
from ...history.media_entry import MediaEntry
from ...history.points import Steps
from ...run.state import RunState
from ..panels.media import in_order, kinds_by_name
from .items import Item, Request, fetch_items, first_batch, request_for
from .moments import Moment, loss_node, moment_at, sample_of, step_nodes
from .shelf import shelf_parts
from .tables import ROWS_A_PAGE
from .tree import Node, node_of
from .wishes import Pick, card_key

_MOST_BYTES = 12 << 20
_MOST_OF_MAPS = 4 << 20  # so that many layers' histograms leave room for the pictures
_WHOLE_AT_THE_END = 1 << 20  # a text or a table of the last step is not cut up to this size
_MOST_READ = 512 << 20  # bytes as they are stored, which bounds the time that saving takes
_MOST_STEPS = 33  # of a card: halving a span five times gives so many
_MOST_CARDS = 400
_MOST_ITEMS = 256  # of one step, where there is room left
_SLOW_REFUSAL = 2.0  # seconds

_Requests = dict[tuple[int, int], Request]
_Widening = Callable[[RunState, Moment, "_Room"], _Requests]


class SavedMedia(NamedTuple):
    parts: dict[str, bytes]
    sentence: str  # on what they hold


@dataclass
class _Card:
    key: str
    state: RunState
    name: str
    steps: Steps
    moments: dict[int, Node] = field(default_factory=dict)
    sample: Node | None = None
    contents: dict[int, Moment] = field(default_factory=dict)  # what each of `moments` was made of

    def node(self) -> Node:
        held = sorted(self.moments)
        moments = [self.moments[step] for step in held]
        told = {"key": self.key, "steps": step_nodes(np.array(held)), "first": self.steps[0]}
        return node_of(told | {"moments": moments, "sample": self.sample})


class _Room:
    """Fetches items, and counts them against the report's bounds."""

    def __init__(self) -> None:
        self.is_full = False
        self.lacking: set[Request] = set()
        self._items: dict[Request, Item] = {}
        self._out_of_reach: dict[RunState, Item] = {}
        self._parts = Counter[str]()  # how many nodes have each
        self._bytes = self._read = 0

    def fetch(self, requests: Sequence[Request]) -> Mapping[Request, Item]:
        while missing := [request for request in requests if request not in self._items]:
            batch = first_batch(missing)
            state = batch[0].state
            known, began = self._out_of_reach.get(state), time.monotonic()
            items = [known] * len(batch) if known else fetch_items(batch)
            self._items.update(zip(batch, items, strict=True))
            self._read += sum(request.entry.size for request in batch)
            self.lacking.update(one for one in batch if self._items[one].is_lacking)
            # Each further question to a link that is down would wait as long.
            if all(item.may_come for item in items) and time.monotonic() - began > _SLOW_REFUSAL:
                self._out_of_reach[state] = items[0]
        return self._items

    def may_hold(self, requests: Sequence[Request]) -> bool:
        """Going by their stored sizes, so that nothing is read in vain."""
        size = sum(request.entry.size for request in set(requests) - self._items.keys())
        return self._bytes + size <= _MOST_BYTES and self._read + size <= _MOST_READ

    def take(self, node: Node | None, instead_of: Node | None = None) -> Node | None:
        """None if it does not fit."""
        parts, old = (one.as_parts() if one else {} for one in (node, instead_of))
        size = sum(len(part) for name, part in parts.items() if not self._parts[name])
        size -= sum(len(part) for name, part in old.items() if self._parts[name] == 1 and name not in parts)
        self.is_full = self._bytes + size > _MOST_BYTES or self._read > _MOST_READ
        if self.is_full:
            return None
        self._bytes += size
        self._parts.update(parts.keys())
        self._parts.subtract(old.keys())
        return node


def saved_media(states: Mapping[str, RunState], choices: dict[str, Any]) -> SavedMedia:
    """Every card's last and first step, then ever more between them, while there is room.

    What room is left goes to the rest of the texts and tables that were cut, and then to further items.
    """
    cards, card_count = _cards(states, choices)
    if not cards:
        return SavedMedia({}, "")
    room, sampled_bytes = _Room(), 0
    for card, place in _turns(cards):
        if room.is_full:
            break
        if place is not None:
            _add_moment(card, place, room)
        elif sampled_bytes < _MOST_OF_MAPS:
            _add_sample(card, room)
            sampled_bytes += card.sample.size if card.sample else 0
    for widen in (_uncut, _with_every_item):
        for card, place in _turns(cards):
            if place is not None:
                _widen_moment(card, place, room, widen)
    kept = [card for card in cards if card.moments]
    losses = []
    for key, state in states.items():
        if any(card.state is state for card in kept):
            with state.held():
                losses.append(loss_node(key, state))
    sentence = _sentence(kept, card_count) + _shortfalls(kept, room)
    return SavedMedia(shelf_parts([card.node() for card in kept], losses, holds=sentence), sentence)


def _cards(states: Mapping[str, RunState], choices: dict[str, Any]) -> tuple[list[_Card], int]:
    """The runs take turns, the opened one first. Also how many there are in all."""
    runs = sorted(states, key=lambda key: key != choices.get("opened"))
    names = [[(run, name) for name in in_order(kinds_by_name(states[run]))] for run in runs]
    every = [card for turn in zip_longest(*names) for card in turn if card]
    cards = []
    for run, name in every[:_MOST_CARDS]:
        key, state = card_key(run, name), states[run]
        with state.held():
            steps = media_steps(state.history, name)
        if len(steps):
            cards.append(_Card(key, state, name, steps))
    return cards, len(every)


def _turns(cards: list[_Card]) -> Iterator[tuple[_Card, int | None]]:
    """A card and a place among its steps. None stands for its histograms over the steps."""
    spreads = [_spread(len(card.steps)) for card in cards]
    yield from ((card, place) for card, one in zip(cards, spreads, strict=True) for place in one[:2])
    yield from ((card, None) for card in cards)
    for turn in range(2, _MOST_STEPS):
        yield from ((card, one[turn]) for card, one in zip(cards, spreads, strict=True) if turn < len(one))


def _spread(count: int) -> list[int]:
    """Places in such an order that any first few are spread evenly."""
    places = [count - 1]
    for halvings in range((_MOST_STEPS - 1).bit_length()):
        places += np.linspace(0, count - 1, 2**halvings + 1).round().astype(int).tolist()
    return list(dict.fromkeys(places))


def _add_moment(card: _Card, place: int, room: _Room) -> None:
    step, is_last = int(card.steps[place]), place == len(card.steps) - 1
    with card.state.held():
        if not (entries := media_entries(card.state.history, card.name, step, step)):
            return  # a restart has just replaced it
        is_whole = is_last and entries[0].kind != "image" and entries[0].size <= _WHOLE_AT_THE_END
        moment = moment_at(card.state, card.name, step, Pick(), is_whole=is_whole, with_spares=True)
    _keep(card, place, moment, room)


def _keep(card: _Card, place: int, moment: Moment, room: _Room) -> None:
    items, later = room.fetch(list(moment.requests.values())), card.steps[place + 1 : place + 2].tolist()
    node = moment.node(items.get, next=later[0] if later else None)
    if node := room.take(node, instead_of=card.moments.get(moment.step)):
        card.moments[moment.step], card.contents[moment.step] = node, moment


def _widen_moment(card: _Card, place: int, room: _Room, widen: _Widening) -> None:
    if (moment := card.contents.get(int(card.steps[place]))) is None:
        return
    requests = widen(card.state, moment, room)
    if requests != moment.requests and room.may_hold(list(requests.values())):
        _keep(card, place, moment._replace(requests=requests), room)


def _in_full(state: RunState, entry: MediaEntry) -> Request:
    return request_for(state, entry, Pick(), is_whole=entry.kind != "image")


def _uncut(state: RunState, moment: Moment, room: _Room) -> _Requests:
    items = room.fetch(list(moment.requests.values()))
    return {
        place: _in_full(state, request.entry) if items[request].is_cut else request
        for place, request in moment.requests.items()
    }


def _with_every_item(state: RunState, moment: Moment, _room: _Room) -> _Requests:
    requests, counts = dict(moment.requests), Counter[int]()
    for entry in moment.entries[:_MOST_ITEMS]:
        requests.setdefault((entry.rank, counts[entry.rank]), _in_full(state, entry))
        counts[entry.rank] += 1
    return requests


def _add_sample(card: _Card, room: _Room) -> None:
    with card.state.held():
        if "histogram" not in kinds_by_name(card.state).get(card.name, ()):
            return
        sample = sample_of(card.state, card.name, media_steps(card.state.history, card.name), Pick(), {})
    card.sample = room.take(sample.node(room.fetch(sample.requests).get))


def _sentence(kept: list[_Card], card_count: int) -> str:
    held, logged = sum(len(card.moments) for card in kept), sum(len(card.steps) for card in kept)
    cards = wording.count(card_count, "card")
    if len(kept) < card_count:
        cards = f"{len(kept):,} of {cards}"
    most = max((len(card.moments) for card in kept), default=0)
    steps = (
        "every step" if held == logged else f"up to {wording.count(most, 'step')} each, spread over the run"
    )
    return f"Of the media, this report holds {cards}, at {steps}."


def _shortfalls(kept: list[_Card], room: _Room) -> str:
    moments = [moment for card in kept for moment in card.contents.values()]
    requests = [request for moment in moments for request in moment.requests.values()]
    items = room.fetch(requests)
    cut = Counter(request.entry.kind for request in requests if items[request].is_cut)
    counted = [
        (cut["table"], "table", f"It has only the first {ROWS_A_PAGE} rows of {{}}."),
        (cut["text"], "text", "It has only the start of {}."),
        (sum(len(one.entries) for one in moments) - len(requests), "item", "Of those steps, it lacks {}."),
        (len(room.lacking), "item", "{} could not be had."),
    ]
    return "".join(f" {text.format(wording.count(count, noun))}" for count, noun, text in counted if count)
