"""Turning rows into the frames that workers would have sent: a stream for each attempt of each rank."""

import math
import secrets
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec.structs import replace

from ... import metric_names as names
from ...protocol import frames
from ...protocol.about import About, Changes
from ...protocol.content import Block, Body, Goodbye, Heartbeat, Hello, Plan, Reports
from ...protocol.limits import MAX_NAME_CHARS, MAX_RANKS
from .. import spellings
from ..sink import MediaRows
from .event_attempts import EventRows, MediaAttempts, NewMedia
from .layout import ColumnDetector, Layout
from .reader import Column, Floats, Integers, ParseReport, RowGroup, by_owner, sharing_rows
from .repeats import RepeatWatch
from .reshape import reshape
from .row_assigner import SKIPPED, Assignments, RowAssigner
from .stray_text import StrayText
from .times import TimeParser

_VALUES_A_FRAME = 1 << 15
_TIMINGS = {names.STEP_TIME, names.COMPUTE_TIME, *map(names.phase_metric, names.STANDARD_PHASES)}
_RESERVED = {f"{key} (metric)": key for key in spellings.EXPORTED_KEYS}


@dataclass
class _Stream:
    """Numbers and encodes the frames of one attempt of one rank."""

    rank: int
    attempt: int
    world: int
    hello: Hello
    id: int
    reports: Reports = field(default_factory=Reports)  # as last sent
    results: dict[str, float] = field(default_factory=dict)  # likewise
    count: int = 0

    def frame(self, steps: tuple[int, int] = frames.NO_STEPS, **news: Any) -> frames.Frame:
        self.count += 1
        body = Body(self.rank, self.world, self.attempt, **news)
        return frames.framed(self.id, self.count - 1, body, steps)


class FrameBuilder:
    """Builds the frames of one run, which is a whole log or a sub-folder of TensorBoard's events."""

    def __init__(self, name: str, subfolder: str, detector: ColumnDetector, report: ParseReport) -> None:
        self.has_rows = self.has_media = False
        self._name, self._subfolder = name, subfolder
        self._detector = detector
        self._report = report
        self._time_parser = TimeParser(report)
        self._repeats = RepeatWatch(subfolder, report)
        self._stray_text = StrayText(report)
        self._assigner: RowAssigner | None = None
        self._streams: dict[int, _Stream] = {}  # each rank's current one
        self._world = 1
        self._media_attempts = MediaAttempts()
        self._by_attempt: dict[int, _Stream] = {}  # of rank 0, which has all that event files hold
        detector.begin()

    def frames_of(self, group: RowGroup) -> Iterator[frames.Frame]:
        if group.purge_step is not None:
            yield from self._purge(group.purge_step, group)
        group.numbers = {name: column for name, column in group.numbers.items() if len(column.rows)}
        times = self._time_parser.take_times(group)
        reshape(group, self._report)
        if not group.lines:
            return
        self._detector.separate_labels(group, self._report)
        layout = self._detector.layout(group)
        self._assigner = self._assigner or RowAssigner(layout, self._report)
        self._assigner.adopt(layout, self._only_metric(layout), is_events=group.writers is not None)
        # Keys may come in any order, and each order would make a table of its own.
        group.numbers = {
            name: group.numbers[name] for name in self._detector.columns if name in group.numbers
        }
        assigned = self._assigner.assign(group, times)
        if isinstance(group, EventRows):
            self._media_attempts.note_rows(group, assigned.attempts, layout.loss)
        self._note_repeats(group, layout, assigned)
        self._stray_text.note(group, assigned.attempts != SKIPPED, self._detector.columns)
        worlds = self._worlds(group, assigned)
        metrics = {self._subfolder + name: column for name, column in _metrics(group, layout).items()}
        for (attempt, rank), blocks in sorted(_blocks(metrics, assigned, times).items()):
            first_row = min(rows[0] for rows, _ in blocks)
            yield from self._begin(rank, attempt, int(worlds[first_row]), float(times[first_row]))
            stream = self._streams[rank]
            last_row, report = max(rows[-1] for rows, _ in blocks), self._report
            at, step = float(times[last_row]), int(assigned.steps[last_row])
            plan = Plan(self._assigner.first_steps[rank, attempt], report.total_steps, report.total_epochs)
            heartbeat = Heartbeat(at, step) if math.isfinite(at) else None
            stream.reports = report.records
            yield stream.frame(plan=plan, pulse=heartbeat, reports=report.records)
            for rows, block in blocks:
                self.has_rows, steps = True, assigned.steps[rows]
                yield stream.frame((int(steps.min()), int(steps.max())), blocks=[block])

    def media_of(self, new: NewMedia) -> Iterator[frames.Frame | MediaRows]:
        for attempt, records in self._media_attempts.place(new.file, new.records):
            if not self._streams:
                # Where a log has no times, the highest id counts as newest. That must be one with rows.
                yield from self._begin(0, 0, self._world, math.nan, id_bits=40)
            for later in range(self._streams[0].attempt + 1, new.restarts + 1):
                yield from self._begin(0, later, self._world, math.nan)
            self.has_media, stream = True, self._by_attempt[new.restarts or attempt]
            yield MediaRows(stream.frame(), new.name, new.kind, records)

    def late_news(self, is_final: bool) -> Iterator[frames.Frame]:
        """The settings, results and reports that the log gave after the last row."""
        if is_final and self._assigner is not None:
            self._assigner.tell_of_last_rows()
        config, records = self._report.config, self._report.records
        for stream in self._streams.values():
            if repr(stream.hello.config) != repr(config):  # as text, so that NaN equals NaN
                stream.hello = replace(stream.hello, config=dict(config))
                yield stream.frame(hello=stream.hello)
            if repr(stream.results) != repr(results := self._report.results):
                changes = Changes(results, [name for name in stream.results if name not in results])
                stream.results = results
                yield stream.frame(about=About(summary=changes))
            if stream.reports is not records:
                stream.reports = records
                yield stream.frame(reports=records)

    def _begin(
        self, rank: int, attempt: int, world: int, started: float, purges: bool = False, id_bits: int = 63
    ) -> Iterator[frames.Frame]:
        """Make this the rank's current attempt, unless it is."""
        if (earlier := self._streams.get(rank)) is not None:
            if earlier.attempt == attempt:
                if self.has_media and not (self.has_rows or attempt or math.isnan(started)):
                    # Media came first, but the run's time counts from its first row.
                    earlier.hello = replace(earlier.hello, started=started)
                    yield earlier.frame(hello=earlier.hello)
                return
            yield earlier.frame(goodbye=Goodbye(math.nan))
        node = self._report.nodes.get(rank, f"rank {rank}")
        hello = Hello(self._name, node, "", started, dict(self._report.config), self._subfolder, purges)
        stream = self._streams[rank] = _Stream(
            rank, attempt, max(world, rank + 1), hello, secrets.randbits(id_bits)
        )
        if rank == 0:
            self._by_attempt[attempt] = stream
        yield stream.frame(hello=hello)

    def _purge(self, step: int, group: RowGroup) -> Iterator[frames.Frame]:
        attempt = None if self._assigner is None else self._assigner.purge(step)
        if isinstance(group, EventRows) and group.purge is not None:
            self._media_attempts.note_purge(group.purge, attempt)
        if self._assigner is not None and attempt is not None:
            yield from self._begin(0, attempt, self._world, math.nan, purges=True)
            yield self._streams[0].frame(plan=Plan(self._assigner.first_steps[0, attempt]))

    def _only_metric(self, layout: Layout) -> str | None:
        """The one metric of a log that has no loss. It shows the restarts in the loss's place."""
        columns = self._detector.columns
        keys = (
            layout.step,
            layout.rank,
            *(spellings.find(k, columns) for k in (spellings.EPOCHS, spellings.WORLDS)),
        )
        metrics = [name for name in columns if name not in keys]
        return metrics[0] if len(metrics) == 1 and layout.loss is None else None

    def _worlds(self, group: RowGroup, assigned: Assignments) -> Floats:
        self._world = max(self._world, int(assigned.ranks.max()) + 1)
        if (column := _world_column(group)) is None:
            return np.broadcast_to(float(self._world), len(group.lines))
        stated = group.spread(column)
        return np.where((stated >= 1) & (stated <= MAX_RANKS), stated, self._world)

    def _note_repeats(self, group: RowGroup, layout: Layout, assigned: Assignments) -> None:
        keys = layout.step, layout.rank, names.EPOCH
        metrics = [name for name in group.numbers if name not in keys]
        by_epoch = layout.step is not None and spellings.plain(layout.step) in spellings.EPOCHS
        self._repeats.check(group, metrics, layout.loss, by_epoch, assigned)


def _world_column(group: RowGroup) -> str | None:
    has_ranks = not group.is_exact and spellings.find(spellings.RANKS, group.numbers)
    return spellings.find(spellings.WORLDS, group.numbers) if has_ranks else None


def _metrics(group: RowGroup, layout: Layout) -> dict[str, Column]:
    if group.is_exact:
        return {_RESERVED.get(n, n): cells for n, cells in group.numbers.items() if n not in ("step", "rank")}
    epoch = spellings.find(spellings.EPOCHS, group.numbers)
    keys = layout.step, layout.rank, _world_column(group)
    metrics = {
        names.EPOCH if name == epoch else name: column
        for name, column in group.numbers.items()
        if name == epoch or name not in keys
    }
    # The rules know these by one spelling. The column also keeps the name that it was given.
    timings = {
        plain: column for name, column in metrics.items() if (plain := spellings.plain(name)) in _TIMINGS
    }
    return metrics | {name: column for name, column in timings.items() if name not in metrics}


def _blocks(
    metrics: dict[str, Column], assigned: Assignments, times: Floats
) -> dict[tuple[int, int], list[tuple[Integers, Block]]]:
    """By attempt and rank, each with its rows. Metrics that are in the same rows share their blocks."""
    # The history drops and counts the whole block of a name that is too long.
    places = {name: place for place, name in enumerate(metrics)}
    groups = [
        group
        for is_refused in (False, True)
        for group in sharing_rows(
            {n: c for n, c in metrics.items() if (len(n) > MAX_NAME_CHARS) == is_refused}
        )
    ]
    blocks: defaultdict[tuple[int, int], list[tuple[Integers, Block]]] = defaultdict(list)
    all_owners = assigned.attempts * MAX_RANKS + assigned.ranks
    for group in sorted(groups, key=lambda group: places[group[0]]):
        all_rows, size = metrics[group[0]].rows, max(_VALUES_A_FRAME // len(group), 1)
        table = np.array([metrics[name].values for name in group], "<f8")
        for own in by_owner(all_owners[all_rows]):
            owned, values = all_rows[own], table[:, own].T
            attempt, rank = divmod(int(all_owners[owned[0]]), MAX_RANKS)
            for start in range(0, 0 if attempt == SKIPPED else len(owned), size):
                rows = owned[start : start + size]
                steps, moments = np.asarray(assigned.steps[rows], "<i8"), np.asarray(times[rows], "<f8")
                cells = np.ascontiguousarray(values[start : start + size]).tobytes()
                blocks[attempt, rank].append(
                    (rows, Block(tuple(group), steps.tobytes(), moments.tobytes(), cells))
                )
    return blocks
