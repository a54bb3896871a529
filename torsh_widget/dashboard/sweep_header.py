"""The header of several runs, which speaks for all of them."""

from collections.abc import Sequence
from typing import Any

from .. import wording
from ..run.sweep.row import RunRow
from . import standings
from .scene import Scene
from .varied_settings import varied_settings

_MOST_FIGURES = 5  # the best run's name takes the room of two
_LONGEST_NAMES = 20
_GOING = "running", "stalled", "disconnected", "snapshot", "interrupted", "paused"  # by precedence
_UNKNOWN = {"out of contact": "out of contact", "unreadable": "incomplete", "incomplete": "incomplete"}


def sweep_header(scene: Scene) -> dict[str, Any]:
    rows, listing = scene.rows, scene.listing
    names = ", ".join(row.name for row in rows)
    status, word = "running" if any(row.is_live for row in rows) else "finished", _condition(rows)
    # The runs that are not listed yet may be training.
    if not any(row.goes_on for row in rows) and (listing.unread or listing.is_growing):
        status, word = "waiting", "loading" if listing.unread else "waiting"
    tally = standings.tally(rows)
    return {
        "name": listing.sweep or (names if len(names) <= _LONGEST_NAMES else "Comparison"),
        "status": status,
        "condition": word,
        "tally": tally,
        "position": [tally],
        "timing": _drawn(scene),
        **_figures(scene),
    }


def _condition(rows: Sequence[RunRow]) -> str:
    if going := {row.state for row in rows if row.goes_on}:
        return next((word for word in _GOING if word in going), "waiting")
    words = {row.state for row in rows}
    if words <= {"finished", "done"}:
        return "ended" if any(row.has_diverged for row in rows) else "finished"
    if len(words) == 1:
        return words.pop()
    # It is not known whether such a run has ended.
    return next((badge for word, badge in _UNKNOWN.items() if word in words), "ended")


def _drawn(scene: Scene) -> str:
    drawn, listed = len(scene.views), len(scene.rows)
    if scene.listing.unread:
        return f"reading {wording.count(scene.listing.unread, 'more run')}…"
    if scene.listing.opening:
        return f"opening {wording.count(scene.listing.opening, 'more run')}…"
    if drawn < listed:
        return f"curves of {drawn:,} of {listed:,}"
    is_between_runs = scene.listing.is_growing and not any(row.goes_on for row in scene.rows)
    return "the running cell may start more" if is_between_runs else ""


def _figures(scene: Scene) -> dict[str, Any]:
    """The best run, its result, and its value of each other metric that was asked for."""
    if (best := standings.best(scene.rows, scene.choices.headline)) is None:
        return {"figures": [("best run", "–")]}
    row, caveat = best.row, standings.caveat(best.row)
    label = (
        "best run so far" if scene.listing.unread or any(one.goes_on for one in scene.rows) else "best run"
    )
    label = f"only run with {best.metric}" if best.is_alone else label
    figures = [(f"{label} ({caveat})" if caveat else label, row.name), (f"its {best.label}", best.value)]
    for metric in scene.choices.headline:
        if metric != best.metric and type(row.summary.get(metric)) in (int, float):
            figures.append((f"its {metric}", wording.number(row.summary[metric])))
        elif metric != best.metric and metric in row.last:
            figures.append((f"its last {metric}", wording.number(row.last[metric])))
    varied = varied_settings(scene.rows, row)
    figures += [(name, wording.settings([row.config[name]])[0]) for name in varied]
    if len(figures) > _MOST_FIGURES:
        rest = figures[_MOST_FIGURES - 1 :]
        figures[_MOST_FIGURES - 1 :] = [(", ".join(name for name, _ in rest), f"{len(rest):,} more")]
    return {"figures": figures, "figure_runs": [row.key]}
