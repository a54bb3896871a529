"""The runs that a Monitor shows, and the stored ones that the user can switch to or add."""

import itertools
import os
import threading
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, NamedTuple

from ..dashboard import standings
from ..dashboard.listing import Listing, unread_row
from ..errors import KeyRefusedError, TorshWidgetError
from ..protocol import folders
from ..protocol.folders import PathLike
from ..run.catalogue import ListedRun, runs_beside, runs_in, target_of
from ..run.labels import run_id
from ..run.notices import Notice
from ..run.opening import attach, awaited, refused
from ..run.run import Run, state_of
from ..run.state import RunState
from ..run.sweep.row import RunRow
from ..run.sweep.run_set import is_several
from ..transport.addresses import is_address
from .offer import Offer
from .sweep import Sweep

MOST_OPEN = 100
_MOST_ATTACHED = 8  # more runs than this are a sweep, whose runs keep no thread once they have ended


class Lineup(NamedTuple):
    states: list[RunState]
    listing: Listing


class ShownRuns:
    """The runs that a Monitor shows. It closes those that it opened, and not those that it was given.

    A run that was given by itself is open from the start. Those of a sweep come in with `refresh`.
    """

    def __init__(
        self,
        targets: tuple[Any, ...],
        dir: PathLike | None = None,
        key: str | None = None,
        format: str | None = None,
    ) -> None:
        if is_address(dir):
            raise TorshWidgetError(f"dir is a folder. For a relay's runs, use tw.Monitor({dir!r}).")
        self.lock = threading.RLock()  # for whoever changes the runs, and tells the page
        self.root = folders.checked_root(dir)
        self._is_root_given, self._key = bool(dir), key
        self._refreshing = threading.RLock()  # for the slow work on sweeps. It is taken before `lock`
        self._sources: list[Run | Sweep] = []
        self._opened: dict[Run, Any] = {}  # with its target
        self._relay: Sweep | None = None
        self._dropped: list[Sweep] = []  # to be closed
        self._removed: set[str] = set()
        self._attempts: dict[tuple[str, int], Run] = {}
        self._whole: tuple[Sweep, Run] | None = None  # the first target as one run, where it is a sweep
        self._handed_out: Run | None = None
        self._first_key = ""  # of the sweep's run that was handed out, which must stay open
        self._stand_in: tuple[str, Run] | None = None
        self._by_key: dict[str, Run] = {}
        self._places: dict[str, int] = {}
        self._front, self._unwanted, self._awaited = "", set[str](), 0
        self._offer = Offer()
        try:
            self._take(list(targets) or [None], format)
        except BaseException:
            self.close()
            raise
        self._line_up()

    def _take(self, targets: list[Any], format: str | None) -> None:
        def is_of_sweep(target: Any) -> bool:
            if target is None or format is not None:
                return False
            if isinstance(target, Run) or _is_stored(target):
                return len(targets) > _MOST_ATTACHED or is_several(target, self.root)
            return is_several(target, self.root)

        # Stored runs may stand beside a JSON stream. With no address at all, `attach` explains the format.
        has_remote = any(map(_is_remote, targets))
        for are_of_sweep, group in itertools.groupby(targets, is_of_sweep):
            if are_of_sweep:
                self._sources.append(Sweep(list(group), self.root, self._key))
                continue
            for target in group:
                own_format = format if _is_remote(target) or not has_remote else None
                is_given = isinstance(target, Run)
                self._sources.append(target if is_given else self._open(target, self._key, own_format))

    @property
    def runs(self) -> list[Run]:
        """Those that were given or picked one by one."""
        return [source for source in self._sources if isinstance(source, Run)]

    @property
    def states(self) -> list[RunState]:
        return self.lineup.states

    @property
    def open_runs(self) -> list[Run]:
        return list(self._by_key.values())

    @property
    def may_change(self) -> bool:
        """Whether `refresh` has anything to look at."""
        return bool(self._sweeps() or self._dropped or self._may_become_sweeps())

    def _sweeps(self) -> list[Sweep]:
        return [source for source in self._sources if isinstance(source, Sweep)]

    def missing(self) -> str:
        """Why some target stands for no run at present, if so."""
        return next(filter(None, (s.listed.problem or s.listed.missing() for s in self._sweeps())), "")

    def run_of(self, key: str) -> Run | None:
        """The open run of a row."""
        return self._by_key.get(key)

    def newest_of_relay(self) -> str:
        """The key of the run that a relay's address gave, once that relay's other runs are listed too."""
        newest = self._sources[0] if self._relay in self._sources else None
        return next((key for key, run in self._by_key.items() if run is newest), "")

    def first(self) -> Run:
        """What `attach` makes of the first target, or if that is nothing, the first run that it lists."""
        if isinstance(source := self._sources[0], Run):
            self._handed_out = source
            return source
        with self._refreshing:
            target = source.targets[0]
            if not (_is_stored(target) and os.path.isdir(os.path.expanduser(target))):
                source.poll(self._known())
                while source.listed.unread:
                    source.poll(self._known())
                if (key := next((key for key in source.rows if key not in self._removed), None)) is not None:
                    self._first_key = key
                    return self._known().get(key) or source.handed_out(key)
            if not isinstance(target, str | os.PathLike):
                return self._waiting()
            if self._whole is None or self._whole[0] is not source:
                self._whole = source, self._open(target, self._key)
            return self._whole[1]

    def want(self, opened: str, unwanted: Collection[str]) -> bool:
        """Which runs to open, if not all can be. True if that is news."""
        before, (self._front, self._unwanted) = (self._front, self._unwanted), (opened, set(unwanted))
        return before != (self._front, self._unwanted)

    def refresh(self, tell: Callable[[], None] = lambda: None, is_stopped: Callable[[], bool] = bool) -> None:
        """Look for runs that began, ended or went, and open the wanted ones. `tell` follows each change."""

        def publish() -> None:
            with self.lock:
                if self._line_up():
                    tell()

        with self._refreshing:
            while self._dropped:
                self._dropped.pop().close()
            self._find_new_sweeps()
            while not (is_stopped() or self._polled()):
                # Which are the best is not known yet, so only enough are opened to have a screen.
                for key, sweep in itertools.islice(self._wanted().items(), 2 if len(self._by_key) < 2 else 0):
                    if key not in sweep.runs:
                        sweep.open(key)
                publish()
            wanted = self._wanted()
            for sweep in self._sweeps():
                sweep.keep_only({key for key, owner in wanted.items() if owner is sweep})
            due = [key for key, sweep in wanted.items() if sweep.needs_opening(key)]
            for done, key in enumerate(due, 1):
                if is_stopped():
                    return
                wanted[key].open(key)
                self._awaited = len(due) - done
                if done > 1:  # the first of several would be drawn as though it were alone
                    publish()
            self._awaited = 0
            publish()

    def _polled(self) -> bool:
        """False if there are runs left to read."""
        for sweep in self._sweeps():
            sweep.poll(self._known())
        return not any(sweep.listed.unread for sweep in self._sweeps())

    def _known(self) -> dict[str, Run]:
        """The runs that were given one by one, by the key that a sweep has for them."""
        whole = [run for run in self.runs if state_of(run).attempt is None]
        return {target_of(state_of(run)): run for run in reversed(whole)}

    def _wanted(self) -> dict[str, Sweep]:
        known, found = self._known(), dict[str, Sweep]()
        for sweep in self._sweeps():
            found |= {
                key: sweep for key in sweep.rows if not (key in found or key in known or key in self._removed)
            }
        # A relay's other runs are not fetched for one who only watches the newest.
        if self._relay is not None and self._front:
            idle = self._relay.rows.keys() - self._relay.runs.keys() - {self._front}
            found = {key: sweep for key, sweep in found.items() if key not in idle}
        room = MOST_OPEN - sum(
            key not in self._unwanted for key, run in self._by_key.items() if run in self.runs
        )
        chosen = set(self._by_urgency(found)[: max(room, 0)] if len(found) > room else found)
        chosen |= {self._front, self._first_key}
        return {key: found[key] for key in sorted(found, key=lambda key: key != self._front) if key in chosen}

    def _by_urgency(self, found: dict[str, Sweep]) -> list[str]:
        """Those that the page draws, then those that are open anyway. The live and the best come first."""
        rows = [sweep.rows[key] for key, sweep in found.items()][::-1]

        def urgency(row: RunRow) -> tuple[bool, ...]:
            is_unwanted = row.key in self._unwanted
            return is_unwanted, is_unwanted and row.key not in found[row.key].runs, not row.is_live

        return [row.key for row in sorted(standings.ranked(rows), key=urgency)]

    def _may_become_sweeps(self) -> list[Run]:
        """A folder of another tool's logs may get a second run, or may not be there yet."""
        stored = [run for run in self.runs if _is_stored(self._opened.get(run))]
        return [run for run in stored if state_of(run).report.route in (None, "log")]

    def _find_new_sweeps(self) -> None:
        for run in [run for run in self._may_become_sweeps() if is_several(self._opened[run], self.root)]:
            with self.lock:
                if run in self._sources:
                    sweep = Sweep([self._opened[run]], self.root, self._key)
                    if run is self._handed_out:
                        self._whole = sweep, run
                    self._keep(
                        [sweep if source is run else source for source in self._sources], line_up=False
                    )

    def list_relay(self, address: str, key: str | None) -> None:
        with self.lock:
            self._relay = Sweep([address], self.root, key)
            self._keep([*self._sources, self._relay])

    def _line_up(self) -> bool:
        """True if that changed anything."""
        sweeps, known = self._sweeps(), self._known()
        listed = {run for key, run in known.items() if any(key in sweep.rows for sweep in sweeps)}
        rows: dict[str, RunRow] = {}
        runs: dict[str, Run] = {}
        for source in self._sources:
            if isinstance(source, Sweep):
                for key, row in source.rows.items():
                    if key in known:
                        rows[key], runs[key] = unread_row(key, row.name), known[key]
                    elif key not in self._removed:
                        rows.setdefault(key, row)
                        if key in source.runs:
                            runs.setdefault(key, source.runs[key])
            elif source not in listed:
                key = str(run_id(state_of(source)))
                key += f".{len(rows)}" if key in rows else ""
                rows[key], runs[key] = unread_row(key, self._name_of_attempt(source)), source
        if is_waiting := not runs:
            run = self._waiting()
            key = str(run_id(state_of(run)))
            rows, runs = {key: unread_row(key)}, {key: run}
        self._by_key = {key: runs[key] for key in rows if key in runs}
        listing = Listing(
            list(rows.values()),
            list(self._by_key),
            self._placed(rows),
            ", ".join(sweep.title for sweep in sweeps),
            [notice for sweep in sweeps if (notice := _notice_of(sweep, is_waiting=is_waiting))],
            self._awaited,
            sum(sweep.listed.unread for sweep in sweeps),
        )
        before, self.lineup = vars(self).get("lineup"), Lineup(list(map(state_of, self.open_runs)), listing)
        return self.lineup != before

    def _name_of_attempt(self, run: Run) -> str:
        picked = next((number for (_, number), other in self._attempts.items() if other is run), None)
        return "" if picked is None else f"{run.name} (attempt {picked})"

    def _placed(self, keys: Collection[str]) -> dict[str, int]:
        """A run keeps its place in the palette, and a new one takes the first that is free."""
        places = {key: place for key, place in self._places.items() if key in keys}
        taken = set(places.values())
        free = (place for place in itertools.count() if place not in taken)
        self._places = places | {key: next(free) for key in keys if key not in places}
        return self._places

    def _waiting(self) -> Run:
        """Stands in for the runs of a sweep while there are none."""
        sweeps = self._sweeps()
        title = ", ".join(sweep.title for sweep in sweeps)
        are_empty = all(sweep.is_empty for sweep in sweeps)
        text = " ".join(sweep.awaited for sweep in sweeps) if are_empty else "Looking for the runs…"
        if self._stand_in is None or self._stand_in[0] != text:
            self._stand_in = text, awaited(title, text)
        return self._stand_in[1]

    def offer(self, search: str = "") -> list[tuple[str, str]]:
        """A key and the name of each run that can be picked, the newest first: a relay's, or a folder's."""
        found = runs_in(self.root) if self._is_root_given else runs_beside(self.states, self.root)
        return self._offer.renew(found, search)

    def about_offer(self) -> dict[str, object]:
        return self._offer.about({*self._known(), *(row.key for row in self.lineup.listing.rows)})

    def pick(self, action: str, which: str | int, attempt: int | None = None) -> bool:
        """Do what the page asks: "remove" a row, add an "attempt" of it, or "add" or "switch" to a run.

        The same request twice has the effect of one. True if the runs have changed.
        """
        if action == "remove":
            return self._remove(str(which))
        if action == "attempt":
            return attempt is not None and self._add_attempt(str(which), attempt)
        if (listed := self._offer.get(str(which))) is None:
            return False
        if action == "switch":
            return self._keep([self._found_or_opened(listed)])
        if any(str(listed.target) in sweep.rows for sweep in self._sweeps()):
            self._removed = self._removed - {str(listed.target)}
            return self._line_up()
        if self.find(listed):
            return False
        self._check_room()
        return self._keep([*self._sources, self._found_or_opened(listed)])

    def _remove(self, key: str) -> bool:
        rows = self.lineup.listing.rows
        if len(rows) == 1 or all(row.key != key for row in rows):
            return False
        self._removed = self._removed | {key}
        return self._keep([source for source in self._sources if source is not self._by_key.get(key)])

    def _add_attempt(self, key: str, attempt: int) -> bool:
        if self._attempts.get((key, attempt)) in self._sources:
            return False
        sweep = next((sweep for sweep in self._sweeps() if key in sweep.rows), None)
        if sweep is not None:
            opened = partial(sweep.open_attempt, key, attempt)
        elif (run := self.run_of(key)) is not None:
            opened = partial(_attempt_of, run, attempt)
        else:
            return False
        self._check_room()
        one = self._attempts[key, attempt] = opened()
        self._opened[one] = None
        return self._keep([*self._sources, one])

    def _check_room(self) -> None:
        if len(self.runs) >= MOST_OPEN:
            raise TorshWidgetError(f"A Monitor draws up to {MOST_OPEN} runs. Remove one first.")

    def move_to(self, listed: ListedRun) -> None:
        """In place of the run that was the newest."""
        self._keep([self._found_or_opened(listed), *self._sweeps()])

    def find(self, listed: ListedRun) -> Run | None:
        """The shown run that this one is, which a name alone cannot tell."""
        return self._known().get(str(listed.target))

    def _found_or_opened(self, listed: ListedRun) -> Run:
        return self.find(listed) or self._open(listed.target, listed.key or self._key)

    def _keep(self, kept: Sequence[Run | Sweep], *, line_up: bool = True) -> bool:
        self._dropped += [sweep for sweep in self._sweeps() if sweep not in kept]
        self._sources = list(kept)
        whole = self._whole[1] if self._whole and self._whole[0] in kept else None
        for run in [run for run in self._opened if run not in kept and run is not whole]:
            del self._opened[run]
            run.close()
        self._attempts = {which: run for which, run in self._attempts.items() if run in kept}
        return line_up and self._line_up()

    def _open(self, target: Any, key: str | None, format: str | None = None) -> Run:
        try:
            run = attach(target, dir=self.root, key=key, format=format)
        except KeyRefusedError as error:
            run = refused("newest run" if target is None else target, error)
        self._opened[run] = target
        return run

    def close(self) -> None:
        with self._refreshing:
            for sweep in (*self._sweeps(), *self._dropped):
                sweep.close()
            for run in list(self._opened):
                run.close()


def _attempt_of(run: Run, attempt: int) -> Run:
    """A second view of what the run takes in, so it needs no reading and no thread."""
    state = state_of(run).of_attempt(attempt)
    if (missing := state.missing_attempt()) is not None:
        raise missing
    return Run(state, None)


def _notice_of(sweep: Sweep, *, is_waiting: bool) -> Notice | None:
    if sweep.listed.problem:
        return Notice("warning", sweep.listed.problem)
    return Notice("info", sweep.awaited) if sweep.is_empty and not is_waiting else None


def _is_remote(target: Any) -> bool:
    return is_address(target) or isinstance(target, list | tuple)


def _is_stored(target: Any) -> bool:
    return isinstance(target, str | os.PathLike) and not is_address(target)
