"""One attempt of one rank, from its first frame to its goodbye, however the process ends."""

import atexit
import os
import secrets
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import get_ident

from .. import metric_names as names
from ..errors import FormatError
from ..protocol import folders
from ..protocol.claims import Claim, claim_attempt, read_claim
from ..protocol.content import Goodbye, Hello
from ..protocol.endpoint import Endpoint
from ..transport.keys import Keys
from .about.news import AboutNews
from .exits import failing_exit, follow_exits, uncaught_error
from .goodbye import goodbye_after
from .health import garbage
from .health.frames import calls_of
from .health.heartbeat import HeartbeatSampler
from .health.pauses import Pauses
from .health.peer_deaths import PeerDeathWatch
from .health.stacks import user_stack
from .launcher import child_process_frame, is_multiprocessing_child, launch_mark, launch_marks
from .options import Options
from .outbox import Outbox, clock
from .profiling.profiler import LineProfiler
from .rivals import RivalWatch, warn_of_rival
from .sending.bodies import BodyBuilder
from .sending.connecting import call_relay, find_secret, listen
from .sending.folder_keeper import FolderKeeper
from .sending.journal_writer import JournalWriter
from .sending.media_file import MediaFile
from .sending.media_writer import MediaWriter
from .sending.sender import Sender
from .sending.time_news import TimeNews
from .sending.uplink import StreamOrigin
from .steps.activity import Activity
from .steps.assigner import StepAssigner
from .steps.intake import RecordIntake
from .steps.media_steps import LoggedItem
from .steps.resume import earlier_attempts
from .steps.schedule import Schedule
from .steps.timer import StepTimer
from .values.flatten import as_text
from .values.media import Media
from .values.redaction import without_key
from .warn_once import WarnOnce, users_site

_sessions: list["Session"] = []
before_start: list[Callable[[], None]] = []  # each is called as any attempt is about to start


class Session:
    """Builds a worker's parts, starts its sender, and ends the attempt."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.address = ""
        self.warner = WarnOnce()
        self.outbox = Outbox(self.warner)
        self.about = AboutNews(options, self.warner)
        self.schedule = Schedule(options.start_step, options.total_steps, options.total_epochs)
        self.schedule.stage = options.stage
        self.timer = StepTimer(self.outbox, self.schedule, alone=options.world == 1)
        self.timer.stalls.enough /= options.world  # the stalls of all ranks add up
        self.timer.stalls.line, self.timer.between.gap.runs_model = _user_line, _runs_model
        self.assigner = StepAssigner(options.name, self.timer, self.schedule, self.outbox)
        self.intake = RecordIntake(options.rank, self.timer, self.assigner.rerun, self.schedule, self.outbox)
        self._pauses = Pauses(self.timer.activity, partial(_activities_beside, options.folder))
        self.profiler = LineProfiler(self.timer, self.outbox, options.world, self._pauses)
        self._sender: Sender | None = None
        self._media: MediaWriter | None = None
        self.journal: Path | None = None
        self.is_held = False  # it measures, and has yet to be started or dropped
        self._stopped = False
        self._attempt = 0
        self._process = os.getpid()
        self.is_in_with_block = False  # a new Publisher of the same name then leaves it open
        self.is_closed_by_user = False  # or else the run ends as the last cell that used it did
        self.only_follows_training = False  # of its own process, whose failure it then tells
        self.has_failed = False
        self._rivals: RivalWatch | None = None
        self._earlier_error = uncaught_error()
        # Not the exception itself, whose frames may hold tensors.
        self._error_at_start = id(sys.exc_info()[1])
        self._child_frame = child_process_frame()

    def begin_timing(self) -> StepTimer:
        """Hand the timer to the training thread, which then gives each `log` call its step itself."""
        return self.assigner.stop_queueing()

    def has_successor(self) -> bool:
        """Whether another Publisher has the run open in this process, or has opened it since."""
        folder = self.options.folder
        if any(other.is_recording and other.options.folder == folder for other in _sessions[:]):
            return True
        with suppress(OSError):
            return any(journal.attempt > self._attempt for journal in folders.journals_in(folder))
        return False

    def start(self) -> None:
        for listener in before_start:
            listener()
        me, self.is_held = self.options, False
        for earlier in _sessions[:]:
            same_worker = (earlier.options.folder, earlier.options.rank) == (me.folder, me.rank)
            is_replaced = same_worker and (earlier._stopped or not earlier.is_in_with_block)
            if is_replaced and earlier._sender is not None:
                earlier._sender.give_way()
            if is_replaced and earlier.is_recording:
                earlier._close_for_successor()
            elif is_replaced or earlier._sender is None or earlier._sender.has_ended:
                earlier.close()
        attempt, launch, marks = 0, launch_mark(), launch_marks(me.world)
        with suppress(OSError):  # the journal reports a disk that cannot be used
            folders.make_root(me.folder.parent)
            me.folder.mkdir(parents=True, exist_ok=True)
            claim = Claim(me.rank, me.world, Endpoint.of_this_process("", launch, marks=marks))
            attempt, has_rival = claim_attempt(me.folder, claim)
            if has_rival:
                warn_of_rival(self.warner)
        journal = folders.JournalName(attempt, me.rank, me.world, secrets.randbits(64))
        self._attempt = attempt
        self._rivals = RivalWatch(me.folder, journal, marks, self.warner)
        if attempt:
            self.schedule.earlier = earlier_attempts(me.folder, journal)
            offsets = self.schedule.earlier.epoch_offsets
            self.intake.steps.earlier = self.assigner.numbering.epochs.earlier = offsets
        path = self.journal = me.folder / str(journal)
        secret = find_secret(me, self.warner)
        self.options = replace(me, secret=secret)  # where no repr shows it
        writer, keys = JournalWriter(path, self.warner), Keys.derive(secret)
        media = self._media = MediaWriter(
            MediaFile(me.folder, journal, self.warner), self.warner, self.schedule.is_resumed
        )
        # Where there is room for only one of the two, the relay matters more.
        uplink = call_relay(me, keys, StreamOrigin(me.folder, journal, launch, marks), writer, self.warner)
        server = listen(me.bind, keys, journal.stream, writer, self.warner)
        self.address = "" if server is None else server.address
        keeper = FolderKeeper(me.folder, journal, launch, writer, self.warner)
        keeper.advertise(self.address, marks, has_relay=uplink is not None)

        heartbeats, peer_deaths = (
            HeartbeatSampler(self.timer, self.outbox, self._pauses),
            PeerDeathWatch(me.folder, journal),
        )
        bodies = BodyBuilder(
            journal,
            self.assigner,
            self.outbox,
            self.schedule,
            self.intake,
            heartbeats,
            peer_deaths,
            TimeNews(self.timer, self.outbox.unix_offset),
            self.about,
            media,
            self.warner,
        )
        self._sender = Sender(
            journal, bodies, self.outbox, writer, media, keeper, server, uplink, peer_deaths, self.warner
        )
        # Any subset of the ranks may log, so the first of them to start does the work for all.
        claimed = read_claim(me.folder, attempt) if me.world > 1 else None
        is_lead = me.world == 1 or me.rank == (0 if claimed is None else claimed.rank)
        self.about.start(secret, me.info, is_lead=is_lead)
        if me.config_warning is not None:
            self.warner.warn("unreadable settings", me.config_warning)
        config = without_key(me.config, secret)
        hello = Hello(as_text(me.name), me.node_id, socket.gethostname(), time.time(), config)
        try:
            self._sender.start(bodies.first(hello))
        except FormatError as error:
            self.warner.warn("config", f"the config was not recorded. {error}")
            hello.config = {}
            self._sender.start(bodies.first(hello))
        if not self._sender.has_thread:
            self.assigner.never_queue()
        self._pauses.follow(self._after_cell)
        garbage.follow(self._note_collection)
        _sessions.append(self)
        _close_when_child_process_ends()

    def _close_for_successor(self) -> None:
        """That is no fault when a notebook's cell is run again, so only a later use of this one is told."""
        self.close()
        when = "before its first step" if self.timer.step is None else f"at step {self.timer.step:,}"
        self.mute(
            f"a Publisher of {self.options.name!r} is closed, since a new one of the same name was made in "
            f"its process {when}, so what it is given from then on is not recorded. Use one Publisher for "
            "the run. Beside a framework's callback, call torsh_widget.integrations.log()"
        )
        self.warner.after_end = self._store_late_warning

    def _store_late_warning(self, warning: str) -> None:
        if self._sender is not None and os.getpid() == self._process:
            self._sender.add_postscript(warning)

    @property
    def is_recording(self) -> bool:
        return self.is_held or (self._sender is not None and not self._stopped)

    def queue_media(self, media: list[tuple[str, Media]], now: float) -> list[LoggedItem]:
        """Those that were accepted, and that still need their step."""
        if self._media is None or not self.is_recording:
            self.outbox.refuse()
            return []
        at, site = now + self.outbox.unix_offset, users_site()
        return [item for name, one in media if (item := self._media.put(name, one, at, site)) is not None]

    def flush(self) -> None:
        self.timer.send_last_step()
        self.about.note_inner_changes()
        if self._sender is not None:
            self.assigner.assign_queued()
            self._sender.flush()

    def _note_collection(self, seconds: float, is_asked_for: bool) -> None:
        """One within a longer stall is part of that."""
        if self.timer.between.compiles_since is None and not self.timer.between.is_saving:
            where = _user_line() if is_asked_for else None
            self.assigner.in_turn(self.timer.note_stall, names.GC_PAUSE, seconds, where)

    def _after_cell(self, error: BaseException | None) -> None:
        if not self.is_recording:
            return
        try:
            for session in _sessions[:]:  # all, since the error is that of the one that was used last
                session.assigner.assign_queued()
            if self._pauses.was_used_by_cell and not self._pauses.is_trained_elsewhere:
                if self.assigner.steady_pass is not None:  # so that the pause's end shows at once
                    self.assigner.stop_queueing()
                self.timer.pause()
                self._pauses.begin(self.timer.step, goodbye_after(0, error, self.options.secret or ""))
        except Exception as failure:
            self.warner.unexpected("pausing after a cell", failure)

    def stop(self, error: BaseException | None = None) -> None:
        """End the attempt without waiting, which is safe from any thread."""
        if self._sender is not None and not self._stopped:
            self._stopped = True
            pause = self._pauses.current()
            self._pauses.stop()
            if self._rivals is not None:
                self._rivals.stop()
            try:
                self.profiler.stop()
                self.begin_timing().finish()
                self.assigner.check_at_end()
            except Exception as failure:
                self.warner.unexpected("ending the last step", failure)
            self.about.note_inner_changes()
            self.mute("this Publisher is closed, so nothing more is recorded")
            self.about.shut(
                "this Publisher is closed, so its summary, config and definitions are not recorded. "
                f"To add to the run, make the change on a new tw.Publisher({self.options.name!r})"
            )
            now = clock() + self.outbox.unix_offset
            goodbye = goodbye_after(now, error or self._child_failure(), self.options.secret or "")
            total = self.schedule.plan().total_steps
            is_done = self.is_closed_by_user or (total and (self.timer.step or 0) >= total - 1)
            if goodbye.error is None and pause and pause.outcome and not is_done:
                goodbye = Goodbye(now, pause.outcome.error, pause.outcome.traceback)
            self.has_failed = goodbye.error is not None
            goodbye.is_of_training = self.has_failed and self.only_follows_training
            self._sender.stop(goodbye)

    def _child_failure(self) -> BaseException | None:
        """In newer Pythons a `multiprocessing` child has let go of its exception by the time it exits."""
        code = self._child_frame and self._child_frame.f_locals.get("exitcode")
        return ChildProcessError(f"exit code {code}; its error output has the cause") if code else None

    def close(self, error: BaseException | None = None) -> None:
        self.stop(error)
        if self in _sessions:
            _sessions.remove(self)
            if self._sender is not None:
                self._sender.join()

    def error_under_way(self) -> BaseException | None:
        """The exception being handled, unless this attempt is a retry that its handler started."""
        return None if id(error := sys.exc_info()[1]) == self._error_at_start else error

    def stop_at_exit(self) -> None:
        uncaught = uncaught_error()
        self.stop(
            sys.exc_info()[1] or (None if uncaught is self._earlier_error else uncaught) or failing_exit()
        )

    def disown(self) -> None:
        """In a forked child: the sockets, the journal and the goodbye are the parent's."""
        if self._sender is not None:
            self._sender.release_in_child()
        _inherited.append(self._sender)
        self._sender = None
        self.assigner.forget_parent()
        self.mute("a forked process cannot use its parent's Publisher, so its values are not recorded")

    def mute(self, warning: str | None) -> None:
        """Record nothing from now on, with one warning if there is one to give."""
        garbage.stop_following(self._note_collection)
        self.assigner.never_queue()
        self.outbox.shut(warning)
        self.about.shut(warning)


def _user_line() -> str | None:
    return next(reversed(user_stack(get_ident())), None)


def _runs_model(thread: int) -> bool:
    """Whether it is within a call of any `torch.nn.Module`."""
    return any(code.co_name == "_call_impl" for code, _ in calls_of(thread))


def _activities_beside(folder: Path) -> list[Activity]:
    return [session.timer.activity for session in _sessions[:] if session.options.folder != folder]


def _close_when_child_process_ends() -> None:
    """A child of `multiprocessing` leaves without running `atexit`."""
    if is_multiprocessing_child():
        from multiprocessing.util import Finalize

        Finalize(None, _close_all, exitpriority=0)


follow_exits()  # first, so that its exit handlers run last


@atexit.register
def _close_all() -> None:
    """All are told to stop before any is awaited, so that they wait for a dead relay together."""
    ending = _sessions[:]
    for session in ending:
        session.stop_at_exit()
    for session in ending:
        session.close()


_inherited: list[object] = []  # never collected, so that no finalizer touches the parent's sockets


def _disown_all() -> None:
    while _sessions:
        _sessions.pop().disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_all)
