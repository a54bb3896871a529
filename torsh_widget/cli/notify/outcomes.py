"""How each attempt of a run stands, as plain data that outlives the reading of the run."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...analysis.finding import Finding
from ...history.stream import Stream
from ...run.condition import condition
from ...run.state import RunState
from ...run.summary import summarise

_AT_REST = "done", "interrupted"  # how a notebook's training ends while its Publisher stays open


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
            ending = _ending(alone, launch)
            findings = [one.finding for one in state.judgement().found if one.last_attempt == number]
            if ending is not None and number != index.numbers[-1]:
                findings = alone.findings()  # the restart may have superseded the steps of some
            found.append(Outcome(state.name, number, marks, findings, ending))
        return found


def _ending(state: RunState, streams: list[Stream]) -> Ending | None:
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
        status = live.status if live.has_ended else "finished" if shown.word == "done" else "interrupted"
        times = [time for stream in streams if (time := _last_work(stream)) is not None]
        is_final = all(stream.goodbye for stream in streams)
        return Ending(shown.word, status, list(filter(None, lines)), max(times, default=None), is_final)


def _last_work(stream: Stream) -> float | None:
    if stream.goodbye is not None:
        return stream.goodbye.time
    if (heartbeat := stream.heartbeat) is None:
        return stream.started
    return heartbeat.time - (heartbeat.idle if heartbeat.is_paused else 0)
