"""One training's run, as this process records it."""

from collections.abc import Callable, Mapping
from threading import current_thread
from typing import Any

from ..worker.bystander import Bystander
from ..worker.publisher import Publisher


class Recording:
    def __init__(self, pub: Publisher, *, counts_steps: bool = True) -> None:
        self.worker = Bystander(pub)
        self.counts_steps = counts_steps  # or else it has only what the script logs elsewhere
        self.thread = current_thread()
        self.names: set[str] = set()  # that its watch or its callback logs
        self.names_at_start: set[str] = set()  # that the script has logged elsewhere for its first step
        self.end: Callable[[BaseException | None], None] = self.worker.close
        self.steps_before: int | None = None  # if it only reopens a run, and has no steps of its own
        self.is_fit = self.has_failed = False

    @property
    def name(self) -> str:
        return self.worker.pub.name

    @property
    def is_open(self) -> bool:
        return self.worker.is_open

    @property
    def steps_done(self) -> int:
        if self.steps_before is not None:
            return self.steps_before
        step = self.worker.timer.step
        return self.worker.schedule.start_step if step is None else step + 1

    @property
    def own_steps(self) -> int:
        return self.steps_done - self.worker.schedule.start_step

    def at_current_step(self, values: Mapping[str, Any], log: Callable[[int], None]) -> None:
        log(self.worker.step_of(values))
