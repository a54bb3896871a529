"""What happened in a run, in order: its attempts' starts and ends, its findings and its alerts."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from .. import wording
from ..analysis.engine.rule_engine import Found
from ..analysis.finding import Severity
from ..analysis.liveness import Liveness
from ..history.points import FIRST
from ..history.restarts import RankAttempt, first_step_of
from ..history.spans import attempt_span
from ..history.store import History, raw_points
from ..history.stream import Stream
from .attempt_notices import missing_steps, missing_steps_text
from .notices import kind_in_words
from .record_notices import alert_text, alerts

_START, _WITHIN, _END = range(3)
_RANKS_ASKED = 8  # for the time of a step


class Event(NamedTuple):
    attempt: int
    place: int  # within its attempt: `_START`, `_WITHIN` or `_END`
    time: float | None  # Unix seconds, on the worker's clock
    step: int | None
    kind: str
    level: Severity
    text: str
    found: Found | None = None


def timeline(history: History, live: Liveness, findings: list[Found]) -> list[Event]:
    """The oldest first. Attempts keep their order even where their hosts' clocks disagree."""
    parts: dict[int, list[RankAttempt]] = {}
    for part in history.attempt_index.attempts:
        parts.setdefault(history.attempt_number(part.stream), []).append(part)
    events = list(_of_attempts(history, live, parts))
    for found in findings:
        finding, own = found.finding, parts.get(found.attempt, [])
        own = [part for part in own if part.rank in finding.ranks[:1]] or own
        if finding.kind in ("crash", "lost"):
            time = _ended_at([part.stream for part in own])
        else:
            time = _time_of_step(history, own, finding.first_step)
        what = kind_in_words(finding), finding.severity, finding.message
        events.append(Event(found.attempt, _WITHIN, time, finding.first_step, *what, found))
    for alert in alerts(history):
        time = _time_of_step(history, parts[max(parts)], alert.step)
        events.append(Event(max(parts), _WITHIN, time, alert.step, "alert", "warning", alert_text(alert)))
    return sorted(events, key=lambda event: (event.attempt, event.place, event.time or 0, event.step or 0))


def _of_attempts(history: History, live: Liveness, parts: dict[int, list[RankAttempt]]) -> Iterator[Event]:
    missing = missing_steps(history) if history.known_from == FIRST else {}
    current = {worker.stream for worker in live.workers}
    reopenings = history.attempt_index.reopenings
    reached: int | None = None  # the last step of the trainings so far
    for number, own in sorted(parts.items()):
        streams = list(dict.fromkeys(part.stream for part in own))
        first = first_step_of(streams)
        last = max((span[1] for part in own if (span := attempt_span(part, None))), default=None)
        started = min((stream.started for stream in streams if stream.started is not None), default=None)
        is_over = live.has_ended or current.isdisjoint(streams)
        how = _how_it_ended(streams) if is_over else None
        if number in reopenings:
            text = f"Attempt {number} reopened the run, with no training."
            yield Event(number, _START, started, None, "reopened", "info", text)
            if how:
                yield Event(number, _END, _ended_at(streams), None, "end", "info", f"Attempt {number} {how}.")
            continue
        only_adds = all(part.only_adds for part in own)
        kind = "start" if number == min(parts) else "restart"
        text = _start_text(number, streams[0].world, first, reached, only_adds)
        yield Event(number, _START, started, first, kind, "info", text)
        if number in missing:
            text = missing_steps_text(number, missing[number])
            yield Event(number, _START, started, first, "missing steps", "warning", text)
        if not only_adds and last is not None:
            reached = last
        if how:
            when = "before its first step" if last is None else f"after step {last:,}"
            text = f"Attempt {number} {how} {when}."
            yield Event(number, _END, _ended_at(streams), last, "end", "info", text)


def _start_text(number: int, world: int, first: int | None, reached: int | None, only_adds: bool) -> str:
    text = f"Attempt {number} began" + (f" with {wording.count(world, 'rank')}" if world > 1 else "")
    if only_adds:
        return f"{text}, and has not trained."
    if first is None or reached is None or first > reached:
        return f"{text}."
    text += f", and supersedes what was logged from step {first:,} on."
    if first == 0:
        text += " To resume instead, pass Publisher(start_step=...), or have the trainer resume."
        text += " To keep both, use another name."
    return text


def _how_it_ended(streams: list[Stream]) -> str | None:
    """None for a log, which does not say."""
    if any(stream.goodbye and stream.goodbye.error for stream in streams):
        return "failed"
    if silent := [stream for stream in streams if not stream.has_ended]:
        return "was last heard" if all(stream.is_relayed for stream in silent) else "ended with no goodbye"
    return "finished" if all(s.goodbye and math.isfinite(s.goodbye.time) for s in streams) else None


def _ended_at(streams: list[Stream]) -> float | None:
    signs = (sign for stream in streams for sign in (stream.goodbye, stream.heartbeat) if sign is not None)
    return max((sign.time for sign in signs if math.isfinite(sign.time)), default=None)


def _time_of_step(history: History, parts: list[RankAttempt], step: int | None) -> float | None:
    """When the step, or the last one before it, was logged. It is kept, as old rows may be on disk."""
    known: dict[tuple[int, int, int], float] = history.summary("times of steps", dict)
    for part in parts[:_RANKS_ASKED]:
        if step is None or (span := attempt_span(part, None, last=step)) is None:
            continue
        if (key := (part.stream.id, part.rank, span[1])) not in known:
            rows = raw_points(part, None, span[1], span[1])
            known[key] = min((float(time) for row in rows for time in row.points.times), default=math.nan)
        if math.isfinite(known[key]):
            return known[key]
    return None
