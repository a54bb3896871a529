"""Gathering a worker's news into frame bodies."""

from collections.abc import Iterator

from ...protocol.content import Body, Goodbye, Hello, Plan
from ...protocol.folders import JournalName
from ...protocol.frames import NO_STEPS
from ..about.news import AboutNews
from ..health.heartbeat import HeartbeatSampler
from ..health.peer_deaths import PeerDeathWatch
from ..outbox import Outbox, clock
from ..steps.assigner import StepAssigner
from ..steps.intake import RecordIntake
from ..steps.schedule import Schedule
from ..warn_once import WarnOnce
from .media_writer import MediaWriter
from .time_news import TimeNews

HEARTBEAT_INTERVAL = 1.0

BodyWithSteps = tuple[Body, tuple[int, int]]


class BodyBuilder:
    def __init__(
        self,
        journal: JournalName,
        assigner: StepAssigner,
        outbox: Outbox,
        schedule: Schedule,
        intake: RecordIntake,
        heartbeats: HeartbeatSampler,
        peer_deaths: PeerDeathWatch,
        time_news: TimeNews,
        about: AboutNews,
        media: MediaWriter,
        warner: WarnOnce,
    ) -> None:
        self._journal = journal
        self._assigner = assigner
        self._outbox = outbox
        self._schedule = schedule
        self._intake = intake
        self._heartbeats = heartbeats
        self._peer_deaths = peer_deaths
        self._time_news = time_news
        self._about = about
        self._media = media
        self._warner = warner
        self._next_heartbeat = 0.0
        self._sent_killed = peer_deaths.killed
        self._sent_plan = Plan()
        self._sent_reports = intake.reports

    def first(self, hello: Hello) -> BodyWithSteps:
        body = self._body(hello=hello, with_heartbeat=True)
        body.about = self._about.first()
        return body, NO_STEPS

    def has_more_coming(self, *, is_last: bool) -> bool:
        return self._outbox.awaits_device or self._about.is_awaited(is_last=is_last)

    def news(self, *, is_last: bool = False, is_flush: bool = False) -> Iterator[BodyWithSteps]:
        """Bodies for what was queued, or one for a heartbeat or a changed plan, or none."""
        self._assigner.assign_from_sender()
        for about in self._about.take(at_once=is_last or is_flush):
            yield Body(self._journal.rank, self._journal.world, self._journal.attempt, about=about), NO_STEPS
        body = None
        for blocks, steps in self._outbox.take():
            body = self._body()
            body.blocks = blocks
            yield body, steps
        for blocks, steps in self._time_news.stalls(is_last=is_last):
            body = self._body()
            body.blocks, body.time_use = blocks, body.time_use or self._time_news.totals()
            yield body, steps
        if self._media.has_begun:
            self._media.name_again(self._assigner.moved_media())
            for items in self._media.take():
                body = self._body()
                body.media = items
                yield body, NO_STEPS
        samples, checks = self._outbox.notes.take()
        for sample in samples:
            body = self._body()
            body.layers = [sample]
            yield body, NO_STEPS
        while self._outbox.profile:
            body = self._body()
            body.profile = [self._outbox.profile.popleft()]
            yield body, NO_STEPS
        if checks is not None:
            body = self._body()
            body.checks = checks
            yield body, NO_STEPS
        if body is None:
            body = self._body()
            if body.pulse or body.plan or body.reports or body.warnings:
                yield body, NO_STEPS

    def last(self, goodbye: Goodbye) -> BodyWithSteps:
        about = self._about.last()
        if goodbye.error is not None:
            self._peer_deaths.look_once_more()
        body = self._body(with_heartbeat=True)
        body.about = about
        body.goodbye, body.time_use = goodbye, body.time_use or self._time_news.totals(is_exact=True)
        return body, NO_STEPS

    def postscript(self, warning: str) -> BodyWithSteps:
        journal = self._journal
        return Body(journal.rank, journal.world, journal.attempt, warnings=[warning]), NO_STEPS

    def _body(self, *, hello: Hello | None = None, with_heartbeat: bool = False) -> Body:
        body = Body(self._journal.rank, self._journal.world, self._journal.attempt, hello=hello)
        killed = self._peer_deaths.killed
        has_news = killed is not self._sent_killed or self._heartbeats.is_outdated
        if with_heartbeat or has_news or clock() >= self._next_heartbeat:
            self._next_heartbeat, self._sent_killed = clock() + HEARTBEAT_INTERVAL, killed
            try:
                body.pulse = self._heartbeats.sample()
                if killed:
                    body.pulse.killed = killed
                body.time_use = self._time_news.totals(is_exact=body.pulse.is_paused)
            except Exception as error:  # as with no descriptor left; the rows must go out all the same
                self._warner.unexpected("a heartbeat", error)
        # The plan goes with every heartbeat too, so that one damaged frame cannot lose it.
        plan = self._schedule.plan()
        plan.epoch_offsets = self._intake.steps.epoch_offsets() or self._assigner.numbering.epoch_offsets()
        if plan != self._sent_plan or body.pulse:
            body.plan = self._sent_plan = plan
        if (reports := self._intake.reports) is not self._sent_reports:
            body.reports = self._sent_reports = reports
        while self._warner.for_run:
            body.warnings.append(self._warner.for_run.pop(0))
        return body
