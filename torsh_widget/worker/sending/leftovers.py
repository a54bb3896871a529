"""Journals that dead workers left in this host's folder, and whose ends a relay may never have got."""

import time
from bisect import bisect_right
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from ...protocol.endpoint import Endpoint
from ...protocol.folders import JournalName, journals_in
from ...protocol.seeking import frames_from, last_frame
from .journal_writer import piece_of
from .media_upload import MediaUpload
from .stored_media import StoredMedia

_MOST_LEFTOVERS = 256


class Leftover:
    def __init__(self, path: Path, name: JournalName) -> None:
        self.name = name
        self.have: int | None = None  # how many of its frames the relay last said it has
        self.age = min(max(time.time() - path.stat().st_mtime, 0.0), 1e9)
        self.media = MediaUpload(StoredMedia(path.parent, name.stream))
        self._path = path

    @cached_property
    def count(self) -> int:
        with suppress(OSError), self._path.open("rb", buffering=0) as file:
            if (frame := last_frame(file)[0]) is not None:
                return frame.number + 1
        return 0

    def read(self, first: int, last: int) -> tuple[list[bytes], int]:
        with suppress(OSError), self._path.open("rb", buffering=0) as file:
            return piece_of(((frame.number, frame.data) for frame in frames_from(file, first)), last)
        self.count = 0  # it is gone, which says nothing of the frames that it had
        return [], -1


def leftovers(folder: Path, me: JournalName) -> list[Leftover]:
    """This worker's share of them, the newest last.

    Each falls to the nearest rank at or below its own. A worker that does not see all its peers yet takes
    more than its share, so none is left out.
    """
    found = []
    with suppress(OSError):
        journals = journals_in(folder)
        peers = sorted({me.rank, *(journal.rank for journal in journals if journal.attempt == me.attempt)})
        earlier = [journal for journal in journals if journal.attempt < me.attempt]
        mine = [journal for journal in earlier if peers[bisect_right(peers, journal.rank) - 1] == me.rank]
        for journal in mine[-_MOST_LEFTOVERS:]:
            endpoint = Endpoint.read(folder / str(journal))
            if endpoint is not None and endpoint.has_relay:
                found.append(Leftover(folder / str(journal), journal))
    return found
