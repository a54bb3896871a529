"""Parsed JSON objects as rows, the Rust records among them."""

import json
import math
from collections.abc import Iterator
from dataclasses import fields
from typing import Any

from msgspec.structs import replace

from ... import names
from ...errors import FormatError
from ...protocol.record_steps import STATS_METRICS, GlobalSteps, StatsList
from ...records import DistributedStats, DistributedTrainingProgress, NodeMetricsUpdate, TrainingMetrics
from . import spellings
from .numerals import is_empty, number
from .sheet import Report

DEEPEST = 100
TOO_DEEP = f"it is nested more than {DEEPEST} deep, which is the limit."

Cells = dict[str, float | str]

_TRAINING, _UPDATE, _PROGRESS, _STATS = (
    frozenset(member.name for member in fields(record))
    for record in (TrainingMetrics, NodeMetricsUpdate, DistributedTrainingProgress, DistributedStats)
)


def is_stats(record: dict[str, Any]) -> bool:
    return record.keys() >= _STATS


def well_formed(text: str) -> str:
    """JSON can spell half a surrogate pair, which no frame can hold."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


class Objects:
    def __init__(self, report: Report) -> None:
        self._report = report
        self._steps = GlobalSteps(0)
        self._stats = {field: StatsList(0) for field in STATS_METRICS}
        self._step = -1
        self._has_batches = False
        self._validation_loss: float | None = None

    def rows(self, record: Any, line: int) -> list[Cells]:
        if not isinstance(record, dict):
            self._report.skip(line, "with no JSON object")
            return []
        self._report.check_width(len(record), line)
        try:
            rows = [record] if spellings.is_exported(record) else list(self._translated(record))
        except (FormatError, TypeError, ValueError, OverflowError):
            self._report.skip(line, "with a malformed ToRSh record")
            return []
        return [self._flat(row, line, "", {}, 1) for row in rows]

    def _flat(self, record: dict[str, Any], line: int, prefix: str, cells: Cells, depth: int) -> Cells:
        if depth > DEEPEST:
            raise self._report.refusal(line, TOO_DEEP)
        for key, value in record.items():
            name, kind = well_formed(prefix + key), type(value)
            if kind is float:
                cells[name] = value
            elif kind is int:
                cells[name] = float(value) if value.bit_length() < 1024 else float(str(value))
            elif kind is dict:
                self._flat(value, line, f"{name}/", cells, depth + 1)
            elif kind is str and not is_empty(value):
                parsed = None if "," in value else number(value)
                cells[name] = well_formed(value.strip()) if parsed is None else parsed
        return cells

    def _translated(self, record: dict[str, Any]) -> Iterator[dict[str, Any]]:
        keys, inner = record.keys(), record.get("training_metrics")
        if isinstance(inner, dict) and inner.keys() >= _TRAINING:
            yield _of_node(record) | self._batch(record | inner, inner)
        elif keys >= _TRAINING:
            yield self._batch(record, record)
        elif keys >= _UPDATE:
            renamed = {names.LOSS if key == "training_loss" else key: value for key, value in record.items()}
            yield self._batch(record, renamed)
        elif keys >= _PROGRESS:
            yield self._progress(record)
        elif is_stats(record):
            yield from self._stats_rows(DistributedStats.from_json(json.dumps(record)))
        else:
            yield record

    def _batch(self, whole: dict[str, Any], values: dict[str, Any]) -> dict[str, Any]:
        self._step, self._has_batches = self._steps.step(int(whole["epoch"]), int(whole["batch"])), True
        if "node_id" in whole and "rank" in whole:
            self._report.nodes[int(whole["rank"])] = well_formed(str(whole["node_id"]))
        numbers = {key: value for key, value in values.items() if key not in ("batch", "node_id")}
        return {"step": self._step} | {key: math.nan if v is None else v for key, v in numbers.items()}

    def _progress(self, parsed: dict[str, Any]) -> dict[str, Any]:
        """The record has no step, so it gives the loss curve only where no batches do."""
        record = DistributedTrainingProgress.from_json(json.dumps(parsed))
        row: dict[str, Any] = {}
        if not self._has_batches:
            self._step += 1
            row = {names.EPOCH: record.epoch, names.LOSS: record.training_loss}
        if record.validation_loss not in (None, self._validation_loss):
            row[names.VALIDATION_LOSS] = self._validation_loss = record.validation_loss
        report = self._report
        report.total_epochs = record.total_epochs or report.total_epochs
        report.records = replace(
            report.records, progress=well_formed(record.to_json()), progress_step=self._step
        )
        return {"step": self._step} | row

    def _stats_rows(self, record: DistributedStats) -> Iterator[dict[str, Any]]:
        if record.memory_usage_mb:
            self._report.records = replace(self._report.records, memory_usage_mb=record.memory_usage_mb)
        for field, metric in STATS_METRICS.items():
            for step, value in self._stats[field].news(getattr(record, field)):
                yield {"step": step, metric: value}


def _of_node(record: dict[str, Any]) -> dict[str, Any]:
    """What ToRSh's `NodeMetrics` holds beside its `TrainingMetrics`."""
    row: dict[str, Any] = {key: record[key] for key in ("rank", "world_size") if key in record}
    for group in ("system", "communication"):
        figures = dict(record.get(f"{group}_metrics") or {})
        row[group] = {key: value for key, value in figures.items() if key != "timestamp_ms"}
    custom = dict(record.get("custom_metrics") or {})
    return {key: math.nan if value is None else value for key, value in custom.items()} | row
