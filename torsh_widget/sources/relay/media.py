"""Fetching items from a relay, on a connection of their own, so that the run's frames do not wait."""

from collections.abc import Mapping
from contextlib import closing

import zmq

from ...errors import TorshWidgetError
from ...protocol import relay
from ...protocol.folders import SILENT_SECONDS
from ...transport.relay_client import RelayClient
from ..media_files import Download, MediaFiles
from ..media_source import Unavailable
from .follower import SETTLING
from .questions import Budget, answer_to, call

_OLDER = Unavailable(
    "The relay runs an older release of torsh_widget, which does not carry media. Upgrade it, or open the "
    "run's folder on the worker's host."
)
_GONE = Unavailable("The run is no longer on the relay. If it was renamed, open it again.")
_NEVER_CAME = Unavailable(
    "The relay has not got it, and does not hear from its worker. It is in the run's folder on the worker's "
    "host, from where the job's next attempt sends it.",
    may_come=True,
)


class RelayMedia(MediaFiles):
    def __init__(self, address: str, folder: str, secret: str | None) -> None:
        self._address, self._folder, self._secret = address, folder, secret

    def download(self, by_stream: Mapping[int, Download]) -> None:
        budget = Budget()
        try:
            with closing(call(self._address, self._secret)) as client:
                while waiting := {stream: one for stream, one in by_stream.items() if not one.is_over}:
                    self._ask(client, waiting, budget)
        except (TorshWidgetError, OSError, zmq.ZMQError) as error:
            for download in by_stream.values():
                download.give_up(Unavailable(f"It cannot be fetched from the relay. {error}", may_come=True))

    def _ask(self, client: RelayClient, waiting: Mapping[int, Download], budget: Budget) -> None:
        wanted, room = list[relay.Piece](), budget.bytes
        for stream, download in waiting.items():
            for start, size in download.wanted(room, relay.MOST_PIECES - len(wanted)):
                wanted.append(relay.Piece(stream, start, size))
                room -= size
        answer = answer_to(
            client, lambda: relay.FetchRequest(folder=self._folder, media=wanted), waits_for_start=False
        )
        reply, data, start = answer.message, memoryview(answer.data), 0
        if not isinstance(reply, relay.FetchReply):
            raise TorshWidgetError("Its answer is of the wrong kind.")
        if reply.folder is None or not isinstance(reply.media, list):
            for download in waiting.values():
                download.give_up(_GONE if reply.folder is None else _OLDER)
            return
        if len(reply.pieces) != len(wanted):
            raise TorshWidgetError("It has left out some pieces.")
        files = {file.stream: file for file in reply.media}
        for asked, piece in zip(wanted, reply.pieces, strict=True):
            download = waiting[asked.stream]
            download.take((asked.start, asked.size), data[start : start + piece.size])
            start += piece.size
            if piece.size < asked.size:
                download.lack = _lack(files.get(asked.stream), reply)
        budget.adapt(answer)


def _lack(file: relay.JournalSize | None, reply: relay.FetchReply) -> Unavailable:
    if file is None:
        return _GONE
    if reply.trouble:
        return Unavailable(reply.trouble, may_come=True)
    if file.silence < SILENT_SECONDS or reply.listening < SETTLING:
        return Unavailable("It has not reached the relay from its worker yet.", True, arrived=file.size)
    return _NEVER_CAME
