"""One run as a row of a table: how it stands, its settings and its results."""

import math
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal

import msgspec
import numpy as np

from ... import metric_names as names
from ...errors import TorshWidgetError
from ...history.best_end import best_end
from ...history.epoch_steps import training_step
from ...history.points import LAST
from ...history.store import History
from ...history.summaries.logged import Logged
from ...history.summaries.reader import SummaryReader
from ...history.training_clock import current_span
from ..condition import condition, link_trouble
from ..notices import has_diverged, main_finding
from ..state import RunState
from ..telling import most_telling

_SHORT_RUN = 20_000  # steps of all ranks, which are read sooner than they are summarised
_BUCKETS = 512  # as many as the plots ask for, so that they share the summaries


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
    has_diverged: bool = False  # also where a crash that followed is the verdict
    link_trouble: str = ""  # the part of `problem` that is the link's, and not the run's

    @property
    def state(self) -> str:
        """The word on the screen."""
        return self.condition or self.status

    @property
    def goes_on(self) -> bool:
        """A notebook's Publisher that was left open is live, but after its last step no more is expected."""
        return self.is_live and self.condition != "done"


def row_of(state: RunState, key: str, name: str) -> RunRow:
    with state.held():
        history, live, now, report = state.history, state.liveness(), state.progress(), state.report
        faults = [str(report.error or ""), report.waiting_for if live.status == "waiting" else ""]
        row = RunRow(
            key,
            name,
            live.status if state.shows_the_present else "waiting",
            condition=condition(state).word,
            is_live=not live.has_ended or state.is_loading,
            problem=" ".join(dict.fromkeys(filter(None, [*faults, *state.losses()]))),
            link_trouble=link_trouble(state),
            tags=tuple(state.tags),
            note=state.note,
            attempts=tuple(history.attempt_index.numbers),
            config=dotted(state.config),
        )
        if report.error is not None and not history.streams:
            return msgspec.structs.replace(
                row, status="unreadable", condition="unreadable", problem=faults[0]
            )
        if not state.shows_the_present:
            return row
        last, summary = _last_values(history), dotted(state.summary)
        ends = {metric: end for metric in [*last, *summary] if (end := state.best_end(metric))}
        # The best may be among the steps that are still to come.
        bests = {} if state.lacks_past else _bests(history, {m: ends[m] for m in last if m in ends})
        main = None if state.is_loading else main_finding(state)
        starts = [stream.started for stream in history.streams.values() if stream.started is not None]
        return msgspec.structs.replace(
            row,
            verdict=main.found.finding.kind if main and main.found else "",
            verdict_severity=main.level if main else "",
            verdict_message=main.text if main else "",
            has_diverged=not state.is_loading and has_diverged(state),
            steps=now.steps_done,
            total_steps=now.total_steps,
            started=min(starts, default=None),
            seconds=now.elapsed_in_all,
            loss=history.role(names.LOSS),
            validation_loss=history.role(names.VALIDATION_LOSS),
            logged=tuple(most_telling(last.keys() - history.measured)),
            last=last,
            best={metric: value for metric, (value, _) in bests.items()},
            best_step={metric: training_step(history, metric, step) for metric, (_, step) in bests.items()},
            best_end=ends,
            summary=summary,
        )


def unreadable_row(key: str, name: str, error: Exception) -> RunRow:
    if isinstance(error, OSError):
        why = f"Cannot read {error.filename or name}: {error.strerror}."
    else:
        why = str(error) if isinstance(error, TorshWidgetError) else f"Reading it met an error: {error!r}"
    return RunRow(key, name, "unreadable", "unreadable", problem=why)


def row_of_results(key: str, name: str, config: Mapping[str, Any], results: dict[str, float]) -> RunRow:
    """Of a log that has no step."""
    ends = {result: end for result in results if (end := best_end(result))}
    return RunRow(key, name, "finished", "log ended", config=dotted(config), summary=results, best_end=ends)


def _last_values(history: History) -> dict[str, float]:
    last = {}
    for metric in history.metrics:
        if (span := current_span(history, metric, LAST)) is not None and span[1] >= history.known_from:
            last[metric] = float(Logged(metric).read(history, span[1], span[1]).mean.values[-1])
    return last


@contextmanager
def summarising_bests(reader: SummaryReader, metrics: Collection[str]) -> Iterator[None]:
    """Reads ahead for these metrics and for what the block asks, in one pass over a long run."""

    def ask() -> None:
        for metric in metrics:
            reader.buckets(Logged(metric), reader.span, _BUCKETS)

    with reader.reading_ahead():
        ask()
        yield
    ask()  # or a later pass would make them again


def _bests(history: History, ends: Mapping[str, str]) -> dict[str, tuple[float, int]]:
    """Each metric's best finite value, and the first step that has it."""
    reader, bests = SummaryReader(history), {}
    size = (reader.span[1] - reader.span[0]) * len(history.ranks)
    is_short = size < _SHORT_RUN and len(history.stages()) == 1
    if not is_short:
        with summarising_bests(reader, ends):
            pass
    for metric, end in ends.items():
        if is_short:
            steps, values, _ = Logged(metric).read(history, *reader.span).mean
        else:
            buckets, _ = reader.buckets(Logged(metric), reader.span, _BUCKETS)
            steps, values = buckets[f"{end}_step"], buckets[end]
        if (is_finite := np.isfinite(values)).any():
            at = np.where(is_finite, values if end == "min" else -values, math.inf).argmin()
            bests[metric] = float(values[at]), int(steps[at])
    return bests


def dotted(config: Mapping[str, Any]) -> dict[str, Any]:
    """Nested names joined with dots. Where a name with a dot meets a nested one, the later is numbered."""
    flat: dict[str, Any] = {}
    for name, value in _leaves(config, ""):
        free, number = name, 1
        while free in flat:
            number += 1
            free = f"{name} ({number})"
        flat[free] = value
    return flat


def _leaves(config: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in config.items():
        if isinstance(value, dict) and value:
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value
