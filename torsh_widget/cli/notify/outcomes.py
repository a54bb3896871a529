"""How each attempt of a run stands, as plain data that outlives the reading of the run."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ... import wording
from ...analysis.finding import STOPS, Finding
from ...history.media import last_media_step
from ...history.stream import Stream
from ...run.condition import condition
from ...run.state import RunState
from ...run.summary import summarise
from ...run.sweep.row import dotted

_AT_REST = "done", "interrupted"  # how a notebook's training ends while its Publisher stays open
_MOST_RESULTS = 8


class Ending(NamedTuple):
    word: str  # as on the screen
    status: str
    lines: list[str]
    time: float | None  # on the worker's clock
    is_final: bool  # a worker that is only silent may come back


class Outcome(NamedTuple):
    """Of one attempt."""

    name: str
    number: int
    marks: list[str]  # any one tells the attempt from all others, also after a rename
    findings: list[Finding]
    ending: Ending | None
    step: int  # the last that a worker has reached, or -1
    idle: float  # seconds since any worker made progress
    is_at_work: bool  # and no rank is stuck or silent


def outcomes(state: RunState, place: str, is_closed: Callable[[Sequence[str]], bool]) -> list[Outcome]:
    """The oldest first, without the attempts whose marks say that all is told."""
    with state.held():
        if state.is_loading:
            return []
        index, found = state.history.attempt_index, []
        for number, launch in zip(index.numbers, index.launches, strict=True):
            # A log's streams are numbered by its reader, so other logs have the same.
            prefix = place if state.report.route == "log" else ""
            marks = [f"{prefix}{stream.id:x}@{stream.started}" for stream in launch]
            if is_closed(marks):
                continue
            alone = state if len(index.numbers) == 1 else state.of_attempt(number)
            ending = _ending(alone, launch, is_aside=launch not in index.trainings)
            findings = [one.finding for one in state.judgement().found if one.last_attempt == number]
            if ending is not None and number != index.numbers[-1]:
                findings = alone.findings()  # the restart may have superseded the steps of some
            beats = [stream.heartbeat for stream in launch if stream.heartbeat]
            step = max((beat.step for beat in beats if beat.step is not None), default=-1)
            idle = min((beat.idle for beat in beats), default=0.0)
            is_stopped = ending is not None or any(one.active and one.kind in STOPS for one in findings)
            is_at_work = not is_stopped and condition(alone).word == "running"
            found.append(Outcome(state.name, number, marks, findings, ending, step, idle, is_at_work))
        return found


def _ending(state: RunState, streams: list[Stream], *, is_aside: bool) -> Ending | None:
    """An attempt that `is_aside` only adds to a training, as an evaluation does."""
    with state.held():
        live, shown = state.liveness(), condition(state)
        if not (live.has_ended or (live.rest and shown.word in _AT_REST)):
            return None
        summary = summarise(state, with_findings=False)
        figures = [f"{label} {value}" for label, value in summary.figures.items()]
        goodbye = live.failed[0].stream.goodbye if live.failed else None
        lines = [
            ", ".join(filter(None, [*summary.position, summary.timing])),
            ", ".join(figures),
            shown.reason,
            goodbye.error if goodbye else None,
        ]
        if live.status == "finished" and (is_aside or not state.history.metrics):
            lines[0] = _additions(state)
        status = live.status if live.has_ended else "finished" if shown.word == "done" else "interrupted"
        times = [time for stream in streams if (time := _last_work(stream)) is not None]
        is_final = all(stream.goodbye for stream in streams)
        return Ending(shown.word, status, list(filter(None, lines)), max(times, default=None), is_final)


def _additions(state: RunState) -> str:
    """What an attempt that did not train has left."""
    history = state.history
    media = [] if last_media_step(history) is None else ["media"]
    told = {
        "set the summary's": [f"{name} {_value(value)}" for name, value in dotted(state.summary).items()],
        "logged": [name for name in history.metrics if name not in history.measured] + media,
    }
    clauses = [f"{verb} {_some(items)}" for verb, items in told.items() if items]
    return f"It did not train. It {', and '.join(clauses) or 'logged nothing'}."


def _value(value: object) -> str:
    return wording.number(value) if isinstance(value, float) else f"{value!r:.40}"


def _some(items: list[str]) -> str:
    more = [f"{len(items) - _MOST_RESULTS:,} more"] if len(items) > _MOST_RESULTS else []
    return wording.joined(items[:_MOST_RESULTS] + more, "and")


def _last_work(stream: Stream) -> float | None:
    if stream.goodbye is not None:
        return stream.goodbye.time
    if (heartbeat := stream.heartbeat) is None:
        return stream.started
    return heartbeat.time - (heartbeat.idle if heartbeat.is_paused else 0)
