"""Which steps of an earlier attempt a later one supersedes."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby

from .. import metric_names as names
from ..protocol.folders import attempt_numbers
from .partial_restarts import PartialRestart
from .points import LAST
from .reopening import (
    hand_back_failures,
    has_crashed,
    has_finished,
    has_handed_back,
    has_summary,
    is_relaunch,
    leaves_training,
)
from .storage.table import Table
from .stream import Stream

_TRAINING_TIMES = [names.phase_metric(phase) for phase in ("backward", "optimizer")]


@dataclass
class RankAttempt:
    """The rows that one stream holds for one rank, nearly always its own."""

    stream: Stream
    rank: int
    tables: list[Table] = field(default_factory=list)
    by_metric: dict[str, list[Table]] = field(default_factory=dict)
    age: int = 0  # higher for a later attempt
    superseded_from: int = LAST + 1
    only_adds: bool = False  # it reopened the run to log other metrics, and did not train

    def tables_of(self, metric: str | None) -> Sequence[Table]:
        """The timings of an attempt that only adds metrics are not those of the training's steps."""
        tables = self.tables if metric is None else self.by_metric.get(metric, ())
        return [table for table in tables if not table.measured] if self.only_adds else tables


class AttemptIndex:
    """Orders a run's attempts. It is made anew when a stream or a rank appears, or a start moves."""

    def __init__(self, streams: Iterable[Stream], attempts: dict[int, dict[int, RankAttempt]]) -> None:
        self.ranks = sorted(attempts)
        oldest_first = sorted(streams, key=lambda stream: stream.order)
        hand_back_failures(oldest_first)
        numbered = _launches(oldest_first)
        self.number_of = {stream: number for number, launch in numbered.items() for stream in launch}
        self._by_number = {
            number: launch for number, launch in numbered.items() if not _only_told_failure(launch, attempts)
        }
        self.streams = [stream for stream in oldest_first if self.number_of[stream] in self._by_number]
        self.numbers = list(self._by_number)  # as users know the attempts
        self.launches = list(self._by_number.values())  # the streams of each attempt of the whole job
        self.undecided = set(oldest_first).difference(self.streams)
        kept = {
            rank: [one for one in attempts[rank].values() if one.stream not in self.undecided]
            for rank in self.ranks
        }
        every = [attempt for of_rank in kept.values() for attempt in of_rank]
        self.partial_restarts: list[PartialRestart] = []
        for own in _by_subfolder(every):
            own_streams = sorted({attempt.stream for attempt in own}, key=lambda stream: stream.order)
            self.undecided |= _mark_additions(list(_launches(own_streams).values()), own)
            partial = _partial_restarts(own)
            self.partial_restarts += partial.values()
            _apply_restarts(own, {number for number, one in partial.items() if one.is_of_whole_job})
        self.by_rank = {rank: sorted(kept[rank], key=lambda t: t.age) for rank in self.ranks}
        self.attempts = [attempt for of_rank in self.by_rank.values() for attempt in of_rank]

    def launch(self, number: int) -> list[Stream]:
        """The streams of one attempt, or none. A negative number counts from the newest."""
        return self.launches[number] if -len(self.launches) <= number < 0 else self._by_number.get(number, [])

    @cached_property
    def latest(self) -> list[Stream]:
        """Each rank's newest stream, by rank."""
        by_rank = {stream.rank: stream for stream in self.streams}
        return [by_rank[rank] for rank in sorted(by_rank)]

    @cached_property
    def trainings(self) -> list[list[Stream]]:
        """The launches that trained, the oldest first."""
        adding = {attempt.stream for attempt in self.attempts if attempt.only_adds}
        return [launch for launch in self.launches if not adding.issuperset(launch)]

    @property
    def reopenings(self) -> set[int]:
        """The numbers of the attempts that are no restart, so that the job was not down before them.

        One that shows no sign of training after a finished training is among them, though it may yet train.
        """
        ranks_of = dict(zip(map(id, self.trainings), self.training_ranks, strict=True))
        numbers, training = set(), None
        for number, launch in self._by_number.items():
            if training is None:
                is_reopening = False
            elif (ranks := ranks_of.get(id(launch))) is None:
                is_reopening = has_finished(launch) or not _means_to_train(launch, training)
            else:
                is_idle = first_step_of(launch) is None and not any(one.tables for one in ranks)
                is_reopening = is_idle and has_finished(training) and not _means_to_train(launch, training)
            if is_reopening:
                numbers.add(number)
            elif id(launch) in ranks_of and (training is None or first_step_of(launch) is not None):
                training = launch
        return numbers

    @cached_property
    def _starts(self) -> list[int | None]:
        return [first_step_of(launch) for launch in self.trainings]

    def training_at(self, step: int) -> int:
        """The place in `trainings` of the one that a step belongs to."""
        begun = (place for place, first in enumerate(self._starts) if first is not None and first <= step)
        return max(begun, default=0)

    @cached_property
    def training_ranks(self) -> list[list[RankAttempt]]:
        """The ranks' parts of each of `trainings`."""
        by_number = defaultdict(list)
        for attempt in self.attempts:
            by_number[self.number_of[attempt.stream]].append(attempt)
        return [by_number[self.number_of[launch[0]]] for launch in self.trainings]

    @cached_property
    def since_last_rerun(self) -> list[list[Stream]]:
        """The launches from the newest one that began the training anew."""
        begun = zip(self.trainings, self._starts, strict=True)
        stepped = [(step, launch) for launch, step in begun if step is not None]
        if len(stepped) < 2 or all(step > stepped[0][0] for step, _ in stepped[1:]):
            return self.launches
        _, anew = min(reversed(stepped), key=lambda pair: pair[0])
        return self.launches[self.launches.index(anew) :]

    @cached_property
    def restart_steps(self) -> list[int]:
        return [step for step in self._starts if step is not None][1:]


def first_step_of(launch: list[Stream]) -> int | None:
    return min((step for stream in launch if (step := stream.plan.first_step) is not None), default=None)


def _only_told_failure(launch: list[Stream], attempts: dict[int, dict[int, RankAttempt]]) -> bool:
    """That failure is now the training's own, and the job was not launched again."""
    return all(
        has_handed_back(stream) and not (stream.about.has_changes or stream.media) for stream in launch
    ) and not any(one.tables for stream in launch if (one := attempts.get(stream.rank, {}).get(stream.id)))


def _means_to_train(launch: list[Stream], training: list[Stream]) -> bool:
    return is_relaunch(launch, training) and (has_crashed(launch) or not has_summary(launch))


def _by_subfolder(attempts: list[RankAttempt]) -> Iterable[list[RankAttempt]]:
    """The runs in a folder of TensorBoard's events restart independently. Any other run is one group."""
    groups = defaultdict(list)
    for attempt in attempts:
        groups[attempt.stream.subfolder].append(attempt)
    return groups.values()


def _launches(oldest_first: list[Stream]) -> dict[int, list[Stream]]:
    """The streams of each attempt of the whole job, by the attempt's number."""
    by_subfolder, launches = defaultdict(list), defaultdict(list)
    for stream in oldest_first:
        by_subfolder[stream.subfolder].append(stream)
    for streams in by_subfolder.values():  # each counts its own attempts
        numbers = attempt_numbers((stream.attempt, stream.rank) for stream in streams)
        for stream, number in zip(streams, numbers, strict=True):
            launches[number].append(stream)
    return dict(sorted(launches.items()))


def _mark_additions(launches: list[list[Stream]], attempts: list[RankAttempt]) -> set[Stream]:
    """Set each attempt's `only_adds`. Returns the streams whose next new name could change one."""
    of_stream = defaultdict(list)
    for attempt in attempts:
        attempt.only_adds = False
        of_stream[attempt.stream].append(attempt)
    earlier: set[str] = set()
    earlier_media: set[str] = set()
    undecided: set[Stream] = set()
    training: list[Stream] = []  # the last launch that took a step
    for launch in launches if len(launches) > 1 else ():
        own = [attempt for stream in launch for attempt in of_stream[stream]]
        tables = [table for attempt in own for table in attempt.tables]
        logged = {name for table in tables if not table.measured for name in table.names} - {names.EPOCH}
        updates_weights = any(name in attempt.by_metric for attempt in own for name in _TRAINING_TIMES)
        purges = any(stream.hello and stream.hello.purges for stream in launch)
        only_told = launch is not launches[0] and not tables and any(stream.only_told for stream in launch)
        # An evaluation times its batches and logs nothing, if it crashes or its result goes to the summary.
        only_timed = bool(tables) and (has_crashed(launch) or has_summary(launch))
        may_evaluate = only_timed and any(map(names.is_training_loss, earlier))
        has_no_step = not tables and first_step_of(launch) is None
        is_blank = not (logged or updates_weights or purges) and (has_no_step or may_evaluate)
        media = {name for stream in launch for name in stream.media}
        # A run that has no values can still be made again, which shows in the names of its media.
        is_other = media.isdisjoint(earlier_media)
        adds_media = bool(media) and bool(earlier or (is_other and (training or earlier_media)))
        only_shows = adds_media and not (logged or updates_weights or purges)
        is_aside = (
            only_told
            or only_shows
            or (is_blank and leaves_training(launch, training, is_newest=launch is launches[-1]))
        )
        if not is_aside and (updates_weights or purges or names.is_training(logged, earlier)):
            earlier |= logged
            earlier_media |= media
            training = training if first_step_of(launch) is None else launch
        else:
            for attempt in own:
                attempt.only_adds = True
        if not any(map(names.is_training_loss, logged)):
            undecided.update(launch)
    return undecided


def _partial_restarts(attempts: Sequence[RankAttempt]) -> dict[int, PartialRestart]:
    """The attempts that train again on some earlier ranks and lack others, by their streams' number."""
    partial = {}
    newest: dict[int, Stream] = {}  # by rank, of those that trained
    oldest_first = sorted(attempts, key=lambda attempt: (attempt.stream.order, attempt.rank))
    for number, group in groupby(oldest_first, key=lambda attempt: attempt.stream.attempt):
        own = [attempt for attempt in group if not attempt.only_adds]
        begun = {one.rank: one.stream for one in own if one.stream.plan.first_step is not None}
        # Ranks that are all new to the run restart nothing: they came late.
        if (replaced := next((newest[rank] for rank in begun if rank in newest), None)) is not None:
            world = max(stream.world for stream in begun.values())
            if peers := [stream for rank, stream in newest.items() if rank < world and rank not in begun]:
                partial[number] = PartialRestart(list(begun.values()), replaced, peers)
        newest |= begun
    return partial


def _apply_restarts(attempts: Sequence[RankAttempt], of_whole_job: Collection[int]) -> None:
    """Set each attempt's `age` and `superseded_from`.

    An attempt that trains supersedes, from its first step on, earlier attempts of its own rank and of the
    ranks that its smaller world no longer has. One that is `of_whole_job` does so for all that it lacks.
    """
    by_rank: dict[int, int] = {}  # the lowest first step of the later attempts
    by_world: dict[int, int] = {}
    newest_first = sorted(attempts, key=lambda attempt: attempt.stream.order, reverse=True)
    age = len(attempts)
    ranks = {attempt.rank for attempt in attempts}
    for number, group in groupby(newest_first, key=lambda attempt: attempt.stream.attempt):
        starts = [
            (attempt, None if attempt.only_adds else attempt.stream.plan.first_step) for attempt in group
        ]
        for attempt, first_step in starts:
            attempt.age = age = age - 1
            shrunk = [step for world, step in by_world.items() if attempt.rank >= world]
            attempt.superseded_from = min([by_rank.get(attempt.rank, LAST + 1), *shrunk])
            if first_step is not None and attempt.rank == attempt.stream.rank:
                _lower(by_rank, attempt.rank, first_step)
        for attempt, first_step in starts:
            if first_step is not None:
                _lower(by_rank, attempt.rank, first_step)
                _lower(by_world, attempt.stream.world, first_step)
        if number in of_whole_job:
            begun = [(attempt.rank, step) for attempt, step in starts if step is not None]
            start = min(step for _, step in begun)
            for rank in ranks.difference(rank for rank, _ in begun):
                _lower(by_rank, rank, start)


def _lower(steps: dict[int, int], key: int, step: int) -> None:
    steps[key] = min(step, steps.get(key, step))
