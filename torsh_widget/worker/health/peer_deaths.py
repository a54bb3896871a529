"""Recording the signal that killed a neighbouring rank.

A launcher answers one rank's death by ending the rest, and none of them says goodbye. Until the launcher
looks, the dead process is a zombie whose cause of death Linux shows, so a neighbour can put it on record.
"""

import os
from contextlib import suppress
from pathlib import Path

from ...protocol import folders
from ...protocol.endpoint import Endpoint
from ..outbox import clock

_FIRST_REST = 0.1
_LONGEST_REST = 30.0
_EXITING = 4  # among the flags of a process. One that is only suspended also shows a signal.


class PeerDeathWatch:
    """Notes which signal killed a neighbouring rank on this host. Used on the sender's thread only."""

    def __init__(self, folder: Path, me: folders.JournalName) -> None:
        self.killed: dict[int, int] = {}  # the signal's number by stream
        self.descriptors: dict[int, tuple[int, int]] = {}  # stream and process id; readable once it exits
        self._folder, self._attempt = folder, me.attempt
        ranks = {(me.rank - 1) % me.world, (me.rank + 1) % me.world} - {me.rank}
        self._sought = ranks if hasattr(os, "pidfd_open") else set()
        self._began = self._next_search = clock()

    def search(self) -> None:
        """Look for those that have not started yet, ever more rarely: some ranks never log."""
        if not self._sought or (now := clock()) < self._next_search:
            return
        self._next_search = now + min(max((now - self._began) / 4, _FIRST_REST), _LONGEST_REST)
        with suppress(OSError):
            for journal in folders.journals_in(self._folder):
                if journal.attempt == self._attempt and journal.rank in self._sought:
                    self._meet(journal)

    def _meet(self, journal: folders.JournalName) -> None:
        if (endpoint := Endpoint.read(self._folder / str(journal))) is not None:
            self._sought.discard(journal.rank)
            if endpoint.pid != os.getpid() and endpoint.is_alive():
                self.descriptors[os.pidfd_open(endpoint.pid)] = journal.stream, endpoint.pid

    def note_exit(self, descriptor: int) -> None:
        stream, pid = self.descriptors.pop(descriptor)
        os.close(descriptor)
        self._note_signal(stream, pid)

    def look_once_more(self) -> None:
        """A dying process closes its sockets, which may end this one, before it is known to have exited."""
        for stream, pid in self.descriptors.values():
            self._note_signal(stream, pid)

    def _note_signal(self, stream: int, pid: int) -> None:
        with suppress(OSError, ValueError, IndexError):  # the launcher was quicker
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            status = int(fields[49])
            if int(fields[6]) & _EXITING and os.WIFSIGNALED(status):
                self.killed = self.killed | {stream: os.WTERMSIG(status)}

    def close(self) -> None:
        while self.descriptors:
            os.close(self.descriptors.popitem()[0])
