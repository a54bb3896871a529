"""JSON Lines, and whole JSON documents such as Hugging Face's `trainer_state.json`."""

import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ... import metric_names as names, possessive
from ...errors import FormatError
from ...protocol.content import Alert
from ...protocol.limits import MAX_NESTING, MAX_STEP
from ...records.exports import NewEntries, is_export
from ...records.steps import GlobalSteps, NewRows
from ...records.translation import Batch, JobProgress, Stats, is_stats, translate_json, with_alert
from ...wording import well_formed
from .. import spellings
from ..json_values import leaves
from .json_series import download_records, is_download, is_sacred, sacred_records
from .number_parser import is_empty, number
from .reader import Cells, ParseReport, Progress, RowGroup, StartOver, Unfinished
from .settings import safe_settings
from .tail import Lines, is_whole, text_decoder

_TOO_DEEP = f"it is nested more than {MAX_NESTING} deep, which is the limit."
_TRAINER_PLAN = ("max_steps", "num_train_epochs", "train_batch_size")
_TRAINER_INTERVALS = ("logging_steps", "eval_steps", "save_steps")
_LARGEST_DOCUMENT = 1 << 30
_RECORDS_A_GROUP = 10_000
_BETWEEN_VALUES = possessive.pattern(r"(?:[\s,\ufeff\x1a\x00]++|(?://|#|```)[^\r\n]*+)*+")
_DECODER = json.JSONDecoder(strict=False)


def _values(text: str) -> Iterator[Any]:
    """The JSON values that follow one another in a text."""
    end = 0
    while (gap := _BETWEEN_VALUES.match(text, end)) and gap.end() < len(text):
        value, end = _DECODER.raw_decode(text, gap.end())
        yield value


class JsonRowParser:
    """Turns one file's JSON objects into rows, and gives the Rust records among them their steps."""

    def __init__(self, report: ParseReport) -> None:
        self._report = report
        self._steps = GlobalSteps(0)
        self._new_rows = NewRows()
        self._new_entries = NewEntries()
        self._step = -1
        self._has_batches = False
        self._is_exact: bool | None = None

    def row_group(self, records: Iterable[tuple[int, Any]]) -> RowGroup:
        rows = [
            (line, cells)
            for line, record in records
            for entry in (self._new_entries.of(record) if isinstance(record, dict) else [record])
            for cells in self._rows(entry, line)
        ]
        return RowGroup.of_rows(rows, bool(self._is_exact))

    def _rows(self, record: Any, line: int) -> list[Cells]:
        if not isinstance(record, dict):
            self._report.skip(line, "with no JSON object")
            return []
        self._report.check_width(len(record), line)
        is_exported = spellings.is_exported(record)
        self._is_exact = is_exported if self._is_exact is None else self._is_exact
        try:
            return list(map(_cells, [record] if is_exported else self._translated(record)))
        except (TypeError, ValueError, OverflowError, KeyError):
            self._report.skip(line, "with a malformed ToRSh record")
            return []
        except RecursionError:
            raise self._report.refusal(line, _TOO_DEEP) from None

    def _translated(self, record: dict[str, Any]) -> Iterator[dict[str, Any]]:
        report = self._report
        match found := translate_json(record):
            case Batch():
                self._step, self._has_batches = self._steps.step(*map(int, found.position)), True
                if found.node is not None and found.rank is not None:
                    report.nodes[int(found.rank)] = well_formed(str(found.node))
                yield {"step": self._step} | found.values
            case JobProgress():
                row = self._new_rows.of_progress(found, marks_step=not self._has_batches)
                if not self._has_batches:
                    self._step += 1
                    row[names.EPOCH] = found.epoch
                report.total_epochs = found.total_epochs or report.total_epochs
                report.records = replace(report.records, progress=found.text, progress_step=self._step)
                yield {"step": self._step} | row
            case Stats():
                if found.memory:
                    report.records = replace(report.records, memory_usage_mb=found.memory)
                self._note_alert(found.alert)
                yield from ({"step": step} | values for step, values in self._new_rows.of_stats(found))
            case Alert():
                self._note_alert(found)
            case None:
                yield record

    def _note_alert(self, alert: Alert | None) -> None:
        records, step = self._report.records, self._step if 0 <= self._step <= MAX_STEP else None
        self._report.records = replace(records, alerts=with_alert(records.alerts, alert, step))


def _cells(record: dict[str, Any]) -> Cells:
    cells: Cells = {}
    for name, value in leaves(record):
        if type(value) is float:
            cells[name] = value
        elif type(value) is str and not is_empty(value):
            parsed = None if "," in value else number(value)
            cells[name] = well_formed(value.strip()) if parsed is None else parsed
    return cells


class JsonLinesReader:
    def __init__(self, path: Path, report: ParseReport) -> None:
        self._lines = Lines(path, report)
        self._report = report
        self._parser = JsonRowParser(report)

    def row_groups(self, is_final: bool) -> Iterator[RowGroup]:
        for batch in self._lines.batches(is_final):
            yield self._parser.row_group(self._parsed(batch.first, batch.lines()))

    def _parsed(self, first: int, lines: list[str]) -> Iterator[tuple[int, Any]]:
        for line, text in enumerate(lines, first):
            try:
                for value in _values(text):
                    yield line, value
            except RecursionError:
                raise self._report.refusal(line, _TOO_DEEP) from None
            except ValueError:
                cause = "of malformed JSON" if is_whole(text) else "left half-written at the end"
                self._report.skip(line, cause, sample=text.strip())


class JsonDocumentReader:
    """Reads a trainer's state, a list of records or points, or a list of values or a curve for each name."""

    def __init__(self, path: Path, report: ParseReport) -> None:
        self._path = path
        self._report = report
        self._data: int | None = None

    def row_groups(self, is_final: bool) -> Iterator[RowGroup]:
        if self._path.stat().st_size > _LARGEST_DOCUMENT:
            raise FormatError(
                f"{self._path} is over the limit of 1 GiB for one JSON document. Use JSON Lines."
            )
        data = self._path.read_bytes()
        if self._data is not None:
            if hash(data) != self._data:
                raise StartOver
            return
        try:
            values = list(_values(text_decoder(data).decode(data)))
        except RecursionError:
            raise self._report.refusal(1, _TOO_DEEP) from None
        except ValueError as error:
            line, cause = getattr(error, "lineno", 1), getattr(error, "msg", str(error))
            text = f"{self._path}, line {line}: the JSON is malformed or half-written ({cause})."
            raise Unfinished(text) from None
        self._data, self._report.unit = hash(data), "record"
        records = [record for value in values for record in self._records(value)]
        parser = JsonRowParser(self._report)
        for start in range(0, len(records), _RECORDS_A_GROUP):
            self._report.progress = Progress(start + _RECORDS_A_GROUP, len(records))
            yield parser.row_group(enumerate(records[start : start + _RECORDS_A_GROUP], start + 1))

    def _records(self, document: Any) -> list[Any]:
        if isinstance(document, list):
            return download_records(document) if is_download(document) else document
        if not isinstance(document, dict) or is_stats(document) or is_export(document):
            return [document]
        if is_sacred(document):
            return sacred_records(document, self._path)
        if isinstance(document.get("log_history"), list):
            self._note_trainer(document)
            return list(document["log_history"])
        lists = {name: values for name, values in document.items() if isinstance(values, list) and values}
        if not lists or any(isinstance(value, int | float) for value in document.values()):
            return [document]
        if len(lists) == 1 and isinstance((only := next(iter(lists.values())))[0], dict):
            return only
        if len(set(map(len, lists.values()))) > 1:
            raise FormatError(f"The lists in {self._path} differ in length, so their steps are unknown.")
        return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]

    def _note_trainer(self, state: dict[str, Any]) -> None:
        def count(name: str) -> int | None:
            value = state.get(name)
            return math.ceil(value) if isinstance(value, int | float) and 0 < value <= MAX_STEP else None

        report = self._report
        report.total_steps, report.total_epochs = count("max_steps"), count("num_train_epochs")
        report.is_complete = (count("global_step") or 0) >= (report.total_steps or math.inf)
        report.config = {name: state[name] for name in _TRAINER_PLAN + _TRAINER_INTERVALS if count(name)}
        if isinstance(trial := state.get("trial_name"), str):
            report.config |= safe_settings({"trial_name": well_formed(trial)})
