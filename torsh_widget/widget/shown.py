"""The runs that a Monitor shows, kept current as they begin, end and are picked."""

import itertools
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from ..errors import TorshWidgetError
from ..protocol import folders
from ..protocol.folders import PathLike
from ..run.catalogue import ListedRun
from ..run.run import Run, await_history
from ..run.state import RunState
from ..transport.addresses import is_address
from . import wanted
from .chosen import Chosen, is_stored
from .lineup import Lineup, LineupMaker
from .picker import Picker
from .sweep import Sweep
from .wanted import Wishes


class ShownRuns:
    """A run that was given by itself is open from the start. Those of a sweep come in with `refresh`."""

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
        self._refreshing = threading.RLock()  # for the slow work on sweeps. It is taken before `lock`
        self._chosen = Chosen(list(targets) or [None], self.root, key, format)
        self._picker = Picker(self._chosen, is_root_given=bool(dir))
        self._maker = LineupMaker(self._chosen)
        self._wishes = Wishes()
        self._first_key = ""  # of the sweep's run that was handed out, which must stay open
        self._opening, self._is_growing = 0, False
        self.lineup, self._by_key = self._maker.make(opening=0, is_growing=False)

    @property
    def runs(self) -> list[Run]:
        """Those that were given or picked one by one."""
        return self._chosen.runs

    @property
    def states(self) -> list[RunState]:
        return self.lineup.states

    @property
    def open_runs(self) -> list[Run]:
        return list(self._by_key.values())

    @property
    def may_change(self) -> bool:
        """Whether `refresh` has anything to look at."""
        return bool(self._chosen.sweeps or self._chosen.dropped or self._chosen.may_become_sweeps())

    def missing(self) -> str:
        """Why some target stands for no run at present, if so."""
        return next(filter(None, (s.listed.problem or s.listed.missing() for s in self._chosen.sweeps)), "")

    def run_of(self, key: str) -> Run | None:
        """The open run of a row."""
        return self._by_key.get(key)

    def newest_of_relay(self) -> str:
        """The key of the run that a relay's address gave, once that relay's other runs are listed too."""
        newest = self._chosen.all[0] if self._chosen.relay in self._chosen.all else None
        return next((key for key, run in self._by_key.items() if run is newest), "")

    def first(self) -> Run:
        """What `attach` makes of the first target, or if that is nothing, the first run that it lists."""
        chosen = self._chosen
        if isinstance(source := chosen.all[0], Run):
            chosen.handed_out = source
            return source
        with self._refreshing:
            target = source.targets[0]
            if not (is_stored(target) and os.path.isdir(os.path.expanduser(target))):
                source.poll(chosen.known())
                while source.listed.unread:
                    source.poll(chosen.known())
                if (key := next((key for key in source.rows if key not in chosen.removed), None)) is not None:
                    self._first_key = key
                    return chosen.known().get(key) or source.handed_out(key)
            if not isinstance(target, str | os.PathLike):
                return self._maker.stand_in()
            return chosen.as_one_run(source)

    def want(self, wishes: Wishes) -> bool:
        """Which runs to open, if not all can be. True if that is news."""
        before, self._wishes = self._wishes, wishes
        return before != wishes

    def refresh(
        self,
        tell: Callable[[], None] = lambda: None,
        is_stopped: Callable[[], bool] = bool,
        *,
        in_cell: bool = False,
        afresh: bool = False,
    ) -> None:
        """Look for runs that began, ended or went, and open the wanted ones. `tell` follows each change.

        Runs that are found `in_cell` may be the first of many, so the list counts as growing. That lasts
        until it is read `afresh`, which also repeats the searches that are too slow to make each time.
        """

        def publish() -> None:
            with self.lock:
                if self._line_up():
                    tell()

        chosen = self._chosen
        with self._refreshing:
            while chosen.dropped:
                chosen.dropped.pop().close()
            for run in filter(chosen.has_become_sweep, chosen.may_become_sweeps()):
                with self.lock:
                    chosen.turn_into_sweep(run)
            for sweep in chosen.sweeps if afresh else ():
                sweep.listed.end_rests()
            before = {key for sweep in chosen.sweeps for key in sweep.rows}
            while not (is_stopped() or self._polled()):
                # Which are the best is not known yet, so only enough are opened to have a screen.
                for key, sweep in itertools.islice(self._wanted().items(), 2 if len(self._by_key) < 2 else 0):
                    if key not in sweep.runs:
                        sweep.open(key)
                publish()
            has_grown = any(key not in before for sweep in chosen.sweeps for key in sweep.rows)
            self._is_growing = not afresh and (self._is_growing or (in_cell and has_grown))
            to_draw = self._wanted()
            for sweep in chosen.sweeps:
                sweep.keep_only({key for key, owner in to_draw.items() if owner is sweep})
            due = [key for key, sweep in to_draw.items() if sweep.needs_opening(key)]
            for done, key in enumerate(due, 1):
                if is_stopped():
                    return
                to_draw[key].open(key)
                self._opening = len(due) - done
                if done > 1:  # the first of several would be drawn as though it were alone
                    publish()
            self._opening = 0
            publish()

    def _polled(self) -> bool:
        """False if there are runs left to read."""
        for sweep in self._chosen.sweeps:
            sweep.poll(self._chosen.known())
        return not any(sweep.listed.unread for sweep in self._chosen.sweeps)

    def _wanted(self) -> dict[str, Sweep]:
        return wanted.for_screen(self._chosen, self.lineup, self._wishes, self._first_key)

    @contextmanager
    def for_report(self) -> Iterator[Lineup]:
        """The lineup with further runs, which are open only meanwhile."""
        with ExitStack() as opened:
            with self._refreshing:
                lineup = self.lineup
                further = {
                    key: opened.enter_context(closing(sweep.listed.open(key)))
                    for key, sweep in wanted.for_report(self._chosen, lineup, self._wishes).items()
                }
            for run in further.values():
                await_history(run)
            yield lineup.with_open(further)

    def _line_up(self) -> bool:
        """True if that changed anything."""
        before = self.lineup
        self.lineup, self._by_key = self._maker.make(opening=self._opening, is_growing=self._is_growing)
        return self.lineup != before

    def list_relay(self, address: str, key: str | None) -> None:
        with self.lock:
            self._chosen.add_relay(address, key)
            self._line_up()

    def move_to(self, listed: ListedRun) -> None:
        """In place of the run that was the newest."""
        self._chosen.keep([self._chosen.found_or_opened(listed), *self._chosen.sweeps])
        self._line_up()

    def find(self, listed: ListedRun) -> Run | None:
        return self._chosen.find(listed)

    def offer(self, search: str = "") -> list[tuple[str, str]]:
        return self._picker.offer(self.lineup, search)

    def about_offer(self) -> dict[str, object]:
        return self._picker.about_offer(self.lineup)

    def pick(self, action: str, which: str | int, attempt: int | None = None) -> bool:
        """Do what the page asks: "remove" a row, add an "attempt" of it, or "add" or "switch" to a run.

        The same request twice has the effect of one. True if the runs have changed.
        """
        match action:
            case "remove":
                self._picker.remove(str(which), self.lineup, self._by_key)
            case "attempt" if attempt is not None:
                self._picker.add_attempt(str(which), attempt, self._by_key)
            case "switch":
                self._picker.switch_to(str(which))
            case "add":
                self._picker.add(str(which))
        return self._line_up()

    def close(self) -> None:
        with self._refreshing:
            self._chosen.close()
