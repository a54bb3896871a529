"""Every run's row, for the page to sort, filter and group. See `static/board_rows.js`."""

import hashlib
import json
import math
import operator
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from ..run.sweep.row import RunRow
from . import theme
from .main_result import claims_of, headline_results, main_result, why_no_headline_ranks
from .scene import Scene
from .varied_settings import labelling_settings, repeating_settings

KEY = "run_rows"
# Only a slice that has changed is sent again. Live rows have their own, as they change all the time.
_SLICES, _LIVE_SLICES = 32, 16
_GROUP_COLOURS = 40
_LARGEST_EXACT = 2**53  # of the whole numbers that the page's own can hold


class _Slice(NamedTuple):
    rows: list[RunRow]
    marks: list[tuple[int, str]]  # each row's place among all, and its colour
    text: msgspec.Raw


class RowParts:
    """Remembers the slices that it made, so that rows which stay as they are cost next to nothing."""

    def __init__(self) -> None:
        self._made: dict[str, _Slice] = {}

    def of(self, scene: Scene) -> dict[str, Any]:
        rows, colours = scene.rows, scene.colours
        places: dict[str, list[int]] = {}
        for place, row in enumerate(rows):
            places.setdefault(_slice_key(row), []).append(place)
        self._made = {
            key: self._slice(key, [rows[at] for at in own], [(at, colours[rows[at].key]) for at in own])
            for key, own in places.items()
        }
        headline = scene.choices.headline
        main = main_result(rows, headline)
        index = {
            "slices": sorted(self._made),
            "main": f"{main.kind}.{main.name}" if main else "",
            "headline": [f"{result.kind}.{result.name}" for result in headline_results(rows, headline)],
            "unranked": why_no_headline_ranks(rows, headline, main),
            "repeats": repeating_settings(rows),
            "colours": group_colours(),
            "labelling": labelling_settings(rows),
            "open": list(scene.listing.keys),
        }
        return {KEY: index} | {key: made.text for key, made in self._made.items()}

    def _slice(self, key: str, rows: list[RunRow], marks: list[tuple[int, str]]) -> _Slice:
        before = self._made.get(key)
        if before and before.marks == marks and all(map(operator.is_, before.rows, rows)):
            return before
        columns: dict[tuple[str, str, str | None, int | None], int] = {}
        described = []
        for row, (place, colour) in zip(rows, marks, strict=True):
            claims, cells = claims_of(row), []
            for kind, name, value in _values(row):
                end = row.best_end.get(name) if kind in ("summary", "last", "best") else None
                column = kind, name, end, claims.get((kind, name))
                cells.append((columns.setdefault(column, len(columns)), cell_of(value)))
            described.append(_described(row) | {"place": place, "colour": colour, "cells": cells})
        text = msgspec.json.encode({"columns": list(columns), "rows": described})
        return _Slice(rows, marks, msgspec.Raw(text))


def group_colours() -> list[str]:
    return list(map(theme.run_colour, range(_GROUP_COLOURS)))


def lot_of(key: str) -> int:
    """A run's place in a random order. It owes nothing to settings or results, and stays as runs come."""
    return int.from_bytes(hashlib.blake2b(key.encode(errors="replace"), digest_size=6).digest(), "big")


def _slice_key(row: RunRow) -> str:
    spread = zlib.crc32(row.key.encode(errors="replace"))
    return f"{KEY}:live {spread % _LIVE_SLICES}" if row.is_live else f"{KEY}:{spread % _SLICES}"


def _described(row: RunRow) -> dict[str, Any]:
    return {
        "key": row.key,
        "lot": lot_of(row.key),
        "name": row.name,
        "status": row.status,
        "condition": row.state,
        "goesOn": row.goes_on,
        "hasDiverged": row.has_diverged,
        "verdict": row.verdict,
        "severity": row.verdict_severity,
        "message": row.verdict_message,
        "problem": row.problem,
        "tags": row.tags,
        "note": row.note,
        "attempts": row.attempts,
    }


def _values(row: RunRow) -> Iterator[tuple[str, str, Any]]:
    for name, figure in (("steps", row.steps), ("started", row.started), ("seconds", row.seconds)):
        if figure is not None:
            yield "run", name, figure
    for kind in ("config", "summary", "last", "best", "best_step"):
        yield from ((kind, name, value) for name, value in getattr(row, kind).items())


def cell_of(value: Any) -> float | str:
    """A number that the page can hold exactly, or else JSON, in which 1, "1" and true stay apart."""
    if isinstance(value, float) and math.isfinite(value):
        return float(value)
    if type(value) is int and abs(value) <= _LARGEST_EXACT:
        return value
    return json.dumps(value, default=str)
