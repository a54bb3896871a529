"""The route through a relay."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import accumulate, pairwise
from urllib.parse import unquote

from ...errors import TorshWidgetError
from ...history.cache.folder import cache_limit
from ...protocol.relay import FetchReply, FetchRequest, Piece, Refusal
from ...transport.diagnosis import SILENT_AFTER
from ...transport.relay_client import Answer
from ..route import PollResult, Route
from ..sink import LINK, Sink
from .cached import RelayCache
from .follower import SETTLING, Follower
from .media import RelayMedia
from .questions import answer_to, call, folders_on

# Seconds between questions.
_SMALL_JOB, _LARGE_JOB = 0.1, 0.25
_AT_REST = 0.5

_MANY_STREAMS = 128
_QUIET_AFTER = 3.0
_AWAITED_ANSWER = 1.0


class RelayRoute(Route):
    def __init__(self, sink: Sink, address: str, folder: str | None, secret: str | None) -> None:
        """With no `folder`, the relay's newest run is followed."""
        super().__init__(sink)
        self._address, self._secret, sink.report.relay = address, secret, (address, secret)
        sink.media = sink.spare_media = None
        self._follower = Follower(sink, folder, begin=self._open_cache)
        self._cache_limit = cache_limit()
        self._cache: RelayCache | None = None
        self._client = call(address, secret)
        self._refusal = ""
        self._ask_at = 0.0
        self._opened_at = self._awaited_at = self._news_at = time.monotonic()

    def _open_cache(self) -> None:
        if not self._cache_limit:
            return
        cache = RelayCache(f"{self._address}/{self._follower.folder}", self._cache_limit)
        try:
            history = cache.history(self._follower.plan, self._fetch)
        except TorshWidgetError:  # the next question tells why the relay does not answer
            return
        self.sink.restore(history)
        self._cache = cache

    def _fetch(self, pieces: list[Piece]) -> list[bytes]:
        answer = answer_to(self._client, lambda: FetchRequest(folder=self._follower.folder, wanted=pieces))
        if not isinstance(reply := answer.message, FetchReply) or len(reply.pieces) != len(pieces):
            raise TorshWidgetError("The relay has left out some pieces.")
        stops = list(accumulate(piece.size for piece in reply.pieces))
        return [answer.data[start:stop] for start, stop in pairwise([0, *stops])]

    def save(self) -> None:
        with self.sink.held():
            if self._cache is not None and self.sink.report.error is None:
                self._cache.save_if_due(self.sink.history, self._follower.plan)

    def sleep(self, wakeup: int, seconds: float) -> None:
        if self._client.is_free:
            seconds = min(seconds, max(self._ask_at - time.monotonic(), 0.001))
        self._client.sleep(seconds, wakeup)

    def receive(self) -> bool:
        client, follower = self._client, self._follower
        before = follower.reply is None, follower.plan.is_behind, client.diagnosis.error
        if (answer := client.answer()) is not None:
            self._take(answer)
        if client.is_free and time.monotonic() >= self._ask_at:
            client.ask(follower.question())
        has_changed = before != (follower.reply is None, follower.plan.is_behind, client.diagnosis.error)
        return has_changed and len(follower.plan.journals) < _MANY_STREAMS

    def _take(self, answer: Answer) -> None:
        reply, plan, now = answer.message, self._follower.plan, time.monotonic()
        self._refusal = reply.reason if isinstance(reply, Refusal) else ""
        if not isinstance(reply, FetchReply):
            self._ask_at = now + _AT_REST
            return
        if answer.data:  # first, so that whoever sees the rows sees their route
            self.sink.report.route = "relay"
        if self.sink.media is None and reply.folder is not None:
            self.sink.media = RelayMedia(self._address, reply.folder, self._secret)
        self._follower.take(answer, reply)
        self._news_at = now if reply.streams else self._news_at
        is_owed = self.sink.report.loading is not None or self._follower.complete_as_of < self._awaited_at
        is_stuck = bool(reply.pieces) and not answer.data
        if not is_stuck and (is_owed or (plan.is_behind and not (reply.pieces and plan.wants_everything))):
            self._ask_at = now
        elif now - self._news_at > _QUIET_AFTER:
            self._ask_at = now + _AT_REST
        else:
            self._ask_at = now + (_SMALL_JOB if len(plan.journals) < _MANY_STREAMS else _LARGE_JOB)

    def round(self, is_awaited: bool, should_stop: Callable[[], bool]) -> PollResult:
        if is_awaited:
            self._ask_afresh(should_stop)
        if self.sink.report.loading is None and self._follower.reply is not None:
            self.save()
        sink, follower, complaint = self.sink, self._follower, self._complaint()
        live, reply = sink.liveness(), follower.reply
        sink.report.route = "relay" if sink.history.streams else None
        is_unsettled = reply is not None and reply.listening <= SETTLING and not complaint
        may_be_back = is_unsettled and any(worker.status == "lost" for worker in live.workers)
        is_stale = follower.complete_as_of < self._awaited_at and not complaint
        owes_data = is_stale or may_be_back or (live.has_ended and follower.plan.is_behind)
        unheard = [worker.stream.missed_by_relay for worker in live.workers if worker.is_alive]
        self._report(complaint, is_over=live.has_ended and not owes_data, is_unheard=all(unheard or [False]))
        # A long history need not hold up `attach` once its live figures are in.
        shows_the_present = (
            follower.plan.has_gaps and sink.report.known_until > self._opened_at and live.workers
        )
        return PollResult(owes_data, is_unsure=owes_data and not shows_the_present)

    def _ask_afresh(self, should_stop: Callable[[], bool]) -> None:
        self._awaited_at = self._ask_at = time.monotonic()
        while self._follower.complete_as_of < self._awaited_at and not (self._complaint() or should_stop()):
            self.receive()
            if time.monotonic() > self._awaited_at + _AWAITED_ANSWER or self.sink.report.loading is not None:
                return
            self._client.sleep(0.01)

    def _complaint(self) -> str:
        """Why no data comes; empty if it does, or if it is too early to say."""
        client = self._client
        is_silent = time.monotonic() - max(client.answered_at, self._opened_at) > SILENT_AFTER
        return client.diagnosis.complaint(is_overdue=is_silent) or self._refusal

    def _report(self, complaint: str, *, is_over: bool, is_unheard: bool) -> None:
        sink, follower, reply = self.sink, self._follower, self._follower.reply
        if reply is None and self._client.diagnosis.error is not None:
            sink.report.error = self._client.diagnosis.error
        elif reply is None and self._refusal:
            sink.report.error = TorshWidgetError(self._refusal)
        elif complaint:
            sink.report.waiting_for = complaint
        elif reply is not None and reply.folder is None:
            which = "a first run" if follower.folder is None else f"a run named {sink.report.label!r}"
            sink.report.waiting_for = f"Waiting for {which} on the relay at {self._address}."
        elif reply is not None:
            sink.report.waiting_for = f"Waiting for the run's first frames from the relay at {self._address}."
        trouble = None
        if complaint and sink.history.streams and not is_over:
            trouble = f"The relay is out of reach, so this is the run as it was last seen. {complaint}"
        elif is_unheard:
            trouble = "The relay has restarted and not heard from the job, so this is the run as last seen."
        sink.report.is_cut_off = trouble is not None
        sink.note_problem(LINK, trouble)
        sink.note_problem("relay", reply.trouble if reply and not complaint else None)
        if damaged := follower.plan.damaged_bytes:
            text = (
                f"{damaged:,} bytes of the relay's journals fail their checksum. The other frames were kept."
            )
            sink.note_problem("damage", text)

    def close(self) -> None:
        self._client.close()
        self.save()


def previews_on_relay(address: str, secret: str | None) -> Iterator[tuple[str, Sink]]:
    """Each run on a relay by its folder, with only the two ends of its history."""
    with closing(call(address, secret)) as client:
        for folder in folders_on(client):
            sink = Sink(unquote(folder))
            follower, began = Follower(sink, folder, is_brief=True), time.monotonic()
            while follower.complete_as_of < began:
                answer = answer_to(client, follower.question)
                if not isinstance(answer.message, FetchReply) or (answer.message.pieces and not answer.data):
                    break
                follower.take(answer, answer.message)
            yield folder, sink
