"""A worker's sockets: PUB for live frames and ROUTER for replay, both behind CURVE."""

import time
from functools import partial

import zmq

from ...errors import FormatError
from ...protocol import replay
from ...protocol.media_file import within
from ...transport.addresses import Bind
from ...transport.curve import Listeners
from ...transport.keys import Keys
from .journal_writer import JournalWriter
from .stored_media import StoredMedia

_LINGER_MS = 250
# What a stuck subscriber can make this process hold. It fetches the rest by replay.
_FRAMES_A_SUBSCRIBER = 32
_REPLIES_A_VIEWER = 4
_LARGEST_REQUEST = 4096
_VIEWER_PATIENCE = 3.0


class Server:
    """Publishes frames and answers viewers. The training thread makes it, and the sender's uses it."""

    def __init__(
        self, bind: Bind, keys: Keys, stream: int, writer: JournalWriter, media: StoredMedia
    ) -> None:
        self._media = media
        self._stream = stream
        self._writer = writer
        self._viewers: dict[bytes, tuple[float, int]] = {}  # when each last asked, and for what
        self._listeners = Listeners(keys)
        listen = partial(self._listeners.listen, largest=_LARGEST_REQUEST)
        try:
            self._replay, port = listen(zmq.ROUTER, bind, queue=_REPLIES_A_VIEWER)
            self._live, self._live_port = listen(zmq.PUB, Bind(bind.host), queue=_FRAMES_A_SUBSCRIBER)
        except BaseException:
            self._listeners.close()
            raise
        self.address = bind.address(port)

    def release_in_child(self) -> None:
        self._listeners.release_in_child()

    def register(self, poller: zmq.Poller) -> None:
        poller.register(self._listeners.zap, zmq.POLLIN)
        poller.register(self._replay, zmq.POLLIN)

    def publish(self, frame: bytes) -> None:
        self._live.send(frame, zmq.NOBLOCK)

    def serve(self, ready: dict[object, int]) -> None:
        if self._listeners.zap in ready:
            self._listeners.authenticate()
        if self._replay in ready:
            viewer, question, *_ = self._replay.recv_multipart()
            self._replay.send_multipart([viewer, *self._answer(viewer, question)], zmq.NOBLOCK)

    def _answer(self, viewer: bytes, question: bytes) -> list[bytes]:
        reply = replay.Reply(self._stream, self._writer.count, self._live_port)
        try:
            request = replay.Request.decode(question)
        except FormatError:
            request = replay.Request()
        frames: list[bytes] = []
        first = max(request.first, 0) if request.stream == self._stream else 0
        self._viewers = self._recent_viewers() | {viewer: (time.monotonic(), first)}
        if request.stream == self._stream and isinstance(request.media, list):
            reply.media = True
            return [reply.encode(), *self._media.read(within(request.media, replay.MOST_MEDIA_BYTES))]
        if request.stream == self._stream and first <= request.last:
            reply.first = first
            frames, reply.through = self._writer.read(first, request.last)
        return [reply.encode(), *frames]

    def _recent_viewers(self) -> dict[bytes, tuple[float, int]]:
        since = time.monotonic() - _VIEWER_PATIENCE
        return {viewer: asked for viewer, asked in self._viewers.items() if asked[0] > since}

    def last_request_for_more(self) -> float | None:
        """When a viewer that still lacks frames last asked for any."""
        lacking = (at for at, first in self._recent_viewers().values() if first < self._writer.count)
        return max(lacking, default=None)

    def close(self) -> None:
        self._listeners.close(_LINGER_MS)
