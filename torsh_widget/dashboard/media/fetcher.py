"""Fetches items on a thread of its own, so that no plot waits for a file or the network."""

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable

from .items import Item, Request, fetch_items, first_batch, lacking

_CACHE_BYTES = 32 << 20
_BYTES_OF_A_KEY = 1000  # so that tiny items are bounded too
_RETRY = 2.0  # seconds
_PATIENCE_AT_CLOSE = 1.0


class Fetcher:
    """Its thread lives only while there is something to fetch."""

    def __init__(self, when_done: Callable[[], None]) -> None:
        self._when_done = when_done
        self._lock = threading.Lock()
        self._cache: OrderedDict[Request, tuple[Item, float]] = OrderedDict()  # and when to ask again
        self._cached_bytes = 0
        self._states: set[object] = set()  # the runs that it may have items of
        self._wanted: set[Request] = set()
        self._queue: list[Request] = []
        self._thread: threading.Thread | None = None

    def want(self, requests: Iterable[Request]) -> None:
        """These take the place of what is still to be fetched, and stay in the cache."""
        with self._lock:
            wanted, now = dict.fromkeys(requests), time.monotonic()
            self._wanted = set(wanted)
            for request in self._wanted & self._cache.keys():
                self._cache.move_to_end(request)
            again = [one for one in wanted if one in self._cache and self._cache[one][1] <= now]
            self._queue = [one for one in wanted if one not in self._cache] + again
            if self._queue and self._thread is None:
                self._thread = threading.Thread(target=self._run, name="torsh_widget media", daemon=True)
                self._thread.start()

    def get(self, request: Request) -> Item | None:
        with self._lock:
            return self._cache[request][0] if request in self._cache else None

    def keep_only(self, states: Iterable[object]) -> None:
        """The cache must not keep alive a run that has left the screen."""
        kept = set(states)
        with self._lock:
            if not self._states <= kept:
                for request in [request for request in self._cache if request.state not in kept]:
                    self._forget(request)
                self._states &= kept

    def close(self) -> None:
        self.want(())
        if (thread := self._thread) is not None:
            thread.join(_PATIENCE_AT_CLOSE)  # one that waits for the network ends by itself

    def _run(self) -> None:
        while batch := self._next_batch():
            try:
                items = fetch_items(batch)
            except Exception as error:  # no thread dies unseen
                items = [lacking(f"This item could not be fetched: {error!r}.", may_come=True)] * len(batch)
            self._store(dict(zip(batch, items, strict=True)))
        self._when_done()

    def _next_batch(self) -> list[Request]:
        with self._lock:
            if self._queue:
                return first_batch(self._queue)
            self._thread = None
            return []

    def _store(self, items: dict[Request, Item]) -> None:
        with self._lock:
            self._queue = [request for request in self._queue if request not in items]
            for request, item in items.items():
                self._forget(request)
                self._states.add(request.state)
                self._cache[request] = item, time.monotonic() + _RETRY if item.may_come else math.inf
                self._cached_bytes += item.node.size + _BYTES_OF_A_KEY
            while self._cached_bytes > _CACHE_BYTES:
                oldest = next((request for request in self._cache if request not in self._wanted), None)
                if oldest is None:
                    break
                self._forget(oldest)

    def _forget(self, request: Request) -> None:
        if request in self._cache:
            self._cached_bytes -= self._cache.pop(request)[0].node.size + _BYTES_OF_A_KEY
