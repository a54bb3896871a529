"""Reshaping rows so that each metric has one column, and taking out totals and settings."""

import re
from collections import defaultdict
from collections.abc import Callable

from .. import spellings
from .reader import Column, ParseReport, RowGroup
from .settings import safe_settings

_TRAINING = frozenset({"train", "training", "fit", "trn", "tr"})
_EVALUATION = re.compile(r"(val|valid|validat\w+|eval|evaluat\w+|dev|test|testing|hold_?out)([\W_\d].*)?")
_RAY_BOOKKEEPING = ("pid", "experiment_id", "experiment_tag", "node_ip", "hostname")
_FOOTER = re.compile(r"(grand |sub)?(totals?|sum|average|mean)\b", re.IGNORECASE)


def reshape(group: RowGroup, report: ParseReport) -> None:
    if group.is_exact:
        return
    if "training_iteration" in group.numbers:
        _take_ray_settings(group, report)
    for name, texts in group.texts.items():
        row, text = next(iter(texts.items()), (0, ""))
        if name not in group.numbers and len(texts) == 1 and _FOOTER.match(text):
            report.skip(group.lines[row], "of totals", sample=text)
            group.numbers = {key: column.take(column.rows != row) for key, column in group.numbers.items()}
    tag, value = spellings.find(spellings.TAGS, group.texts), spellings.find(spellings.VALUES, group.numbers)
    if tag is not None and value is not None:
        tags = group.texts[tag]
        split_columns(group, [value], lambda name, row: tags.get(row, name))
    if (split := spellings.find(spellings.SPLITS, group.texts)) is not None:
        _take_evaluations(group, split)
    group.numbers = {name: column for name, column in group.numbers.items() if len(column.rows)}


def _take_evaluations(group: RowGroup, split: str) -> None:
    """Renames the metrics of evaluation rows. Other labels are left for `LabelSeparator` to judge."""
    labels = group.texts[split]
    evaluations = {label for label in set(labels.values()) if is_evaluation_split(label)}
    parts = {row: label for row, label in labels.items() if label in evaluations}
    if parts:
        metrics = spellings.metrics_among(group.numbers)
        split_columns(group, metrics, lambda name, row: in_split(name, parts[row]) if row in parts else name)
        group.texts[split] = {**labels, **dict.fromkeys(parts, "")}


def is_training_split(label: str) -> bool:
    return label.lower() in _TRAINING


def is_evaluation_split(label: str) -> bool:
    return _EVALUATION.fullmatch(label.lower()) is not None


def in_split(name: str, label: str) -> str:
    label = label.lower()
    is_named = name.lower().startswith(label if _EVALUATION.fullmatch(label) else f"{label}_")
    return name if is_named else f"{label}_{name}"


def split_columns(group: RowGroup, columns: list[str], rename: Callable[[str, int], str]) -> None:
    cells: defaultdict[str, dict[int, float]] = defaultdict(dict)
    for name in columns:
        column = group.numbers.pop(name)
        for row, value in zip(column.rows.tolist(), column.values.tolist(), strict=True):
            cells[rename(name, row)][row] = value
    for name, values in cells.items():
        label = f"{name} (metric)" if name in group.numbers else name
        group.numbers[label] = Column.of(dict(sorted(values.items())))


def _take_ray_settings(group: RowGroup, report: ParseReport) -> None:
    """A setting that differs between the trials of a joined table is named as their metrics are."""
    trials = {row: str(cell) for row, cell in _pop_cells(group, "trial_id").items()}
    if trials:
        group.texts["trial_id"] = trials
    for name in dict.fromkeys([*group.numbers, *group.texts]):
        if name in _RAY_BOOKKEEPING:
            _pop_cells(group, name)
        elif name.startswith("config/"):
            by_trial: dict[str | None, float | str] = {}
            for row, cell in _pop_cells(group, name).items():
                by_trial.setdefault(trials.get(row), cell)
            differs = len(set(by_trial.values())) > 1
            for trial, cell in by_trial.items():
                for setting, value in safe_settings({name.removeprefix("config/"): cell}).items():
                    report.config[(f"trial_{trial}/" if differs else "") + setting] = value


def _pop_cells(group: RowGroup, name: str) -> dict[int, float | str]:
    cells: dict[int, float | str] = {**group.texts.pop(name, {})}
    rows, values = group.numbers.pop(name, Column.of({}))
    for row, value in zip(rows.tolist(), values.tolist(), strict=True):
        cells[row] = int(value) if value.is_integer() and abs(value) < 2**53 else value
    return cells
