"""Cells of text in columns of numbers, which are skipped and counted."""

import re
from collections.abc import Container
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import spellings
from .reader import ParseReport, RowGroup

_WITH_UNIT = re.compile(r"[$€£]? ?[+-]?\d+([.,]\d+)? ?([kKMGT]i?B?|[mµu]?s|s/it|it/s|min|h|[€£])?")


class _Cells(NamedTuple):
    first_line: int
    first_text: str
    total: int


class StrayText:
    """A column of words is no fault. So its cells are told of only once it turns out to be a metric."""

    def __init__(self, report: ParseReport) -> None:
        self._report = report
        self._untold: dict[str, _Cells] = {}

    def note(self, group: RowGroup, is_taken: NDArray[np.bool_], metrics: Container[str]) -> None:
        for name, texts in group.texts.items():
            rows = group.text_rows(name)
            if len(rows := rows[is_taken[rows]]):
                first = int(rows[0])
                cells = self._untold.get(name) or _Cells(group.lines[first], texts[first], 0)
                self._untold[name] = cells._replace(total=cells.total + len(rows))
        for name in dict.fromkeys([*group.texts, *group.numbers]):
            if name in self._untold and (name in metrics or _is_meant_as_metric(name, group)):
                line, text, total = self._untold.pop(name)
                self._report.skip(line, f"of {name!r} with no number", total, "cell", text)


def _is_meant_as_metric(name: str, group: RowGroup) -> bool:
    first = next(iter(group.texts.get(name, {}).values()), "")
    return spellings.plain(name).endswith("loss") or _WITH_UNIT.fullmatch(first) is not None
