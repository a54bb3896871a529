"""How a run's text, pictures, histograms and tables are fetched, whatever its route."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from ..history.media_entry import MediaEntry
from ..protocol.media import MediaContent


class Unavailable(NamedTuple):
    """In place of an item's content."""

    cause: str  # a sentence for the user
    may_come: bool = False  # as while a worker still sends it to the relay
    arrived: int | None = None  # the bytes of its file that are there, while more are expected soon


class MediaSource(Protocol):
    """Any thread may use it, also after its route has closed. It holds no file or socket between calls."""

    def fetch(self, entries: Sequence[MediaEntry]) -> list[MediaContent | Unavailable]:
        """One answer for each entry, within the limits. It may wait for the network, and never raises."""
