"""What made a run, and what its user made of it. Of several runs, how that differs."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ... import wording
from ...run.state import RunState
from ..scene import Content, RunView, Scene
from .side_by_side import Path, Row, Value, flattened, table

_CHANGES = "uncommitted changes"
_ROOM_FOR_DIFFS = 4 << 20  # characters, of all runs or attempts
_MOST_ATTEMPTS = 100
_HUNK = re.compile(r"^@@.*\n((?:[-+ \\].*\n?|\n)*)", re.MULTILINE)
_FLOAT = re.compile(r"-?\d+\.\d+(e[-+]\d+)?")
_MARK = re.compile(r"^…[^,\n]*", re.MULTILINE)  # see `worker/about/diff.py`

Info = Mapping[str, Any]


def details(scene: Scene) -> Content:
    runs = scene.views_as_given
    of_logs = scene.is_of_several and any(run.state.report.route == "log" for run in runs)
    settings = [run.state.once(("settings", of_logs), partial(_settings, run.state, of_logs)) for run in runs]
    summary = table([_summary(run.state) for run in runs], only_differing=False)
    data = {
        "settings": table(settings, only_differing=scene.is_of_several)._asdict(),
        "summary": summary._replace(rows=list(map(_rounded, summary.rows)))._asdict(),
    }
    note = "may be incomplete until the history is in" if scene.lacks_past else ""
    if scene.is_of_several:
        return Content("What differs", note, data=data | _of_several(scene, runs))
    return Content("Details", note, data=data | _of_one(scene, runs[0]))


def _settings(state: RunState, of_logs: bool) -> dict[Path, Value]:
    return flattened(state.config, of_logs=of_logs)


def _summary(state: RunState) -> dict[Path, Value]:
    if state.report.route != "log":
        return flattened(state.summary)
    return flattened({name: _as_logged(value) for name, value in state.summary.items()})


def _rounded(row: Row) -> Row:
    """Results are computed, so most of their digits say nothing. Different ones still differ."""
    if not all(map(_FLOAT.fullmatch, row.texts)):
        return row
    texts = wording.settings([float(text) for text in row.texts])
    return row._replace(texts=texts) if len(set(texts)) == len(texts) else row


def _as_logged(value: Any) -> Any:
    """TensorBoard keeps 32 bits, so that 0.6 comes back as 0.6000000238418579."""
    if isinstance(value, float) and abs(value) < 1 << 24 and float(np.float32(value)) == value:
        return float(str(np.float32(value)))
    return value


def _of_one(scene: Scene, run: RunView) -> dict[str, Any]:
    state, every = run.state, run.state.info_by_attempt()
    numbers = sorted(every)
    attempts = []
    for number, earlier in list(zip(numbers, [None, *numbers], strict=False))[-_MOST_ATTEMPTS:]:
        now, before = _described(every[number]), {} if earlier is None else _described(every[earlier])
        rows = [(name, text, bool(before) and before.get(name) != text) for name, text in now.items()]
        if before and every[number].get("git_diff") != every[earlier or 0].get("git_diff"):
            rows = [(name, text, differs or name == _CHANGES) for name, text, differs in rows]
        attempts.append({"number": number, "rows": rows})
    infos = [every[number] for number in numbers[-_MOST_ATTEMPTS:]]
    return {
        "key": run.key,
        "tags": state.tags,
        "note": state.note,
        "obstacle": state.labelling_obstacle,
        "attempts": attempts,
        "shown": max((at for at, info in enumerate(infos) if info == state.info), default=len(infos) - 1),
        "older": len(numbers) - len(attempts),
        "diffs": _diffs(scene, infos),
    }


def _of_several(scene: Scene, runs: Sequence[RunView]) -> dict[str, Any]:
    infos = [run.state.info for run in runs]
    flat = [run.state.once("origin", partial(_comparable, run.state.info)) for run in runs]
    origin = table(flat, only_differing=True)
    return {
        "keys": [run.key for run in runs],
        "info": origin._replace(rows=list(map(_told_apart, origin.rows)))._asdict(),
        "untracked": [info.get("git_untracked", []) for info in infos],
        "doubts": [info.get("git_warning", "") for info in infos],
        "diffs": _diffs(scene, infos),
    }


def _described(info: Info) -> dict[str, str]:
    diff, packages = info.get("git_diff"), info.get("packages", {})
    told = {
        "command": info.get("command"),
        "folder": info.get("cwd"),
        "script": info.get("script"),
        "notebook": info.get("notebook"),
        "repository": info.get("git_root") if info.get("git_root") != info.get("cwd") else None,
        "commit": info.get("git_commit"),
        "branch": info.get("git_branch"),
        _CHANGES: None if diff is None else _extent(diff),
        "untracked files": ", ".join(info.get("git_untracked", ())),
        "caution": info.get("git_warning"),
        "Python": info.get("python"),
        "packages": ", ".join(f"{name}\N{NO-BREAK SPACE}{version}" for name, version in packages.items()),
        "host": ", ".join(info.get("hosts", ())) or info.get("host"),
        "devices": ", ".join(info.get("devices", ())),
        "job": " ".join(filter(None, (info.get("launcher"), info.get("job_id")))),
    }
    return {name: text for name, text in told.items() if text}


def _comparable(info: Info) -> dict[Path, Value]:
    """Each package has a row of its own, and changes differ if their text does."""
    described: dict[str, Any] = _described(info) | {"repository": info.get("git_root")}
    described |= {"packages": info.get("packages"), "caution": None}
    flat = flattened({name: value for name, value in described.items() if value})
    if (changes := flat.get((_CHANGES,))) is not None:
        flat[_CHANGES,] = changes._replace(likeness=info["git_diff"])
    return {path[-1:]: value for path, value in flat.items()}


def _told_apart(row: Row) -> Row:
    """Different changes may be of one size."""
    if row.name != _CHANGES:
        return row
    texts = [text.strip('"') for text in row.texts]
    marked = [
        f"{text} (version {at + 1})" if texts.count(text) > 1 else text for at, text in enumerate(texts)
    ]
    return row._replace(texts=marked)


def _extent(diff: str) -> str:
    if not diff:
        return "none"
    lines = "\n" + "\n".join(_HUNK.findall(diff))
    files, added, removed = f"\n{diff}".count("\ndiff --git "), lines.count("\n+"), lines.count("\n-")
    lacks_files = "… the diff is cut here" in (marks := _MARK.findall(diff))
    lacks_lines = not lacks_files and any("changed after" not in mark for mark in marks)
    counts = wording.count(files, "file"), f"+{added:,} −{removed:,}"
    return f"{'at least ' if lacks_files else ''}{counts[0]}, {'at least ' if lacks_lines else ''}{counts[1]}"


def _diffs(scene: Scene, infos: Sequence[Info]) -> dict[str, Any]:
    """Each different diff once, and for each run or attempt its place, or None if it is not sent."""
    places: dict[str, int] = {}
    room = _ROOM_FOR_DIFFS if scene.has_diffs else -1
    for diff in (info.get("git_diff") for info in reversed(infos)):
        if diff is not None and diff not in places and len(diff) <= room:
            places[diff], room = len(places), room - len(diff)
    why = "There is no room here for these changes. run.info has them."
    if not scene.has_diffs:
        why = (
            "The changes themselves are left out. To include them, save the report with diff=True or --diff."
        )
    return {
        "texts": list(places),
        "which": [places.get(info.get("git_diff")) for info in infos],  # type: ignore[arg-type]
        "withheld": [bool(diff := info.get("git_diff")) and diff not in places for info in infos],
        "why": why,
    }
