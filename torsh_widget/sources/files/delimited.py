"""CSV and its relatives."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from ...metric_names import is_training_loss
from .. import spellings
from .iso_times import IsoTimes
from .number_parser import NumberParser, is_empty, number
from .plain_rows import Parsed, plain_rows
from .reader import Column, ParseReport, RowGroup
from .tail import LONGEST_LINE, LineBatch, Lines, is_whole

_DELIMITERS = ",;\t|"
_PLAIN_DELIMITERS = ",\t|"  # semicolons hint at decimal commas, and spaces may be padding
_MOST_TITLE_ROWS = 200
_ROWS_TO_JUDGE = 5
_CELLS_TO_JUDGE = 50
_FEWEST_PLAIN_BYTES = 1 << 12  # fewer are read sooner row by row
_SURELY_CUT = 3  # characters shorter than any other cell of its column
_STEP_NAMES = frozenset(spellings.STEPS + spellings.COUNTERS)
_SMALL_WORD = re.compile(
    r"(?<!\S)(?:the|an?|is|are|was|were|ha[sd]|have|we|i|you|it|to|in|for)\s", re.IGNORECASE
)
_UNNAMED = re.compile(r"(Unnamed: \d+)?")  # the index that pandas saves


class Header(NamedTuple):
    delimiter: str
    line: int


class TextRow(NamedTuple):
    line: int
    cells: list[str]


def find_header(lines: list[str]) -> Header | None:
    """The row of names, under any titles, that has rows of numbers below it."""

    def best(delimiters: str, narrowest: int) -> Header | None:
        found = [candidate for mark in delimiters for candidate in _candidates(lines, mark, narrowest)]
        return max(found, key=lambda candidate: candidate[0])[1] if found else None

    return best(_DELIMITERS, 2) or best(" ", 2) or best(";", 1)


def table_lines(lines: list[str], header: Header) -> set[int]:
    """The lines below a header that are its rows. There are none if it is just a line among other text."""
    records = _records(lines[header.line - 1 :], header.line, header.delimiter)
    (_, names), *rows = (
        TextRow(line, _trimmed(cells)) for line, cells, _ in islice(records, _MOST_TITLE_ROWS) if cells
    )
    rows = [row for row in rows if row.cells and not row.cells[0].startswith(("#", "--", "=="))]
    has_key = _has_key(names)
    is_row = _is_spaced_row if header.delimiter == " " else _has_number
    # In lines of pairs, such as "step 1 loss 2", the word for the step comes again in its place.
    keys = {
        (place, name) for place, name in enumerate(names[:_CELLS_TO_JUDGE]) if spellings.is_step_like(name)
    }
    found = {row.line for row in rows if is_row(row.cells, names) and keys.isdisjoint(enumerate(row.cells))}
    if has_key and header.delimiter != " ":
        return found
    if has_key:
        return found if any(row.line in found for row in rows[:_ROWS_TO_JUDGE]) else set()
    found -= {row.line for row in rows if _is_sentence(row.cells, names)}
    is_text = header.delimiter == " " or len(names) == 1 or any(len(name.split()) > 4 for name in names)
    return found if len(found) >= len(rows) * (0.6 if is_text else 0.5) else set()


def names_a_step(lines: list[str], header: Header) -> bool:
    _, cells, _ = next(_records(lines[header.line - 1 :], header.line, header.delimiter))
    return _has_key(cells or [])


def _is_sentence(cells: list[str], names: list[str]) -> bool:
    """Whether a row begins with a clause, under a header that names no loss."""
    is_clause = len(cells[0].split()) > 2 and _SMALL_WORD.search(cells[0]) is not None
    is_under_words = any(len(name.split()) > 1 for name in names[:2])
    return is_clause and is_under_words and _has_few_numbers(cells) and not any(map(is_training_loss, names))


def _has_few_numbers(cells: list[str]) -> bool:
    """At most one number, and a whole one, as a year or the thousands of an amount would be."""
    numbers = [cell for cell in cells[:_CELLS_TO_JUDGE] if number(cell) is not None]
    return len(numbers) < 2 and all(cell.strip().rstrip(".").isdigit() for cell in numbers)


def _has_number(cells: list[str], _: list[str]) -> bool:
    return any(number(cell) is not None for cell in cells[:_CELLS_TO_JUDGE])


def _has_any_number(cells: Parsed) -> bool:
    if isinstance(cells, Column):
        return len(cells.rows) > 0
    return not isinstance(cells, IsoTimes) and any(number(cell) is not None for cell in cells)


def _is_spaced_row(cells: list[str], names: list[str]) -> bool:
    """Spaces part the words of a sentence too, so a row has its step in place, or is mostly numbers."""
    is_number = [number(cell) is not None for cell in cells[:_CELLS_TO_JUDGE]]
    if len(cells) > len(names):
        return False
    keys = [found for name, found in zip(names, is_number, strict=False) if spellings.is_step_like(name)]
    if any(keys) and sum(is_number) > 1:
        return True
    has_loss = any(found and is_training_loss(name) for name, found in zip(names, is_number, strict=False))
    return all(is_number) or (len(cells) == len(names) and (has_loss or 2 * sum(is_number) >= len(is_number)))


def _candidates(lines: list[str], delimiter: str, narrowest: int) -> Iterator[tuple[tuple[int, ...], Header]]:
    rows = [
        TextRow(line, _trimmed(cells))
        for line, cells, _ in islice(_records(lines, 1, delimiter), _MOST_TITLE_ROWS)
        if cells and _trimmed(cells)
    ]
    numbers = [sum(number(cell) is not None for cell in row.cells[:_CELLS_TO_JUDGE]) for row in rows]
    for index, (line, cells) in enumerate(rows):
        has_key = _has_key(cells)
        width = sum(bool(cell.strip()) for cell in cells) - numbers[index]
        if len(cells) < narrowest or not width or (numbers[index] and not (has_key and width > 1)):
            continue
        below = slice(index + 1, index + 1 + _ROWS_TO_JUDGE)
        data = [len(row.cells) for row, count in zip(rows[below], numbers[below], strict=True) if count]
        fits = any(narrowest <= size <= len(cells) for size in data)
        if fits or (has_key and data and narrowest > 1):
            yield (fits, has_key, len(cells) in data, width), Header(delimiter, line)


def _has_key(cells: list[str]) -> bool:
    return any(map(spellings.is_step_like, cells))


def _trimmed(cells: list[str]) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]


def _records(lines: list[str], first: int, delimiter: str) -> Iterator[tuple[int, list[str] | None, bool]]:
    """Each record's line, its cells or None if it is malformed, and whether its last quote is still open."""
    start = 0
    while start < len(lines):
        # The added line ends a whole record, and is swallowed by an open quote.
        reader = csv.reader(
            chain(islice(lines, start, None), "\n"), delimiter=delimiter, skipinitialspace=True
        )
        base = start
        try:
            for cells in reader:
                is_open = base + reader.line_num > len(lines)
                yield first + start, cells, is_open
                start = start + 1 if is_open else base + reader.line_num
                if is_open or start == len(lines):
                    break
        except csv.Error:
            yield first + start, _cells_with_nul(lines[start], delimiter), False
            start += 1


def _cells_with_nul(line: str, delimiter: str) -> list[str] | None:
    """Python 3.10 refuses a line for that character alone."""
    if "\0" in line:
        with suppress(csv.Error):
            cells = next(
                csv.reader([line.replace("\0", "\uffff")], delimiter=delimiter, skipinitialspace=True)
            )
            return [cell.replace("\uffff", "\0") for cell in cells]
    return None


class DelimitedReader:
    def __init__(self, path: Path, header: Header, report: ParseReport) -> None:
        self._lines = Lines(path, report)
        self._header = header
        self._report = report
        self._number_parser = NumberParser(report, "," if header.delimiter == ";" else None)
        self._names: list[str | None] = []
        self._spelled: list[str] = []
        self._is_exact = False
        self._has_mark = (
            False  # a lone "#" in the header, which is NumPy's comment or heads the rows' numbers
        )
        self._held: tuple[int, list[str]] = (0, [])  # the lines of a record whose quote is open
        self._shortest_end: int | None = None  # of the cells in the last column

    def row_groups(self, is_final: bool) -> Iterator[RowGroup]:
        for batch in self._lines.batches(is_final):
            held = self._held[1]
            if not held and (group := self._read_plain(batch)) is not None:
                yield group
            else:
                yield from self._read(batch.first - len(held), held + batch.lines(), may_wait=True)
                yield RowGroup([])  # the lines may have had no row
        if is_final:
            yield from self._read(*self._held, may_wait=False)

    def _read_plain(self, batch: LineBatch) -> RowGroup | None:
        """What `_read` would give, or None if some line needs a closer look."""
        delimiter = self._header.delimiter
        # The decimal mark is learned from rows, so the header has been passed by then.
        if delimiter not in _PLAIN_DELIMITERS or not self._number_parser.has_only_decimal_points:
            return None
        if (
            len(batch.data) < _FEWEST_PLAIN_BYTES
            or (plain := plain_rows(batch, delimiter, self._spelled)) is None
        ):
            return None
        self._note_end(plain.shortest_end)
        return self._of_columns(range(batch.first, batch.first + batch.height), plain.columns)

    def _read(self, first: int, lines: list[str], may_wait: bool) -> Iterator[RowGroup]:
        self._held = (0, [])
        rows: list[TextRow] = []
        unfinished = first + len(lines) - 1 if lines and not is_whole(lines[-1]) else None
        for line, cells, is_open in _records(lines, first, self._header.delimiter):
            if is_open and may_wait and sum(map(len, lines)) < LONGEST_LINE:
                self._held = line, lines[line - first :]
                break
            if cells is None or is_open:
                self._report.skip(line, "with an unclosed quote or an overlong cell")
            elif line < self._header.line:
                if len(cells) > 1 and all(number(cell) is not None for cell in cells):
                    self._report.skip(line, "of numbers above the header")
            elif line == self._header.line or self._is_header(cells):
                yield from self._row_group(rows)
                rows = []
                self._take_header(line, cells)
            elif self._is_data(line, cells, line == unfinished):
                rows.append(TextRow(line, cells))
        yield from self._row_group(rows)

    def _is_header(self, cells: list[str]) -> bool:
        """The header again, or a new one, as where two logs were joined."""
        if not cells or cells[0].strip().isdigit():
            return False
        if not any(cell.strip()[:1].isalpha() for cell in cells[:3]):
            return False
        if [spellings.plain(cell) for cell in _trimmed(cells)] == self._spelled:
            return True
        is_text = all(number(cell) is None for cell in cells)
        return is_text and len(_trimmed(cells)) > 1 and _has_key(cells)

    def _take_header(self, line: int, cells: list[str]) -> None:
        cells = _trimmed(cells)
        self._has_mark = self._header.delimiter == " " and cells[0] == "#" and len(cells) > 1
        if self._has_mark:
            del cells[0]
        self._report.check_width(len(cells), line)
        spelled = [spellings.plain(cell) for cell in cells]
        if spelled == self._spelled:
            return
        self._spelled = spelled
        cells[0] = cells[0].lstrip("\ufeff").removeprefix("#")
        self._is_exact = spellings.is_exported(cell.strip() for cell in cells)
        self._names, taken = [], set()
        for place, cell in enumerate(cells, 1):
            name = spellings.unescape(cell) if self._is_exact else cell.strip()
            if name in taken:
                renamed = f"{name} (column {place})"
                self._report.remark("twins", line, f"two columns are named {name!r}. One is now {renamed!r}.")
                name = renamed
            is_named = bool(cell.strip()) if self._is_exact else not _UNNAMED.fullmatch(name)
            self._names.append(name if is_named else None)
            taken.update([name] if is_named else [])

    def _is_data(self, line: int, cells: list[str], is_unfinished: bool) -> bool:
        """Gives the row the header's width."""
        width = len(self._names)
        if not any(map(str.strip, cells)) or cells[0].startswith("#"):
            return False
        if self._has_mark and len(_trimmed(cells)) == width + 1:
            del cells[0]
        if len(cells) > width and len(_trimmed(cells)) > width:
            self._report.skip(line, "with more cells than the header")
            return False
        if is_unfinished and self._is_cut(line, cells):
            self._report.skip(line, "left half-written at the end")
            return False
        if len(cells) < width:
            if all(number(cell) is None for cell in cells[1:]):
                self._report.skip(line, "with no values", sample=cells[0])
                return False
            self._report.remark(
                "short", line, "a row has fewer cells than the header. They were read from the left."
            )
            cells += [""] * (width - len(cells))
        del cells[width:]
        self._note_end(len(cells[-1].strip()))
        return True

    def _note_end(self, size: int) -> None:
        self._shortest_end = size if self._shortest_end is None else min(size, self._shortest_end)

    def _is_cut(self, line: int, cells: list[str]) -> bool:
        """Whether the last row is cut short. Whole files may lack a last line break, so its cell decides."""
        if len(cells) < len(self._names):
            return True
        end = cells[-1].strip()
        lacking = (self._shortest_end or 0) - len(end)
        if len(cells) > len(self._names) or lacking <= 0:
            return False
        if is_empty(end) or (lacking >= _SURELY_CUT and end[-1] in "0123456789.,eE+-"):
            return True
        self._report.remark(
            "cut", line, f"the file ends with no line break, so {end[:40]!r} may be cut short."
        )
        return False

    def _row_group(self, rows: list[TextRow]) -> Iterator[RowGroup]:
        if rows:
            columns = list(zip(*(row.cells for row in rows), strict=True))
            yield self._of_columns([row.line for row in rows], columns)

    def _of_columns(self, lines: Sequence[int], columns: Sequence[Parsed]) -> RowGroup:
        group = RowGroup(lines, is_exact=self._is_exact)
        self._number_parser.learn([cells for cells in columns if not isinstance(cells, Column | IsoTimes)])
        for place, (name, cells) in enumerate(zip(self._names, columns, strict=True)):
            if name is None:
                if place and _has_any_number(cells):
                    self._report.remark(
                        "nameless", lines[0], f"column {place + 1} has no name, so it was left out."
                    )
                continue
            if isinstance(cells, IsoTimes):
                group.texts[name] = cells
                continue
            is_count = name == "step" if self._is_exact else spellings.plain(name) in _STEP_NAMES
            numbers, texts = (
                (cells, {}) if isinstance(cells, Column) else self._number_parser.read(cells, lines, is_count)
            )
            if len(numbers.rows):
                group.numbers[name] = numbers
            if texts:
                group.texts[name] = texts
                self._note_swallowed_rows(group, texts)
        return group

    def _note_swallowed_rows(self, group: RowGroup, texts: dict[int, str]) -> None:
        for row, text in texts.items():
            if "\n" in text and text.count(self._header.delimiter) >= len(self._names) - 1:
                cause = "a quoted cell runs over lines that look like rows. Check for a stray quote."
                self._report.remark("quote", group.lines[row], cause)
