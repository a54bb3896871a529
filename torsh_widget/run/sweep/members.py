"""The runs of a set. Each keeps its row true, and holds its data only while its job may go on."""

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ...analysis.thresholds import Thresholds
from ...errors import FormatError
from ...sources.files.follower import LogFollower
from ...sources.files.log import Log
from ...sources.relay.questions import PATIENCE
from ...sources.sink import Sink
from ..catalogue import folder_reader, note_if_unreadable, read_folder
from ..opening import follow_folder, follow_log, read_log
from ..row_cache import RowCache, files_stamp, folder_stamp, is_settled
from ..run import Run, borrowed, catch_up, state_of
from ..state import RunState
from .places import Place
from .row import RunRow, row_of, row_of_results, unreadable_row

_COARSEST_CLOCK = 3.0  # seconds within which a file system may give two changes one time


class Reading(NamedTuple):
    sink: Sink
    state: RunState
    read: Callable[[], object]  # brings in what is new


class Member(ABC):
    def __init__(self, place: Place) -> None:
        self.place = place
        self.row: RunRow | None = None  # None while there is no such run
        self.is_read = False
        self.on_read: Callable[[str, RunState], None] | None = None
        self.thresholds: Thresholds | None = None

    @abstractmethod
    def is_due(self) -> bool:
        """Whether it may have changed, as far as a quick look tells."""

    @abstractmethod
    def refresh(self, *, follows: bool) -> None:
        """Unless it `follows`, it will not be asked again."""

    @abstractmethod
    def open(self, attempt: int | None) -> Run: ...

    def rest(self) -> None:  # noqa: B027 (a run that was given costs nothing)
        """Another follows the run for now."""

    def close(self) -> None:
        self.rest()

    def _row_of(self, state: RunState) -> RunRow:
        with state.held():
            if self.on_read is not None:
                self.on_read(self.place.key, state)
            return row_of(state, self.place.key, state.name)

    @property
    def _has_ended(self) -> bool:
        return self.row is not None and not self.row.is_live


class StoredMember(Member):
    """A run whose files tell by a stamp whether it has changed."""

    def __init__(self, place: Place, cache: RowCache[RunRow]) -> None:
        super().__init__(place)
        self._cache = cache
        self._followed: Reading | None = None
        self._stamp: bytes | None = None  # of a run that has ended
        self._sign: object = None

    @abstractmethod
    def _quick_sign(self) -> object:
        """Changes when an attempt begins or a tag is set. None if there is no telling."""

    @abstractmethod
    def _take_stamp(self) -> bytes | None:
        """None if there is no such run."""

    @abstractmethod
    def _begin(self, follows: bool) -> Reading: ...

    def is_due(self) -> bool:
        # A job that was only out of touch goes on in the files that it had.
        may_go_on = self.row is not None and (self.row.is_live or self.row.status == "lost")
        return not self.is_read or may_go_on or self._sign is None or self._sign != self._quick_sign()

    def refresh(self, *, follows: bool) -> None:
        self.is_read, self._sign, stamp = True, self._quick_sign(), None
        try:
            # Taken first, so that a change during the reading shows at the next look.
            if (stamp := self._take_stamp()) is None:
                self.row = self._stamp = self._followed = None
            elif stamp != self._stamp:
                self._update(stamp, follows)
        except Exception as error:  # one run's fault must not hide the others
            self._fail(error, stamp)

    def _fail(self, error: Exception, stamp: bytes | None) -> None:
        self._followed, self._stamp = None, stamp if isinstance(error, FormatError) else None
        self.row = unreadable_row(self.place.key, self.place.name, error)

    def _update(self, stamp: bytes, follows: bool) -> None:
        place, self._stamp = self.place, None
        is_kept = place.attempt is None
        if self._followed is None:
            if is_kept and (row := self._cache.get(place.where, stamp)) is not None:
                self.row = replace(row, name=place.name) if place.is_log else row
                self._stamp = stamp
                return
            self._followed = self._begin(follows)
        sink, state, read = self._followed
        state.thresholds = self.thresholds or state.thresholds
        read()
        if (error := sink.report.error or state.missing_attempt(may_be_next=follows)) is not None:
            raise error
        has_ended = state.liveness().has_ended
        if has_ended or not follows:
            sink.freeze()
            self._followed = None
        self.row = self._row_of(state)
        if has_ended:
            self._stamp = stamp
            if is_kept and self._may_keep(state):
                self._cache.put(place.where, stamp, self.row)

    def _may_keep(self, state: RunState) -> bool:
        return is_settled(state)

    def rest(self) -> None:
        self._followed = None


class FolderMember(StoredMember):
    def __init__(self, place: Place, cache: RowCache[RunRow], secret: str | None) -> None:
        super().__init__(place, cache)
        self._secret = secret

    def _quick_sign(self) -> object:
        return changed_at(self.place.where)

    def _take_stamp(self) -> bytes | None:
        return folder_stamp(self.place.where)

    def _begin(self, follows: bool) -> Reading:
        folder = Path(self.place.where)
        reader = folder_reader(folder)
        state = RunState(reader.sink, self.place.attempt)
        state.save = reader.save
        reader.find_journals()
        reader.begin()

        def read() -> None:
            reader.find_journals()
            reader.read_journals()
            reader.save()
            note_if_unreadable(state, reader.sink)

        return Reading(reader.sink, state, read)

    def open(self, attempt: int | None) -> Run:
        folder = Path(self.place.where)
        if self._has_ended:
            return loaded(read_folder(folder, attempt=attempt))
        return follow_folder(folder, self._secret, attempt)


class LogMember(StoredMember):
    """A log has no goodbye. Its job counts as running until the log has been still for some minutes."""

    _log: Log | None = None  # while it is being read

    def _new_log(self) -> Log:
        without = [Path(one) for one in self.place.without]
        return Log(Path(self.place.where), self.place.name, without, is_one_run=True)

    def _quick_sign(self) -> object:
        return changed_at(self.place.where)

    def _take_stamp(self) -> bytes | None:
        return files_stamp(self._new_log().files()) if os.path.exists(self.place.where) else None

    def _begin(self, follows: bool) -> Reading:
        log = self._log = self._new_log()
        sink = Sink(log.name)
        sink.report.origin = self.place.where
        follower = LogFollower(sink, lambda: log)
        read = (lambda: follower.follow(bool)) if follows else lambda: follower.read_once(may_be_running=True)
        return Reading(sink, RunState(sink, self.place.attempt), read)

    def _update(self, stamp: bytes, follows: bool) -> None:
        try:
            super()._update(stamp, follows)
        except FormatError:
            if not self._has_only_results:
                raise
        finally:
            if self._log is not None and self._has_only_results:
                report = self._log.report
                self.row = row_of_results(self.place.key, self.place.name, report.config, report.results)
                self._followed, self._stamp = None, stamp
            self._log = None if self._followed is None else self._log

    @property
    def _has_only_results(self) -> bool:
        """As a search leaves that calls nothing but `add_hparams`."""
        return self._log is not None and not self._log.has_rows and self._log.report.has_results

    def rest(self) -> None:
        self._followed = self._log = None

    def open(self, attempt: int | None) -> Run:
        path = Path(self.place.where)
        if self._has_ended:
            return loaded(read_log(self._new_log(), attempt, path))
        return follow_log(self._new_log(), attempt, path)


class GivenMember(Member):
    """A `Run` that feeds itself: the caller's, or one that the set has attached to."""

    def __init__(self, place: Place, run: Run, *, is_own: bool) -> None:
        super().__init__(place)
        self.run = run
        self.is_own = is_own
        self._version: object = None

    def _now(self) -> object:
        state = state_of(self.run)
        with state.held():
            return state.history.version, state.thresholds, state.report, state.tags, state.note

    def is_due(self) -> bool:
        return not self._has_ended or self._version != self._now()

    def refresh(self, *, follows: bool) -> None:
        if not follows:
            catch_up(self.run, PATIENCE)
        state, self.is_read, self._version = state_of(self.run), True, self._now()
        if state.report.error is not None and not state.history.streams:
            self.row = unreadable_row(self.place.key, state.name, state.report.error)
        else:
            self.row = self._row_of(state)
        if self.is_own and self._has_ended and catch_up(self.run, 0.0):
            self.run.close()

    def open(self, attempt: int | None) -> Run:
        return borrowed(self.run, attempt)

    def close(self) -> None:
        if self.is_own:
            self.run.close()


def loaded(state: RunState) -> Run:
    """As `load` gives it, but what is amiss is left for the screen to tell."""
    if state.report.error is None and (missing := state.missing_attempt()) is not None:
        raise missing
    return Run(state, None)


def changed_at(path: str | Path) -> int | None:
    """0 if there is no such file, and None if another change could yet get the same time."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return 0
    changed = max(status.st_ctime_ns, status.st_mtime_ns)
    return changed if abs(time.time() - changed / 1e9) > _COARSEST_CLOCK else None
