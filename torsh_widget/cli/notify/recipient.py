"""Deciding what is news to one service, and keeping that in its outbox until it is sent."""

import re
import threading
import time
from collections.abc import Sequence
from dataclasses import replace

from ... import wording
from ...analysis.finding import Finding, is_same_problem
from ..messages import log
from .memory import MemoryFile, Told
from .message import Message, of_ending, of_findings, of_going_on
from .outcomes import Ending, Outcome
from .repeats import gravity, is_repeat, worst_first

_CLOCKS_DIFFER = 24 * 3600.0  # at most, between this host and a worker's
_SAVE_EVERY = 10.0  # while only the ranges of findings grow


class Recipient:
    """One thread gives it outcomes, and another empties its outbox."""

    def __init__(self, file: MemoryFile, now: float, label: str, urls: Sequence[str]) -> None:
        self._file = file
        # A job that posts to the same service may quote its URL in an error, whole or in part.
        self._urls = re.compile("|".join(rf"{re.escape(url.partition(':')[0])}://\S+" for url in urls))
        self._memory = file.open(now, label)
        file.write(self._memory)
        self._lock = threading.RLock()
        self._has_news = self._has_changed = self._cannot_save = False
        self._saved_at = time.monotonic()
        self._ready = len(self._memory.outbox)  # messages that a restart would not make again

    def is_closed(self, marks: Sequence[str]) -> bool:
        return (told := self._told(marks)) is not None and told.closed_with >= len(marks)

    def has_seen(self, key: str, version: str) -> bool:
        return self._memory.ended.get(wording.well_formed(key)) == version

    def take(self, outcomes: Sequence[Outcome], key: str, version: str | None) -> None:
        """`version` is given once nothing more is to come of the run as it is."""
        with self._lock:
            for outcome in outcomes:
                self._take(outcome)
            if version is not None:
                self._memory.ended[wording.well_formed(key)], self._has_news = version, True

    def end_look(self, *, was_whole: bool) -> None:
        with self._lock:
            if was_whole and not self._memory.has_looked:
                self._memory.has_looked = self._has_news = True
            if self._has_news or (self._has_changed and time.monotonic() > self._saved_at + _SAVE_EVERY):
                self.save()

    def owed(self) -> list[Message]:
        with self._lock:
            return self._memory.outbox[: self._ready]

    def remove(self, done: Message) -> None:
        with self._lock:
            self._memory.outbox.remove(done)
            self.save()

    def save(self) -> None:
        with self._lock:
            try:
                self._file.write(self._memory)
                self._has_news = self._has_changed = self._cannot_save = False
            except OSError as error:  # a full disk is when messages matter
                if not self._cannot_save:
                    log(f"Cannot write {self._file.path}: {error.strerror}. A restart may repeat messages.")
                self._cannot_save = True
            self._saved_at, self._ready = time.monotonic(), len(self._memory.outbox)

    def _told(self, marks: Sequence[str]) -> Told | None:
        return next(filter(None, map(self._memory.attempts.get, marks)), None)

    def _take(self, outcome: Outcome) -> None:
        told, ending = self._told(outcome.marks), outcome.ending
        if told is None:
            told = self._memory.attempts[outcome.marks[0]] = Told()
            self._has_news = True
        elif self.is_closed(outcome.marks):
            return
        elif told.closed_with and ending is None:  # the ranks that had ended were only the first to come
            told.closed_with, told.endings = 0, []
        news = []
        if outcome.is_at_work and told.stopped_at is not None and outcome.step > told.stopped_at:
            told.stopped_at, told.endings = None, [status for status in told.endings if status != "lost"]
            news.append(of_going_on(outcome))
        lasting = (one for one in worst_first(outcome.findings) if not _is_usual_pause(one, outcome, told))
        findings = [finding for finding in lasting if self._note(finding, told)]
        if any(one.active and one.kind in ("hang", "lost") for one in findings):
            told.stopped_at = outcome.step
        if ending is not None:
            told.closed_with = len(outcome.marks) if ending.is_final else 0
        if ending is not None and ending.status not in told.endings:
            told.endings.append(ending.status)
            told.stopped_at = outcome.step if ending.status == "lost" else None
            news.append(of_ending(outcome, ending))
        elif findings:
            news.append(of_findings(outcome, findings))
        if told.stopped_at is not None:
            for line in filter(None, map(_line_of_hang, outcome.findings)):
                told.pauses[line], self._has_changed = outcome.idle, True
        self._has_news |= bool(news)
        if not self._is_history(ending):
            self._memory.outbox += [one._replace(body=self._urls.sub("(a URL)", one.body)) for one in news]

    def _note(self, finding: Finding, told: Told) -> bool:
        """Whether it is news: a trouble that was not told, or that has become graver or much longer."""
        bare = replace(finding, message="", where=None, speedup=None)
        for place, known in enumerate(told.findings):
            if known.severity == finding.severity and is_same_problem(known, finding):
                told.findings[place] = merged = _merged(known, bare)
                self._has_changed |= merged != known
                return False
        for known in told.findings:
            is_milder = gravity(finding) < gravity(known) and is_same_problem(known, finding)
            if is_milder or is_repeat(finding, known):
                return False
        told.findings.append(bare)
        return True

    def _is_history(self, ending: Ending | None) -> bool:
        """Whether the attempt had ended before the command first started."""
        if ending is None:
            return False
        if not self._memory.has_looked:
            return ending.time is None or ending.time < self._memory.since
        return ending.time is not None and ending.time < self._memory.since - _CLOCKS_DIFFER


def _line_of_hang(finding: Finding) -> str | None:
    return wording.well_formed(finding.where or "") if finding.kind == "hang" and finding.active else None


def _is_usual_pause(finding: Finding, outcome: Outcome, told: Told) -> bool:
    """Whether the job has gone on before from about as long at this line, as from saving a checkpoint."""
    if (line := _line_of_hang(finding)) is None or told.stopped_at is not None or outcome.ending is not None:
        return False
    return outcome.idle < 2 * told.pauses.get(line, 0.0)


def _merged(known: Finding, new: Finding) -> Finding:
    steps = [step for one in (known, new) for step in (one.first_step, one.last_step) if step is not None]
    return replace(
        known,
        ranks=tuple(sorted({*known.ranks, *new.ranks})),
        first_step=min(steps, default=None),
        last_step=max(steps, default=None),
    )
