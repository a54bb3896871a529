"""The whole screen as named parts, each redrawn only when it may have changed."""

import math
import time
import traceback
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import msgspec
import numpy as np

from ..run import snapshot
from ..run.condition import condition
from ..run.rank_states import is_silent
from ..run.state import RunState
from ..run.summary import summarise
from ..run.sweep.row import summarising_bests
from . import parts, plots
from .attempt_labels import label_attempts
from .banner import banner
from .choices import Choices
from .layout import TABS
from .listing import Listing, listing_of
from .panels.strip import strip
from .row_parts import RowParts
from .scene import AWAITS_HISTORY, Content, Panel, Scene, Tab
from .sweep_header import sweep_header

# Hidden tabs are kept nearly current, because a running cell keeps a click from reaching the kernel.
_HIDDEN_TAB_INTERVAL = 2.0
_RANKS_A_SECOND = 200  # a wide job's hidden tabs wait longer, or they would hold up the shown one
_MOST_ANSWERS = 2000  # that are kept of one run
# No panel depends on these. Some change at each keystroke, and some hold thousands of keys.
_OF_THE_PAGE: dict[str, Any] = {
    "leaderboard": {},
    "media": {},
    "left_out": (),
    "unticked": (),
    "filtered_out": (),
}


class Dashboard:
    """Draws runs on the tabs that it is given. One thread uses it at a time."""

    def __init__(self, *states: RunState, tabs: Mapping[str, Tab] = TABS) -> None:
        self._tabs = tabs
        self._rows = RowParts()
        self._states: Sequence[RunState] = ()
        self._answers: dict[RunState, tuple[object, dict[Hashable, object]]] = {}
        self._choices = Choices()
        self.show(states)
        self._failure: str | None = None
        self.start_over()

    def start_over(self) -> None:
        """A new page needs every part again, its own tab first."""
        self._header_drawn_for: object = None
        self._drawn = dict.fromkeys(self._tabs, (object(), time.monotonic()))  # for what, and when

    def choose(self, changes: dict[str, Any]) -> None:
        self._choices = msgspec.convert(
            msgspec.structs.asdict(self._choices) | changes | _OF_THE_PAGE, Choices
        )

    def show(self, states: Sequence[RunState], listing: Listing | None = None) -> None:
        if states != self._states:
            self._tabs_read: set[str] = set()  # whose summaries have been made
            if self._choices.group_by:  # a hidden tab would have only some of a group's new members
                self._drawn = dict.fromkeys(self._tabs, (object(), -math.inf))
        self._states, self._listing = states, listing or listing_of(states)
        self._answers = {state: self._answers[state] for state in states if state in self._answers}

    def report(self, error: Exception) -> None:
        where = traceback.extract_tb(error.__traceback__)[-1]
        self._failure = f"The widget hit an error: {error!r}, in {where.name} at line {where.lineno}."

    def parts(self, *, everything: bool = False) -> dict[str, bytes]:
        """The parts that may have changed since the last call, or all of them."""
        return parts.encode_all(self.contents(everything=everything))

    def contents(self, *, everything: bool = False) -> dict[str, Any]:
        """The same, before they are encoded."""
        drawn: dict[str, Any] = {}
        if everything or self._header_drawn_for is None:
            drawn["layout"] = _layout(self._tabs)
        try:
            with self._locked():
                # A long run's plots go out before its findings are looked for.
                is_first = not everything and self._header_drawn_for is None
                with_findings = not (is_first and any(state.is_long for state in self._states))
                version = self._version(with_findings)
                tabs = list(self._tabs) if everything else self._tabs_due(version, only_shown=is_first)
                is_new = everything or (version, self._failure) != self._header_drawn_for
                self._drawn |= dict.fromkeys(tabs, (version, time.monotonic()))
                self._header_drawn_for = (version, self._failure)
                if tabs or is_new:
                    scene = self._scene(self._choices, with_findings=with_findings)
                    drawn |= self._draw(scene, tabs, with_header=is_new)
        except Exception as error:  # a header must still reach the page, to show the error
            self.report(error)
            self._header_drawn_for = self._header_drawn_for or error
            drawn["header"] = {"name": self._states[0].report.label, "notices": []}
        if self._failure is not None and "header" in drawn:
            drawn["header"]["notices"].insert(0, {"level": "error", "text": self._failure})
        return drawn

    def offline_parts(self, *, with_diff: bool = False) -> dict[str, bytes]:
        return parts.encode_all(self.offline_contents(with_diff=with_diff))

    def offline_contents(self, *, is_coarse: bool = False, with_diff: bool = False) -> dict[str, Any]:
        """Every part, finer and over the whole run, for a page with no kernel to ask."""
        with self._locked():
            choices = msgspec.structs.replace(self._choices, window=None, step=None)
            scene = self._scene(choices, is_report=True, is_coarse=is_coarse, with_diff=with_diff)
            return {"layout": _layout(self._tabs), **self._draw(scene, list(self._tabs), with_header=True)}

    def _scene(self, choices: Choices, **options: Any) -> Scene:
        return Scene(self._states, choices, tabs=self._tabs, listing=self._listing, **options)

    @contextmanager
    def scene(self, *, is_fine: bool = False) -> Iterator[Scene]:
        """The runs as they are chosen, held still, for a reader of more than the screen shows."""
        with self._locked():
            yield self._scene(self._choices, is_report=is_fine)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        # A job that has diverged logs values that overflow.
        with ExitStack() as locks, np.errstate(all="ignore"):
            for state in sorted(self._states, key=id):  # one order for every Monitor
                locks.enter_context(state.held())
                if len(self._states) > 1 and state.liveness().has_ended:
                    self._recall(state)
            yield

    def _recall(self, state: RunState) -> None:
        """What was worked out of a run that has ended holds until it, or the way it is drawn, changes."""
        choices = self._choices
        basis = state.basis(), choices.window, choices.smoothing, choices.x_axis
        kept = self._answers.get(state)
        if kept is None or kept[0] != basis or len(kept[1]) > _MOST_ANSWERS:
            kept = self._answers[state] = basis, {}
        state.recall(kept[1])

    def _version(self, with_findings: bool) -> object:
        """Changes whenever the picture may have, so that a run at rest costs nothing to show."""

        def standing(state: RunState) -> object:
            live = state.liveness()
            statuses = [live.status, *((worker.status, is_silent(worker)) for worker in live.workers)]
            judgement = state.judgement() if with_findings else None
            told = state.report, state.history.dropped.text(), state.tags, state.note, state.labels_problem
            return state, statuses, condition(state), judgement, told

        standings = [s.once(("standing", with_findings), partial(standing, s)) for s in self._states]
        return self._choices, self._listing, standings

    def _tabs_due(self, version: object, *, only_shown: bool) -> list[str]:
        stale = {tab: at for tab, (drawn_for, at) in self._drawn.items() if drawn_for != version}
        ranks = len(self._states[0].history.ranks)
        since = time.monotonic() - max(_HIDDEN_TAB_INTERVAL, ranks / _RANKS_A_SECOND)
        shown = self._choices.tab or next(iter(self._tabs_in_order()))
        return [tab for tab, at in stale.items() if tab == shown or (at <= since and not only_shown)]

    def _tabs_in_order(self) -> dict[str, Tab]:
        is_of_sweep = self._listing.is_of_sweep
        return dict(sorted(self._tabs.items(), key=lambda item: not (is_of_sweep and item[1].leads_sweep)))

    def _draw(self, scene: Scene, tabs: list[str], *, with_header: bool) -> dict[str, Any]:
        offered = {name: tab for name, tab in self._tabs_in_order().items() if _is_offered(tab, scene)}
        panels: dict[str, Panel] = {}
        for tab in (offered[name] for name in tabs if name in offered):
            panels |= tab.panels | (tab.picked_plots(scene) if tab.picked_plots else {})
        has_rows = "comparison" in panels or (with_header and len(scene.colours) > 1)
        for view in scene.views:
            if not self._tabs_read.issuperset(tabs) and len(view.history.stages()) > 1:
                metrics = view.history.metrics if has_rows and scene.with_findings else ()
                with summarising_bests(view.summaries, list(filter(view.state.best_end, metrics))):
                    self._contents(panels, scene)
        self._tabs_read.update(tabs if scene.loaded_share is None else ())
        drawn = self._contents(panels, scene)
        if has_rows:
            drawn |= self._rows.of(scene)
        if with_header:
            drawn |= {"strip": strip(scene), "header": _header(scene) | {"tabs": list(offered)}}
        return drawn

    def _contents(self, panels: dict[str, Panel], scene: Scene) -> dict[str, Any]:
        return {key: self._content(key, panel, scene) for key, panel in panels.items()}

    def _content(self, key: str, panel: Panel, scene: Scene) -> Content | None:
        if panel.first_run_only and scene.is_of_several:
            return None
        try:
            content = panel.content(scene)
            # What is not there may be yet to come, and what is there may be from the job's start.
            is_outdated = panel.first_run_only and not scene.views[0].state.shows_the_present
            if content is not None and scene.lacks_past and (content.empty or is_outdated):
                content = Content(content.title, empty=AWAITS_HISTORY)
            if content is not None and content.empty and not scene.has_publisher:
                content.empty = content.empty[0], ""
            if content is not None:
                label_attempts(scene, key, panel, content)
        except Exception as error:  # one panel's fault leaves the others working
            self.report(error)
            return Content("", empty=("This panel could not be drawn.", ""))
        return content


def _is_offered(tab: Tab, scene: Scene) -> bool:
    is_of_one = all(panel.first_run_only for panel in tab.panels.values())
    return not (is_of_one and scene.is_of_several) and tab.is_offered(scene)


def _layout(tabs: Mapping[str, Tab]) -> object:
    """What the page needs in order to build itself. A tab's functions stay behind."""
    described = []
    for name, tab in tabs.items():
        kinds = {key: panel.kind for key, panel in tab.panels.items()}
        plain = {"name": name, "panels": kinds, "is_offered": None, "picked_plots": bool(tab.picked_plots)}
        described.append(tab._asdict() | plain)
    return {"tabs": described, "plots": plots.serialised(), "choices": Choices.__struct_fields__}


def _header(scene: Scene) -> dict[str, Any]:
    return (sweep_header(scene) if scene.is_of_several else _run_header(scene)) | {
        "notices": banner(scene),
        "has_several_ranks": scene.has_several_ranks,
        "is_blank": all(
            v.state.liveness().status == "waiting" and not v.history.metrics for v in scene.views
        ),
        "lacks_past": scene.lacks_past,
        "loaded": scene.loaded_share,
        "drawn_for": scene.asked_for,
    }


def _run_header(scene: Scene) -> dict[str, Any]:
    summary = summarise(
        scene.views[0].state,
        with_findings=scene.with_findings,
        step=scene.choices.step,
        headline=scene.choices.headline,
    )
    if scene.is_report:
        summary = snapshot.for_later(summary, scene.views[0].state)
    return {name: value for name, value in vars(summary).items() if name != "all_clear"} | {
        "figures": list(summary.figures.items()),
        "name": scene.views[0].label,
        "has_restarts": bool(scene.history.restart_steps()),
    }
