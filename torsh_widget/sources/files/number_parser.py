"""Numbers as people and their spreadsheets write them."""

import re
from collections.abc import Sequence

import numpy as np

from .iso_times import are_iso_times
from .reader import Column, ParseReport

_EMPTY = frozenset({"", "-", "--", "–", "—", "na", "n/a", "#n/a", "<na>", "null", "none"})
_ONE_SEPARATOR = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")  # a decimal mark, or thousands
_WRAPPED = re.compile(
    r"(?:tf\.Tensor|tensor|(?:np\.)?float\d\d)\(\[?([^,\])]+)\]?(?:,.*)?\)|=?\"(.*)\"|'(.*)"
)
_SIGNS = str.maketrans({"−": "-", "–": "-", "∞": "inf", "\uff0e": ".", "\uff0d": "-"})
_BOOKKEEPERS_MINUS = re.compile(r"\((\d[\d.,eE+-]*)\)|(\d[\d.,]*)-")
_WHOLE_THOUSANDS = re.compile(r"^ *[+-]?(\d{3}|[1-9]\d{0,2}([.,]\d{3}){2,}) *$", re.M)
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[ \u00a0\u202f\u2009'\u2019](?=\d{3}(?!\d))")


def _written_with(mark: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})+|\d*)"
    return re.compile(rf"[+-]?{whole}(?:[{mark}]\d*)?(?:[eE][+-]?\d+)?")


_FORMS = {".": _written_with(".", ","), ",": _written_with(",", ".")}
_PROOFS = {
    mark: re.compile(rf"^ *[+-]?(?![1-9]\d{{0,2}}[{mark}]\d{{3}} *$)\d+[{mark}]\d+(?:[eE][+-]?\d+)? *$", re.M)
    for mark in _FORMS
}


def is_empty(cell: str) -> bool:
    return cell.strip().lower() in _EMPTY


def number(cell: str, mark: str = ".") -> float | None:
    """`mark` is the decimal mark of a cell such as 1,234, which could be read both ways."""
    text = cell.strip().translate(_SIGNS)
    if negative := _BOOKKEEPERS_MINUS.fullmatch(text):
        text = f"-{negative[1] or negative[2]}"
    if text.endswith("%"):
        text = f"{text[:-1].rstrip()}e-2"
    if wrapped := _WRAPPED.fullmatch(text):
        text = wrapped[wrapped.lastindex or 0]
    text = _SPACED_THOUSANDS.sub("", text)
    for decimal, thousands in (".,", ",.") if mark == "." else (",.", ".,"):
        if _FORMS[decimal].fullmatch(text):
            text = text.replace(thousands, "").replace(decimal, ".")
            break
    try:
        return None if "_" in text else float(text)
    except ValueError:
        return None


class NumberParser:
    """Reads one file's columns, and learns its decimal mark from the cells that leave no doubt."""

    def __init__(self, report: ParseReport, usual_mark: str | None) -> None:
        self._report = report
        self._usual_mark = usual_mark
        self._marks: set[str] = set()

    @property
    def has_only_decimal_points(self) -> bool:
        return self._marks == {"."}

    def learn(self, columns: Sequence[Sequence[str]]) -> None:
        for cells in columns:
            self._marks |= _marks_in("\n".join(cells), _PROOFS.keys() - self._marks)

    def read(
        self, cells: Sequence[str], lines: Sequence[int], is_count: bool
    ) -> tuple[Column, dict[int, str]]:
        """A column's numbers, and its text by row. In a count, such as the step, 1,000 is a thousand."""
        text = "\n".join(cells)
        may_group = "." in text and ("," in self._marks or (is_count and self._usual_mark == ","))
        if "_" not in text and not may_group:
            filled = [row for row, cell in enumerate(cells) if cell]
            try:
                return Column(np.array(filled, np.int64), np.array([float(c) for c in cells if c])), {}
            except ValueError:
                pass
        if are_iso_times(cells):
            return Column.of({}), dict(enumerate(cells))
        marks = _marks_in(text, set(_PROOFS))
        is_count = is_count or (
            len(self._marks) == 1 and not marks and _WHOLE_THOUSANDS.search(text) is not None
        )
        values, texts = {}, {}
        known: dict[str, float | str] = {}  # a column of words has few
        for row, cell in enumerate(cells):
            if (parsed := known.get(cell)) is None:
                if is_empty(cell):
                    continue
                doubt = _ONE_SEPARATOR.fullmatch(cell.strip())
                mark = "." if doubt is None else self._mark(doubt, marks, lines[row], is_count)
                parsed = known[cell] = cell.strip() if (value := number(cell, mark)) is None else value
            if isinstance(parsed, str):
                texts[row] = parsed
            else:
                values[row] = parsed
        return Column.of(values), texts

    def _mark(self, doubt: re.Match[str], marks: set[str], line: int, is_count: bool) -> str:
        if len(marks) == 1:
            return next(iter(marks))
        if is_count and self._marks != {doubt[1]}:
            return "," if doubt[1] == "." else "."
        # Other columns can confirm a decimal mark. They cannot rule one out, as a file may mix both.
        if not marks and (
            self._marks == {doubt[1]} or (not self._marks and doubt[1] in (".", self._usual_mark))
        ):
            return doubt[1]
        raise self._report.refusal(
            line,
            f"in {doubt[0]!r}, {doubt[1]!r} may mark decimals or thousands. Save the file with decimal "
            "points and no thousands separators.",
        )


def _marks_in(text: str, among: set[str]) -> set[str]:
    return {mark for mark in among if mark in text and _PROOFS[mark].search(text)}
