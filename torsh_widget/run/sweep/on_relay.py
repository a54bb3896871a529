"""A set's runs on a relay. They share one connection, which is used only while the set is polled."""

import os
import time
from collections.abc import Callable

from msgspec.structs import replace

from ...errors import TorshWidgetError
from ...protocol import relay
from ...protocol.folders import folder_spellings
from ...sources.relay.follower import Follower
from ...sources.relay.questions import answer_to, call
from ...sources.sink import Sink
from ...transport.relay_client import Answer, RelayClient
from ..opening import follow_on_relay
from ..row_cache import RowCache, is_settled, stamp_of
from ..run import Run, catch_up
from ..state import RunState
from .members import Reading, StoredMember
from .places import Place
from .row import RunRow

_REST_AFTER_FAULT = 5.0
_MANY_RUNS, _LIST_REST = 200, 50  # a longer list is asked for after so many times as long as it took
_LAST_FRAMES = 5.0  # seconds for which a run that has ended is given to arrive, once its history is in


class RelayLink:
    def __init__(self, address: str, secret: str | None) -> None:
        self.address, self.secret = address, secret
        self.fault: TorshWidgetError | None = None  # why the last question had no answer
        self.next_older: dict[str, str] = {}  # by folder. It changes when a run moves up by a new attempt
        self.newest: str | None = None
        self._client: RelayClient | None = None
        self._listed: list[str] | None = None
        self._retry_at = self._list_at = 0.0

    def ask(self, question: Callable[[], relay.RelayMessage]) -> Answer:
        if self.fault is not None and time.monotonic() < self._retry_at:
            raise self.fault.with_traceback(None)
        client = self._client = self._client or call(self.address, self.secret)
        began, self.fault = time.monotonic(), None
        try:
            return answer_to(client, question)
        except TorshWidgetError as error:
            if client.answered_at < began:  # it was no refusal, and a late answer must not pass for the next
                self.close()
                self.fault, self._retry_at = error, time.monotonic() + _REST_AFTER_FAULT
            raise

    def listed(self) -> list[str]:
        """Its runs' folders, the newest first. Each poll asks once, or more rarely if that takes long."""
        if self._listed is None:
            answer = self.ask(relay.ListRequest)
            self._listed = answer.message.folders if isinstance(answer.message, relay.ListReply) else []
            self.next_older = dict(zip(self._listed, [*self._listed[1:], ""], strict=False))
            self.newest = next(iter(self._listed), None)
            took = time.monotonic() - answer.asked_at
            self._list_at = time.monotonic() + (_LIST_REST * took if len(self._listed) > _MANY_RUNS else 0.0)
        return self._listed

    def forget_list(self) -> None:
        if time.monotonic() >= self._list_at:
            self._listed = None

    def end_rests(self) -> None:
        self._list_at = 0.0

    def has(self, place: bytes) -> bool:
        name = os.fsdecode(place).removeprefix(f"{self.address}/")
        return "%-" in name or any(folder in self.next_older for folder in folder_spellings(name))

    def close(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            client.close()


class RelayMember(StoredMember):
    def __init__(self, place: Place, cache: RowCache[RunRow], link: RelayLink) -> None:
        super().__init__(place, cache)
        self._link, self._folder = link, place.relay_folder or ""

    def _quick_sign(self) -> object:
        link = self._link
        return None if link.newest == self._folder or link.fault else link.next_older.get(self._folder, "")

    def _take_stamp(self) -> bytes | None:
        reply = self._link.ask(lambda: relay.FetchRequest(folder=self._folder)).message
        if not isinstance(reply, relay.FetchReply) or reply.folder is None:
            return None
        return stamp_of((sorted((one.stream, one.size) for one in reply.streams), reply.labels))

    def _begin(self, follows: bool) -> Reading:
        sink = Sink(self.place.name)
        sink.report.route, sink.report.relay = "relay", (self._link.address, self._link.secret)
        sink.report.waiting_for = "No worker has sent a whole frame yet."
        follower = Follower(sink, self._folder)

        def read() -> None:
            began = time.monotonic()
            while follower.complete_as_of < began or sink.report.loading is not None:
                answer = self._link.ask(follower.question)
                if not isinstance(reply := answer.message, relay.FetchReply):
                    break
                follower.take(answer, reply)
                if reply.pieces and not answer.data:
                    raise TorshWidgetError(reply.trouble or "The relay cannot read the run's journals.")

        return Reading(sink, RunState(sink, self.place.attempt), read)

    def _fail(self, error: Exception, stamp: bytes | None) -> None:
        if self._link.fault is None or self.row is None:
            super()._fail(error, stamp)
        elif self.row.is_live:
            problem = f"The relay is out of reach, so this is the run as it was last seen. {error}"
            self.row = replace(self.row, condition="disconnected", problem=problem, link_trouble=problem)

    def _may_keep(self, state: RunState) -> bool:
        """What is said of a silent worker depends on how long the relay has been listening."""
        return is_settled(state) and all(worker.stream.has_ended for worker in state.liveness().workers)

    def open(self, attempt: int | None) -> Run:
        link, name = self._link, self.place.name if self.row is None else self.row.name
        run = follow_on_relay(link.address, self._folder, name, link.secret, attempt)
        if self._has_ended:
            with run:
                catch_up(run, _LAST_FRAMES)
        return run
