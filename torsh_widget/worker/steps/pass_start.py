"""What it costs a loader to start a pass."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ... import metric_names as names
from ..outbox import clock
from .stalls import Stalls

_COMPARED = 3  # fetches after the first. A loader with workers is slow only at every few
_WORTH_A_LINE = 0.005  # seconds
_MOST_STARTING = 8  # loaders, side by side


class PassStart:
    """Times how much longer the first batch took than the next ones, since a loader may just be slow."""

    def __init__(self, stalls: Stalls, loader: object, opening: float = 0.0) -> None:
        """`opening` is the seconds that making the iterator took, unless the first fetch includes them."""
        self._stalls, self._opening = stalls, opening
        self._has_workers = self._starts_workers = False
        with suppress(Exception):  # it can be any iterable
            self._has_workers = bool(getattr(loader, "num_workers", 0))
            self._starts_workers = self._has_workers and not getattr(loader, "persistent_workers", True)
        self._fetches: list[float] = []
        self._where: str | None = None
        self._step = stalls.current()

    def note_fetch(self, seconds: float) -> bool:
        """Whether it needs the next one too."""
        if not self._fetches and self._opening + seconds >= _WORTH_A_LINE:
            self._where = self._stalls.line()
        self._fetches.append(seconds)
        if len(self._fetches) <= _COMPARED:
            return True
        self.end()
        return False

    def end(self) -> None:
        """For a pass that ends sooner."""
        first, *later = self._fetches or [0.0]
        # With nothing to compare it with, only the wait for workers that are starting is known to be extra.
        usual = max(later, default=0.0 if self._has_workers else first)
        if (seconds := self._opening + first - usual) > 0:
            self._stalls.add(names.LOADER_PAUSE, seconds, self._where, self._step)
            self._stalls.loader_starts[self._starts_workers] += seconds


class PassStarts:
    """Times the calls of loaders that are not wrapped in `pub.batches`."""

    def __init__(self, stalls: Stalls) -> None:
        self.under_way: dict[int, PassStart] = {}  # by the id of a loader's iterator
        self._stalls = stalls

    def open(self, run: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Make the iterator of the loader `args[0]`."""
        began = clock()
        batches = run(*args, **kwargs)
        if self._stalls.current() is not None:  # the first pass is start-up
            if id(batches) in self.under_way or len(self.under_way) >= _MOST_STARTING:
                self.end()
            self.under_way[id(batches)] = PassStart(self._stalls, args[0], clock() - began)
        return batches

    def fetch(self, run: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Take a batch from the iterator `args[0]`. Only needed while a start is under way."""
        if (start := self.under_way.get(key := id(args[0]))) is None:
            self.end()  # the loop took a batch or two of those, and is back at another loader
            return run(*args, **kwargs)
        began, goes_on = clock(), False
        try:
            batch = run(*args, **kwargs)
            goes_on = start.note_fetch(clock() - began)
            return batch
        except StopIteration:
            start.end()
            raise
        finally:
            if not goes_on:
                self.under_way.pop(key, None)

    def end(self) -> None:
        while self.under_way:
            self.under_way.popitem()[1].end()
