"""Every rank's condition, one row each."""

import numpy as np

from ... import names, wording
from ...analysis import timing
from ...analysis.liveness import Worker
from ...history.points import Floats, Points
from ..scene import Content, Scene
from .phases import RECENT_STEPS, recent_note

Cell = tuple[float | str | None, str]  # what it sorts by, and what it shows

_COLUMNS = ["rank", "host", "state", "last step", "age", "own time", "wait", "slowest", "memory"]
_ABSENT: Cell = (None, "–")


def rank_table(scene: Scene) -> Content:
    history, workers = scene.history, scene.live.workers
    last = scene.last_step(names.STEP_TIME) or 0
    first = last - RECENT_STEPS + 1
    sees_waits = timing.sees_waits(history)
    own = (
        [timing.own_time(history, worker.stream.rank, first, last) for worker in workers]
        if sees_waits
        else []
    )
    shares = _shares_slowest(own, np.arange(first, last + 1))
    rows = []
    for index, worker in enumerate(workers):
        stream = worker.stream
        span = history.span(ranks=[stream.rank])
        memory = stream.system.get(names.MEMORY)
        host = stream.hello.host if stream.hello else None
        cells: list[Cell] = [
            (stream.rank, str(stream.rank)),
            _ABSENT if host is None else (host, host),
            (worker.status, _state(worker)),
            _ABSENT if span is None else (span[1], f"{span[1]:,}"),
            _age(worker),
            _milliseconds(own[index].values) if own else _ABSENT,
            _milliseconds(history.points(names.WAIT_TIME, stream.rank, first, last).values),
            _ABSENT if shares is None else (shares[index], f"{shares[index]:.0%}"),
            _ABSENT if memory is None else (memory, f"{wording.number(memory)} MB"),
        ]
        rows.append({"rank": stream.rank, "status": worker.status, "cells": cells, "stack": _stack(worker)})
    return Content(
        "Ranks",
        note=f"times over the {recent_note(scene, last)}",
        data={"columns": _COLUMNS, "rows": rows},
    )


def _shares_slowest(own: list[Points], steps: np.ndarray) -> Floats | None:
    """How often each rank had the longest own time, of the steps that all have finished."""
    times = np.array([points.at(steps) for points in own]).reshape(len(own), len(steps))
    times = times[:, np.isfinite(times[np.isfinite(times).any(axis=1)]).all(axis=0)]
    if len(own) < 2 or not np.isfinite(times).any():
        return None
    return np.bincount(np.nanargmax(times, axis=0), minlength=len(own)) / times.shape[1]


def _milliseconds(values: Floats) -> Cell:
    values = values[np.isfinite(values)]
    return (float(values.mean()), wording.duration(float(values.mean()) / 1000)) if len(values) else _ABSENT


def _state(worker: Worker) -> str:
    pulse = worker.stream.pulses[-1] if worker.stream.pulses else None
    is_stuck = worker.is_alive and pulse is not None and pulse.stack
    return f"{worker.status} in {pulse.phase}" if is_stuck and pulse and pulse.phase else worker.status


def _age(worker: Worker) -> Cell:
    """How long ago the rank last showed progress."""
    if worker.stream.goodbye is not None or not worker.stream.pulses:
        return _ABSENT
    age = worker.stream.pulses[-1].idle + (0 if worker.is_alive else worker.silence)
    return (0, "now") if age < 1 else (round(age), wording.duration(age))


def _stack(worker: Worker) -> str:
    """Where a stuck rank is, or the traceback of one that failed."""
    stream = worker.stream
    if stream.goodbye is not None:
        return stream.goodbye.traceback or ""
    return "\n".join(stream.pulses[-1].stack) if stream.pulses else ""
