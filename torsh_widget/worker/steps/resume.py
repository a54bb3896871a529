"""What a worker needs to know of its run's earlier attempts, read from the ends of their journals."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ... import metric_names as names
from ...errors import FormatError
from ...protocol.content import Plan, step_bounds
from ...protocol.folders import JournalName, attempt_numbers, journals_in
from ...protocol.journal import JournalReader
from ...protocol.seeking import tails

_TAIL_BYTES = 1 << 18
_LONGEST_TAIL = 1 << 22  # a job can end in hours of heartbeats
_FEWEST_JOURNALS, _MOST_JOURNALS = 4, 64  # an attempt may have ended before its first step, or only evaluated
_UPDATES = {names.phase_metric(phase) for phase in ("backward", "optimizer")}


@dataclass
class EarlierAttempts:
    attempt: int | None = None  # the last one that trained
    logged: set[str] = field(default_factory=set)  # the names that it logged last
    every_name: set[str] = field(default_factory=set)  # that any training is known to have logged
    has_every_name: bool = True
    media_names: set[str] = field(default_factory=set)  # that any training is known to have logged
    first_step: int | None = None  # of the run
    last_step: int = 0  # of the last one that trained
    epoch_steps: float | None = None
    epoch_start: tuple[int, int] = (0, 0)  # so many epochs were done at this step
    epoch_offsets: dict[int, int] = field(default_factory=dict)


class _Ending(NamedTuple):
    """A journal's last plan, and the names that were logged last."""

    plan: Plan
    logged: set[str]
    media_names: set[str]
    updates_weights: bool
    last_step: int

    def trains_after(self, earlier: EarlierAttempts) -> bool:
        """An evaluation may time its batches too, and show its results only as media or in the summary."""
        if self.plan.first_step is None:
            return False
        if self.updates_weights or earlier.attempt is None:
            return True
        if self.logged - {names.EPOCH}:
            return names.is_training(self.logged, earlier.logged)
        is_other = self.media_names and self.media_names.isdisjoint(earlier.media_names)
        return not (earlier.logged - {names.EPOCH} or is_other)


def earlier_attempts(folder: Path, me: JournalName) -> EarlierAttempts:
    found = EarlierAttempts()
    with suppress(OSError, FormatError):
        journals = _oldest_first(folder)
        numbers = dict(zip(journals, attempt_numbers((j.attempt, j.rank) for j in journals), strict=True))
        earlier = [j for j in journals if j.attempt < me.attempt and j.rank in (0, me.rank)]
        for journal, ending in _endings(folder, earlier).items():
            plan, logged, media_names, _, last_step = ending
            if plan.first_step is None or not ending.trains_after(found):
                continue
            if found.first_step is None or plan.first_step < found.first_step:
                found.first_step = plan.first_step
            found.attempt, found.logged = numbers[journal], logged or found.logged
            found.last_step = last_step
            found.every_name |= logged
            found.media_names |= media_names
            found.has_every_name &= (folder / str(journal)).stat().st_size <= _TAIL_BYTES
            found.epoch_offsets = plan.epoch_offsets or found.epoch_offsets
            if plan.epoch_steps:
                found.epoch_steps, found.epoch_start = plan.epoch_steps, plan.epoch_start or (0, 0)
            elif plan.total_steps and plan.total_epochs:
                found.epoch_steps, found.epoch_start = plan.total_steps / plan.total_epochs, (0, 0)
    return found


def _oldest_first(folder: Path) -> list[JournalName]:
    """As a viewer orders them. Only journals that share both number and rank need their start read."""
    journals = journals_in(folder)
    counts = Counter((journal.attempt, journal.rank) for journal in journals)

    def order(journal: JournalName) -> tuple[int, float]:
        if counts[journal.attempt, journal.rank] == 1:
            return journal.attempt, 0.0
        with (folder / str(journal)).open("rb") as file:
            frame = next(iter(JournalReader(piece_bytes=_TAIL_BYTES).read(file)), None)
        hello = None if frame is None else frame.body().hello
        return journal.attempt, 0.0 if hello is None else hello.started

    return sorted(journals, key=order)


def _endings(folder: Path, journals: list[JournalName]) -> dict[JournalName, _Ending]:
    """Of the first journal and of the last few, back to one that trained. The oldest first."""
    endings, first = {}, EarlierAttempts()
    for journal in journals[:1]:
        ending = endings[journal] = _ending(folder / str(journal))
        if ending.trains_after(first):
            first = EarlierAttempts(0, ending.logged, media_names=ending.media_names)
    for journal in journals[:0:-1][:_MOST_JOURNALS]:
        endings[journal] = _ending(folder / str(journal))
        later = [*endings.values()][1:]
        if len(later) >= _FEWEST_JOURNALS and any(ending.trains_after(first) for ending in later):
            break
    return {journal: endings[journal] for journal in journals if journal in endings}


def _ending(journal: Path) -> _Ending:
    plan, logged, measured, media_names = Plan(), set[str](), set[str](), set[str]()
    last_step = 0
    with journal.open("rb") as file:
        for tail in tails(file, _TAIL_BYTES):
            for body in (frame.body() for frame in tail.frames):
                plan = body.plan or plan
                for block in body.blocks:
                    (measured if block.measured else logged).update(block.names)
                    last_step = max(last_step, step_bounds(block)[1])
                media_names.update(item.name for item in body.media)
            if any(map(names.is_training_loss, logged)) or tail.end - tail.start > _LONGEST_TAIL // 2:
                break
    return _Ending(plan, logged, media_names, not _UPDATES.isdisjoint(measured), last_step)
