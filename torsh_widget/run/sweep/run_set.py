"""The runs that some targets stand for."""

import math
import os
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from pathlib import Path, PurePath
from typing import Any

import pandas as pd
from msgspec.structs import replace

from ...analysis.thresholds import Thresholds
from ...errors import RunNotFoundError, TorshWidgetError
from ...protocol import folders
from ...protocol.folders import PathLike
from ...sources.files.log import Log
from ...sources.files.run_search import in_order
from ...transport.addresses import address_and_run, check_address, is_address
from ...transport.keys import stated_secret
from ...transport.relay_client import NotARelayError
from ..labels import differing_parts
from ..opening import attach, locator, read_log, refused
from ..row_cache import RowCache
from ..run import Run
from ..state import RunState
from .listing import Found, Listing, has_match, holds_several
from .members import FolderMember, GivenMember, LogMember, Member, loaded
from .on_relay import RelayLink, RelayMember
from .places import Place, place_of, run_held_at
from .row import RunRow
from .targets import Named, Target, Workers, are_workers, is_pattern, is_table_of_runs, taken_apart

# Each poll looks closely at some of the runs that seem unchanged: at least so many, and for so many seconds.
_FEWEST_CHECKED, _CHECKING = 8, 0.004
_SAVE_EVERY = 5.0  # seconds, so that a long first poll that is interrupted was not in vain


def is_several(target: object, root: Path) -> bool:
    """Whether it takes a RunSet, and not `attach`. It asks no relay, so a bare address is not several."""
    if isinstance(target, pd.DataFrame):
        return is_table_of_runs(target)
    if isinstance(target, os.PathLike):
        return holds_several(Path(os.path.expanduser(target)).absolute())
    if not isinstance(target, str):
        is_empty = isinstance(target, list | tuple) and not target  # which `attach` explains
        is_many = hasattr(target, "__iter__") and not isinstance(target, bytes | dict)
        return is_many and not is_empty and not are_workers(target)
    if is_address(target):
        return not set("*?").isdisjoint(address_and_run(target)[1] or "")
    if not target or locator(target, root)() is not None:
        return False
    if os.path.exists(path := os.path.abspath(os.path.expanduser(target))):
        return holds_several(Path(path))
    # Brackets alone are more likely in the name of a run that is still to start.
    return is_pattern(target) and ("*" in target or "?" in target or has_match(target, root))


class RunSet:
    """Lists runs without keeping them open. Any thread may use it.

    It starts no thread, except for a job given by its workers' addresses, and holds a socket for each relay.
    """

    def __init__(
        self,
        targets: Sequence[Any],
        dir: PathLike | None = None,
        key: str | None = None,
        *,
        follows: bool = True,
        on_read: Callable[[str, RunState], None] | None = None,
        thresholds: Thresholds | None = None,
    ) -> None:
        """With no targets, it is every run in `dir`. Unless it `follows`, it is polled only once.

        `on_read` gets the key and the data of each run that a poll reads. A row from the cache has no data.
        `thresholds` are those by which stored runs are judged.
        """
        self._on_read, self._thresholds = on_read, None if thresholds == Thresholds() else thresholds
        self.home = check_address(str(dir)) if is_address(dir) else str(folders.checked_root(dir))
        self.problem = ""  # why some target's runs cannot be listed
        self.unread = 0  # runs that the last poll had no time for
        self._key, self._secret, self._follows = key, stated_secret(key), follows
        self._wanted: list[Listing | Target] = [
            Listing(target, self.home, self._link_to) if isinstance(target, Named | Path | None) else target
            for target in (taken_apart(targets) if len(targets) else [None])
        ]
        self._found: list[Found] = []
        self._members: dict[str, Member] = {}
        self._given: dict[str, GivenMember] = {}
        self._identities: dict[str, str] = {}  # equal for two ways to one run
        self._to_check: deque[str] = deque()
        self._links: dict[str, RelayLink] = {}
        self._caches: dict[str, RowCache[RunRow]] = {}
        self._rows: list[RunRow] = []
        self._basis: object = None
        self._lock = threading.Lock()
        self._is_closed = False

    def poll(self, skip: Collection[str] = (), seconds: float = math.inf) -> bool:
        """Look for runs that have begun, changed or gone. True if the rows are now different.

        The live runs in `skip` keep their rows. After about so many `seconds`, the rest are left `unread`.
        """
        with self._lock:
            if self._is_closed:
                return False
            deadline = time.monotonic() + seconds
            self._list()
            try:
                self._refresh(skip, deadline)
            finally:
                self._save()
            rows = [member.row for member in self._members.values()]
            basis = [found.places for found in self._found], rows, self.unread
            if basis == self._basis:
                return False
            before, self._rows, self._basis = self._rows, self._named(list(self._in_order())), basis
            return self._rows != before

    def end_rests(self) -> None:
        """The next poll also makes the searches that are slow, and so are made more rarely."""
        with self._lock:
            for searcher in (*self._wanted, *self._links.values()):
                if isinstance(searcher, Listing | RelayLink):
                    searcher.end_rests()

    def rows(self) -> list[RunRow]:
        """As of the last poll, in the order of the targets. A pattern's are the oldest first."""
        return list(self._rows)

    def place(self, key: str) -> Place:
        return self._member(key).place

    def given(self, key: str) -> Run | None:
        """The caller's own `Run`, if that is what this row was made of."""
        member = self._given.get(key)
        return None if member is None or member.is_own else member.run

    def open(self, key: str, attempt: int | None = None) -> Run:
        """A run that has ended holds no thread or socket. The caller closes it.

        One that cannot be read holds its error. Closing one that was given leaves it open for its owner.
        """
        member = self._member(key)
        try:
            return member.open(member.place.attempt if attempt is None else attempt)
        except TorshWidgetError as error:
            return refused(member.place.name, error)

    def missing(self) -> str:
        """What to say of the first target that stood for no run at the last poll. Empty if none did."""
        for found in self._found:
            if not any(self._fits(found, place) for place in found.places) and (text := found.missing()):
                return text
        return ""

    def close(self) -> None:
        self._is_closed = True  # this ends a long poll
        with self._lock:
            for member in (*self._members.values(), *self._given.values()):
                member.close()
            for link in self._links.values():
                link.close()
            self._rows, self._members, self._given, self._wanted = [], {}, {}, []

    def _member(self, key: str) -> Member:
        if (member := self._members.get(key)) is None:
            raise RunNotFoundError("That run is no longer there.")
        return member

    def _link_to(self, address: str) -> RelayLink:
        if address not in self._links:
            self._links[address] = RelayLink(address, self._secret)
        return self._links[address]

    def _list(self) -> None:
        for link in self._links.values():
            link.forget_list()
        problems, self._found = [], []
        for index in range(len(self._wanted)):
            try:
                self._found.append(self._look(index))
            except TorshWidgetError as error:
                if not self._follows:
                    raise
                problems.append(str(error))
                self._found.append(
                    wanted.found if isinstance(wanted := self._wanted[index], Listing) else Found()
                )
        self.problem = " ".join(dict.fromkeys(problems))
        members: dict[str, Member] = {}
        for found in self._found:
            for place in found.places:
                if (key := place.key) not in members:
                    known = self._given.get(key) or self._members.get(key)
                    is_same = known is not None and (key in self._given or known.place == place)
                    members[key] = known if known and is_same else self._new_member(place)
        self._members = members

    def _look(self, index: int) -> Found:
        wanted = self._wanted[index]
        if isinstance(wanted, Listing):
            try:
                wanted.look()
                return wanted.found
            except NotARelayError:
                if (address := wanted.bare_address) is None:
                    raise
                wanted = Workers((address,))
        if isinstance(wanted, Workers):
            wanted = self._take(attach(list(wanted.addresses), key=self._key), is_own=True)
        elif isinstance(wanted, pd.DataFrame):
            wanted = self._take(loaded(read_log(Log(wanted), None)), is_own=True)
        elif isinstance(wanted, Run):
            wanted = self._take(wanted, is_own=False)
        assert isinstance(wanted, Place)
        place = self._wanted[index] = wanted
        if place.is_held and place.key not in self._given:
            self._given[place.key] = GivenMember(place, run_held_at(place), is_own=False)
        if place.relay_folder is not None and place.key not in self._given:
            self._link_to(address_and_run(place.where)[0]).listed()
        return Found(
            [place], is_awaited=True, missing=lambda: f"The run {place.name!r} is no longer at {place.where}."
        )

    def _take(self, run: Run, *, is_own: bool) -> Place:
        place = place_of(run)
        if place.key not in self._given:
            self._given[place.key] = GivenMember(place, run, is_own=is_own)
        elif is_own:
            run.close()
        return place

    def _new_member(self, place: Place) -> Member:
        link = None if place.relay_folder is None else self._link_to(address_and_run(place.where)[0])
        # A folder of logs has a folder for each, and the cache is to have few files.
        home = link.address if link else "logs" if place.is_log else os.path.dirname(place.where)
        if home not in self._caches:
            # Other thresholds give other verdicts.
            self._caches[home] = RowCache(f"{home}{self._thresholds or ''}", RunRow)
        if link is not None:
            return RelayMember(place, self._caches[home], link)
        if place.is_log:
            return LogMember(place, self._caches[home])
        return FolderMember(place, self._caches[home], self._secret)

    def _refresh(self, skip: Collection[str], deadline: float) -> None:
        due, saved_at = [], time.monotonic()
        for key, member in self._members.items():
            member.on_read, member.thresholds = self._on_read, self._thresholds
            if key in skip and member.row is not None and member.row.is_live:
                member.rest()
            elif member.is_due():
                due.append(member)
        first_unread = next((member for member in due if not member.is_read), None)  # so that each poll gains
        for member in due:
            if self._is_closed:
                return
            if member.is_read or time.monotonic() < deadline or member is first_unread:
                member.refresh(follows=self._follows)
            if time.monotonic() > saved_at + _SAVE_EVERY:
                self._save()
                saved_at = time.monotonic()
        self.unread = sum(not member.is_read for member in due)
        if self._follows and not self.unread:
            self._check_some({*skip, *(member.place.key for member in due)})

    def _check_some(self, done: set[str]) -> None:
        """A journal can be mended or replaced with no sign of that on its folder."""
        until = time.monotonic() + _CHECKING
        for count in range(len(self._members)):
            if count >= _FEWEST_CHECKED and time.monotonic() > until:
                return
            self._to_check = self._to_check or deque(self._members)
            if (key := self._to_check.popleft()) in self._members and key not in done:
                self._members[key].refresh(follows=True)

    def _save(self) -> None:
        for home, cache in self._caches.items():
            cache.save(self._links[home].has if home in self._links else os.path.exists)

    def _fits(self, found: Found, place: Place) -> bool:
        row = self._members[place.key].row
        return row is not None and (found.pattern is None or found.pattern.match(row.name) is not None)

    def _in_order(self) -> Iterator[RunRow]:
        seen: set[str] = set()
        for found in self._found:
            rows = []
            for place in found.places:
                member = self._members[place.key]
                if member.row is not None and self._fits(found, place):
                    rows.append(member.row)
                elif found.is_awaited and member.is_read:
                    rows.append(
                        RunRow(place.key, place.name, "waiting", "waiting", True, problem="It has not begun.")
                    )
            if not any(place.is_log for place in found.places):
                rows.sort(key=lambda row: (row.started or math.inf, in_order(row.name)))
            for row in rows:
                if (identity := self._identity(row.key)) not in seen:
                    seen.add(identity)
                    yield row

    def _identity(self, key: str) -> str:
        if key not in self._identities:
            place = self._members[key].place
            where = os.path.realpath(place.where) if os.path.isabs(place.where) else place.where
            self._identities[key] = place._replace(where=where).key
        return self._identities[key]

    def _named(self, rows: list[RunRow]) -> list[RunRow]:
        """Runs of one name also get what differs: their place, or else a number. An attempt says which."""
        places = [self._members[row.key].place for row in rows]
        details: dict[int, str] = {}
        alike: dict[str, list[int]] = {}
        for index, row in enumerate(rows):
            alike.setdefault(row.name, []).append(index)
        for indices in (indices for indices in alike.values() if len(indices) > 1):
            paths = [() if places[i].is_held else PurePath(places[i].where).parts for i in indices]
            details |= dict(zip(indices, differing_parts(paths), strict=True))
        named, uses = [], Counter[str]()
        for index, (row, place) in enumerate(zip(rows, places, strict=True)):
            attempt = "" if place.attempt is None else f"attempt {place.attempt}"
            detail = ", ".join(filter(None, (details.get(index), attempt)))
            name = label = f"{row.name} ({detail})" if detail else row.name
            while uses[name]:
                uses[label] += 1
                name = f"{label} ({uses[label]})"
            uses[name] += 1
            named.append(row if name == row.name else replace(row, name=name))
        return named


def read_once(
    targets: Sequence[Any], dir: PathLike | None, key: str | None
) -> tuple[str, list[tuple[RunRow, Place]]]:
    """The folder or the relay that names were looked up in, and the rows. Each target must stand for some."""
    with closing(RunSet(targets, dir, key, follows=False)) as runs:
        runs.poll()
        if missing := runs.missing():
            raise RunNotFoundError(missing)
        return runs.home, [(row, runs.place(row.key)) for row in runs.rows()]
