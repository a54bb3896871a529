"""What can be read of a run, from any thread, while a route feeds it."""

import os
import threading
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Literal, TypeVar, cast

import pandas as pd

from .. import wording
from ..analysis.engine.rule_engine import Judgement, RuleEngine
from ..analysis.finding import Finding
from ..analysis.liveness import Liveness
from ..analysis.progress import Progress, progress, step_metric
from ..analysis.rules import RULES
from ..analysis.thresholds import Thresholds
from ..errors import RunNotFoundError
from ..history.attempt_view import AttemptView
from ..history.media_entry import MediaEntry
from ..history.points import FIRST
from ..protocol.folders import run_name
from ..protocol.labels import Change, Labels, checked_note, checked_tags
from ..protocol.media import MediaContent
from ..sources.media_source import Unavailable
from ..sources.sink import RouteReport, Sink
from . import about
from .attempt_notices import attempt_notices, worker_warnings
from .attempts import attempts_table, known_attempts
from .labelling import Labeller
from .notifier import Notifier

_LONG_RUN = 200_000  # steps of all ranks
_QUICK_EVALUATION = 0.05  # seconds
_REST = 5  # after a slow evaluation of the rules, the next waits this many times as long
_LONGEST_REST = 2.0

_Answer = TypeVar("_Answer")


class RunState:
    """Answers questions about what a route has put in a sink. Read `history` only inside `held`."""

    def __init__(self, sink: Sink, attempt: int | None = None) -> None:
        """With an `attempt`, the answers are about that one alone."""
        self._view = None if attempt is None else AttemptView(sink.history, attempt)
        self.history = self._view or sink.history
        self.notifier = Notifier()
        self.save: Callable[[], None] = lambda: None  # puts new summaries in the cache
        self._sink = sink
        self._labeller = Labeller(sink)
        self._engine = RuleEngine(RULES)
        self._judgement = Judgement([], [])
        self._conditions: object = None
        self._rest_until = 0.0
        self._answers: dict[Hashable, object] | None = None  # while the run is held
        self._holder: int | None = None  # the thread that holds it

    @property
    def report(self) -> RouteReport:
        """A copy, which later news leaves as it is."""
        with self._sink.held():
            report = replace(self._sink.report, problems=dict(self._sink.report.problems))
            whole = self._sink.history
            if self._view is not None and whole.streams:
                report.waiting_for = f"Waiting for attempt {self._view.number}. {known_attempts(whole)}"
            return report

    @property
    def thresholds(self) -> Thresholds:
        return self._sink.thresholds

    @thresholds.setter
    def thresholds(self, thresholds: Thresholds) -> None:
        self._sink.thresholds = thresholds

    @property
    def is_loading(self) -> bool:
        return self._sink.report.loading is not None and self._sink.frozen_at is None

    @property
    def share_in(self) -> float | None:
        """Of the history, while it is loading or if that was cut short. None if it is whole."""
        report = self._sink.report
        return report.cut_short if report.loading is None else report.loading

    @property
    def lacks_past(self) -> bool:
        return self.share_in is not None

    @property
    def shows_the_present(self) -> bool:
        """Whether what is in tells how the job stands now. Another tool's log can only be read in order."""
        with self.held():
            report, history = self._sink.report, self.history
            if not self.lacks_past:
                return True
            if report.route == "log" or not report.has_ends or not history.has_newest_rows():
                return False
            steps = history.span(step_metric(history))
            return steps is None or steps[1] >= history.known_from

    @contextmanager
    def held(self) -> Iterator[None]:
        """Hold the run still for several questions: their answers agree, and each is worked out once."""
        with self._sink.held():
            outer = self._answers
            if self._view is not None:
                self._view.catch_up()
            if outer is None:
                self.history.known_from = self.history.unbroken_from() if self.lacks_past else FIRST
            try:
                self._holder = threading.get_ident()
                self._answers = {} if outer is None else outer
                yield
            finally:
                self._answers = outer
            if outer is None and self.history.summaries.has_unsaved_work and self._view is None:
                self.save()

    @property
    def is_held_here(self) -> bool:
        """Then the feed cannot go on, so this thread must not wait for it."""
        return self._answers is not None and self._holder == threading.get_ident()

    def once(self, question: Hashable, answer: Callable[[], _Answer]) -> _Answer:
        """An answer that is worked out only once while the run is held."""
        if self._holder == threading.get_ident() and (known := self._answers) and question in known:
            return cast(_Answer, known[question])
        with self.held():
            assert self._answers is not None
            if question not in self._answers:
                self._answers[question] = answer()
            return cast(_Answer, self._answers[question])

    def basis(self) -> object:
        """Of a run that has ended, every answer stays the same for as long as this does."""
        with self.held():
            statuses = [worker.status for worker in self.liveness().workers]
            labels = self.name, self.tags, self.note
            return (
                statuses,
                self._sink.history.version,
                self.report,
                self.thresholds,
                self.notifier.failure,
                labels,
            )

    def recall(self, answers: dict[Hashable, object]) -> None:
        """Until the run is let go, `once` finds its answers in this, and keeps new ones there."""
        assert self.is_held_here
        self._answers = answers

    def liveness(self) -> Liveness:
        if self._view is None:
            return self.once("liveness", self._sink.liveness)
        return self.once("liveness", lambda: self._sink.liveness_of(self.history))

    @property
    def attempt(self) -> int | None:
        """The one that the answers are about, counted from 0 once it exists. None for the whole run."""
        if self._view is None:
            return None
        with self.held():
            return next(map(self._view.attempt_number, self._view.streams.values()), self._view.number)

    def of_attempt(self, attempt: int | None) -> "RunState":
        with self.held():
            return RunState(self._sink, attempt)

    def attempts(self) -> pd.DataFrame:
        with self.held():
            return attempts_table(self._sink.history, self._sink.liveness_of)

    def missing_attempt(self, *, may_be_next: bool = False) -> RunNotFoundError | None:
        """The error, if the run lacks the attempt that was asked for. One that `may_be_next` is awaited."""
        with self.held():
            whole = self._sink.history
            if self._view is None or self._view.streams:
                return None
            if may_be_next and (
                not whole.streams or self._view.number == whole.attempt_index.numbers[-1] + 1
            ):
                return None
            return RunNotFoundError(
                f"The run {self.name!r} has no attempt {self._view.number}. {known_attempts(whole)}"
            )

    def attempt_notices(self) -> list[str]:
        with self.held():
            whole = self._sink.history
            if self.lacks_past:
                return []
            if self._view is None or not self._view.streams or len(whole.attempt_index.numbers) == 1:
                return attempt_notices(self.history)
            number = whole.attempt_number(self._view.attempt_index.streams[0])
            return [f"This is attempt {number} of the run, by itself. {known_attempts(whole)}"]

    def progress(self) -> Progress:
        return self.once("progress", lambda: progress(self.history, self.liveness()))

    def findings(self) -> list[Finding]:
        """Every finding so far, the oldest first."""
        return [found.finding for found in self.judgement().found]

    def judgement(self) -> Judgement:
        """The findings with their attempts, and what the rules could check."""
        return self.once("judgement", self._evaluate_rules)

    def _evaluate_rules(self) -> Judgement:
        live = self.liveness()
        conditions = live.status, live.has_ended, self.thresholds, self._sink.frozen_at
        if self.is_loading or (time.monotonic() < self._rest_until and conditions == self._conditions):
            return self._judgement
        work = time.thread_time()
        self._judgement = self._engine.judge(self.history, live, self.thresholds)
        work, self._conditions = time.thread_time() - work, conditions
        # With thousands of ranks, judging at every question would keep the lock from the feed.
        must_rest = work > _QUICK_EVALUATION and live.status == "running" and self._sink.frozen_at is None
        self._rest_until = time.monotonic() + min(_REST * work, _LONGEST_REST) if must_rest else 0.0
        return self._judgement

    @property
    def is_long(self) -> bool:
        """Whether the first evaluation of the rules takes long enough to be felt."""
        with self.held():
            first, last = self.history.span() or (0, 0)
            return (last - first) * len(self.history.ranks) > _LONG_RUN

    def after_round(self) -> None:
        """Tell the callbacks of new findings. The feed calls this each round, holding no lock."""
        if self.notifier.listeners and not self.is_loading:
            with self.held():
                has_ended, attempts = self.liveness().has_ended, len(self.history.attempt_index.trainings)
            self.notifier.check(self.findings, has_ended=has_ended, attempts=attempts)

    @property
    def name(self) -> str:
        with self.held():
            told = (stream.hello.name for stream in self._sink.history.streams.values() if stream.hello)
            report = self._sink.report
            folder = (
                os.path.basename(os.path.abspath(report.folder)) if report.folder else report.relay_folder
            )
            return run_name(folder, dict.fromkeys(told)) if folder else next(told, report.label)

    @property
    def config(self) -> dict[str, Any]:
        with self.held():
            return about.config_of(self.history)

    @property
    def info(self) -> dict[str, Any]:
        """What made the run."""
        return self.once("info", lambda: about.info_of(self.history))

    def info_by_attempt(self) -> dict[int, dict[str, Any]]:
        with self.held():
            launches, number = self.history.attempt_index.launches, self.history.attempt_number
            return {number(launch[0]): about.info_of_launch(launch) for launch in launches}

    @property
    def summary(self) -> dict[str, Any]:
        """Final figures that belong to no step."""
        return self.once("summary figures", lambda: about.summary_of(self.history))

    @property
    def job_tags(self) -> list[str]:
        """The tags that the job gave itself."""
        with self.held():
            return about.tags_of(self.history)

    def best_end(self, metric: str) -> Literal["min", "max"] | None:
        """As the job defined it, or else as the name says."""
        with self.held():
            return self.history.defined.best_end(metric)

    def x_metric(self, metric: str) -> str | None:
        """The metric against which the job asked for this one to be plotted."""
        with self.held():
            return self.history.defined.x_metric(metric)

    def fetch_media(self, entries: Sequence[MediaEntry]) -> list[MediaContent | Unavailable]:
        """One answer for each entry. It may wait for the network, so call it outside `held`."""
        return self._sink.fetch_media(entries)

    def shortfall(self) -> str:
        return (
            f"Only {int(100 * (self.share_in or 0))}% of the history of {self.name!r} is in, and no more is "
            "arriving, so steps and findings may be missing."
        )

    @property
    def tags(self) -> list[str]:
        with self.held():
            return self._labels()[0].tags(self.job_tags)

    @property
    def note(self) -> str:
        return self._labels()[0].note

    @property
    def labelling_obstacle(self) -> str:
        """Why the run has no place for tags or a note; empty if it has one."""
        return self._labeller.obstacle()

    @property
    def labels_problem(self) -> str:
        """Why its tags and note cannot be read."""
        return self._labels()[1]

    def _labels(self) -> tuple[Labels, str]:
        return self.once("labels", self._labeller.read)

    def relabel(
        self, *, add: Sequence[str] = (), remove: Sequence[str] = (), note: str | None = None
    ) -> None:
        """Store a change of the tags or the note with the run."""
        note = None if note is None else checked_note(note)
        job_tags, name = tuple(self.job_tags), self.name
        for tags in (add, remove):  # the job's own need not pass the check
            checked_tags(tag for tag in tags if tag not in job_tags)
        self._labeller.store(Change(tuple(add), tuple(remove), job_tags, note), name)
        with self.held():
            assert self._answers is not None
            self._answers.pop("labels", None)

    def losses(self) -> list[str]:
        """What is known to be missing from the data or merged in it, and why."""
        with self.held():
            streams = list(self.history.streams.values())
            messages = [*self._sink.report.problems.values(), *filter(None, [self.history.dropped.text()])]
            if dropping := {s: s.heartbeat.dropped for s in streams if s.heartbeat and s.heartbeat.dropped}:
                rows = wording.count(sum(dropping.values()), "row")
                ranks = wording.rank_list(stream.rank for stream in dropping)
                messages.append(f"{rows} of {ranks} could not be stored in time and were dropped.")
            # While a job runs, a gap is usually about to be filled.
            lacking = [
                stream
                for stream in streams
                if stream.has_lost_frames
                or ((stream.has_ended or self._sink.frozen_at) and stream.missing_frames)
            ]
            if self.lacks_past and not self.is_loading:
                messages.insert(0, self.shortfall())
            elif lacking and not self.is_loading:
                frames = wording.count(sum(stream.missing_frames for stream in lacking), "frame")
                ranks = wording.rank_list(stream.rank for stream in lacking)
                messages.append(f"Missing from {ranks}: {frames} that no journal or worker could supply.")
            if not self.lacks_past:
                messages += about.summary_conflicts(self.history, is_frozen=self._sink.frozen_at is not None)
            return [*messages, *filter(None, [self.labels_problem]), *worker_warnings(self.history)]
