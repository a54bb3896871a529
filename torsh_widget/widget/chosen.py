"""What a Monitor was given, and what was picked later: single runs and sweeps, in their order."""

import itertools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..errors import KeyRefusedError
from ..run.catalogue import ListedRun, target_of
from ..run.opening import attach, refused
from ..run.run import Run, state_of
from ..run.sweep.run_set import is_several
from ..transport.addresses import is_address
from .sweep import Sweep

_MOST_ATTACHED = 8  # more runs than this are a sweep, whose runs keep no thread once they have ended


class Chosen:
    """It closes the runs that it opened, and not those that it was given."""

    def __init__(self, targets: list[Any], root: Path, key: str | None, format: str | None) -> None:
        self.root, self._key = root, key
        self.all: list[Run | Sweep] = []
        self.removed: set[str] = set()  # the keys of rows that were taken off the screen
        self.attempts: dict[tuple[str, int], Run] = {}
        self.relay: Sweep | None = None  # the other runs of a relay whose newest is shown
        self.handed_out: Run | None = None
        self.dropped: list[Sweep] = []  # to be closed
        self._opened: dict[Run, Any] = {}  # with its target
        self._whole: tuple[Sweep, Run] | None = None  # the first target as one run, where it is a sweep
        try:
            self._take(targets, format)
        except BaseException:
            self.close()
            raise

    def _take(self, targets: list[Any], format: str | None) -> None:
        def is_of_sweep(target: Any) -> bool:
            if target is None or format is not None:
                return False
            if isinstance(target, Run) or is_stored(target):
                return len(targets) > _MOST_ATTACHED or is_several(target, self.root)
            return is_several(target, self.root)

        # Stored runs may stand beside a JSON stream. With no address at all, `attach` explains the format.
        has_remote = any(map(_is_remote, targets))
        for are_of_sweep, group in itertools.groupby(targets, is_of_sweep):
            if are_of_sweep:
                self.all.append(Sweep(list(group), self.root, self._key))
                continue
            for target in group:
                own_format = format if _is_remote(target) or not has_remote else None
                is_given = isinstance(target, Run)
                self.all.append(target if is_given else self._open(target, self._key, own_format))

    @property
    def runs(self) -> list[Run]:
        """Those that were given or picked one by one."""
        return [source for source in self.all if isinstance(source, Run)]

    @property
    def sweeps(self) -> list[Sweep]:
        return [source for source in self.all if isinstance(source, Sweep)]

    def known(self) -> dict[str, Run]:
        """The runs that were given one by one, by the key that a sweep has for them."""
        whole = [run for run in self.runs if state_of(run).attempt is None]
        return {target_of(state_of(run)): run for run in reversed(whole)}

    def only_in_sweeps(self) -> dict[str, Sweep]:
        """The other runs on the screen, each with the first sweep that lists it."""
        taken, found = self.known().keys() | self.removed, dict[str, Sweep]()
        for sweep in self.sweeps:
            found |= {key: sweep for key in sweep.rows if key not in found and key not in taken}
        return found

    def as_one_run(self, sweep: Sweep) -> Run:
        """What `attach` makes of its first target."""
        if self._whole is None or self._whole[0] is not sweep:
            self._whole = sweep, self._open(sweep.targets[0], self._key)
        return self._whole[1]

    def may_become_sweeps(self) -> list[Run]:
        """A folder of another tool's logs may get a second run, or may not be there yet."""
        stored = [run for run in self.runs if is_stored(self._opened.get(run))]
        return [run for run in stored if state_of(run).report.route in (None, "log")]

    def has_become_sweep(self, run: Run) -> bool:
        return is_several(self._opened.get(run), self.root)

    def turn_into_sweep(self, run: Run) -> None:
        if run in self.all:
            sweep = Sweep([self._opened[run]], self.root, self._key)
            if run is self.handed_out:
                self._whole = sweep, run
            self.keep([sweep if source is run else source for source in self.all])

    def add_relay(self, address: str, key: str | None) -> None:
        self.relay = Sweep([address], self.root, key)
        self.keep([*self.all, self.relay])

    def add_attempt(self, key: str, attempt: int, run: Run) -> None:
        self.attempts[key, attempt], self._opened[run] = run, None
        self.keep([*self.all, run])

    def find(self, listed: ListedRun) -> Run | None:
        """The shown run that this one is, which a name alone cannot tell."""
        return self.known().get(str(listed.target))

    def found_or_opened(self, listed: ListedRun) -> Run:
        return self.find(listed) or self._open(listed.target, listed.key or self._key)

    def keep(self, kept: Sequence[Run | Sweep]) -> None:
        self.dropped += [sweep for sweep in self.sweeps if sweep not in kept]
        self.all = list(kept)
        whole = self._whole[1] if self._whole and self._whole[0] in kept else None
        for run in [run for run in self._opened if run not in kept and run is not whole]:
            del self._opened[run]
            run.close()
        self.attempts = {which: run for which, run in self.attempts.items() if run in kept}

    def _open(self, target: Any, key: str | None, format: str | None = None) -> Run:
        try:
            run = attach(target, dir=self.root, key=key, format=format)
        except KeyRefusedError as error:
            run = refused("newest run" if target is None else target, error)
        self._opened[run] = target
        return run

    def close(self) -> None:
        for sweep in (*self.sweeps, *self.dropped):
            sweep.close()
        for run in list(self._opened):
            run.close()


def _is_remote(target: Any) -> bool:
    return is_address(target) or isinstance(target, list | tuple)


def is_stored(target: Any) -> bool:
    return isinstance(target, str | os.PathLike) and not is_address(target)
