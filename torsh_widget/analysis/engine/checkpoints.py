"""Running rules over a history, so that new data costs only the steps from the first one it touches."""

from bisect import bisect_right
from typing import NamedTuple

import numpy as np

from ...history.points import FIRST, LAST
from ...history.profile import count_windows
from ...history.store import History
from ...history.summary_store import Lasting
from ..finding import Finding
from ..thresholds import Thresholds
from .checks import Check
from .extent import plan
from .page import Page
from .rule import Job, StepRule

_PAGE_CELLS = 1 << 18
_MOST_CHECKPOINTS = 32


class _Checkpoint(NamedTuple):
    next_step: int
    rules: list[StepRule]


class RuleCheckpoints(Lasting):
    """Keeps rules of one alignment as they stood at earlier steps, to go back to when data comes late."""

    lasting = ("_checkpoints",)

    def __init__(self, rules: list[StepRule], limits: Thresholds) -> None:
        self._limits, self._alignment = limits, rules[0].alignment
        self._checkpoints = [_Checkpoint(FIRST, rules)]
        super().__init__()
        self._said_for: tuple[_Checkpoint, object] | None = None
        self._said: list[Finding] = []

    @property
    def is_new(self) -> bool:
        return len(self._checkpoints) == 1

    def findings(self, history: History, span: tuple[int, int], settled: int | None) -> list[Finding]:
        """`settled` is the last step that all ranks have sent, or None once the job has ended."""
        changed = history.summaries.peek(self.watermark)
        while self._checkpoints[-1].next_step > max(changed, FIRST):
            self._checkpoints.pop()
        history.changed_from(self.watermark)  # only now, so that an interrupted call forgets no change
        stop = span[1] + self._alignment if settled is None else min(settled, span[1]) + 1
        with np.errstate(all="ignore"):  # NaN stands for what is not known
            # Data that came late tends to do so again, so a checkpoint is left just before it.
            for goal in (min(changed, stop), stop):
                self._advance(history, span[0], self._aligned(goal))
        latest, is_running = self._checkpoints[-1], settled is not None and self._has_read_newest(history)
        conditions = is_running, plan(history), len(history.metrics), count_windows(history)
        if self._said_for is None or self._said_for[0] is not latest or self._said_for[1] != conditions:
            job = Job(history, self._limits, is_running)
            with np.errstate(all="ignore"):
                self._said = [finding for rule in latest.rules for finding in rule.findings(job)]
            self._said_for = latest, conditions
        return self._said

    def checks(self, history: History, is_running: bool) -> list[Check]:
        """What the rules could judge in the newest attempt, as of the last call of `findings`."""
        latest, job = self._checkpoints[-1], Job(history, self._limits, is_running)
        with np.errstate(all="ignore"):
            checks = [check for rule in latest.rules for check in rule.checks(job)]
        if self._has_read_newest(history):
            return checks
        # The rules have read nothing of this attempt, and still speak of the one before.
        return [c._replace(coverage="too early") if c.coverage == "checked" else c for c in checks]

    def _has_read_newest(self, history: History) -> bool:
        return self._checkpoints[-1].next_step > max(history.restart_steps()[-1:], default=FIRST)

    def _aligned(self, step: int) -> int:
        return step // self._alignment * self._alignment

    def _advance(self, history: History, first_step: int, stop: int) -> None:
        if max(self._checkpoints[-1].next_step, first_step) >= stop:
            return
        begins = _attempt_begins(history, first_step)
        rows = max(_PAGE_CELLS // len(history.ranks), self._alignment)
        width = rows
        while (first := max(self._checkpoints[-1].next_step, first_step)) < stop:
            attempt = bisect_right(begins, first) - 1
            end = min(self._aligned(first + width), stop, begins[attempt + 1])
            page = Page(history, self._limits, first, end - 1, begins[attempt])
            rules = self._checkpoints[-1].rules
            rules = [(rule.restarted() if page.begins_attempt else rule).advanced(page) for rule in rules]
            self._checkpoints.append(_Checkpoint(end, rules))
            history.summaries.has_unsaved_work |= page.grid.most_rows >= rows // 4
            if len(self._checkpoints) > _MOST_CHECKPOINTS:  # the further back, the fewer are kept
                del self._checkpoints[1 : _MOST_CHECKPOINTS // 2 : 2]
            width = width * 4 if page.grid.most_rows < rows // 4 else width  # steps may count tokens


def _attempt_begins(history: History, first_step: int) -> list[int]:
    """Where each attempt that is not wholly superseded takes over, with `LAST` at the end."""
    begins = [LAST]
    for step in reversed(history.restart_steps()):
        if first_step < step < begins[0]:
            begins.insert(0, step)
        elif step <= first_step:
            break
    return [first_step, *begins]
