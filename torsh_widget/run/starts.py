"""Noticing that a run has started, in a folder or on a relay, at little cost however many there are."""

import os
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..protocol import folders, relay
from ..sources.relay.questions import call
from .catalogue import ListedRun, relay_run

_RECENT = 32  # folders that are looked at each time, as the likeliest to be used again
_OLDER = 200  # of the others, in turn
_COARSEST_CLOCK = 3.0  # seconds within which a file system may give two changes one time
_RELAY_INTERVAL, _LONGEST_RELAY_INTERVAL = 1.0, 60.0
_RELAY_SHARE = 0.01  # of the relay's time


class _Folder(NamedTuple):
    changed: int
    newest: folders.JournalName | None


class FolderStarts:
    """A new name changes the root's time, and a new attempt its folder's. Only those are then listed."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._folders: dict[str, _Folder] = {}
        self._recent: deque[str] = deque(maxlen=_RECENT)
        self._older: list[str] = []
        self._root_changed, self._list_until = -1, 0.0
        self._last_start = 0

    def poll(self) -> list[ListedRun]:
        """The runs that have started since the last call, the newest last. The first call gives all."""
        self._older = self._older or list(self._folders)
        due = {*self._new_names(), *self._recent, *self._older[-_OLDER:]}
        del self._older[-_OLDER:]
        started = sorted((self._folders[name].changed, name) for name in due if self._has_started(name))
        # An old run that is renamed, or moved here, keeps its time.
        since = min(self._last_start, int((time.time() - _COARSEST_CLOCK) * 1e9))
        started = [(changed, name) for changed, name in started if changed >= since]
        self._last_start = started[-1][0] if started else self._last_start
        for _, name in started[-_RECENT:]:
            self._keep_recent(name)
        return [ListedRun(folders.run_name(name), self._root / name) for _, name in started]

    def _new_names(self) -> set[str]:
        try:
            if (changed := self._root.stat().st_mtime_ns) != self._root_changed:
                self._root_changed, self._list_until = changed, time.monotonic() + _COARSEST_CLOCK
            elif time.monotonic() > self._list_until:
                return set()
            new = set(os.listdir(self._root)).difference(self._folders)
        except OSError:  # the first run makes the folder
            return set()
        for name in new:  # its first journal may be a moment behind it
            self._keep_recent(name)
        return new

    def _keep_recent(self, name: str) -> None:
        with suppress(ValueError):
            self._recent.remove(name)
        self._recent.append(name)

    def _has_started(self, name: str) -> bool:
        before, path = self._folders.get(name), os.path.join(self._root, name)
        try:
            changed = os.stat(path).st_mtime_ns
            is_settled = abs(time.time() - changed / 1e9) > _COARSEST_CLOCK
            if before and before.newest and before.changed == changed and is_settled:
                return False
            journals = folders.journals_in(Path(path))
        except OSError:
            self._folders.pop(name, None)
            return False
        self._folders[name] = _Folder(changed, journals[-1] if journals else None)
        if not journals:
            return False
        # A rank that joins late adds a journal too, but no attempt.
        known = before.newest if before else None
        return known is None or known not in journals or journals[-1].attempt > known.attempt


class RelayStarts:
    """Asks a relay for its list, the more rarely the longer that takes. An outage only delays the news."""

    def __init__(self, address: str, key: str | None) -> None:
        self._address, self._key = address, key
        self._client = call(address, key)
        self._newest: str | None = None
        self._ask_at = 0.0

    def poll(self) -> list[ListedRun]:
        """The relay's newest run, if that is another than before."""
        client = self._client
        answer = client.answer()
        if answer is None and client.is_free and time.monotonic() >= self._ask_at:
            client.ask(relay.ListRequest())
            client.sleep(_RELAY_INTERVAL / 2)
            answer = client.answer()
        if answer is None:
            return []
        pause = (time.monotonic() - answer.asked_at) / _RELAY_SHARE
        self._ask_at = time.monotonic() + min(max(pause, _RELAY_INTERVAL), _LONGEST_RELAY_INTERVAL)
        listed = answer.message.folders if isinstance(answer.message, relay.ListReply) else []
        if not listed or listed[0] == self._newest:
            return []
        self._newest = listed[0]
        return list(filter(None, [relay_run(self._address, listed[0], self._key)]))

    def close(self) -> None:
        self._client.close()
