"""The thread that feeds a run. It takes messages as they come, and polls everything else in rounds."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..analysis.liveness import Liveness
from ..errors import FormatError, TorshWidgetError
from ..transport.wakeup import Wakeup
from .route import Route

# Seconds between rounds.
_BUSY = 0.1  # after news from a socket, or while data comes only in rounds
_CALM = 0.5
_ENDED = 1.0  # once the job has ended, when only a restart can follow

_FIRST_CONTACT = 2.0
_STUCK_AFTER = 5.0  # with no more of the history
_FRESH_ROUND_WAIT = 2.0  # the least that `wait` gives a round, whatever its timeout


class Feed:
    """Drives a route in a thread of its own, and calls `after_round` there, holding no lock."""

    def __init__(
        self, route: Route, after_round: Callable[[], None], liveness: Callable[[], Liveness]
    ) -> None:
        """`liveness` is that of what is followed, which may be one attempt of the route's run."""
        self._liveness = liveness
        self.route = route
        self._sink = route.sink
        self._after_round = after_round
        self._last_round = self._pause = 0.0
        self._stopping = self._is_complete = self._is_unsure = self._owes_data = False
        self._questions = self._answered = 0  # calls of `wait`: all, and those before the last round
        self._round_done = threading.Condition()
        self._finishing = threading.Lock()
        self._progress: tuple[float | None, float] = None, 0.0  # the share that is loaded, and since when
        self._is_stuck = False
        self._wakeup = Wakeup()
        self._thread = threading.Thread(target=self._run, name="torsh_widget feed", daemon=True)

    def start(self) -> None:
        """Read what is stored, wait a moment for first answers, and go on in the background."""
        try:
            self._round()
            deadline = time.monotonic() + _FIRST_CONTACT
            while self._is_unsure and self._sink.report.error is None and time.monotonic() < deadline:
                self._pause = _BUSY / 4
                self._turn()
            if self._sink.report.error is not None:
                raise self._sink.report.error
            self._thread.start()
        except BaseException:
            self._release()
            raise

    def stop(self) -> None:
        """Safe from any thread, and from a finalizer."""
        self._stopping = True
        self._wakeup.wake()

    def close(self) -> None:
        self.stop()
        if threading.current_thread() is not self._thread:
            self._thread.join()

    @property
    def is_complete(self) -> bool:
        """As of the last round, the job has ended and its data is in, or the feed has stopped."""
        return self._is_complete or self._stopping

    def wait(self, timeout: float | None) -> bool:
        """Until the job has ended and its data is in, or the feed has stopped."""
        return self._wait_until(lambda: self._is_complete, _checked_timeout(timeout))

    def catch_up(self, seconds: float) -> bool:
        """Until the data that exists by now is in."""
        return self._wait_until(lambda: not self._owes_data, seconds)

    def await_history(self, until: Callable[[], bool] = bool) -> bool:
        """Wait for a history that is being loaded, or `until` enough of it is in. False if it stops coming.

        It raises the error that ended the loading, as `attach` does for a short history. The caller must
        not hold the run.
        """
        report = self._sink.report
        if threading.current_thread() is self._thread:
            return True
        while report.loading is not None and not (self._stopping or self._is_stuck):
            if until():
                return True
            with self._round_done:
                self._round_done.wait(_BUSY)
        if report.loading is not None and self._stopping and not until():
            self._thread.join()
            with self._finishing, self._noting_errors():
                if report.error is None:
                    self.route.finish_loading()
        if report.loading is not None and report.error is not None:
            raise report.error
        return report.loading is None and report.cut_short is None

    def _wait_until(self, condition: Callable[[], bool], seconds: float) -> bool:
        if threading.current_thread() is self._thread:  # a callback must not wait for its own thread
            return condition()
        with self._round_done:
            began = time.monotonic()
            # The answer must not predate the call: the job may have just been started again.
            question = self._questions = self._questions + 1
            self._wakeup.wake()

            def is_fresh() -> bool:
                return self._answered >= question or self._stopping

            self._round_done.wait_for(is_fresh, _FRESH_ROUND_WAIT)
            left = seconds - (time.monotonic() - began)
            self._round_done.wait_for(lambda: self._stopping or (is_fresh() and condition()), left)
            return is_fresh() and condition()

    def _run(self) -> None:
        try:
            with self._noting_errors():
                while not self._stopping and self._sink.report.error is None:
                    self._turn()
        finally:
            self._release()

    @contextmanager
    def _noting_errors(self) -> Iterator[None]:
        """Keep the first error in the report, where the widget shows it and `wait` raises it."""
        try:
            yield
        except FormatError as error:
            self._sink.report.error = self._sink.report.error or error
        except Exception as error:
            noted = TorshWidgetError(f"Following the run stopped on an error: {error!r}")
            noted.__cause__ = error
            self._sink.report.error = self._sink.report.error or noted

    def _release(self) -> None:
        self._stopping = True
        self._sink.freeze()
        with self._noting_errors():
            self.route.close()
        self._wakeup.close()
        with self._round_done:
            self._round_done.notify_all()

    def _turn(self) -> None:
        sleep = max(self._last_round + self._pause - time.monotonic(), 0.0)
        self.route.sleep(self._wakeup.descriptor, sleep)
        if self._wakeup.clear():
            self._pause = 0.0
        if self.route.receive():
            self._pause = min(self._pause, _BUSY)
            if (successor := self.route.successor()) is not None:
                self.route.close()
                self.route = successor
        if time.monotonic() >= self._last_round + self._pause:
            self._round()

    def _round(self) -> None:
        questions = self._questions
        result = self.route.round(questions != self._answered, lambda: self._stopping)
        self._is_unsure = result.is_unsure
        is_complete = not result.owes_data and self._liveness().has_ended
        self._pause = (
            0.0 if result.is_busy else _ENDED if is_complete else _BUSY if result.is_polled else _CALM
        )
        self._after_round()
        self._last_round = time.monotonic()
        share = self._sink.report.loading
        if result.is_busy or share is None or share != self._progress[0]:
            self._progress = share, self._last_round
        with self._round_done:
            self._is_stuck = self._last_round - self._progress[1] > _STUCK_AFTER
            if not self._stopping:  # a round that was stopped may have read only a part
                self._answered, self._is_complete, self._owes_data = questions, is_complete, result.owes_data
            self._round_done.notify_all()


def _checked_timeout(timeout: float | None) -> float:
    try:
        seconds = threading.TIMEOUT_MAX if timeout is None else min(float(timeout), threading.TIMEOUT_MAX)
        if not math.isnan(seconds):
            return seconds
    except (TypeError, ValueError, OverflowError):
        pass
    raise TorshWidgetError(f"timeout must be a number of seconds or None, not {timeout!r:.60}.")
