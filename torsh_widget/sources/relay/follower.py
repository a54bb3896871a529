"""What to ask a relay for, and bringing its answers into a run."""

import math
import time
from collections.abc import Callable

from ...protocol.folders import run_name
from ...protocol.labels import Labels
from ...protocol.relay import FetchReply, FetchRequest, JournalSize
from ...transport.relay_client import Answer
from ..sink import Sink
from .fetch_plan import FetchPlan
from .questions import Budget

SETTLING = 5.0  # a relay that has just begun to listen has not heard from every worker yet


class Follower:
    """Follows one run on a relay: it makes each request, and takes its reply. It has no socket."""

    def __init__(
        self,
        sink: Sink,
        folder: str | None,
        *,
        is_brief: bool = False,
        begin: Callable[[], None] | None = None,
    ) -> None:
        """`begin` is called once the journals are known, before any is read."""
        self._begin = begin
        self.folder = folder  # None until the newest run is known
        self.plan = FetchPlan(is_brief=is_brief)
        self.reply: FetchReply | None = None
        self.complete_as_of = -math.inf  # all that the relay had at this time is in
        self._sink = sink
        self._is_brief = is_brief
        self._budget = Budget()
        self._listed_at = -math.inf
        self._absent: set[int] = set()  # streams that the relay no longer has
        self._missed: set[int] = set()  # those that may have gone on, or ended, while the relay was down

    def question(self) -> FetchRequest:
        last = self.reply or FetchReply()
        wanted = self.plan.wanted(self._budget.bytes)
        return FetchRequest(folder=self.folder, epoch=last.epoch, revision=last.revision, wanted=wanted)

    def take(self, answer: Answer, reply: FetchReply) -> None:
        sink, plan = self._sink, self.plan
        with sink.held():
            self._take_frames(reply, answer.data)
            self._take_listing(reply, answer.asked_at)
            if self._begin is not None and plan.journals:
                begin, self._begin = self._begin, None
                begin()
                for stream, journal in plan.journals.items():  # it may have brought their frames
                    sink.note_heard(stream, journal.heard_at)
                    sink.note_relayed(stream, was_missed=stream in self._missed)
            # Ages are counted back from the question, as the answer may have lain unread for long.
            listed_before, self._listed_at = self._listed_at, answer.asked_at
            if not plan.is_behind:
                self.complete_as_of = known_until = answer.asked_at
            else:
                is_served = all(piece.size for piece in reply.pieces) and plan.has_ends
                known_until = listed_before if plan.wants_all_news and is_served else -math.inf
                if plan.wants_everything and is_served and (self._is_brief or not plan.has_gaps):
                    self.complete_as_of = listed_before
            if sink.report.known_until == math.inf:
                sink.report.known_until = answer.asked_at
            elif reply.listening > SETTLING:
                sink.report.known_until = max(sink.report.known_until, known_until)
            self._note_loading(is_caught_up=self.complete_as_of >= listed_before > -math.inf)
        self.reply = reply
        self._budget.adapt(answer)

    def _take_frames(self, reply: FetchReply, data: bytes) -> None:
        start, now = 0, time.monotonic()
        for piece in reply.pieces:
            for batch in self.plan.read(piece, data[start : start + piece.size], self._sink.history):
                self._sink.take_batch(batch, now - self.plan.journals[piece.stream].heard_at)
            self._sink.note_relayed(piece.stream, was_missed=piece.stream in self._missed)
            start += piece.size

    def _take_listing(self, reply: FetchReply, asked_at: float) -> None:
        history, plan = self._sink.history, self.plan
        if self.reply is not None and reply.epoch != self.reply.epoch:
            gone = plan.journals.keys() - {journal.stream for journal in reply.streams}
            plan.forget(gone)
            self._absent |= gone
        if self._absent and reply.streams:
            listed = {journal.stream for journal in reply.streams}
            self._absent -= listed
            if listed - plan.journals.keys() - history.streams.keys():  # a new run has a deleted one's name
                self._sink.forget(self._absent)
                self._absent = set()
        for journal in reply.streams:
            self._note_if_missed(journal, reply.listening)
            plan.note(journal, asked_at)
            self._sink.note_heard(journal.stream, asked_at - journal.silence)
        if self.folder is None and reply.folder is not None:
            self.folder, self._sink.report.label = reply.folder, run_name(reply.folder)
        if reply.folder is not None:
            self._sink.report.relay_folder = reply.folder
            self._sink.note_labels(reply.labels or Labels(), asked_at)

    def _note_if_missed(self, journal: JournalSize, listening: float) -> None:
        sink, known = self._sink, self.plan.journals.get(journal.stream)
        silence_seen = 0.0 if known is None else sink.report.known_until - known.heard_at
        was_missed = journal.silence > listening and silence_seen <= sink.thresholds.lost_seconds
        (self._missed.add if was_missed else self._missed.discard)(journal.stream)
        sink.note_relayed(journal.stream, was_missed=was_missed)

    def _note_loading(self, *, is_caught_up: bool) -> None:
        sink, plan = self._sink, self.plan
        if is_far_behind := plan.is_far_behind or (self._is_brief and self.reply is None):
            plan.skip_ahead()
        goes_on = (sink.report.loading is not None or not sink.history.streams) and not is_caught_up
        sink.report.has_ends = plan.has_ends
        sink.report.loading = plan.share_read() if is_far_behind or (goes_on and plan.is_behind) else None
