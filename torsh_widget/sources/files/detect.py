"""Telling a log's format from its content."""

import os
import re
from collections.abc import Callable, Collection
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from ... import possessive
from ...errors import FormatError
from ...protocol.frames import MAGIC
from ...protocol.limits import MAX_METRICS
from .. import spellings
from .columnar import ParquetReader
from .console import ConsoleReader
from .console_context import metric_lines
from .delimited import DelimitedReader, find_header, names_a_step, table_lines
from .event_records import is_event_file
from .events import EventsReader, event_files
from .folder_search import logs_in
from .json_readers import JsonDocumentReader, JsonLinesReader
from .reader import ParseReport, Reader
from .tail import LONGEST_LINE, TOO_LONG, Lines, is_whole, split_lines, text_decoder

_HEAD = 1 << 16
_LINES_TO_JUDGE = 10
_MOST_LISTED = 8
_OBJECTS_TO_JUDGE = 200
_LONGEST_PREAMBLE = 32  # batches of lines, of half a MiB each
_OTHERS = {
    b"\x1f\x8b": "is compressed with gzip. Unpack it first.",
    b"PK\x03\x04": "is a zip archive, a workbook or a checkpoint. Unpack it, or save the sheet as CSV.",
    b"\xd0\xcf\x11\xe0": "is an Office document. Save the sheet as CSV.",
}
_OBJECT_LINE = re.compile(r"""\{\s*["'].*\}""")
_DOCUMENT = re.compile(
    r'\[\s*[\[\]{]|\{\s*[\r\n]|\{\s*"[^"]*"\s*:\s*\[|\{[^\r\n]*"log_history"\s*:'
    r'|\{\s*"[^"]*"\s*:\s*\{\s*"(?:steps|values|timestamps)"\s*:\s*\['
)
_PREAMBLE = possessive.pattern(r"\A(?:(?://|```)[^\r\n]*+\s++)+")  # comments, or the fence of a pasted block
_PLAIN_HEADER = re.compile(r"(?:[\w/]*[,;\t]){0,20}?(?:step|epoch)[,;\t]\S", re.IGNORECASE)
_NUMBER_FIRST = re.compile(r"\s*[\d.eE+-]+[,;|\s]")
# Control characters, and those for private use, which binary data gives when it is read as UTF-16.
# Progress bars print backspaces.
_NOT_TEXT = re.compile(r"[\x01-\x07\x0e-\x19\ue000-\uf8ff]")
FORMATS = (
    "CSV with a header, JSON Lines, trainer_state.json, TensorBoard events, Parquet, or console output "
    "with lines such as 'step 10 loss 2.5'"
)


def is_log(path: Path) -> bool:
    """Any regular file but a journal, and any folder that holds a log."""
    try:
        if not path.is_file():
            return path.is_dir() and bool(log_files(path))
        with path.open("rb") as file:
            return file.read(len(MAGIC)) != MAGIC
    except PermissionError:  # reading it will say so
        return os.path.isfile(path)
    except (OSError, ValueError):  # a name that cannot be a path
        return False


def log_files(folder: Path, without: Collection[Path] = ()) -> list[Path]:
    """A folder's event files, which are one log together, or else each of its other logs."""
    return event_files(folder, without) or logs_in(folder, detect)


def _detect_in(folder: Path, is_final: bool) -> partial[Any] | None:
    if event_files(folder):
        return partial(EventsReader, folder)
    logs = logs_in(folder, detect)
    if len(logs) > 1:
        listed = ", ".join(str(log.relative_to(folder)) for log in logs[:_MOST_LISTED])
        more = f" and {len(logs) - _MOST_LISTED:,} more" if len(logs) > _MOST_LISTED else ""
        raise FormatError(f"{folder} holds {len(logs):,} logs: {listed}{more}. Open one of them.")
    return detect(logs[0], is_final) if logs else None


def detect(path: Path, is_final: bool) -> partial[Any] | None:
    """The reader that fits, which lacks only its `ParseReport`. None if there is no telling yet."""
    if path.is_dir():
        return _detect_in(path, is_final)
    with path.open("rb") as file:
        head = file.read(_HEAD)
        if is_event_file(head) or head.startswith(b"PAR1"):
            return partial(EventsReader if is_event_file(head) else ParquetReader, path)
        for mark, advice in _OTHERS.items():
            if head.startswith(mark):
                raise FormatError(f"{path} {advice}")
        decoder = text_decoder(head)
        text = decoder.decode(head)
        if len(_NOT_TEXT.findall(text[:1000])) > _LINES_TO_JUDGE:
            raise FormatError(f"{path} is a binary file of an unknown kind. A log is {FORMATS}.")
        while max(map(text.count, "\r\n")) < _LINES_TO_JUDGE and len(text) <= LONGEST_LINE:
            if not (more := file.read(len(text) + _HEAD)):
                break
            text += decoder.decode(more)
        is_all = is_final and not file.read(1)
    return _text_format(path, text, is_all, is_final)


def _text_format(path: Path, text: str, is_all: bool, is_final: bool) -> partial[Any] | None:
    lines = split_lines(text)
    if (reader := _json_reader(text, lines)) is not None:
        # A job may print its settings as JSON among its other output.
        objects = sum(line.lstrip().startswith('{"') for line in lines[:_OBJECTS_TO_JUDGE])
        is_console = objects < _LINES_TO_JUDGE and _is_console(path, is_final, more_than=objects - 1)
        return partial(ConsoleReader if is_console else reader, path)
    report = ParseReport(str(path))
    for number, line in enumerate(lines, 1):
        if len(line) > LONGEST_LINE:
            raise report.refusal(number, TOO_LONG)
        report.check_width(max(map(line.count, ",;\t|")) or len(line.split(None, MAX_METRICS)), number)
    lines = lines if is_all else list(filter(is_whole, lines))
    header = find_header(lines)
    rows = set() if header is None else table_lines(lines, header)
    if header is not None and (header.delimiter == " " or not names_a_step(lines, header)):
        # The spaces and commas in a line such as "step 1 tokens 4,096" do not make it a row.
        bars = {number for number in rows if "%|" in lines[number - 1] and "/" in lines[number - 1]}
        printed = bars | {place + 1 for place in metric_lines(lines[: max(rows, default=0)])}
        printed = {number for number in printed if not _NUMBER_FIRST.match(lines[number - 1])}
        # Rows that begin as those lines do are more of them, even if they cannot be read.
        starts = {_start(lines[number - 1]) for number in printed & rows}
        rows = {number for number in rows - printed if _start(lines[number - 1]) not in starts}
    if header is not None and rows:
        others = (line for number, line in enumerate(lines[:_OBJECTS_TO_JUDGE], 1) if number not in rows)
        # A table with no step may be a part of a job's preamble, such as the summary of its model.
        is_log_table = any(map(spellings.is_step_like, re.split(r"[,;|\s]+", lines[header.line - 1])))
        is_table = is_log_table or header.line == 1 or len(rows) > _OBJECTS_TO_JUDGE // 2
        if len(list(metric_lines(others))) <= len(rows) and (is_table or not _is_console(path, is_final, 1)):
            return partial(DelimitedReader, path, header)
    return partial(ConsoleReader, path) if _is_console(path, is_final) else None


def _start(line: str) -> str:
    return re.sub(r"\d+", "0", " ".join(line.split(None, 3)[:3]))


def _is_console(path: Path, is_final: bool, more_than: int = 0) -> bool:
    """Whether lines with a step and metrics come within the longest preamble that a job is taken to print."""
    more_than = max(more_than, 0)
    batches = islice(Lines(path, ParseReport(str(path))).batches(is_final), _LONGEST_PREAMBLE)
    found = metric_lines(line for batch in batches for line in batch.lines())
    try:
        return next(islice(found, more_than, None), None) is not None
    except FormatError:  # a line too long for console output may still be a JSON document
        return False


def _json_reader(text: str, lines: list[str]) -> Callable[[Path, ParseReport], Reader] | None:
    start = text.lstrip("\ufeff \t\r\n")
    if _PLAIN_HEADER.match(start):  # a quoted cell further down may hold JSON
        return None
    objects = sum(_OBJECT_LINE.match(line.strip()) is not None for line in lines[:_OBJECTS_TO_JUDGE])
    start = _PREAMBLE.sub("", start)
    has_one_value = objects == 1 or not _OBJECT_LINE.match(re.split(r"[\r\n]", start, maxsplit=1)[0])
    is_indented = not objects and any(line.strip() in ("{", "[") for line in lines[:_LINES_TO_JUDGE])
    if is_indented or (has_one_value and _DOCUMENT.match(start)):
        return JsonDocumentReader
    return JsonLinesReader if objects or start.startswith("{") else None
