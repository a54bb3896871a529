"""Keeps a live page supplied with the items of the cards that it shows."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...history.media import count_media, media_steps
from ...run.state import RunState
from .. import parts
from ..layout import TABS
from ..panels import media
from .fetcher import Fetcher
from .items import Request
from .moments import Moment, Sample, loss_node, moment_at, sample_of, step_nodes
from .shelf import Track, shelf_parts, trim
from .tree import ROOT, Node
from .wishes import Pick, Wishes, card_key, on_show, wishes_in

_TAB = next(name for name, tab in TABS.items() if media.KEY in tab.panels)
_PAGE_BYTES, _NEW_PAGE_BYTES = 24 << 20, 4 << 20
_MOST_TRACKS = 64
_PATIENCE = 0.6  # seconds for which the cards wait for each other, so that they change together
_LONG_CELL = 1.5  # seconds, after which the tab may have been opened unheard
_SHORTEST_REST = 0.5, 2.0  # between two rounds that nobody asked for: with the tab open, and perhaps open
_BYTES_A_SECOND = 2 << 20


class _Asked(NamedTuple):
    cards: list[tuple[str, str]]
    step: int | None
    wishes: Wishes
    cannot_ask: bool


class _Plan(NamedTuple):
    """Of one card."""

    steps: list[Node]
    moments: list[Moment]
    sample: Sample | None

    @property
    def requests(self) -> list[Request]:
        return [request for moment in self.moments for request in moment.requests.values()]


@dataclass
class _Round:
    """It is finished before newer steps are looked at, so that a fast job cannot outrun a slow link."""

    plans: dict[str, _Plan]
    losses: dict[str, Node]
    began: float
    is_awaited: bool  # by a viewer who has just picked something


class MediaFeed:
    """One thread uses it at a time, and never waits in it. `hurry` is called from another."""

    def __init__(self, hurry: Callable[[], None]) -> None:
        self._hurry = hurry
        self._fetcher = Fetcher(self._when_fetched)
        self._tracks: dict[str, Track] = {}  # the least lately shown first
        self._losses: dict[str, Node] = {}
        self._asked: _Asked | None = None
        self._round: _Round | None = None
        self._seen: object = None  # how much the runs had, when the last round began
        self._rest_until = 0.0
        self._cell_began: float | None = None
        self._bytes_in_cell = 0
        self._page_has: set[str] = set()
        self._is_new_page = False

    def start_over(self) -> None:
        self._is_new_page = True

    def close(self) -> None:
        self._fetcher.close()

    def parts(
        self,
        catalogue: dict[str, Any] | None,
        states: Mapping[str, RunState],
        choices: dict[str, Any],
        *,
        cell_is_running: bool,
    ) -> dict[str, bytes]:
        """The parts that may have changed since the last call."""
        now, is_open = time.monotonic(), choices.get("tab") == _TAB
        cannot_ask = self._is_in_long_cell(now, cell_is_running)
        if catalogue is None and not self._page_has:
            return {}
        wishes, cards = wishes_in(choices), []
        if catalogue is not None and (is_open or cannot_ask):
            hidden = {*choices.get("unticked", ()), *choices.get("filtered_out", ())}
            cards = on_show(catalogue, wishes, hidden if len(catalogue["runs"]) > 1 else ())
        asked = _Asked([card for card in cards if card[0] in states], choices.get("step"), wishes, cannot_ask)
        has_news = self._keep_only(states) | self._publish(now)
        seen = [_progress(states[run]) for run in dict(asked.cards)]
        if asked != self._asked or (self._round is None and seen != self._seen and now >= self._rest_until):
            has_news |= asked != self._asked
            self._seen = seen
            self._begin(asked, states, now)
            has_news |= self._publish(now)
        if not (has_news or self._is_new_page):
            return {}
        changed = self._changed(asked)
        sent = sum(map(len, changed.values()))
        self._bytes_in_cell += sent if cannot_ask else 0
        # During a cell nothing tells whether the page keeps up, so the rests grow with all that was sent.
        rest = max(sent, self._bytes_in_cell) / _BYTES_A_SECOND
        self._rest_until = now + max(_SHORTEST_REST[not is_open], rest)
        return changed

    def _is_in_long_cell(self, now: float, cell_is_running: bool) -> bool:
        if not cell_is_running:
            self._cell_began, self._bytes_in_cell = None, 0
            return False
        self._cell_began = self._cell_began or now
        return now - self._cell_began >= _LONG_CELL

    def _keep_only(self, states: Mapping[str, RunState]) -> bool:
        """A key may come to stand for another run. Returns whether anything was forgotten."""
        gone = [key for key, one in self._tracks.items() if states.get(_run_of(key, one)) is not one.state]
        for key in gone:
            self._losses.pop(_run_of(key, self._tracks.pop(key)), None)
        if gone:
            self._asked = self._round = None
        self._fetcher.keep_only(states.values())
        return bool(gone)

    def _begin(self, asked: _Asked, states: Mapping[str, RunState], now: float) -> None:
        plans: dict[str, _Plan] = {}
        losses: dict[str, Node] = {}
        for run, name in asked.cards:
            key, state = card_key(run, name), states[run]
            track = self._tracks.pop(key) if key in self._tracks else Track(state, name)
            self._tracks[key] = track
            with state.held():
                plans[key] = _plan(track, key, asked)
                losses[run] = losses.get(run) or loss_node(run, state)
        for key in list(self._tracks)[:-_MOST_TRACKS]:
            del self._tracks[key]
        self._round, self._asked = _Round(plans, losses, now, is_awaited=asked != self._asked), asked
        samples = [request for plan in plans.values() if plan.sample for request in plan.sample.requests]
        self._fetcher.want([*(request for plan in plans.values() for request in plan.requests), *samples])

    def _when_fetched(self) -> None:
        if (current := self._round) is not None and current.is_awaited:
            self._hurry()

    def _publish(self, now: float) -> bool:
        """Puts on the shelf what has been fetched, once that is all or the rest is late."""
        if (current := self._round) is None:
            return False
        lookup = self._fetcher.get
        items = [
            lookup(request)
            for plan in current.plans.values()
            for request in plan.requests + (plan.sample.requests if plan.sample else [])
        ]
        is_done = None not in items
        if not is_done and now - current.began < _PATIENCE:
            return False
        for key, plan in current.plans.items():
            track = self._tracks[key]
            track.steps, track.shown = plan.steps, [moment.step for moment in plan.moments]
            for moment in plan.moments:
                if (node := moment.node(lookup)) is not None:
                    track.moments[moment.step] = node, moment.entries
            track.sample = plan.sample and (plan.sample.node(lookup) or track.sample)
        self._losses = current.losses or self._losses
        if is_done:
            self._round = None
            if any(item and item.may_come for item in items):
                self._seen = None
        return True

    def _changed(self, asked: _Asked) -> dict[str, bytes]:
        cards = [card_key(*card) for card in asked.cards]
        trim(self._tracks, cards, _NEW_PAGE_BYTES if self._is_new_page else _PAGE_BYTES)
        nodes = [track.node(key) for key, track in self._tracks.items() if track.steps is not None]
        current = shelf_parts(nodes, self._losses.values(), on_show=cards, cannot_ask=asked.cannot_ask)
        known = set() if self._is_new_page else self._page_has - {ROOT}
        gone = self._page_has - current.keys()
        self._page_has, self._is_new_page = set(current), False
        new = {name: part for name, part in current.items() if name not in known}
        return new | dict.fromkeys(gone, parts.GONE)


def _run_of(key: str, track: Track) -> str:
    return key.removesuffix(card_key("", track.name))


def _progress(state: RunState) -> object:
    with state.held():
        return state.report.frames_taken, count_media(state.history), state.is_loading


def _plan(track: Track, key: str, asked: _Asked) -> _Plan:
    """The run is held."""
    state, name, pick = track.state, track.name, asked.wishes.picks.get(key, Pick())
    track.forget_superseded()
    steps = media_steps(state.history, name)
    wanted = steps[-1:] if asked.step is None else steps[steps <= asked.step][-1:]
    taken = dict.fromkeys(wanted.tolist())
    if asked.cannot_ask and len(steps):  # the viewer may have gone to the newest or the first, unheard
        taken |= dict.fromkeys(steps[[-1, 0]].tolist())
    how = {"is_whole": asked.wishes.enlarged == key, "with_spares": asked.cannot_ask}
    moments = [moment_at(state, name, step, pick, **how) for step in taken]
    has_histograms = "histogram" in media.kinds_by_name(state).get(name, ())
    sample = sample_of(state, name, steps, pick, track.sampled) if has_histograms else None
    return _Plan(step_nodes(steps), moments, sample)
