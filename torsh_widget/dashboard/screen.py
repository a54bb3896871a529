"""All that a page is sent: the dashboard of all its runs, and that of the run which is opened."""

from collections.abc import Callable, Sequence
from typing import Any

from ..run.state import RunState
from . import parts
from .dashboard import Dashboard
from .listing import Listing, names_in, unread_row
from .media.feed import MediaFeed
from .panels import media
from .pieces import Pieces

# An opened run has no parts of its own that begin so. `static/opened.js` has the same list.
_SHARED = "layout", "comparison", "run_rows"
_OF_ALL_WHILE_HIDDEN = {"window": None, "follow": True, "tab": ""}


class Screen:
    """The page keeps both, so the way back to all runs needs no kernel. One thread uses it at a time."""

    def __init__(
        self,
        states: Sequence[RunState],
        listing: Listing,
        choices: dict[str, Any],
        hurry: Callable[[], None] = lambda: None,
    ) -> None:
        """`hurry` is called, from another thread, when media that the viewer waits for have been fetched."""
        self._media = MediaFeed(hurry)
        self._catalogues: dict[Dashboard, dict[str, Any] | None] = {}  # of media, as the page has them
        self._all = Dashboard(*states)
        self._pieces = Pieces()
        self._own: Dashboard | None = None
        self._own_run: tuple[str, RunState] | None = None
        self._own_parts: set[str] = set()
        self._choices = choices
        self.show(states, listing)

    def show(self, states: Sequence[RunState], listing: Listing) -> None:
        self.states, self._listing = states, listing
        self._all.show(states, listing)
        self.choose({})

    def choose(self, changes: dict[str, Any]) -> None:
        self._choices = self._choices | changes
        key, listing = self._choices.get("opened", ""), self._listing
        is_opened = len(listing.rows) > 1 and key in listing.keys
        run = (key, self.states[listing.keys.index(key)]) if is_opened else None
        if run != self._own_run:
            self._own_run, self._own = run, run and Dashboard(run[1])
        if self._own is None:
            self._all.choose(self._choices)
            return
        self._own.show(*alone(self.states, listing, key))
        self._own.choose(self._choices)
        # The table of all runs may be on show under the opened run's header.
        self._all.choose(self._choices | _OF_ALL_WHILE_HIDDEN)

    def start_over(self) -> None:
        for dashboard in filter(None, (self._all, self._own)):
            dashboard.start_over()
        self._media.start_over()

    def close(self) -> None:
        self._media.close()

    def report(self, error: Exception) -> None:
        (self._own or self._all).report(error)

    def parts(self) -> dict[str, bytes]:
        """The parts that may have changed since the last call. One that the page may forget is `GONE`."""
        contents = self._contents(self._all)
        drawn = self._pieces.encode(contents) if len(self._listing.rows) > 1 else parts.encode_all(contents)
        prefix = prefix_of(self._own_run[0]) if self._own_run else None
        outdated = {name for name in self._own_parts if prefix is None or not name.startswith(prefix)}
        own = own_parts(self._own_run[0], self._contents(self._own)) if self._own and self._own_run else {}
        self._own_parts = self._own_parts - outdated | own.keys()
        return drawn | own | dict.fromkeys(outdated, parts.GONE)

    def media_parts(self, *, cell_is_running: bool) -> dict[str, bytes]:
        """Likewise, of the media that the last `parts` listed. It never waits for them."""
        self._catalogues = {one: self._catalogues.get(one) for one in (self._all, self._own) if one}
        states = dict(zip(self._listing.keys, self.states, strict=True))
        catalogue = self._catalogues[self._own or self._all]
        return self._media.parts(catalogue, states, self._choices, cell_is_running=cell_is_running)

    def _contents(self, dashboard: Dashboard) -> dict[str, Any]:
        contents = dashboard.contents()
        if media.KEY in contents:
            self._catalogues[dashboard] = contents[media.KEY].data
        return contents


def alone(states: Sequence[RunState], listing: Listing, key: str) -> tuple[list[RunState], Listing]:
    """One of the open runs, under the name that it has among all."""
    row = unread_row(key, names_in(listing, states)[key])
    return [states[listing.keys.index(key)]], Listing([row], [key])


def prefix_of(key: str) -> str:
    return f"{key}\n"


def own_parts(key: str, contents: dict[str, Any]) -> dict[str, bytes]:
    return {
        prefix_of(key) + name: parts.encode(one)
        for name, one in contents.items()
        if not name.startswith(_SHARED)
    }
