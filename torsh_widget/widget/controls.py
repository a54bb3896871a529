"""The Monitor's controls as traits, kept equal to the page's in both directions."""

import math
from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import islice
from typing import Any

import anywidget
import traitlets

from ..dashboard.axis import USUAL_AXES
from ..dashboard.choices import Choices
from ..dashboard.panels.overview import MOST_CURVES, MOST_IN_HEADLINE, MOST_PANELS
from ..protocol.limits import MAX_NAME_CHARS, MAX_STEP
from ..wording import well_formed

PUBLIC = (
    "smoothing",
    "x_axis",
    "log_y",
    "metrics",
    "ranks",
    "window",
    "follow",
    "headline",
    "panels",
    "group_by",
)
TRAITS = {choice: choice if choice in PUBLIC else f"_{choice}" for choice in Choices.__struct_fields__}
_MOST_ITEMS = 1000  # more than any list may hold, so that an endless one is refused too


class _AnyList(traitlets.List):  # type: ignore[type-arg]
    """A lone string is a list of one, and None is an empty one. Its owner checks the items."""

    def set(self, obj: Any, value: Any) -> None:
        # traitlets would try to read a string as Python.
        super().set(obj, [value] if isinstance(value, str) else [] if value is None else value)

    def validate(self, obj: Any, value: Any) -> list[Any]:
        if isinstance(value, bytes | Mapping | Set) or not isinstance(value, Iterable):
            raise traitlets.TraitError(f"{self.name} must be a list of metrics, not {value!r:.60}")
        return list(islice(value, _MOST_ITEMS))


def _checked_name(name: Any, trait: str, wanted: str) -> str:
    if not isinstance(name, str) or not name.strip() or len(name) > MAX_NAME_CHARS:
        raise traitlets.TraitError(f"{trait} takes {wanted}, not {name!r:.60}")
    return well_formed(str(name))


def _at_most(items: Sequence[Any], most: int, what: str) -> None:
    if len(items) > most:
        raise traitlets.TraitError(what.format(most=most))


class Controls(anywidget.AnyWidget):
    smoothing = traitlets.Float(0.0, min=0.0, max=0.999, help="The weight of the past in the mean").tag(
        sync=True
    )
    # `Any` would let None past the check.
    x_axis: Any = traitlets.TraitType("step", help="step, epoch, elapsed, wall, samples, or a metric").tag(
        sync=True
    )
    log_y = traitlets.Bool(False).tag(sync=True)
    metrics = traitlets.List(traitlets.Unicode(), help="What the Metrics tab plots").tag(sync=True)
    ranks = traitlets.List(traitlets.CInt(min=0), help="The ranks that get curves of their own").tag(
        sync=True
    )
    window = traitlets.Any(None, help="The inclusive (first, last) steps in view; None is all").tag(sync=True)
    follow = traitlets.Bool(True, help="Whether the view grows with the run").tag(sync=True)

    headline = _AnyList(help="The metrics in the header").tag(sync=True)
    panels = _AnyList(help="The Overview's plots").tag(sync=True)

    group_by = traitlets.List(traitlets.Unicode(), help="The settings by which runs are grouped").tag(
        sync=True
    )
    _opened = traitlets.Unicode().tag(sync=True)
    _unticked = traitlets.List(traitlets.Unicode()).tag(sync=True)
    _filtered_out = traitlets.List(traitlets.Unicode()).tag(sync=True)
    _left_out = traitlets.List(traitlets.Unicode()).tag(sync=True)
    _leaderboard = traitlets.Dict().tag(sync=True)

    _media = traitlets.Dict().tag(sync=True)
    _tab = traitlets.Unicode().tag(sync=True)
    _step = traitlets.Int(None, allow_none=True).tag(sync=True)
    _heat_metric = traitlets.Unicode(None, allow_none=True).tag(sync=True)
    _layer = traitlets.Any(None).tag(sync=True)
    _layer_figure = traitlets.Unicode(None, allow_none=True).tag(sync=True)
    _layer_colours = traitlets.Unicode("change").tag(sync=True)
    _ignore_outliers = traitlets.Bool(False).tag(sync=True)
    _superseded = traitlets.Bool(False).tag(sync=True)
    _no_plots = traitlets.Bool(False).tag(sync=True)
    _linked = traitlets.Unicode().tag(sync=True)

    def _choices(self) -> dict[str, Any]:
        return {choice: getattr(self, trait) for choice, trait in TRAITS.items()}

    def _steps_so_far(self) -> tuple[int, int]:
        raise NotImplementedError

    @traitlets.validate("smoothing")
    def _check_smoothing(self, proposal: Any) -> Any:
        if math.isnan(proposal.value):
            raise traitlets.TraitError("smoothing must be from 0 to 0.999, not NaN")
        return proposal.value

    @traitlets.validate("x_axis")
    def _check_x_axis(self, proposal: Any) -> str:
        return _checked_name(proposal.value, "x_axis", f"{', '.join(USUAL_AXES)} or a metric's name")

    @traitlets.validate("headline")
    def _check_headline(self, proposal: Any) -> list[str]:
        names = dict.fromkeys(_checked_name(name, "headline", "metrics' names") for name in proposal.value)
        _at_most(list(names), MOST_IN_HEADLINE, "headline has room for {most} metrics")
        return list(names)

    @traitlets.validate("panels")
    def _check_panels(self, proposal: Any) -> list[str | list[str]]:
        def checked(panel: Any) -> str | list[str]:
            wanted = "a metric, a pattern or a list of them for each plot"
            if not isinstance(panel, list | tuple) or not panel:
                return _checked_name(panel, "panels", wanted)
            _at_most(panel, MOST_CURVES, "One of panels has room for {most} metrics")
            return [_checked_name(name, "panels", wanted) for name in panel]

        _at_most(proposal.value, MOST_PANELS, "panels has room for {most} plots")
        return list(map(checked, proposal.value))

    @traitlets.validate("window")
    def _check_window(self, proposal: Any) -> tuple[int, int] | None:
        if proposal.value is None:
            return None
        try:
            first, last = proposal.value
            if -MAX_STEP <= first <= last <= MAX_STEP:
                return math.floor(first), math.ceil(last)
        except (TypeError, ValueError):
            pass
        raise traitlets.TraitError(f"window must be None or steps (first, last), not {proposal.value!r:.60}")

    @traitlets.observe("metrics")
    def _choosing_metrics_brings_plots_back(self, change: Any) -> None:
        if self.metrics:
            self._no_plots = False

    @traitlets.observe("window")
    def _zooming_pauses_following(self, change: Any) -> None:
        self.follow = self.window is None

    @traitlets.observe("follow")
    def _following_shows_all(self, change: Any) -> None:
        if self.follow:
            self.window = self._step = None
        elif self.window is None:
            self.window = self._steps_so_far()
