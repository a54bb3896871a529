"""Bringing a log that some other tool writes into a sink, once or as it grows."""

import time
from collections.abc import Callable, Iterator

from ... import metric_names as names
from ...errors import FormatError, TorshWidgetError
from ..sink import MediaRows, Sink
from .log import Log
from .reader import Unfinished
from .several_runs import several_runs_note

# A log has no heartbeat and no goodbye, so its job counts as ended once it has been still for both of these.
_QUIET_SECONDS = 150.0  # more than TensorBoard's writers wait between flushes
_QUIET_GAPS = 3  # times the longest pause that the log was seen to make


class LogFollower:
    def __init__(self, sink: Sink, locate: Callable[[], Log | None], *, is_a_guess: bool = False) -> None:
        """`locate` gives the log once it exists. It `is_a_guess` if the target may be the name of a run."""
        self._sink = sink
        self._locate = locate
        self._log: Log | None = None
        self._streams: set[int] = set()
        self._reading = 0  # which reading of the log those streams came from
        self._version: object = None
        self._taken: object = None  # the version, and whether it was quiet, when the last pass began
        self._pass: Iterator[None] | None = None  # the one that is under way
        self._changed_at = self._longest_gap = 0.0
        self._watched_since = time.monotonic()
        self._may_refuse = not is_a_guess

    def read_once(self, *, may_be_running: bool = False) -> None:
        if (log := self._open()) is None:
            return
        try:
            for _ in self._take(log, is_final=True):
                pass
            if may_be_running:
                self._note_change(log.version())
        except OSError as error:
            raise TorshWidgetError(_unreadable(log, error)) from None
        if log.is_empty:
            raise FormatError(log.why_empty())
        self._sink.note_source(has_ended=not may_be_running or self._is_quiet() or log.report.is_complete)

    def follow(self, should_stop: Callable[[], bool]) -> None:
        """Take what is new, or a part of it if `should_stop`. The next call then goes on from there.

        What cannot be read is an error at first, and later a problem that may pass.
        """
        may_refuse, self._may_refuse = self._may_refuse, False
        if (log := self._open()) is None:
            return
        try:
            self._note_change(log.version())
            is_quiet = self._is_quiet()
            self._catch_up(log, is_quiet, should_stop)
        except OSError as error:
            self._taken, is_quiet = None, self._is_quiet()
            self._complain(log, _unreadable(log, error))
        except FormatError as error:
            if may_refuse and (self._is_quiet() or not isinstance(error, Unfinished)):
                raise
            is_quiet = self._is_quiet()
            self._complain(log, str(error))
        is_behind = self._pass is not None
        self._may_refuse = may_refuse and is_behind  # a long first pass takes several calls
        with self._sink.held():
            self._sink.report.loading = log.report.progress.share if is_behind else None
            self._sink.note_source(has_ended=not is_behind and (is_quiet or log.report.is_complete))

    def drop(self) -> None:
        """Something else takes the log's place."""
        self._pass = self._sink.report.loading = None
        self._forget_rows()

    def _forget_rows(self) -> None:
        self._sink.forget(self._streams)
        self._streams = set()
        self._sink.note_problem("log", None)
        self._sink.report.remark = self._sink.report.last_error = ""

    def _catch_up(self, log: Log, is_quiet: bool, should_stop: Callable[[], bool]) -> None:
        """End the pass that is under way, and make another if the log has changed since that began."""
        while self._pass is not None or self._taken != (self._version, is_quiet):
            if self._pass is None:
                self._taken, self._pass = (self._version, is_quiet), self._take(log, is_final=is_quiet)
            for _ in self._pass:
                # What follows the last rows is quick, and a log that keeps growing must still be caught up.
                if should_stop() and 0 < log.report.progress.share < 1:
                    return
            self._pass = None

    def _open(self) -> Log | None:
        if self._log is None and (log := self._locate()) is not None:
            self._log, self._sink.report.label, self._sink.report.route = log, log.name, "log"
        return self._log

    def _note_change(self, version: list[tuple[float, int]]) -> None:
        now = time.monotonic()
        if (
            self._version is None
        ):  # later changes are timed as they are seen, with no need of the file's clock
            self._changed_at = now - max(time.time() - max(version, default=(0.0, 0))[0], 0.0)
        elif version != self._version:
            gap = now - max(self._changed_at, self._watched_since)
            self._changed_at, self._longest_gap = now, max(self._longest_gap, gap)
        self._version = version

    def _is_quiet(self) -> bool:
        return time.monotonic() - self._changed_at > max(_QUIET_SECONDS, _QUIET_GAPS * self._longest_gap)

    def _take(self, log: Log, *, is_final: bool) -> Iterator[None]:
        """One pass over what is new. It yields wherever it may pause."""
        sink = self._sink
        for frame in log.new_frames(is_final):
            if frame is None:
                yield
                continue
            with sink.held():
                if log.reading != self._reading:  # what a rewritten file held stays until it has rows again
                    self._forget_rows()
                self._reading = log.reading
                if isinstance(frame, MediaRows):
                    sink.media = log.media
                    sink.take_media(frame)
                else:
                    self._streams.add(frame.stream)
                    sink.take(frame)
        sink.note_problem("log", log.report.warnings())
        sink.note_problem("settings", log.settings_problem)
        with sink.held():
            several = several_runs_note(log.report.runs, sink.history.role(names.LOSS))
        sink.report.remark = " ".join(filter(None, (several, log.report.note)))
        sink.report.last_error = log.report.last_error
        if log.is_empty:
            sink.report.waiting_for = f"Waiting for a first row. {log.why_empty()}"

    def _complain(self, log: Log, text: str) -> None:
        log.start_over()
        self._pass = None
        self._sink.report.waiting_for = text
        self._sink.note_problem("log", text if self._streams else None)


def _unreadable(log: Log, error: OSError) -> str:
    return f"Cannot read {error.filename or log.name}: {error.strerror}."
