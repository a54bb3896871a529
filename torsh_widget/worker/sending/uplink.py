"""A worker's connection to a relay. It sends what the relay lacks, and training never waits for it."""

import time
from pathlib import Path
from typing import NamedTuple

import zmq

from ... import wording
from ...protocol import relay
from ...protocol.endpoint import Marks
from ...protocol.folders import JournalName
from ...protocol.frames import JOURNAL_VERSION
from ...transport.keys import Keys
from ...transport.relay_client import RelayClient
from ..rivals import warn_of_rival
from ..warn_once import WarnOnce
from .journal_writer import JournalWriter
from .leftovers import Leftover, leftovers

_WARN_AFTER = 10.0  # of silence: a relay may be starting, or restarting
_RETRY_AFTER = 1.0  # when the relay took nothing


class StreamOrigin(NamedTuple):
    folder: Path
    journal: JournalName
    launch: str
    marks: Marks


class Uplink:
    """Pushes frames to a relay. The training thread makes it, and the sender's uses it."""

    def __init__(
        self, address: str, keys: Keys, origin: StreamOrigin, writer: JournalWriter, warner: WarnOnce
    ) -> None:
        self._origin = origin
        self._writer = writer
        self._warner = warner
        self._began = time.monotonic()
        self._have: int | None = None  # how many of this worker's frames the relay last said it has
        self._shift = 0  # from this folder's numbers of attempts to the relay's
        self._leftovers: list[Leftover] = []  # the last is sent first
        self._sent: tuple[Leftover | None, relay.Push] | None = None
        self._rest_until = 0.0
        self._refusal = ""
        self._has_warned = False
        self._line = RelayClient(address, keys)

    def register(self, poller: zmq.Poller) -> None:
        for socket in self._line.sockets:
            poller.register(socket, zmq.POLLIN)

    @property
    def is_worth_waiting_for(self) -> bool:
        """Whether the relay lacks something, and nothing says that it will never take it."""
        is_behind = self._have != self._writer.count or bool(self._leftovers)
        return is_behind and self._line.diagnosis.error is None and not self._refusal

    def serve(self) -> None:
        """Take the relay's answer, if there is one."""
        if (answer := self._line.answer()) is not None and self._sent is not None:
            self._take(answer.message, *self._sent)
        silence = time.monotonic() - max(self._line.answered_at, self._began)
        diagnosis = self._line.diagnosis
        if not self._has_warned and (diagnosis.error or diagnosis.is_turned_away or silence > _WARN_AFTER):
            self._warn(diagnosis.complaint())
        self.push()

    def push(self) -> None:
        """Send the next frames, unless the last ones are still on their way."""
        if not self._line.is_free or time.monotonic() < self._rest_until:
            return
        if self._have != self._writer.count:
            self._send(None, self._origin.journal, self._writer, self._have)
        elif self._leftovers:
            old = self._leftovers[-1]
            self._send(old, old.name._replace(attempt=max(old.name.attempt + self._shift, 0)), old, old.have)

    def _send(
        self, leftover: Leftover | None, name: JournalName, frames: JournalWriter | Leftover, have: int | None
    ) -> None:
        push = relay.Push(
            folder=self._origin.folder.name,
            stream=name.stream,
            rank=name.rank,
            world=name.world,
            attempt=name.attempt,
            count=frames.count,
            journal_version=JOURNAL_VERSION,
        )
        if leftover is None:
            push.launch, push.age = self._origin.launch, time.monotonic() - self._began
            push.marks = self._origin.marks
        else:
            push.ended = leftover.age
        piece: list[bytes] = []
        if have is not None:  # or the relay is only asked where to begin
            push.first = have
            piece, push.through = frames.read(have, frames.count - 1)
        self._sent = leftover, push
        self._line.ask(push, b"".join(piece))

    def _take(self, answer: relay.RelayMessage, leftover: Leftover | None, push: relay.Push) -> None:
        if not isinstance(answer, relay.Ack):
            self._rest_until = time.monotonic() + _RETRY_AFTER
            if leftover is not None:
                self._leftovers.pop()
            elif isinstance(answer, relay.Refusal):
                self._refusal = answer.reason
                self._warn(answer.reason)
            return
        if answer.have == push.first <= push.through:
            self._rest_until = time.monotonic() + _RETRY_AFTER
        self._refusal = ""
        if answer.trouble:
            self._warner.warn("relay's trouble", answer.trouble)
        if answer.has_rival:
            warn_of_rival(self._warner)
        if leftover is not None:
            leftover.have = answer.have
            if answer.have >= leftover.count:
                self._leftovers.pop()
            return
        if self._have is None:
            self._leftovers = leftovers(self._origin.folder, self._origin.journal)
        self._have, self._shift = min(answer.have, self._writer.count), answer.attempt - push.attempt

    def _warn(self, cause: str) -> None:
        self._has_warned = True
        text = f"the relay is not getting this run. Training goes on, stored in {self._origin.folder}."
        self._warner.warn("relay", f"{text} {cause}")

    def close(self) -> None:
        self._line.close()
        was_never_taken = self._have is None and self._line.diagnosis.error is not None
        if self._have != self._writer.count and not (was_never_taken and self._has_warned):
            frames = wording.count(self._writer.count - (self._have or 0), "frame")
            is_silent = time.monotonic() - self._line.answered_at > _RETRY_AFTER
            cause = f" {self._line.diagnosis.complaint()}" if is_silent and not self._has_warned else ""
            text = f"the relay has not confirmed the last {frames}; look for them in {self._origin.folder}."
            self._warner.warn("relay at the end", text + cause)
