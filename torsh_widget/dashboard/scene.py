"""What panels and tabs are, what they are drawn from, and what they give back."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

import msgspec

from ..analysis.finding import Kind
from ..analysis.progress import logging_gaps
from ..history.buckets import Columns
from ..history.spans import attempt_span
from ..history.store import History
from ..history.summaries.reader import SummaryReader
from ..protocol.limits import MAX_STEP
from ..run.state import RunState
from ..run.sweep.row import RunRow
from . import theme
from .axis import Axis, make_axes, make_axis
from .choices import Choices
from .listing import Listing, listing_of, names_in, rows_now
from .source import Source

AWAITS_HISTORY = "This shows once the history is in.", ""
_REPORT_DETAIL = 8  # times the points in a plot, since a report cannot ask for more


class RunView(NamedTuple):
    """One run as the plots of one update see it."""

    state: RunState
    history: History
    summaries: SummaryReader
    colour: str
    axis: Axis
    steps: tuple[int, int]  # those in view
    label: str  # its name, and more if another has the same
    key: str  # that of its row

    @property
    def known_steps(self) -> tuple[int, int]:
        return _known_steps(self.state)

    @property
    def logging_gap(self) -> int:
        """How many steps apart it logs."""
        return self.state.once("logging gap", lambda: min(logging_gaps(self.history), default=1))


class Scene:
    """The runs and choices of one update. With several runs, only what is about all of them is drawn."""

    def __init__(
        self,
        states: Sequence[RunState],
        choices: Choices,
        *,
        tabs: Mapping[str, "Tab"] = MappingProxyType({}),
        is_report: bool = False,
        with_findings: bool = True,
        listing: Listing | None = None,
        is_coarse: bool = False,
        with_diff: bool = False,
    ) -> None:
        self.choices, self.tabs, self.is_report, self.with_findings = choices, tabs, is_report, with_findings
        self.detail = _REPORT_DETAIL if is_report and not is_coarse else 1
        self.has_diffs = with_diff or not is_report  # a report is passed on, and a diff is private code
        self.asked_for = choices
        self.listing = listing = listing or listing_of(states)
        self.names = names = names_in(listing, states)
        self.is_of_several = len(names) > 1
        self.is_of_sweep = listing.is_of_sweep
        self.colours = {key: theme.run_colour(listing.places.get(key, at)) for at, key in enumerate(names)}
        if self.is_of_several:  # these would be of one run
            self.choices = choices = msgspec.structs.replace(choices, ranks=(), step=None, superseded=False)
        runs = list(zip(listing.keys, states, strict=True))

        readers = [SummaryReader(state.history) for _, state in runs]

        def axis_of(reader: SummaryReader, *how: Any) -> Axis:
            return states[readers.index(reader)].once(("axis", *how), lambda: make_axis(reader, *how))

        axes = make_axes(readers, choices.x_axis, choices.window, self.detail, axis_of)
        spans = [_extent(state, choices) for _, state in runs]
        ends = [axis.x(span) for axis, span in zip(axes, spans, strict=True)]
        self.whole = (min(float(end[0]) for end in ends), max(float(end[1]) for end in ends))
        in_view = self.whole if choices.window is None else axes[0].x(choices.window)
        self._by_key = {}
        for (key, state), reader, axis, span in zip(runs, readers, axes, spans, strict=True):
            # The curve of a run that has ended stays as it is while the others grow.
            is_settled = self.is_of_several and choices.window is None and state.liveness().has_ended
            steps = span if is_settled else _whole_steps(state, axis, in_view)
            colour, label = self.colours[key], names[key]
            self._by_key[key] = RunView(state, state.history, reader, colour, axis, steps, label, key)
        self.views_as_given = list(self._by_key.values())
        self._lead_with(self.views_as_given[0])
        self.has_several_ranks: bool = any(map(_has_several_ranks, self.views))

    @property
    def has_publisher(self) -> bool:
        """Advice on what to call is of no use to another tool's log, a sender of JSON or a stand-in."""
        return any(
            view.state.report.route not in ("log", "json")
            and not any(stream.plan.is_stand_in for stream in view.history.attempt_index.latest)
            for view in self.views
        )

    def view_of(self, key: str) -> RunView | None:
        """None for a run that is listed, but not open."""
        return self._by_key.get(key)

    def _lead_with(self, first: RunView) -> None:
        self.views = sorted(self.views_as_given, key=lambda view: view is not first)
        self.history, self.axis, self.live = first.history, first.axis, first.state.liveness()
        self.findings = first.state.findings() if self.with_findings else []
        self.has_several_ranks = _has_several_ranks(first)

    @cached_property
    def rows(self) -> Sequence[RunRow]:
        """Every run, also those that are not drawn."""
        states = [view.state for view in self.views_as_given]
        return rows_now(self.listing, states, with_findings=self.with_findings)

    @property
    def lacks_past(self) -> bool:
        return any(view.state.lacks_past for view in self.views)

    @property
    def loaded_share(self) -> float | None:
        """Of the run that has the most still to come. None once all are in."""
        return min((v.state.report.loading or 0.0 for v in self.views if v.state.is_loading), default=None)

    def alone(self, view: RunView) -> "Scene":
        """One of the runs as it is shown once opened."""
        scene = copy.copy(self)
        scene.views_as_given, scene.is_of_several = [view], False
        scene._lead_with(view)
        return scene

    def led_by(self, view: RunView) -> "Scene":
        """The same scene with this run first."""
        if view is self.views[0]:
            return self
        scene = copy.copy(self)
        scene._lead_with(view)
        return scene


def _has_several_ranks(view: RunView) -> bool:
    return max(view.state.liveness().world, len(view.history.ranks)) > 1


def _known_steps(state: RunState) -> tuple[int, int]:
    """A line across the steps that are still to be read would show what never happened."""
    first, last = state.history.span() or (0, 0)
    return max(first, min(state.history.known_from, last)), last


def _extent(state: RunState, choices: Choices) -> tuple[int, int]:
    """The steps to make room for. Those that a restart replaced may lie beyond the newest."""
    first, last = _known_steps(state)
    for attempt in state.history.attempt_index.attempts if choices.superseded else ():
        last = max(last, (attempt_span(attempt, None) or (0, last))[1])
    return first, max(last, first + 9)


def _whole_steps(state: RunState, axis: Axis, xs: Any) -> tuple[int, int]:
    first, last = (min(max(float(step), -MAX_STEP), MAX_STEP) for step in axis.step(xs))
    if state.lacks_past:
        first = max(first, _known_steps(state)[0])
    return math.floor(first), math.ceil(max(first, last))


class Content(msgspec.Struct, omit_defaults=True):
    """A panel's state. Text from the run goes only where the page sets it as text."""

    title: str
    note: str = ""
    legend: list[tuple[str, str]] = []  # label and colour
    empty: tuple[str, str] | None = None  # a sentence, and the line of code that would fill the panel
    sources: dict[str, Columns] = {}  # data for the plot's named sources
    properties: dict[str, dict[str, Any]] = {}  # values for the plot's named models
    data: Any = None  # for the page's own drawing of this kind of panel
    source: Source | None = None  # what it shows, beside its curves, which each have their own


class Panel(NamedTuple):
    kind: str  # which of the page's views draws it; see `static/card.js`. "data" is for other panels' views
    content: Callable[[Scene], Content | None]  # None leaves the panel out
    first_run_only: bool = False  # it is left out with several runs, until one is opened
    shows: tuple[Kind, ...] = ()  # the link of such a finding leads to the first panel that shows it


class Tab(NamedTuple):
    panels: dict[str, Panel]  # by keys that no other tab uses
    is_offered: Callable[[Scene], bool] = lambda scene: True
    arrangement: Literal["halves", "thirds", "sidebar", "map", "gallery"] = "halves"  # see `static/style.css`
    has_plot_controls: bool = True
    opens_while_waiting: bool = False  # before any run has data
    leads_sweep: bool = False  # it is a sweep's first tab
    # Makes the panels that depend on what the viewer has picked, such as one plot for each chosen metric.
    picked_plots: Callable[[Scene], dict[str, Panel]] | None = None
    # This tab opens for a step that no panel `shows` better, or when the viewer clicks an event's rank.
    opens_for: Literal["step", "rank"] | None = None
