"""A worker's connection to a relay. It sends what the relay lacks, and training never waits for it."""

import math
import time
from pathlib import Path
from typing import NamedTuple

import zmq
from msgspec import UNSET

from ... import wording
from ...protocol import relay
from ...protocol.endpoint import Marks
from ...protocol.folders import JournalName
from ...protocol.frames import JOURNAL_VERSION
from ...transport.keys import Keys
from ...transport.relay_client import Answer, RelayClient
from ..rivals import warn_of_rival
from ..warn_once import WarnOnce
from .journal_writer import JournalWriter
from .leftovers import Leftover, leftovers
from .media_upload import MediaUpload, PieceSize
from .stored_media import StoredMedia

_WARN_AFTER = 10.0  # of silence: a relay may be starting, or restarting
_RETRY_AFTER = 1.0  # when the relay took nothing


class StreamOrigin(NamedTuple):
    folder: Path
    journal: JournalName
    launch: str
    marks: Marks


class Uplink:
    """Pushes frames, then media, to a relay. The training thread makes it, and the sender's uses it."""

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
        self._media = MediaUpload(StoredMedia(origin.folder, origin.journal.stream))
        self._with_media: list[Leftover] = []  # the relay has all their frames, and lacks some media
        self._piece_size = PieceSize()
        self._is_medias_turn = False
        self._media_rest_until = 0.0
        self.uploaded_at = -math.inf  # when the relay last took a piece of media
        self._refusal = ""
        self._has_warned = False
        self._line = RelayClient(address, keys)

    def register(self, poller: zmq.Poller) -> None:
        for socket in self._line.sockets:
            poller.register(socket, zmq.POLLIN)

    @property
    def is_worth_waiting_for(self) -> bool:
        """Whether the relay lacks something, and nothing says that it will never take it."""
        is_behind = self._have != self._writer.count or bool(self._leftovers) or self._has_media_to_send
        return is_behind and self._line.diagnosis.error is None and not self._refusal

    @property
    def _has_media_to_send(self) -> bool:
        return self._media.is_due or bool(self._with_media)

    def serve(self) -> None:
        """Take the relay's answer, if there is one."""
        if (answer := self._line.answer()) is not None and self._sent is not None:
            self._take(answer, *self._sent)
        silence = time.monotonic() - max(self._line.answered_at, self._began)
        diagnosis = self._line.diagnosis
        if not self._has_warned and (diagnosis.error or diagnosis.is_turned_away or silence > _WARN_AFTER):
            self._warn(diagnosis.complaint())
        self.push()

    def push(self) -> None:
        """Send the next frames or media, unless the last ones are still on their way."""
        if not self._line.is_free or time.monotonic() < self._rest_until:
            return
        may_send_media = self._has_media_to_send and time.monotonic() >= self._media_rest_until
        # On a slow link a new frame is always waiting, so media go between pushes that leave no backlog.
        if self._have != self._writer.count and not (may_send_media and self._is_medias_turn):
            self._send_frames(None, self._writer, self._have)
        elif self._leftovers:
            self._send_frames(self._leftovers[-1], self._leftovers[-1], self._leftovers[-1].have)
        elif may_send_media:
            self._send_media(None if self._media.is_due else self._with_media[-1])

    def _send_frames(
        self, leftover: Leftover | None, frames: JournalWriter | Leftover, have: int | None
    ) -> None:
        push = self._new_push(leftover)
        piece: list[bytes] = []
        if have is not None:  # or the relay is only asked where to begin
            push.first = have
            piece, push.through = frames.read(have, frames.count - 1)
        self._is_medias_turn = leftover is None and push.through == frames.count - 1
        self._ask(leftover, push, b"".join(piece))

    def _send_media(self, leftover: Leftover | None) -> None:
        push, media = self._new_push(leftover), self._media_of(leftover)
        (piece,) = media.file.read([(media.have, min(self._piece_size.bytes, media.lacking))])
        push.media_start, self._is_medias_turn = media.have, False
        self._ask(leftover, push, piece)

    def _media_of(self, leftover: Leftover | None) -> MediaUpload:
        return self._media if leftover is None else leftover.media

    def _ask(self, leftover: Leftover | None, push: relay.Push, data: bytes) -> None:
        self._sent = leftover, push
        self._line.ask(push, data)

    def _new_push(self, leftover: Leftover | None) -> relay.Push:
        name, media = self._origin.journal, self._media_of(leftover)
        if leftover is not None:
            name = leftover.name._replace(attempt=max(leftover.name.attempt + self._shift, 0))
        media.size = media.file.size()
        push = relay.Push(
            folder=self._origin.folder.name,
            stream=name.stream,
            rank=name.rank,
            world=name.world,
            attempt=name.attempt,
            count=(leftover or self._writer).count,
            media=media.size or UNSET,
            journal_version=JOURNAL_VERSION,
        )
        if leftover is None:
            push.launch, push.age = self._origin.launch, time.monotonic() - self._began
            push.marks = self._origin.marks
        else:
            push.ended = leftover.age
        return push

    def _take(self, answer: Answer, leftover: Leftover | None, push: relay.Push) -> None:
        media, sent = self._media_of(leftover), 0
        if isinstance(ack := answer.message, relay.Ack):
            media.is_refused = push.media is not UNSET and ack.media is UNSET
            media.have = ack.media or 0
            if media.is_refused:
                self._warn_of_older_relay()
            if ack.trouble:
                self._warner.warn("relay's trouble", ack.trouble)
        if push.media_start is UNSET:
            self._take_for_frames(ack, leftover, push)
        elif (sent := max(media.have - push.media_start, 0)) > 0:
            self.uploaded_at = time.monotonic()
        else:
            self._media_rest_until = time.monotonic() + _RETRY_AFTER
        if leftover in self._with_media:  # they take turns, so that one cannot hold up the others
            self._with_media.remove(leftover)
            if isinstance(ack, relay.Ack) and ack.have < leftover.count:  # the relay has lost its frames
                self._leftovers.append(leftover)
            elif media.is_due:
                self._with_media.insert(0, leftover)
        self._piece_size.adapt(time.monotonic() - answer.asked_at, sent)

    def _take_for_frames(
        self, answer: relay.RelayMessage, leftover: Leftover | None, push: relay.Push
    ) -> None:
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
        if answer.has_rival:
            warn_of_rival(self._warner)
        if leftover is not None:
            leftover.have = answer.have
            if answer.have >= leftover.count:
                self._with_media.insert(0, self._leftovers.pop())
            return
        if self._have is None:
            self._leftovers = leftovers(self._origin.folder, self._origin.journal)
        self._have, self._shift = min(answer.have, self._writer.count), answer.attempt - push.attempt

    def _warn(self, cause: str) -> None:
        self._has_warned = True
        text = f"the relay is not getting this run. Training goes on, stored in {self._origin.folder}."
        self._warner.warn("relay", f"{text} {cause}")

    def _warn_of_older_relay(self) -> None:
        self._warner.warn(
            "older relay",
            "the relay runs an older release of torsh_widget, so it gets this run's numbers but not its "
            f"text, pictures, histograms or tables. Upgrade it. They are stored in {self._origin.folder}",
        )

    def close(self) -> None:
        self._line.close()
        was_never_taken = self._have is None and self._line.diagnosis.error is not None
        if self._have != self._writer.count and not (was_never_taken and self._has_warned):
            frames = wording.count(self._writer.count - (self._have or 0), "frame")
            is_silent = time.monotonic() - self._line.answered_at > _RETRY_AFTER
            cause = f" {self._line.diagnosis.complaint()}" if is_silent and not self._has_warned else ""
            text = f"the relay has not confirmed the last {frames}; look for them in {self._origin.folder}."
            self._warner.warn("relay at the end", text + cause)
        self._media.size = self._media.file.size()
        uploads = [self._media, *(old.media for old in self._with_media)]
        if (lacking := sum(media.lacking for media in uploads if media.is_due)) and not was_never_taken:
            self._warner.warn(
                "media at the end",
                f"the relay has not confirmed the last {wording.size(lacking)} of text, pictures, histograms "
                f"and tables. They are in {self._origin.folder}, and the run's next attempt there sends them",
            )
