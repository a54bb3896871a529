"""Every rank's condition in words, for the widget's table and the terminal."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from .. import wording
from ..analysis import timing
from ..analysis.broken_steps import KINDS, broken_counts
from ..analysis.liveness import Liveness, Status
from ..analysis.stages import stages_at
from ..analysis.thresholds import Thresholds
from ..history.store import History
from .covered_steps import Covered, covered_steps
from .rank_states import RankState, rank_states

Cell = tuple[float | str | None, str]  # what it sorts by, and what it shows

COLUMNS = [
    "rank",
    "host",
    "state",
    "NaN",
    "last step",
    "age",
    "own time",
    "wait",
    "slowest",
    "memory",
    "stage",
]
_ABSENT: Cell = (None, "–")
_UNITS = (86_400, "d"), (3_600, "h"), (60, "min"), (1, "s")
_DEFAULTS = Thresholds()


class RankRow(NamedTuple):
    rank: int
    status: Status
    cells: list[Cell]
    stack: str
    tone: str  # the condition whose colour its state has


def rank_rows(
    history: History, live: Liveness, steps: Covered | None = None, limits: Thresholds = _DEFAULTS
) -> list[RankRow]:
    """Times and NaNs are over these steps, by default the newest. The other cells are as at their end."""
    if not history.ranks:
        return []
    steps = steps or covered_steps(history, live)
    times, broken = (
        dict(zip(history.ranks, figures(history, steps.first, steps.last).T.tolist(), strict=True))
        for figures in (timing.own_means, broken_counts)
    )
    stages = dict(zip(history.ranks, stages_at(history, steps.last).of_ranks, strict=True))
    rows = []
    for state in rank_states(history, live, steps, limits):
        counts = steps.counts_for(state.rank)
        own_ms, wait_ms, share = times[state.rank] if counts else [math.nan] * 3
        cells: list[Cell] = [
            (state.rank, str(state.rank)),
            _host(state),
            (state.words, state.words),
            _broken(broken[state.rank]) if counts else _ABSENT,
            _ABSENT if state.last_step is None else (state.last_step, f"{state.last_step:,}"),
            _age(state),
            _milliseconds(own_ms),
            _milliseconds(wait_ms),
            _ABSENT if math.isnan(share) else (share, wording.percent(share)),
            _ABSENT if state.memory is None else (state.memory, f"{wording.number(state.memory)} MB"),
            _ABSENT if (stage := stages[state.rank]) is None else (stage, str(stage)),
        ]
        rows.append(RankRow(state.rank, state.status, cells, state.stack, state.tone or state.status))
    return rows


def _host(state: RankState) -> Cell:
    """The `node_id`, unless that is a default, which only repeats the rank."""
    node, hello = state.stream.node_id(state.rank), state.stream.hello
    host = hello.host if hello and state.stream.rank == state.rank else ""
    name = host if node in ("", f"{host}:{state.rank}", f"rank {state.rank}") else node
    return (name, name) if name else _ABSENT


def _broken(counts: Sequence[float]) -> Cell:
    for kind, count in zip(KINDS, counts, strict=True):
        if count:
            return sum(counts), kind if count == 1 else f"{kind} ×{count:,.0f}"
    return _ABSENT


def _milliseconds(mean: float) -> Cell:
    return _ABSENT if math.isnan(mean) else (mean, wording.duration(mean / 1000))


def _age(state: RankState) -> Cell:
    """A silent rank's age is given as a bound, which stays true for as long as it is on the screen."""
    if state.idle is None or not math.isfinite(state.idle):
        return _ABSENT
    seconds = math.floor(state.idle)
    if state.is_silent:
        unit, name = next((unit for unit in _UNITS if seconds >= unit[0]), (0, ""))
        return (seconds, f"> {seconds // unit} {name}") if unit else _ABSENT
    return (0, "now") if seconds < 1 else (seconds, wording.duration(state.idle))
