"""The name and the step, in one run, of a value that the script gave to another library."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from .. import metric_names as names
from ..worker.values.media import holds_media
from .recording import Recording
from .wrapping import say_once

_POSITIONS = frozenset({names.EPOCH, "step", "rank", "timestamp"})
_MOST_NAMES = 10_000
_MOST_PLANNED = 64  # names in a list of the plan, which goes out with every heartbeat


class Placer:
    """A stated step wins, and moves nothing of the run's own. Whatever differs from the run is told."""

    def __init__(self, recording: Recording, library: str) -> None:
        self.recording, self.pub = recording, recording.worker.pub
        self._library, self._title = library, "TensorBoard" if library == "tensorboard" else library
        self._last: dict[str, tuple[int | None, int]] = {}  # by name, the stated step and the run's then
        self._restarted: set[str] = set()  # names whose stated steps have begun again
        # By name, the lead of its stated steps over the epoch, while that is steady.
        self._leads: dict[str, int | None] = {}

    def define(self, pattern: str, x: str | None, best: Any) -> None:
        is_axis = x in (None, "step", "elapsed")
        self.pub.define(self._name(pattern), x=x if is_axis else self._name(str(x)), best=best)

    def log(self, values: Mapping[str, Any], stated: int | None) -> None:
        if self.recording.counts_steps:
            self.recording.at_current_step(values, partial(self._place, dict(values), stated))
        else:
            self.pub.log(values, step=stated)

    def _place(self, values: dict[str, Any], stated: int | None, current: int) -> None:
        by_step: dict[int, dict[str, Any]] = {}
        for given, value in values.items():
            if (name := self._name(given)) != given and given not in _POSITIONS:
                say_once(f"the run has its own {given!r}, so the one in {self._title} is {name!r}.")
            step = current if stated is None else stated
            if not holds_media(value):
                step = self._step(name, stated, current)
            by_step.setdefault(step, {})[name] = value
        for step, named in by_step.items():
            self.recording.worker.put(named, step)
            if step == self.recording.worker.schedule.start_step:
                self.recording.names_at_start.update(named)

    def _name(self, given: str) -> str:
        is_measured = given in names.MEASURED or names.metric_phase(given) in names.STANDARD_PHASES
        is_rate = given.rstrip("0123456789").rstrip("_") == names.LEARNING_RATE
        is_taken = is_measured or is_rate or given in _POSITIONS or given in self.recording.names
        return f"{self._library}/{given}" if self.recording.counts_steps and is_taken else given

    def _step(self, name: str, stated: int | None, current: int) -> int:
        last = self._last.get(name)
        if last is not None or len(self._last) < _MOST_NAMES:
            self._last[name] = stated, current
        if last is not None and stated is not None and last[0] is not None and stated < last[0]:
            self._restarted.add(name)
            self._warn(
                ("restarted", name),
                f"the step of {name!r} in {self._title} went back from {last[0]:,} to {stated:,}, so from "
                f"step {current:,} on, its values are at the optimizer's steps",
            )
        if name in self._restarted:
            stated = None
        is_epoch = self._note_count(name, stated, current)
        if last is not None and (last[1] == current if stated is None else last[0] == stated):
            if name.rpartition("/")[2] not in _POSITIONS:
                self._warn(
                    "averaged", f"{name!r} in {self._title} has several values a step, which are averaged"
                )
        elif stated is not None and not is_epoch and _is_other_count(stated, current, is_first=last is None):
            self._warn(
                "other count",
                f"{name!r} has step {stated:,} in {self._title} at the optimizer's step {current:,}. Values "
                "keep the script's steps, so those that count something else, such as samples, do "
                "not line up with the run's loss and timings. To line them up, log them with the number of "
                "the optimizer's updates as their step",
            )
        return current if stated is None else stated

    def _note_count(self, name: str, stated: int | None, current: int) -> bool:
        """Tell the run what a name's steps count. True if that is the loop's epochs."""
        schedule = self.recording.worker.schedule
        is_epoch = False
        if stated is not None and name in self._last and (epoch := schedule.loader_epoch()) is not None:
            # Before a pass has fed a step, the run's epoch is still the one before.
            lead = stated - epoch
            is_steady = self._leads.setdefault(name, lead) == lead and 0 <= lead <= 2
            self._leads[name] = lead if is_steady else None
            is_epoch = is_steady and abs(stated - current) > 1
        if is_epoch:
            say_once(
                f"values that {self._title} gets with the epoch as their step keep that step in the run."
            )
        schedule.by_epoch = _listed(schedule.by_epoch, name, is_epoch)
        schedule.from_one = _listed(schedule.from_one, name, stated == current + 1)
        return is_epoch

    def _warn(self, kind: object, message: str) -> None:
        self.recording.worker.warner.warn(kind, message, in_run=True)


def _is_other_count(stated: int, current: int, *, is_first: bool) -> bool:
    """A count from 1 is the same count. A single value at an earlier step, such as a test's, shows none."""
    return stated > current + 1 or (stated < current - 1 and not is_first)


def _listed(listed: list[str], name: str, belongs: bool) -> list[str]:
    if not belongs:
        return [one for one in listed if one != name] if name in listed else listed
    has_room = len(listed) < _MOST_PLANNED * (2 if names.is_loss(name) else 1)  # the findings read the losses
    return [*listed, name] if has_room and name not in listed else listed
