"""At which lines does a rank spend its steps, and how long do its peers take there?"""

from collections import defaultdict
from pathlib import PureWindowsPath
from typing import Any

from ... import wording
from ...analysis.profile import Profile, parsed, peers_beside, roughly
from ...history.profile import Spent, sampled_span, whole_windows
from ...history.storage.profile_table import Place
from ...history.store import History
from ...protocol import profile as kinds
from ...run.covered_steps import Covered
from ..scene import Content, Scene
from .rank_choice import chosen_ranks, named_ranks, steps_shown
from .rank_styles import rank_colours

_MOST_RANKS = 16  # the page chooses among these, since a busy kernel or a report cannot answer
_MOST_LINES = 12
_FEWEST_SAMPLES = 3  # of a line
_ENOUGH_SAMPLES = 200
_WAIT = "waits for ranks"
_REMARKS = {
    kinds.IN_LOADER_WORKER: "in loader workers",
    kinds.AWAITING_LOADER_WORKERS: "waits for workers",
    kinds.MAY_AWAIT_DEVICE: "may wait for device",
    kinds.BETWEEN_STEPS: "between steps",
}

_Row = tuple[str, str]  # a line, and a remark on its time


def own_lines(scene: Scene) -> Content | None:
    """For a job that has no tab of ranks."""
    return None if scene.has_several_ranks else hot_lines(scene)


def hot_lines(scene: Scene) -> Content | None:
    history = scene.history
    sampled = sorted({stream.rank for stream in history.streams.values() if stream.profile})
    if not sampled:
        return None
    wanted = [
        *chosen_ranks(scene),
        *named_ranks(scene),
        *sampled[: _MOST_RANKS if len(sampled) <= _MOST_RANKS else 1],
    ]
    steps, colours = steps_shown(scene), rank_colours(scene)
    named = {finding.where for finding in scene.findings}
    tables = [
        _table(history, rank, steps, named) | {"colour": colours.get(rank)} for rank in dict.fromkeys(wanted)
    ]
    return Content("Hot lines", note="time a step", data=tables)


def _table(history: History, rank: int, shown: Covered, named: set[str | None]) -> dict[str, Any]:
    steps = (
        _newest(history, rank, shown)
        if shown.is_newest
        else whole_windows(history, rank, shown.first, shown.last)
    )
    if steps is None or not shown.counts_for(rank):
        return {"rank": rank, "note": "no samples of these steps", "has_peers": False, "rows": []}
    own, peers = (
        Profile.of(history, ranks, steps) for ranks in ([rank], peers_beside(history, [rank], steps[1]))
    )
    rows, usual = _rows(own), _rows(peers)
    order = sorted(rows, key=lambda row: (row[0] not in named or row[1] == _WAIT, -rows[row].milliseconds))
    samples = round(own.total(_is_of_the_thread).samples)
    return {
        "rank": rank,
        "note": f"{Covered(*steps).label}, {wording.count(samples, 'sample')}",
        "has_peers": bool(peers.steps),
        "rows": [
            {
                "where": where,
                "label": _short(where),
                "remark": remark,
                "is_named": where in named and remark != _WAIT,
                "times": [_time(one.get((where, remark))) for one in (rows, usual)],
            }
            for where, remark in order
            if rows[where, remark].samples >= _FEWEST_SAMPLES
        ][:_MOST_LINES],
    }


def _newest(history: History, rank: int, shown: Covered) -> tuple[int, int] | None:
    """The newest steps are not all in yet, and may be too few to have enough samples."""
    if (span := sampled_span(history, rank)) is None or shown.is_empty:
        return None
    began = max((step for step in history.restart_steps() if step <= shown.last), default=span[0])
    last = span[1]
    if (steps := whole_windows(history, rank, max(last - shown.last + shown.first, began), last)) is None:
        return None
    samples = max(Profile.of(history, [rank], steps).total(_is_of_the_thread).samples, 1.0)
    first = last + 1 - round((last + 1 - steps[0]) * max(_ENOUGH_SAMPLES / samples, 1.0))
    return whole_windows(history, rank, max(first, min(began, last)), last)


def _is_of_the_thread(place: Place) -> bool:
    return place.kind != kinds.IN_LOADER_WORKER


def _remark(place: Place) -> str:
    return (
        _WAIT if place.phase == "wait" and place.kind != kinds.BETWEEN_STEPS else _REMARKS.get(place.kind, "")
    )


def _rows(profile: Profile) -> dict[_Row, Spent]:
    rows: dict[_Row, Spent] = defaultdict(Spent)
    for place, spent in profile.spent.items():
        row = place.where, _remark(place)
        rows[row] = rows[row].plus(spent)
    return dict(rows)


def _time(spent: Spent | None) -> tuple[float, str]:
    return (0.0, "–") if spent is None else (spent.milliseconds, roughly(spent.milliseconds))


def _short(where: str) -> str:
    line = parsed(where)
    return where if line is None else f"{PureWindowsPath(line.path).name}:{line.number} in {line.function}"
