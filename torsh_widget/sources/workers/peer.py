"""What is known of whatever answers at one worker's address."""

import math
import time
from dataclasses import dataclass, field

from ... import wording
from ...history.store import History
from ...history.stream import Stream
from ...transport.diagnosis import SILENT_AFTER, ConnectionDiagnosis

LONG_BACKLOG = 4096  # frames
_FIRST_FRAMES, _NEWEST_FRAMES = 256, 256
_ASK_AGAIN = 1.0  # after a request that brought nothing
_CHECK_IN = 1.0  # while live frames arrive
_POLL = 0.2  # while they do not, as when only the replay port is forwarded


@dataclass(eq=False)
class Peer:
    """A worker as the viewer knows it: what it has, when it was heard, and when to ask it again."""

    address: str
    routing_id: bytes
    expected: int | None  # the stream, if an endpoint file gave the address
    diagnosis: ConnectionDiagnosis
    history: History
    stream_id: int | None = None  # of the worker that answered
    run_name: str | None = None
    count: int = 0  # of the frames that it is known to have made
    live_address: str | None = None
    asked_for: tuple[int, int] | None = None
    asked_at: float = -math.inf
    answered_at: float = -math.inf
    published_at: float = -math.inf
    dialled_at: float = field(default_factory=time.monotonic)
    has_other_run: bool = False  # a worker of another run has taken the port
    is_relay: bool = False

    @property
    def stream(self) -> Stream | None:
        return None if self.stream_id is None else self.history.streams.get(self.stream_id)

    def gap(self) -> tuple[int, int]:
        """The first and last of the frames to fetch next; last < first if there is none.

        Of a long backlog, the first frames and the newest come before those in between.
        """
        if self.stream is None:
            return 0, (_FIRST_FRAMES if self.count > LONG_BACKLOG else self.count) - 1
        settled = self.stream.settled
        if self.backlog > LONG_BACKLOG and not self.shows_the_present:
            return settled.first_gap(self.count, self.count - _NEWEST_FRAMES)
        return settled.first_gap(self.count)

    @property
    def backlog(self) -> int:
        return self.count - (0 if self.stream is None else len(self.stream.settled))

    @property
    def shows_the_present(self) -> bool:
        if self.stream is None:
            return False
        first, last = self.stream.settled.first_gap(self.count, self.count - _NEWEST_FRAMES)
        return first > last

    def owes_data(self, now: float) -> bool:
        """Whether it has frames still to fetch, or has not had the time to answer."""
        if self.stream_id is None:
            return not self.complaint(now)
        first, last = self.gap()
        return first <= last and self.was_heard_lately(now)

    def unfetched(self) -> str:
        if self.stream is None or self.count <= self.stream.received.stop:
            return ""
        frames = wording.count(self.count - self.stream.received.stop, "frame")
        return f" Its last {frames} did not arrive; load() reads them from the run's folder."

    def was_heard_lately(self, now: float) -> bool:
        return now - max(self.answered_at, self.published_at) < SILENT_AFTER

    def is_reachable(self, now: float) -> bool:
        return self.diagnosis.problem is None and self.was_heard_lately(now)

    def complaint(self, now: float) -> str:
        """Why no data comes; empty if it does, or if it is too early to say."""
        if self.has_other_run:
            return f"A worker of another run now has the port of {self.address}."
        is_overdue = not self.was_heard_lately(now) and now - self.dialled_at >= SILENT_AFTER
        return self.diagnosis.complaint(is_overdue=is_overdue)

    def should_ask(self, gap: tuple[int, int], has_ended: bool, now: float) -> bool:
        """A request with no gap asks for news, and tells a closing worker that it need not linger."""
        is_empty = gap[0] > gap[1]
        if is_empty and has_ended and gap != self.asked_for:
            return True
        if self.asked_at > self.answered_at:
            pause = _ASK_AGAIN
        elif not is_empty:
            pause = _ASK_AGAIN if gap == self.asked_for else 0.0
        else:
            pause = _CHECK_IN if now - self.published_at < SILENT_AFTER else _POLL
        return now - self.asked_at >= pause
