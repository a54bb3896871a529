"""What does the model make? The names and runs that have media. `dashboard/media/` sends their items."""

import re

from ...history.media import count_media, media_names
from ...run.state import RunState
from .. import standings
from ..scene import Content, RunView, Scene

KEY = "media"
MOST_RUNS = 4
_NAMES_A_PAGE = {1: 6, 2: 4, 3: 2, 4: 2}  # by how many runs stand side by side
_KINDS = "image", "text", "table", "histogram"  # a hundred layers' histograms must not bury the samples


def kinds_by_name(state: RunState) -> dict[str, set[str]]:
    return state.once("media names", lambda: media_names(state.history))


def has_media(scene: Scene) -> bool:
    return any(count_media(view.history) and kinds_by_name(view.state) for view in scene.views)


def in_order(kinds: dict[str, set[str]]) -> list[str]:
    def place(name: str) -> tuple[int, str, str]:
        kind = next((at for at, kind in enumerate(_KINDS) if kind in kinds[name]), len(_KINDS))
        return kind, re.sub(r"\d+", lambda number: number[0].zfill(12), name), name

    return sorted(kinds, key=place)


def _likeliest_first(views: list[RunView], scene: Scene) -> list[RunView]:
    """Live runs come before the best: while a cell trains a sweep, the page cannot ask for them."""
    rows = standings.ranked(scene.rows, scene.choices.headline)
    places = {row.key: at for at, row in enumerate(rows)}
    if best := standings.best(rows, scene.choices.headline):
        places[best.row.key] = -1
    # Live runs keep their order, or their cards would swap as they overtake each other.
    live = [view for view in views if not view.state.liveness().has_ended]
    keys = {view.key for view in live}
    ended = [view for view in views if view.key not in keys]
    return live + sorted(ended, key=lambda view: places.get(view.key, len(rows)))


def media(scene: Scene) -> Content:
    views = [view for view in scene.views_as_given if kinds_by_name(view.state)]
    if len(views) > MOST_RUNS:
        views = _likeliest_first(views, scene)
    kinds: dict[str, set[str]] = {}
    for view in views:
        for name, own in kinds_by_name(view.state).items():
            kinds.setdefault(name, set()).update(own)
    data = {
        "names": in_order(kinds),
        "has_pictures": any("image" in own for own in kinds.values()),
        "runs": [{"key": view.key, "label": view.label, "colour": view.colour} for view in views],
        "most_runs": MOST_RUNS,
        "names_a_page": _NAMES_A_PAGE,
        "unopened": len(scene.names) - len(scene.views),
    }
    return Content("Media", data=data)
