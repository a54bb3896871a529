"""Where steps spend their time, and what they would take if some of it were saved."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from ... import metric_names as names
from ...history.grid import Flags, Grid
from ...history.points import Floats, Steps
from ...history.store import History
from .. import timing
from ..reductions import known_mean, largest, quantile, smallest
from ..stages import stages_at
from .pipeline import Pipeline
from .windows import Indices, Windows, total

_WARM_UP_STEPS = 3
_LEAST_IN_A_WINDOW = 8  # timed steps


class StepTimes:
    """Where each rank's steps went, in milliseconds. NaN is not known. Peers are the ranks of one stage."""

    def __init__(self, history: History, grid: Callable[[str], Grid], steps: Steps, began: int) -> None:
        self.history, self._grid = history, grid
        self.steps, self.stages = steps, stages_at(history, began)
        self.windows = Windows(self.steps, _LEAST_IN_A_WINDOW)
        self.is_past_warm_up = self.steps >= began + _WARM_UP_STEPS
        self.step, self.wait, self.data, own = timing.durations(grid, steps)
        self.job_step = known_mean(self.step)
        # Ranks can be compared only at steps where the own times of at least two are known.
        self.has_peer_times = (~np.isnan(own)).sum(axis=1) > 1
        self.own = np.where(self.has_peer_times[:, None], own, np.nan)
        self.peers_own = self.stages.among_peers(quantile, self.own)
        self.excess = self.own - self.peers_own
        self.largest_own = largest(self.own)
        self.least_wait = smallest(self.wait)
        # What the step would take with every rank at its peers' pace.
        if self.stages.are_several:
            pace = self.step_times_with(self.peers_own, self.peers_data)
        else:
            pace = self.peers_own[:, 0] + self.least_wait
        self.pace = np.where(self.has_peer_times, pace, quantile(self.step))

    def logged(self, metric: str) -> Floats:
        """A time or a count at these steps."""
        return timing.plausible(self._grid(metric).at(self.steps))

    @cached_property
    def phases(self) -> dict[str, Floats]:
        """The phases of a rank's own work. One that a step did not enter took no time."""
        timed = ~np.isnan(self.step)
        return {
            phase: np.where(timed, np.nan_to_num(self.logged(metric)), np.nan)
            for phase, metric in timing.work_phases(self.history).items()
        }

    @cached_property
    def peers_phases(self) -> dict[str, Floats]:
        """Each as steps by stages."""
        return {phase: self.stages.each(quantile, values) for phase, values in self.phases.items()}

    @cached_property
    def own_data(self) -> Floats:
        """The part of each own time that went to loading."""
        return np.minimum(np.nan_to_num(self.data), self.own)

    @cached_property
    def peers_data(self) -> Floats:
        return self.stages.among_peers(quantile, self.own_data)

    def pipeline(self, step: Floats, work: Floats) -> Pipeline:
        return Pipeline(step, work, largest(self.logged(names.MICRO_BATCHES)))

    def step_times_with(self, own: Floats, data: Floats) -> Floats:
        """How long each step would have taken with these own times, of which `data` went to loading."""
        if not self.stages.are_several:
            longest = largest(own)
            return np.asarray(np.fmax(self.job_step - (self.largest_own - longest), longest))
        # A pipeline stands still until it has its batch.
        work, new_work = (self.stages.each(largest, ms) for ms in (self.own - self.own_data, own - data))
        return largest(data) + self.pipeline(self.job_step - largest(self.own_data), work).step_with(new_work)

    def step_times_at_pace(self, fixed: Flags) -> Floats:
        """How long each step would have taken if, where `fixed`, no rank had been slower than its peers."""
        fixed = fixed & (self.excess > 0)
        own = np.where(fixed, self.peers_own, self.own)
        if not self.stages.are_several:
            return self.step_times_with(own, self.data)
        return self.step_times_with(own, np.where(fixed, self.peers_data, self.own_data))

    def speedup_sums(
        self, time_if_fixed: Floats, rows: Indices, taken: Floats | None = None
    ) -> dict[str, float]:
        """The number of these steps, the time they took, and the time they would take with the trouble fixed.

        An attempt's first steps are too unlike the rest to count.
        """
        rows = rows[self.is_past_warm_up[rows] & ~np.isnan(time_if_fixed[rows])]
        return {
            "steps": len(rows),
            "taken": total((self.job_step if taken is None else taken)[rows]),
            "time_if_fixed": total(time_if_fixed[rows]),
        }

    def excess_by_phase(self, rows: Indices, columns: Indices | int) -> dict[str, float]:
        """How much longer than their peers these ranks took at these steps, in all and by phase."""
        columns = np.broadcast_to(columns, rows.shape)[self.is_past_warm_up[rows]]
        rows, stages = rows[self.is_past_warm_up[rows]], self.stages.places[columns]
        return {"excess": total(self.excess[rows, columns])} | {
            phase_key(phase): total(values[rows, columns] - self.peers_phases[phase][rows, stages])
            for phase, values in self.phases.items()
        }


def phase_key(phase: str) -> str:
    return f"in {phase}"


def main_phase(sums: dict[str, float]) -> str | None:
    """The phase with the most of the excess, unless more of it lies outside all phases."""
    by_phase = {key.removeprefix("in "): value for key, value in sums.items() if key.startswith("in ")}
    phase = max(by_phase, key=by_phase.__getitem__, default=None)
    return phase if phase is not None and by_phase[phase] > sums["excess"] - sum(by_phase.values()) else None
