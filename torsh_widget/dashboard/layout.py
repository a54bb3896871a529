"""The tabs and their panels. No other module, script or style names a tab."""

from functools import partial

from .. import metric_names as names
from ..analysis.finding import OF_THE_LOSS, STOPS, Kind
from .panels import events, layer_cells, layers, learning, media, speed
from .panels.catalogue import catalogue
from .panels.comparison import comparison
from .panels.details import details
from .panels.heat import heat_map
from .panels.hot_lines import hot_lines, own_lines
from .panels.layer_choice import sampled_view
from .panels.overview import all_plots_of_metrics, overview, overview_plots
from .panels.phases import phases
from .panels.rank_table import rank_table
from .panels.system import system_panel
from .panels.time_spent import time_spent
from .scene import Panel, Tab

_UNEVEN: tuple[Kind, ...] = ("straggler", "imbalance", "stage_imbalance")

TABS = {
    "Overview": Tab(
        {
            "time_spent": Panel("time_bar", time_spent, first_run_only=True),
            "loss": Panel("lines", learning.loss, shows=OF_THE_LOSS),
            "throughput": Panel("lines", speed.throughput, shows=("slowdown", "pauses")),
            "own_time": Panel("heat", partial(heat_map, choosable=False), first_run_only=True),
            "step_time": Panel("lines", speed.step_time),
            "phases": Panel("bars", phases, first_run_only=True, shows=("input_bound",)),
            "overview": Panel("data", overview),
        },
        picked_plots=overview_plots,
        opens_for="step",
    ),
    "Ranks": Tab(
        {
            "rank_table": Panel("table", rank_table, first_run_only=True, shows=(*_UNEVEN, *STOPS)),
            "heat": Panel("heat", partial(heat_map, choosable=True), first_run_only=True),
            "hot_lines": Panel("hot_lines", hot_lines, first_run_only=True),
            "communication": Panel("lines", speed.communication, first_run_only=True),
            "balance": Panel("lines", speed.balance, shows=_UNEVEN),
            "norms": Panel("lines", learning.norms, shows=("gradient_outlier", "desync")),
        },
        is_offered=lambda scene: scene.has_several_ranks,
        arrangement="thirds",
        opens_for="rank",
    ),
    "Layers": Tab(
        {
            "layer_map": Panel("layer_map", layers.layer_map, shows=("untrained_parameters",)),
            **layer_cells.PARTS,
            **{name: Panel("layer_lines", partial(layers.layer_curves, name)) for name in layers.TITLES},
        },
        is_offered=lambda scene: not scene.is_of_sweep and sampled_view(scene) is not None,
        arrangement="map",
    ),
    "Metrics": Tab(
        {"catalogue": Panel("catalogue", catalogue)}, arrangement="sidebar", picked_plots=all_plots_of_metrics
    ),
    "Media": Tab(
        {media.KEY: Panel("media", media.media)},
        is_offered=media.has_media,
        arrangement="gallery",
        has_plot_controls=False,
    ),
    "System": Tab(
        {
            "cpu": system_panel(names.CPU_PERCENT, "CPU", "% of a core", always=True),
            "memory": system_panel(names.MEMORY, "Memory", "MB", always=True)._replace(
                shows=("memory_growth",)
            ),
            "loader_memory": system_panel(names.LOADER_MEMORY, "DataLoader workers' memory", "MB"),
            "memory_left": system_panel(names.MEMORY_LEFT, "Memory left", "GB")._replace(
                shows=("running_out",)
            ),
            "disk_left": system_panel(names.DISK_LEFT, "Disk left", "GB"),
            "gpu": system_panel(names.GPU_PERCENT, "GPU use", "%"),
            "gpu_memory": system_panel(names.GPU_MEMORY, "GPU memory", "MB"),
            "gpu_temperature": system_panel(names.GPU_TEMPERATURE, "GPU temperature", "°C"),
            "gpu_power": system_panel(names.GPU_POWER, "GPU power", "W"),
            "gpu_clock": system_panel(names.GPU_CLOCK, "GPU clock", "MHz"),
            "gpu_throttling": system_panel(names.GPU_THROTTLING, "GPU throttling", "1 while held back"),
            "own_lines": Panel("hot_lines", own_lines, first_run_only=True),
        },
        has_plot_controls=False,
    ),
    "Events": Tab(
        {events.KEY: Panel("events", events.events, shows=(*STOPS, "memory_growth", "running_out"))},
        has_plot_controls=False,
    ),
    "Details": Tab({"details": Panel("details", details)}, has_plot_controls=False),
    # This tab is the way out of a mistyped name, so it opens while the run is awaited.
    "Runs": Tab(
        {"comparison": Panel("comparison", comparison)},
        has_plot_controls=False,
        opens_while_waiting=True,
        leads_sweep=True,
    ),
}
