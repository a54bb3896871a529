"""Watch distributed training live from one notebook cell.

The names in ``__all__`` are the public API. The modules behind them are private.
"""

from importlib import import_module

from . import exit_calls

TYPE_CHECKING = False  # every process under `torsh-widget run` may import this, and `typing` is slow

if TYPE_CHECKING:
    from .analysis.finding import Finding
    from .analysis.thresholds import Thresholds
    from .errors import FormatError, KeyRefusedError, RunNotFoundError, TorshWidgetError, TorshWidgetWarning
    from .integrations.watch import watch
    from .records import (
        DistributedStats,
        DistributedTrainingProgress,
        NodeMetricsUpdate,
        NodeTrainingStats,
        TrainingMetrics,
    )
    from .run.catalogue import runs
    from .run.opening import attach, load
    from .run.run import Run
    from .run.sweep.table import compare
    from .widget.monitor import Monitor
    from .worker.media.histogram import Histogram
    from .worker.media.image import Image
    from .worker.media.table import Table
    from .worker.media.text import Text
    from .worker.publisher import Publisher

__all__ = [
    "DistributedStats",
    "DistributedTrainingProgress",
    "Finding",
    "FormatError",
    "Histogram",
    "Image",
    "KeyRefusedError",
    "Monitor",
    "NodeMetricsUpdate",
    "NodeTrainingStats",
    "Publisher",
    "Run",
    "RunNotFoundError",
    "Table",
    "Text",
    "Thresholds",
    "TorshWidgetError",
    "TorshWidgetWarning",
    "TrainingMetrics",
    "attach",
    "compare",
    "load",
    "runs",
    "watch",
]

# Exports load on first use, so that a training process never imports pandas or Bokeh.
_EXPORTS = {
    ".analysis.finding": ("Finding",),
    ".analysis.thresholds": ("Thresholds",),
    ".run.catalogue": ("runs",),
    ".run.opening": ("attach", "load"),
    ".errors": (
        "FormatError",
        "KeyRefusedError",
        "RunNotFoundError",
        "TorshWidgetError",
        "TorshWidgetWarning",
    ),
    ".integrations.watch": ("watch",),
    ".records": (
        "DistributedStats",
        "DistributedTrainingProgress",
        "NodeMetricsUpdate",
        "NodeTrainingStats",
        "TrainingMetrics",
    ),
    ".run.run": ("Run",),
    ".run.sweep.table": ("compare",),
    ".widget.monitor": ("Monitor",),
    ".worker.media.histogram": ("Histogram",),
    ".worker.media.image": ("Image",),
    ".worker.media.table": ("Table",),
    ".worker.media.text": ("Text",),
    ".worker.publisher": ("Publisher",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _EXPORTS.items():
            if name in names:
                globals()[name] = getattr(import_module(module, __name__), name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


exit_calls.make_exits_visible()
