"""Lines, tables and bars for a terminal. All text goes through `Span`, which keeps it text."""

import logging
import os
import shutil
import sys
import time
import unicodedata
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Literal

from .. import wording

PROGRAM = "torsh-widget"

Style = Literal["plain", "bold", "dim", "red", "green", "yellow", "blue"]

_CODES: dict[Style, int] = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "blue": 34}
_WIDEST_COLUMN = 40  # one long name must not spread every row
_GAP = "  "


class Span:
    def __init__(self, text: str, style: Style = "plain") -> None:
        self.text = wording.printable(text)
        self.style = style


Line = list[Span]


def complain(message: str) -> None:
    print(f"{PROGRAM}: {wording.printable(message)}", file=sys.stderr, flush=True)


class LogLines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        line = f"{time.strftime('%Y-%m-%d %H:%M:%S')} {wording.printable(record.getMessage())}"
        with suppress(OSError):  # a server outlives its terminal, and its log's disk
            print(line, file=sys.stderr, flush=True)


def is_interactive() -> bool:
    return sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


def show(*lines: Line) -> None:
    print("\n".join(map(_render, lines)), flush=True)


def _render(line: Line) -> str:
    has_colour = is_interactive() and not os.environ.get("NO_COLOR")
    return "".join(
        f"\x1b[{_CODES[span.style]}m{span.text}\x1b[0m" if has_colour and span.style in _CODES else span.text
        for span in line
    )


def symbol(fancy: str, plain: str) -> str:
    encoding = sys.stdout.encoding or "ascii"
    return fancy if fancy.encode(encoding, "ignore") else plain


def bar(fraction: float, length: int = 20) -> Line:
    done = int(min(max(fraction, 0), 1) * length)
    return [Span(symbol("█", "#") * done, "blue"), Span(symbol("░", ".") * (length - done), "dim")]


def spaced(*groups: Line) -> Line:
    gap = Span("   ")
    return [span for group in groups if any(span.text for span in group) for span in (gap, *group)][1:]


def table(titles: Sequence[str], rows: Sequence[Sequence[Span]], *, numeric: Container[str]) -> list[Line]:
    grid = [[Span(title.upper(), "dim") for title in titles], *rows]
    columns = zip(*grid, strict=True)
    widths = [min(max(_width(cell.text) for cell in column), _WIDEST_COLUMN) for column in columns]
    lines = []
    for row in grid:
        line: Line = []
        for title, cell, width in zip(titles, row, widths, strict=True):
            padding = Span(" " * (width - _width(cell.text)))
            line += [padding, cell, Span(_GAP)] if title in numeric else [cell, padding, Span(_GAP)]
        while line and not line[-1].text.strip():
            line.pop()
        lines.append(line)
    return lines


def _width(text: str) -> int:
    """In columns: an ideograph takes two, and an accent none."""
    return sum(
        0 if unicodedata.combining(char) else 1 + (unicodedata.east_asian_width(char) in "WF")
        for char in text
    )


class LiveView:
    """Lines that are drawn over the last ones. What is on the screen at the end stays there."""

    def __init__(self) -> None:
        self._drawn: list[str] = []

    def draw(self, lines: Sequence[Line]) -> None:
        size = shutil.get_terminal_size()
        # The cursor cannot climb back over rows that have scrolled away.
        rows = [_render(row) for line in lines for row in _wrap(line, size.columns - 1)][: size.lines - 1]
        if rows != self._drawn:
            back = f"\x1b[{len(self._drawn)}F" if self._drawn else ""
            print(back + "".join(f"{row}\x1b[K\n" for row in rows) + "\x1b[J", end="", flush=True)
            self._drawn = rows


@contextmanager
def hidden_cursor() -> Iterator[None]:
    print("\x1b[?25l", end="")
    try:
        yield
    finally:
        print("\x1b[?25h", end="", flush=True)


def _wrap(line: Line, columns: int) -> Iterator[Line]:
    """Break between words, and inside one that is longer than a row."""
    row: Line = []
    room = columns = max(columns, 2)
    for span in line:
        for word in _words(span.text, columns):
            if _width(word.rstrip()) > room:
                yield row
                row, room = [], columns
            if word.strip() or row or span is line[0]:
                row.append(Span(word if _width(word) <= room else word.rstrip(), span.style))
                room -= _width(word)
    yield row


def _words(text: str, columns: int) -> Iterator[str]:
    word = ""
    for char in text:
        if word and (_width(word + char) > columns or (word[-1] == " " and char != " ")):
            yield word
            word = ""
        word += char
    if word:
        yield word
