"""Every rank's condition, one row each."""

from dataclasses import replace

from ...run.condition import condition
from ...run.covered_steps import Covered
from ...run.rank_rows import COLUMNS, RankRow, rank_rows
from ..scene import Content, Scene
from .rank_choice import named_ranks, steps_note, steps_shown
from .rank_styles import rank_colours

_OFTEN_SLOWEST = 0.25  # far beyond chance among the many ranks whose table is ordered
_NAN, _SLOWEST, _STAGE = map(COLUMNS.index, ("NaN", "slowest", "stage"))


def rank_table(scene: Scene) -> Content:
    steps, named = steps_shown(scene), named_ranks(scene)
    state = scene.views[0].state
    is_stale = scene.is_report or condition(state).word in ("disconnected", "snapshot")
    rows = rank_rows(scene.history, replace(scene.live, is_cut_off=is_stale), steps, state.thresholds)
    has_stages = any(row.cells[_STAGE][0] is not None for row in rows)
    shown = slice(None if has_stages else _STAGE)
    data = {
        "columns": COLUMNS[shown],
        "hints": _hints(steps, is_stale, has_stages),
        "rows": [
            row._asdict() | {"cells": row.cells[shown], "concern": _concern(row, named)} for row in rows
        ],
        "named": named,
        "colours": rank_colours(scene),
    }
    notes = steps_note(scene, steps), _how_many(scene, steps, len(rows))
    return Content("Ranks", note="; ".join(filter(None, notes)), data=data)


def _how_many(scene: Scene, steps: Covered, rows: int) -> str:
    world = scene.live.world
    return f"{rows:,} of {world:,} ranks have reported" if steps.is_newest and rows < world else ""


def _concern(row: RankRow, named: list[int]) -> int:
    """Orders a long table. It ignores small differences, so that rows stay where they are."""
    signs = [
        *(row.rank == rank for rank in named),
        row.status in ("failed", "lost"),
        row.status == "stalled",
        row.cells[_NAN][0] is not None,
        float(row.cells[_SLOWEST][0] or 0) >= _OFTEN_SLOWEST,
    ]
    # The lesser signs still tell ranks apart when a crash has taken all of them down.
    return sum(sign << place for place, sign in enumerate(reversed(signs)))


def _hints(steps: Covered, is_stale: bool, has_stages: bool) -> dict[str, str]:
    over = "at this step" if steps.first == steps.last else "over these steps"
    newest = "when last seen" if is_stale else "now"
    when = newest if steps.is_newest else f"at step {steps.last:,}"
    return {
        "host": "The worker's node_id, or else its host",
        "state": f"Its state {when}",
        "NaN": f"What was NaN or infinite {over}, and how often",
        "last step": f"Its newest logged step {when}",
        "age": f"Time without progress, {when}",
        "own time": f"Its step less its wait for others: the mean {over}",
        "wait": f"Its wait for others: the mean {over}",
        "slowest": f"How much it held up {'its stage' if has_stages else 'the others'} {over}, "
        "with each step weighed by the time lost",
        "memory": f"The process's memory {when}, as its last heartbeat had it",
        "stage": "Its stage of the pipeline. Ranks are compared within their stage",
    }
