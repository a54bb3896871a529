"""What the banner says of all the runs on show."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

from .. import wording
from ..analysis.finding import SEVERITIES
from ..run.all_clear import all_clear, is_clear
from ..run.notices import Notice, in_order, kind_in_words, notices
from ..run.state import RunState
from . import standings
from .links import link_to
from .scene import RunView, Scene

_MOST_NAMED = 4  # in one line
_MOST_LINES = 12

Words = list[tuple[str, str]]  # pieces of a text, each with the key of the run that it opens, or ""


def banner(scene: Scene) -> list[dict[str, Any]]:
    """Each run's first notice, the gravest first, then their second ones. With several, each is named."""
    told = _notices(scene) | _of_unopened(scene)
    gravest_first = sorted(told, key=lambda key: -max(map(_gravity, told[key]), default=0))
    alike: dict[Notice, list[str]] = {notice: [] for notice in scene.listing.notices}
    for row in zip_longest(*([(key, notice) for notice in told[key]] for key in gravest_first)):
        for key, notice in filter(None, row):  # a relay's outage, say, is told once
            alike.setdefault(notice, []).append(key)
    shown = in_order(alike)
    if not scene.is_of_several:
        clear = all_clear_of(scene)
        shown = in_order([*shown, *filter(None, [clear])])
        return [_line(scene, notice, alike.get(notice, []), notice is clear) for notice in shown]

    lines = [_line(scene, notice, alike[notice]) for notice in shown[:_MOST_LINES]]
    if untold := len(shown[_MOST_LINES:]):
        lines.append(
            _line(scene, Notice("info", f"{wording.count(untold, 'more notice')}: open a run for its own."))
        )
    if (clear := all_clear_of(scene)) is not None:
        # Remarks on single runs would hide what is said of all.
        alarms = sum(notice.is_alarm or not alike[notice] for notice in shown[:_MOST_LINES])
        lines.insert(alarms, _line(scene, clear, is_all_clear=True))
    alarms_of = {key: alarm for key in gravest_first if (alarm := _gravest_alarm(told[key]))}
    if len(set(alarms_of.values())) > 1:
        lines.insert(0, _in_trouble(scene, alarms_of))
    return lines


def all_clear_of(scene: Scene) -> Notice | None:
    """For those of the runs that have no trouble. One that is not open is not vouched for."""
    if not scene.with_findings:
        return None
    clear = {view.label: view.state for view in scene.views if _is_clear(view.state)}
    return all_clear(clear, of=len(scene.names) + scene.listing.unread) if clear else None


def _is_clear(state: RunState) -> bool:
    return state.once("is clear", lambda: is_clear(state, notices(state, with_findings=True)))


def _notices(scene: Scene) -> dict[str, list[Notice]]:
    return {view.key: notices(view.state, with_findings=scene.with_findings) for view in scene.views}


def _of_unopened(scene: Scene) -> dict[str, list[Notice]]:
    return {
        row.key: [Notice("warning" if row.verdict_severity == "warning" else "error", trouble[1])]
        for row in scene.listing.rows
        if scene.view_of(row.key) is None and (trouble := standings.trouble(row))
    }


def _gravity(notice: Notice) -> int:
    return 0 if notice.level == "calm" else SEVERITIES.index(notice.level)


def _gravest_alarm(told: Sequence[Notice]) -> Notice | None:
    return max((notice for notice in told if notice.is_alarm), key=_gravity, default=None)


def _in_trouble(scene: Scene, alarms: Mapping[str, Notice]) -> dict[str, Any]:
    rows = {row.key: row for row in scene.rows}
    kinds: dict[str, list[str]] = {}
    for key, alarm in alarms.items():
        other = (standings.trouble(rows[key]) or ("a warning",))[0]
        kinds.setdefault(kind_in_words(alarm.found.finding) if alarm.found else other, []).append(key)
    words = [(f"{len(alarms):,} of {len(rows):,} runs have trouble.", "")]
    for kind, keys in kinds.items():
        words += [(f" {kind[0].upper()}{kind[1:]}: ", ""), *_named(scene, keys), (".", "")]
    return _worded(max(alarms.values(), key=_gravity).level, words)


def _named(scene: Scene, keys: Sequence[str]) -> Words:
    words = [word for key in keys[:_MOST_NAMED] for word in ((", ", ""), (f"“{scene.names[key]}”", key))]
    others = len(keys[_MOST_NAMED:])
    return words[1:] + ([(f" and {others:,} more", "")] if others else [])


def _worded(level: str, words: Words) -> dict[str, Any]:
    return {"level": level, "text": "".join(text for text, _ in words), "words": words, "link": None}


def _line(
    scene: Scene, notice: Notice, keys: Sequence[str] = (), is_all_clear: bool = False
) -> dict[str, Any]:
    view: RunView | None = scene.view_of(keys[0]) if keys else None
    line = {"level": notice.level, "text": notice.text}
    if keys and scene.is_of_several:
        line = _worded(notice.level, [*_named(scene, keys), (f": {notice.text}", "")])
    link = link_to(scene, view, notice.found) if view and notice.found else None
    return line | {"is_all_clear": is_all_clear, "link": link}
