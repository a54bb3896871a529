"""What the feed's thread asks of a way by which data reaches a run."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from .sink import Sink


class PollResult(NamedTuple):
    """What a round tells the feed, which sets its pace and answers `wait` by it."""

    owes_data: bool = False  # some is known to be on its way, so the run is not complete
    is_unsure: bool = False  # the status may be about to change, so `attach` waits a moment for it
    is_polled: bool = False  # data comes only in rounds, so they should be frequent
    is_busy: bool = False  # it has more to read at once


class Route(ABC):
    """One way by which data reaches a run. It gives frames to a `Sink`, and keeps that sink's report.

    It makes contact when it is made, and `attach` raises any error of that. One thread uses it at a
    time, except for `record` and `save`.
    """

    def __init__(self, sink: Sink) -> None:
        self.sink = sink

    @abstractmethod
    def sleep(self, wakeup: int, seconds: float) -> None:
        """Until a message comes or the `wakeup` descriptor is readable, and for `seconds` at most."""

    @abstractmethod
    def receive(self) -> bool:
        """Take the messages that have come. True if they call for a round soon."""

    @abstractmethod
    def round(self, is_awaited: bool, should_stop: Callable[[], bool]) -> PollResult:
        """Poll what sends no messages, such as files. If `wait` asked, it `is_awaited` and skips nothing."""

    @abstractmethod
    def close(self) -> None:
        """Called once."""

    def save(self) -> None:  # noqa: B027 (most routes have no cache)
        """Put new summaries in the cache, if that can be done at once. Any thread may call it."""

    def finish_loading(self) -> None:  # noqa: B027 (most routes cannot)
        """After `close`, read what is left of the history, if that needs no socket."""

    def successor(self) -> "Route | None":
        """The route that is to replace this one, if what was received calls for another."""
        return None

    def record(self, name: str, root: Path) -> Path | None:
        """Store the run from its beginning on, and give its folder. None if its workers store it."""
        return None
