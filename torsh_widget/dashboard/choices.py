"""What the user picked. Each choice is a control in the page."""

from typing import Any, Literal

import msgspec


class Choices(msgspec.Struct, frozen=True):
    smoothing: float = 0.0
    x_axis: str = "step"  # one of `axis.USUAL_AXES`, or a metric
    log_y: bool = False
    metrics: tuple[str, ...] = ()
    no_plots: bool = False  # the last of the metrics was removed, so none does not mean the first few
    ranks: tuple[int, ...] = ()
    window: tuple[int, int] | None = None
    follow: bool = True
    tab: str = ""  # the first, until one is picked
    step: int | None = None  # the header and the rank panels show this moment
    heat_metric: str | None = None  # None is own time
    layer: tuple[int, str] | None = None  # a rank and a name. None is the one that a finding names
    layer_figure: str | None = None  # None is the one that suits the findings
    layer_colours: Literal["change", "value"] = "change"
    ignore_outliers: bool = False
    superseded: bool = False

    headline: tuple[str, ...] = ()  # the metrics in the header; none means the usual ones
    panels: tuple[str | tuple[str, ...], ...] = ()  # the Overview's plots; none means the usual ones
    linked: str = ""  # while zoomed, the panel that a finding's link has led to, chosen or not

    # Runs go by the keys of their rows.
    opened: str = ""  # of several runs, the one whose own panels are shown
    group_by: tuple[str, ...] = ()  # settings
    unticked: tuple[str, ...] = ()
    filtered_out: tuple[str, ...] = ()  # by the leaderboard's filter, which only the page can read
    left_out: tuple[str, ...] = ()  # the page does not draw these: unticked, filtered out, or too many
    media: dict[str, Any] = {}  # see `media/wishes.py`
    leaderboard: dict[str, Any] = {}  # its order, filter and columns, which only the page reads
