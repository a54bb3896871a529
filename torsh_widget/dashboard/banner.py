"""What the banner says of all the runs on show."""

import re
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

from .. import wording
from ..analysis.finding import SEVERITIES
from ..run.all_clear import all_clear, is_clear
from ..run.condition import link_trouble
from ..run.notices import Notice, in_order, kind_in_words, notices
from ..run.state import RunState
from . import standings
from .links import link_to
from .outages import Outage, outages, untold
from .scene import RunView, Scene

_MOST_NAMED = 4  # in one line
_MOST_LINES = 12
_MANY = 3  # runs, whose similar notices share a line
_FIGURE = re.compile(r"-?\d+([.,]\d+)*(e[-+]?\d+)?( (ms|s|min|h)\b)?")

Words = list[tuple[str, str]]  # pieces of a text, each with the key of the run that it opens, or ""


def banner(scene: Scene) -> list[dict[str, Any]]:
    """A link's trouble, then each run's first notice, the gravest first, then their second ones."""
    told = _notices(scene) | _of_unopened(scene)
    if not scene.is_of_several:
        return _of_one(scene, told)
    down = outages(scene.listing, [view.state for view in scene.views_as_given])
    links = [_line(scene, _notice_of(outage, told), outage.keys) for outage in down]
    of_list = _beyond(down, scene.listing.notices)
    links += [_line(scene, notice) for notice in of_list if notice.is_alarm]
    told = {key: _own(scene, key, down, own) for key, own in told.items()}
    gravest_first = sorted(told, key=lambda key: -max(map(_gravity, told[key]), default=0))
    alike = _by_notice([notice for notice in of_list if not notice.is_alarm], told, gravest_first)
    likewise = _take_similar(scene, alike)
    shown = in_order(alike)

    lines = [_line(scene, one, alike[one], likewise=likewise.get(one, ())) for one in shown[:_MOST_LINES]]
    if rest := len(shown[_MOST_LINES:]):
        lines.append(
            _line(scene, Notice("info", f"{wording.count(rest, 'more notice')}: open a run for its own."))
        )
    if (clear := all_clear_of(scene)) is not None:
        # Remarks on single runs would hide what is said of all.
        alarms = sum(notice.is_alarm or not alike[notice] for notice in shown[:_MOST_LINES])
        lines.insert(alarms, _line(scene, clear, is_all_clear=True))
    alarms_of = {key: alarm for key in gravest_first if (alarm := _gravest_alarm(told[key]))}
    if len(set(alarms_of.values())) > 1:
        lines.insert(0, _in_trouble(scene, alarms_of))
    return links + lines


def _of_one(scene: Scene, told: Mapping[str, Sequence[Notice]]) -> list[dict[str, Any]]:
    view, clear = scene.views[0], all_clear_of(scene)
    down = [Outage(text, [view.key])] if (text := link_trouble(view.state)) else []
    alike = _by_notice(_beyond(down, scene.listing.notices), told, list(told))
    shown = in_order([*alike, *filter(None, [clear])])
    return [_line(scene, notice, alike.get(notice, []), notice is clear) for notice in shown]


def _by_notice(
    of_list: Sequence[Notice], told: Mapping[str, Sequence[Notice]], keys: Sequence[str]
) -> dict[Notice, list[str]]:
    alike: dict[Notice, list[str]] = {notice: [] for notice in of_list}
    for row in zip_longest(*([(key, notice) for notice in told[key]] for key in keys)):
        for key, notice in filter(None, row):
            alike.setdefault(notice, []).append(key)
    return alike


def _take_similar(scene: Scene, alike: dict[Notice, list[str]]) -> dict[Notice, list[str]]:
    """Of many runs' notices that differ only in figures, the first stays. It is given with the other runs."""
    forms: dict[tuple[str, bool, str], list[Notice]] = {}
    for notice, keys in alike.items():
        if keys:
            in_path = rf"(?<!\w){re.escape(scene.names[keys[0]])}(?=[/.]\w)"
            form = _FIGURE.sub("0", re.sub(in_path, "", notice.text))
            forms.setdefault((notice.level, notice.is_past, form), []).append(notice)
    likewise = {}
    for first, *others in forms.values():
        keys = [key for notice in others for key in alike[notice]]
        # Two such notices of one run are two pieces of news.
        if keys and _MANY <= len({*alike[first], *keys}) == len(alike[first]) + len(keys):
            likewise[first] = keys
            for notice in others:
                del alike[notice]
    return likewise


def _notice_of(outage: Outage, told: Mapping[str, Sequence[Notice]]) -> Notice:
    """A lone run's own notice also says how old its news is."""
    own = told.get(outage.keys[0], ()) if len(outage.keys) == 1 else ()
    return next((notice for notice in own if outage.text in notice.text), Notice("warning", outage.text))


def _own(scene: Scene, key: str, down: Sequence[Outage], told: Sequence[Notice]) -> list[Notice]:
    """A run's notices, less those of its link."""
    view = scene.view_of(key)
    link = link_trouble(view.state) if view else ""
    return _beyond(down, [notice for notice in told if not (link and link in notice.text)])


def _beyond(down: Sequence[Outage], told: Sequence[Notice]) -> list[Notice]:
    left = (one if one.found or not down else one._replace(text=untold(one.text, down)) for one in told)
    return [notice for notice in left if notice.text]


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
        kind = kind_in_words(alarm.found.finding) if alarm.found else other
        kinds.setdefault(standings.named_for(rows[key], kind), []).append(key)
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
    scene: Scene,
    notice: Notice,
    keys: Sequence[str] = (),
    is_all_clear: bool = False,
    likewise: Sequence[str] = (),
) -> dict[str, Any]:
    view: RunView | None = scene.view_of(keys[0]) if keys else None
    line = {"level": notice.level, "text": notice.text}
    if keys and scene.is_of_several:
        words = [*_named(scene, keys), (f": {notice.text}", "")]
        if likewise:
            words += [(" Likewise, with other figures: ", ""), *_named(scene, likewise), (".", "")]
        line = _worded(notice.level, words)
    link = link_to(scene, view, notice.found) if view and notice.found else None
    brief = {"brief": notice.brief} if notice.brief else {}
    return line | brief | {"is_all_clear": is_all_clear, "link": link}
