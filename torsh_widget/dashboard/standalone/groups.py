"""Groups of runs, and their mean and band, as `static/board_groups.js` and `static/bands.js` make them."""

import difflib
import json
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...errors import TorshWidgetError
from ...history.buckets import Columns
from ...history.points import Floats
from ...run.sweep.row import RunRow
from ...run.sweep.table import setting_named
from ..row_parts import cell_of, group_colours

_LEAST_GRID = 1024
_MISTAKABLE = re.compile(
    r'^(true|false|null|NaN|-?∞|[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|)$|^[\s"[{]|\s$|\s\s|[^\S ]'
)


class Group(NamedTuple):
    label: str
    colour: str
    keys: list[str]  # of its runs


def groups_of(rows: Sequence[RunRow], group_by: Sequence[str]) -> list[Group]:
    known = {name for row in rows for name in row.config}
    settings = list(dict.fromkeys(_setting(name, known) for name in group_by))
    groups: dict[object, Group] = {}
    colours = group_colours()
    for row in rows:
        values = tuple(cell_of(row.config[name]) if name in row.config else None for name in settings)
        words = (
            f"{name}={_text(row.config[name])}" if name in row.config else f"no {name}" for name in settings
        )
        group = groups.setdefault(values, Group(", ".join(words), colours[len(groups) % len(colours)], []))
        group.keys.append(row.key)
    return list(groups.values())


def _setting(name: str, known: set[str]) -> str:
    if (setting := setting_named(name, known)) is not None:
        return setting
    similar = difflib.get_close_matches(name, known)
    hint = f" Did you mean {similar[0]!r}?" if similar else ""
    raise TorshWidgetError(f"group_by names {name!r}, but no run has that setting.{hint}")


def _text(value: Any) -> str:
    """Text keeps its quotes where it would pass for something else, as "1" does."""
    if isinstance(value, float) and math.isfinite(value):
        return re.sub(r"e\+?(-?)0*", r"e\1", repr(value).removesuffix(".0"))
    if isinstance(value, str) and not _MISTAKABLE.search(value):
        return value
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text.replace("Infinity", "∞") if isinstance(value, float) else text


def mean_and_band(members: Sequence[Columns], column: str) -> Columns:
    """At each x, the mean and sample standard deviation of the members that have a finite value there.

    "attempt" counts the changes in which members those are: a line across one would look like learning.
    """
    x = _common_grid(members)
    count, mean, squares, changes = np.zeros((4, len(x)))
    for member in members:
        own, attempt = _resampled(member, column, x)
        has = np.isfinite(own)
        changes[1:] += (has[1:] != has[:-1]) | (has[1:] & (attempt[1:] != attempt[:-1]))
        count += has
        off = own[has] - mean[has]
        mean[has] += off / count[has]
        squares[has] += off * (own[has] - mean[has])
    deviation = np.sqrt(squares / np.where(count > 1, count - 1, np.nan))
    columns = {"x": x, "value": mean, "low": mean - deviation, "high": mean + deviation, "count": count}
    return {name: one[count > 0] for name, one in (columns | {"attempt": np.cumsum(changes > 0)}).items()}


def _common_grid(members: Sequence[Columns]) -> Floats:
    """Every x of every member. Of too many it is an even share, and the members' ends."""
    xs = [member["x"] for member in members]
    every = np.unique(np.concatenate(xs))
    every = every[np.isfinite(every)]
    stride = math.ceil(len(every) / max(_LEAST_GRID, 2 * max(map(len, xs)))) or 1
    return np.union1d(every[::stride], np.concatenate([x[[0, -1]] for x in xs]))


def _resampled(member: Columns, column: str, grid: Floats) -> tuple[Floats, Floats]:
    """It has no value past its ends, beside a NaN, or across a gap."""
    x, value = member["x"], member[column]
    attempt = member.get("attempt", np.zeros(len(x)))
    before = (x.searchsorted(grid, "right") - 1).clip(0)
    after = (before + 1).clip(max=len(x) - 1)
    is_between = (x[before] < grid) & (grid < x[after]) & (attempt[before] == attempt[after])
    share = (grid - x[before]) / np.where(is_between, x[after] - x[before], np.nan)
    between = value[before] + share * (value[after] - value[before])
    return np.where(x[before] == grid, value[before], between), attempt[before]
