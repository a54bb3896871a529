"""The Monitor's controls as traits, kept equal to the page's in both directions."""

import math
from typing import Any, get_args

import anywidget
import traitlets

from ..dashboard.choices import Choices, XAxis
from ..protocol.limits import MAX_STEP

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


class Controls(anywidget.AnyWidget):
    smoothing = traitlets.Float(0.0, min=0.0, max=0.999, help="The weight of the past in the mean").tag(
        sync=True
    )
    x_axis = traitlets.Enum(get_args(XAxis), "step").tag(sync=True)
    log_y = traitlets.Bool(False).tag(sync=True)
    metrics = traitlets.List(traitlets.Unicode(), help="What the Metrics tab plots").tag(sync=True)
    ranks = traitlets.List(traitlets.CInt(min=0), help="The ranks that get curves of their own").tag(
        sync=True
    )
    window = traitlets.Any(None, help="The inclusive (first, last) steps in view; None is all").tag(sync=True)
    follow = traitlets.Bool(True, help="Whether the view grows with the run").tag(sync=True)

    headline = traitlets.List(traitlets.Unicode(), help="The metrics in the header").tag(sync=True)
    panels = traitlets.List(help="The Overview's plots").tag(sync=True)

    group_by = traitlets.List(traitlets.Unicode(), help="The settings by which runs are grouped").tag(
        sync=True
    )
    _opened = traitlets.Unicode().tag(sync=True)
    _unticked = traitlets.List(traitlets.Unicode()).tag(sync=True)
    _left_out = traitlets.List(traitlets.Unicode()).tag(sync=True)
    _leaderboard = traitlets.Dict().tag(sync=True)

    _tab = traitlets.Unicode().tag(sync=True)
    _step = traitlets.Int(None, allow_none=True).tag(sync=True)
    _heat_metric = traitlets.Unicode(None, allow_none=True).tag(sync=True)
    _layer = traitlets.Any(None).tag(sync=True)
    _layer_figure = traitlets.Unicode(None, allow_none=True).tag(sync=True)
    _layer_colours = traitlets.Unicode("change").tag(sync=True)
    _ignore_outliers = traitlets.Bool(False).tag(sync=True)
    _superseded = traitlets.Bool(False).tag(sync=True)
    _no_plots = traitlets.Bool(False).tag(sync=True)

    def _choices(self) -> dict[str, Any]:
        return {choice: getattr(self, trait) for choice, trait in TRAITS.items()}

    def _steps_so_far(self) -> tuple[int, int]:
        raise NotImplementedError

    @traitlets.validate("smoothing")
    def _check_smoothing(self, proposal: Any) -> Any:
        if math.isnan(proposal.value):
            raise traitlets.TraitError("smoothing must be from 0 to 0.999, not NaN")
        return proposal.value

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
