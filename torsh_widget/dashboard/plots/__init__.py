"""The Bokeh figures that panels fill. They are serialised once; the page sets their named parts."""

from functools import cache
from typing import Any

from bokeh.embed import json_item

from .heat import heat_figure
from .layers import layer_figure
from .lines import line_figure
from .results import result_figure


@cache
def serialised() -> dict[str, Any]:
    figures = {
        "lines": line_figure(log=False),
        "log_lines": line_figure(log=True),
        "heat": heat_figure(),
        "layer_map": layer_figure(),
        "results": result_figure(),
    }
    return {name: json_item(figure) for name, figure in figures.items()}
