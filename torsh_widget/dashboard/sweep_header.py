"""The header of several runs, which speaks for all of them."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from .. import wording
from ..run.sweep.row import RunRow
from . import standings
from .scene import Scene

_MOST_FIGURES = 5  # the best run's name takes the room of two
_LONGEST_NAMES = 20
_LONGEST_SETTING = 12


def sweep_header(scene: Scene) -> dict[str, Any]:
    rows, listing = scene.rows, scene.listing
    names = ", ".join(row.name for row in rows)
    statuses = {row.status for row in rows}
    status = "running" if any(row.is_live for row in rows) else "finished"
    if status == "running":
        word = next((one for one in ("running", "stalled") if one in statuses), "waiting")
    else:
        word = "finished" if statuses == {"finished"} else "ended"
    return {
        "name": listing.sweep or (names if len(names) <= _LONGEST_NAMES else "Comparison"),
        "status": status,
        "condition": word,
        "tally": standings.tally(rows),
        "position": [standings.tally(rows)],
        "timing": _drawn(scene),
        **_figures(scene),
    }


def _drawn(scene: Scene) -> str:
    drawn, listed = len(scene.views), len(scene.rows)
    if scene.listing.unread:
        return f"reading {wording.count(scene.listing.unread, 'more run')}…"
    if scene.listing.opening:
        return f"opening {wording.count(scene.listing.opening, 'more run')}…"
    return f"curves of {drawn:,} of {listed:,}" if drawn < listed else ""


def _figures(scene: Scene) -> dict[str, Any]:
    """The best run, its result, and its value of each other metric that was asked for."""
    if (best := standings.best(scene.rows, scene.choices.headline)) is None:
        return {"figures": [("best run", "–")]}
    row, caveat = best.row, standings.caveat(best.row)
    label = (
        "best run so far" if scene.listing.unread or any(one.is_live for one in scene.rows) else "best run"
    )
    figures = [(f"{label} ({caveat})" if caveat else label, row.name), (f"its {best.label}", best.value)]
    for metric in scene.choices.headline:
        if metric != best.metric and metric in row.last:
            figures.append((f"its last {metric}", wording.number(row.last[metric])))
    figures += [(name, str(row.config[name])) for name in _varied(scene.rows, row)]
    return {"figures": figures[:_MOST_FIGURES], "figure_runs": [row.key]}


def _varied(rows: Sequence[RunRow], best: RunRow) -> Iterator[str]:
    """The best run's settings in which others differ."""
    short = (name for name, value in best.config.items() if len(str(value)) <= _LONGEST_SETTING)
    varied = (
        name
        for name in short
        if any(row.config.get(name, best.config[name]) != best.config[name] for row in rows)
    )
    return islice(varied, _MOST_FIGURES)
