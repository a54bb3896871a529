"""One job's history and progress, as users ask for them."""

import copy
import difflib
import inspect
import operator
import os
import warnings
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime, timezone
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import pandas as pd
from typing_extensions import Self

from .. import metric_names as names, wording
from ..analysis.finding import Finding
from ..analysis.liveness import Status
from ..analysis.progress import samples_by_rank
from ..analysis.thresholds import Thresholds
from ..errors import TorshWidgetError, TorshWidgetWarning
from ..history.media import media_entries, media_names
from ..history.points import FIRST, LAST
from ..protocol import folders
from ..protocol.labels import checked_note, checked_tags
from ..records import DistributedStats, DistributedTrainingProgress
from . import queries
from .as_records import progress_record, stats_record
from .export import export
from .media import fetch_patiently, lacking_items, media_table
from .state import RunState
from .summary import summarise
from .tag_list import TagList, set_tags
from .time_spent import time_spent_series

if TYPE_CHECKING:
    from ..sources.feed import Feed

_Callback = TypeVar("_Callback", bound=Callable[[Finding], object])

StepRange = tuple[float | None, float | None]


class Run:
    """A job as `attach` follows it or `load` read it. Safe to use from any thread."""

    def __init__(self, state: RunState, feed: "Feed | None") -> None:
        self._state = state
        self._feed = feed
        if feed is not None:
            weakref.finalize(self, feed.stop)

    @property
    def name(self) -> str:
        return self._state.name

    @property
    def metrics(self) -> list[str]:
        """The names of everything logged or measured, sorted."""
        self._await_history()
        with self._state.held():
            return sorted(self._state.history.metrics)

    @property
    def media_names(self) -> list[str]:
        """The names of the texts, pictures, histograms and tables that `media` gives, sorted."""
        self._await_history()
        with self._state.held():
            return sorted(media_names(self._state.history))

    @property
    def config(self) -> dict[str, Any]:
        """The job's settings: those of the lowest rank that gave any, in the latest attempt."""
        self._await_history()
        return copy.deepcopy(self._state.config)

    @property
    def summary(self) -> dict[str, Any]:
        """What the job put in `pub.summary` since it last trained. Nested names are joined with `/`."""
        self._await_history()
        return copy.deepcopy(self._state.summary)

    @property
    def info(self) -> dict[str, Any]:
        """What made the newest attempt that trained: `command`, `cwd`, `git_commit`, and more if known."""
        self._await_history()
        return copy.deepcopy(self._state.info)

    @property
    def tags(self) -> list[str]:
        """The job's own tags and the user's. Assigning, or changing the list, stores them with the run."""
        self._await_history()
        return TagList(self._state)

    @tags.setter
    def tags(self, tags: Iterable[str]) -> None:
        self._await_history()
        is_many = isinstance(tags, Iterable) and not isinstance(tags, str | bytes)
        set_tags(self._state, self._state.tags, tags if is_many else checked_tags(tags))

    @property
    def note(self) -> str:
        """Free text about the run. Assigning stores it with the run."""
        return self._state.note

    @note.setter
    def note(self, note: str) -> None:
        self._state.relabel(note=checked_note(note))

    @property
    def status(self) -> Status:
        return self._state.liveness().status if self._await_present() else "waiting"

    @property
    def attempts(self) -> pd.DataFrame:
        """One row for each attempt of the run, the oldest first. `load` and `attach` take its `attempt`."""
        self._await_history()
        return self._state.attempts()

    @property
    def time_spent(self) -> "pd.Series[float]":
        """Seconds by what they went to. They add up to the wall time from the first attempt's start."""
        self._await_history()
        return time_spent_series(self._state)

    @property
    def route(self) -> str | None:
        """How the data arrives: "zeromq", "journal", "zeromq and journal", "relay", "json", "log" or None."""
        return self._state.report.route

    @property
    def error(self) -> str | None:
        """The exception that ended a failed job, on the rank that failed first."""
        failed = self._state.liveness().failed if self._await_present() else []
        return failed[0].stream.goodbye.error if failed and failed[0].stream.goodbye else None

    @property
    def progress(self) -> DistributedTrainingProgress:
        self._await_history()
        state = self._state
        with state.held():
            samples = samples_by_rank(state.history)
            return progress_record(
                state.history, state.liveness(), state.progress(), samples, datetime.now(timezone.utc)
            )

    @property
    def stats(self) -> DistributedStats:
        self._await_history()
        with self._state.held():
            return stats_record(self._state.history, self._state.liveness())

    @property
    def findings(self) -> list[Finding]:
        """What is or was wrong with the job, the oldest first."""
        self._await_history()
        return self._state.findings()

    @property
    def thresholds(self) -> Thresholds:
        """When a problem is worth a finding. Setting it judges the whole run anew."""
        return self._state.thresholds

    @thresholds.setter
    def thresholds(self, thresholds: Thresholds) -> None:
        if not isinstance(thresholds, Thresholds):
            raise TorshWidgetError(f"thresholds must be a torsh_widget.Thresholds, not {thresholds!r:.60}.")
        self._state.thresholds = thresholds

    def on_finding(self, callback: _Callback) -> _Callback:
        """Call `callback(finding)` once for each finding: now for those so far, and later as they open.

        Later calls come from the thread that follows the job. An error in the callback is logged and
        shown, and breaks nothing. Returns the callback, so that this works as a decorator.
        """
        if not callable(callback) or inspect.iscoroutinefunction(callback):
            raise TorshWidgetError(f"on_finding needs a plain function of one Finding, not {callback!r:.60}.")
        self._state.notifier.add(callback, self.findings)
        return callback

    def history(
        self,
        metrics: str | Iterable[str] | None = None,
        *,
        ranks: int | Iterable[int] | None = None,
        steps: StepRange | None = None,
        superseded: bool = False,
    ) -> pd.DataFrame:
        """One row per step and rank: `step`, `rank`, `timestamp`, then a column per metric.

        `steps` is an inclusive `(first, last)`. With `superseded`, the rows that a restart replaced
        come too, and the columns `attempt` and `superseded` tell them apart.
        """
        self._await_history()
        with self._state.held():
            history = self._state.history
            wanted = self.metrics if metrics is None else _several(metrics)
            chosen = list(dict.fromkeys(map(self._known, wanted)))
            return queries.table(
                history, chosen, self._ranks(ranks), _step_range(steps), bool(superseded)
            ).frame

    def series(
        self,
        metric: str,
        *,
        rank: int | None = None,
        steps: StepRange | None = None,
        max_points: int | None = None,
    ) -> "pd.Series[float]":
        """The logged values of a metric by step: one rank's, or the mean over ranks.

        Throughput and sample counts are summed over ranks. `max_points` thins the series and
        keeps every extreme.
        """
        self._await_history()
        if max_points is not None and not (isinstance(max_points, Integral) and int(max_points) >= 2):
            raise TorshWidgetError(f"max_points must be a whole number from 2 up, not {max_points!r}.")
        with self._state.held():
            rank = None if rank is None else _rank(rank)
            return queries.series(
                self._state.history, self._known(metric), rank, _step_range(steps), max_points
            )

    def layers(self, steps: StepRange | None = None) -> pd.DataFrame:
        """One row per sampled step and layer, in the model's order. `watch` and the callbacks sample them.

        The columns are `step`, `rank`, `layer`, `gradient_norm`, `weight_norm` and `update_ratio`.
        """
        self._await_history()
        with self._state.held():
            return queries.layers(self._state.history, _step_range(steps))

    def profile(
        self, ranks: int | Iterable[int] | None = None, steps: StepRange | None = None
    ) -> pd.DataFrame:
        """One row per rank and line, each rank's longest first. `watch` and the callbacks sample them.

        The columns are `rank`, `where` and `ms_per_step`.
        """
        self._await_history()
        with self._state.held():
            return queries.profile(self._state.history, self._ranks(ranks), _step_range(steps))

    def media(
        self, name: str, steps: StepRange | None = None, ranks: int | Iterable[int] | None = None
    ) -> pd.DataFrame:
        """One row per item that was logged under this name: `step`, `rank` and `value`.

        A value is a string, a picture for `numpy.asarray`, `(counts, edges)` or a DataFrame. The items are
        fetched now. One that cannot be had is None, and a warning says why.
        """
        self._await_history()
        with self._state.held():
            history = self._state.history
            entries = media_entries(history, self._known_media(name), *_step_range(steps), self._ranks(ranks))
        contents = fetch_patiently(self._state, entries)
        if lacking := lacking_items(entries, contents):
            warnings.warn(lacking, TorshWidgetWarning, stacklevel=2)
        return media_table(entries, contents)

    def _known_media(self, name: str) -> str:
        if not isinstance(name, str):
            raise TorshWidgetError(f"The name of media is a string, not {name!r:.60}.")
        if self._has_media(name):
            return name
        if name in self._state.history.metrics:
            raise TorshWidgetError(f"{name!r} holds numbers, not media. Use run.series({name!r}).")
        if self._state.liveness().has_ended:
            if similar := difflib.get_close_matches(name, known := self.media_names):
                hint = f"Did you mean {wording.joined(list(map(repr, similar)), 'or')}?"
            else:
                hint = "run.media_names lists the ones it has." if known else "It has none at all."
            raise TorshWidgetError(f"The run {self.name!r} has no media named {name!r}. {hint}")
        return name

    def _has_media(self, name: str) -> bool:
        return any(name in stream.media for stream in self._state.history.streams.values())

    def _ranks(self, ranks: int | Iterable[int] | None) -> list[int]:
        return self._state.history.ranks if ranks is None else sorted(set(map(_rank, _several(ranks))))

    def _await_present(self) -> bool:
        """False if what tells the job's status has stopped coming."""
        if self._feed is not None and not self._state.is_held_here:
            self._feed.await_history(until=lambda: self._state.shows_the_present)
        return self._state.shows_the_present

    def _await_history(self) -> None:
        """`attach` returns before a long history is in, and no answer may rest on a part of it in silence."""
        if self._feed is not None and not (self._state.is_held_here or self._feed.await_history()):
            warnings.warn(self._state.shortfall(), TorshWidgetWarning, stacklevel=3)

    def _known(self, metric: str) -> str:
        """Once a job has ended, a name that it never logged is a mistake, not something yet to come."""
        if not isinstance(metric, str):
            raise TorshWidgetError(f"A metric's name is a string, not {metric!r:.60}.")
        if metric in self._state.history.metrics or metric in names.MEASURED:
            return metric
        if self._has_media(metric):
            raise TorshWidgetError(f"{metric!r} holds media, not numbers. Use run.media({metric!r}).")
        if self._state.report.route == "log":  # a header saved in another case is the same column
            alike = [name for name in self._state.history.metrics if name.casefold() == metric.casefold()]
            if len(alike) == 1:
                return alike[0]
        if self._state.liveness().has_ended:
            similar = difflib.get_close_matches(metric, self.metrics)
            hint = f"Did you mean {similar[0]!r}?" if similar else "run.metrics lists the ones it has."
            raise TorshWidgetError(f"The run {self.name!r} has no metric {metric!r}. {hint}")
        return metric

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write `history()` to a `.csv`, `.jsonl` or `.parquet` file, which `load` reads back equal."""
        self._await_history()
        export(self._state, path)

    def record(self, name: str, *, dir: folders.PathLike | None = None) -> Path:
        """Store a JSON stream as a run: what has come so far, and all that follows. Returns its folder."""
        if not isinstance(name, str) or not name or not name.isprintable():
            raise TorshWidgetError(f"A recording's name is printable text, not {name!r:.60}.")
        folder = None if self._feed is None else self._feed.route.record(name, folders.checked_root(dir))
        if folder is None:
            raise TorshWidgetError(
                'Only a stream attached with format="json" can be recorded: other runs are stored where '
                "they are written. run.export(path) saves a copy of the history."
            )
        return folder

    def wait(self, timeout: float | None = None) -> bool:
        """Block until the job has ended and all its data is in. False on timeout.

        A loaded run never changes, so it answers at once.
        """
        ended = self._state.liveness().has_ended if self._feed is None else self._feed.wait(timeout)
        if (error := self._state.report.error) is not None:
            raise error
        if ended and self._feed is not None:
            self._warn_of_losses()
        return ended

    def _warn_of_losses(self, stacklevel: int = 3) -> None:
        if losses := self._state.losses():
            text = losses[0] if len(losses) == 1 else "\n- ".join([f"{len(losses):,} warnings:", *losses])
            warnings.warn(text, TorshWidgetWarning, stacklevel=stacklevel)

    def close(self) -> None:
        """Stop following the job. What has arrived can still be read."""
        if self._feed is not None:
            self._feed.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Run {summarise(self._state).one_line()}>"


def state_of(run: Run) -> RunState:
    """The package's way to what a run holds. Several reads agree inside `held()`."""
    return run._state


def is_complete(run: Run) -> bool:
    """Whether following it would bring nothing more, short of a restart. It does not wait."""
    return run._feed is None or run._feed.is_complete


def catch_up(run: Run, seconds: float) -> bool:
    """Wait for a history that is coming, and so long for the newest data. It neither warns nor raises."""
    with suppress(TorshWidgetError):
        return run._feed is None or (run._feed.await_history() and run._feed.catch_up(seconds))
    return False


class _Borrowed(Run):
    def __init__(self, run: Run, state: RunState) -> None:
        super().__init__(state, None)
        self._owner, self._feed = run, run._feed

    def close(self) -> None:
        """Only its owner stops following it."""


def borrowed(run: Run, attempt: int | None) -> Run:
    """The same run, or one attempt of it, for a user that must not close it."""
    is_same = attempt is None or attempt == run._state.attempt
    return _Borrowed(run, run._state if is_same else run._state.of_attempt(attempt))


def await_history(run: Run) -> None:
    """For the package's own readers of all of a run."""
    run._await_history()


def _several(one_or_many: Any) -> list[Any]:
    is_many = isinstance(one_or_many, Iterable) and not isinstance(one_or_many, str)
    return list(one_or_many) if is_many else [one_or_many]


def _rank(rank: Any) -> int:
    try:
        return operator.index(rank)
    except TypeError:
        raise TorshWidgetError(f"A rank is a whole number, not {rank!r:.60}.") from None


def _step_range(steps: StepRange | None) -> tuple[int, int]:
    try:
        first, last = (None, None) if steps is None else steps
        low = FIRST if first is None else -int(-min(max(first, FIRST), LAST) // 1)
        return low, LAST if last is None else int(min(max(last, FIRST), LAST) // 1)
    except (TypeError, ValueError):
        raise TorshWidgetError(f"steps must be an inclusive (first, last), not {steps!r:.60}.") from None
