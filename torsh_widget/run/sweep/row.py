"""One run as a row of a table: how it stands, its settings and its results."""

from collections.abc import Iterator
from typing import Any, Literal

import msgspec

from ... import metric_names as names
from ...history.points import FIRST, LAST
from .. import queries
from ..condition import condition
from ..state import RunState


class RunRow(msgspec.Struct, frozen=True):
    key: str  # tells it from the others of its set, and lasts as long as the run does
    name: str  # as it is shown: no other row of the set has the same
    status: str
    condition: str = ""  # the status as it is shown
    is_live: bool = False  # it may yet change
    verdict: str = ""  # the kind of its main finding
    verdict_severity: str = ""
    verdict_message: str = ""
    problem: str = ""  # why it cannot be read, or not whole
    tags: tuple[str, ...] = ()
    note: str = ""
    steps: int | None = None
    total_steps: int | None = None
    started: float | None = None
    seconds: float | None = None  # of wall time
    attempts: tuple[int, ...] = ()  # their numbers
    loss: str | None = None  # the metric in that role
    validation_loss: str | None = None
    config: dict[str, Any] = {}  # nested names are joined with dots
    logged: tuple[str, ...] = ()  # the user's own metrics, the most telling first. Others were measured
    last: dict[str, float] = {}
    best: dict[str, float] = {}  # only where `best_end` has the metric
    best_step: dict[str, int] = {}
    best_end: dict[str, Literal["min", "max"]] = {}  # for metrics, and for the names in `summary`
    summary: dict[str, Any] = {}


def row_of(state: RunState, key: str, name: str) -> RunRow:
    with state.held():
        history, live, now = state.history, state.liveness(), state.progress()
        series = {m: queries.series(history, m, None, (FIRST, LAST), None) for m in history.metrics}
        series = {metric: values for metric, values in series.items() if len(values)}
        ends = {m: end for m in [*series, *state.summary] if (end := state.best_end(m))}
        known = {m: series[m].dropna() for m in ends if m in series and series[m].notna().any()}
        steps = {m: int(v.idxmin() if ends[m] == "min" else v.idxmax()) for m, v in known.items()}
        main = next((found for found in state.findings() if found.severity != "info"), None)
        return RunRow(
            key,
            name,
            live.status,
            condition=condition(state).word,
            is_live=not live.has_ended,
            verdict=main.kind if main else "",
            verdict_severity=main.severity if main else "",
            verdict_message=main.message if main else "",
            tags=tuple(state.tags),
            note=state.note,
            steps=now.steps_done,
            total_steps=now.total_steps,
            started=now.started,
            attempts=tuple(history.attempt_index.numbers),
            loss=history.role(names.LOSS),
            validation_loss=history.role(names.VALIDATION_LOSS),
            config=dict(_dotted(state.config)),
            logged=tuple(sorted(set(series) - set(history.measured))),
            last={metric: float(values.iloc[-1]) for metric, values in series.items()},
            best={metric: float(series[metric].loc[step]) for metric, step in steps.items()},
            best_step=steps,
            best_end=ends,
            summary=state.summary,
        )


def _dotted(config: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in config.items():
        if isinstance(value, dict) and value:
            yield from _dotted(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value
