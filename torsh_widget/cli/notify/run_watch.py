"""Looking at the runs that a target stands for, and holding back what may be a passing view."""

import time
from collections.abc import Sequence
from typing import Protocol

from ...analysis.finding import STOPS, Finding, is_same_problem
from ...analysis.thresholds import Thresholds
from ...run.run import state_of
from ...run.state import RunState
from ...run.sweep.row import RunRow
from ...run.sweep.run_set import RunSet
from .outcomes import Outcome, outcomes

_SETTLING = 1.0  # seconds in which a crash's cause has time to arrive
_RECONNECTING = 30.0  # and in which workers find a relay that was down


class Listener(Protocol):
    def is_closed(self, marks: Sequence[str]) -> bool: ...
    def has_seen(self, key: str, version: str) -> bool: ...
    def take(self, outcomes: Sequence[Outcome], key: str, version: str | None) -> None: ...


class _Sighting:
    """What was last read of a run, and since when each part of it has been so."""

    def __init__(self, found: list[Outcome], before: "_Sighting | None") -> None:
        self._outcomes, self._read_at = found, time.monotonic()
        earlier = before._findings_since if before else {}
        self._findings_since: dict[tuple[int, Finding], float] = {}
        self._endings_since: dict[tuple[int, str], float] = {}
        for outcome in found:
            for finding in outcome.findings:
                same = (
                    t for (n, f), t in earlier.items() if n == outcome.number and is_same_problem(f, finding)
                )
                key = outcome.number, finding
                self._findings_since[key] = earlier.get(key) or min(same, default=self._read_at)
            if outcome.ending is not None:
                ending = outcome.number, outcome.ending.word
                self._endings_since[ending] = (before and before._endings_since.get(ending)) or self._read_at

    def confirmed(self, *, is_still: bool) -> tuple[list[Outcome], bool]:
        """What has lasted, and whether that is all. A run that `is_still` would read the same now."""
        now = time.monotonic() if is_still else self._read_at
        lasting = []
        for outcome in self._outcomes:
            lasting.append(self._lasting(outcome, now))
            if _stops(lasting[-1]) != _stops(outcome):  # a later attempt's news must not overtake that
                break
        return lasting, lasting == self._outcomes

    def _lasting(self, outcome: Outcome, now: float) -> Outcome:
        number, ending = outcome.number, outcome.ending
        if ending is not None:
            wait = _RECONNECTING if ending.word == "out of contact" else _SETTLING
            if ending.is_final or now - self._endings_since[number, ending.word] >= wait:
                return outcome
        findings = [
            finding
            for finding in outcome.findings
            if now - self._findings_since[number, finding] >= _SETTLING
            and not (ending and finding.kind == "lost")  # it goes with the ending
        ]
        return outcome._replace(findings=findings, ending=None)


def _stops(outcome: Outcome) -> object:
    return outcome.ending, [finding for finding in outcome.findings if finding.kind in STOPS]


class RunWatch:
    def __init__(self, target: str | None, dir: str | None, thresholds: Thresholds) -> None:
        self.runs = RunSet([] if target is None else [target], dir, on_read=self._read, thresholds=thresholds)
        self._thresholds = thresholds
        self.listeners: list[Listener] = []
        self.is_holding_back = False
        self._sightings: dict[str, _Sighting] = {}
        self._fresh: set[str] = set()

    def look(self) -> list[str]:
        """Pass on what is new. Returns what keeps runs from being seen."""
        self._fresh, self.is_holding_back = set(), False
        self.runs.poll()
        rows = {row.key: row for row in self.runs.rows()}
        problems = [self.runs.problem]
        for key, row in rows.items():
            if row.status == "unreadable":
                problems += [] if self.runs.problem else [f"{row.name}: {row.problem}"]
            elif not row.is_live or key in self._fresh:
                self._pass_on(row)
        self._sightings = {key: one for key, one in self._sightings.items() if key in rows}
        return list(filter(None, problems))

    def _pass_on(self, row: RunRow) -> None:
        version = None if row.is_live else repr((row.started, row.attempts, row.condition, row.steps))
        if row.key not in self._sightings:
            if version and all(listener.has_seen(row.key, version) for listener in self.listeners):
                return
            with self.runs.open(row.key) as run:  # its row came from the cache
                if state_of(run).report.error is not None:
                    return
                self._read(row.key, state_of(run))
        lasting, is_all = self._sightings[row.key].confirmed(is_still=not row.is_live)
        self.is_holding_back |= not is_all
        for listener in self.listeners:
            listener.take(lasting, row.key, version if is_all else None)
        if version and is_all:
            del self._sightings[row.key]

    def _read(self, key: str, state: RunState) -> None:
        state.thresholds = self._thresholds
        found = outcomes(state, key, lambda marks: all(one.is_closed(marks) for one in self.listeners))
        self._sightings[key] = _Sighting(found, self._sightings.get(key))
        self._fresh.add(key)
