"""What one service has been told of one target, and what it is still owed, in a file."""

import hashlib
import os
from pathlib import Path
from typing import Any

import msgspec

from ...analysis.finding import Finding
from ...errors import TorshWidgetError, require
from ...protocol.folders import default_root
from .message import Message

_VERSION = 1


class Told(msgspec.Struct, omit_defaults=True):
    """Of one attempt."""

    findings: list[Finding] = []
    endings: list[str] = []  # statuses, since a lost job may come back and finish
    closed_with: int = 0  # workers, once all of them have said goodbye
    stopped_at: int | None = None  # the step, while it is told as hung or lost
    pauses: dict[str, float] = {}  # by line, the most seconds for which it was told to hang there


class Memory(msgspec.Struct):
    version: int
    since: float  # when the command first started
    has_looked: bool = False
    attempts: dict[str, Told] = {}  # by a mark
    ended: dict[str, str] = {}  # by a run's key: the version of it of which all is told
    outbox: list[Message] = []


class MemoryFile:
    """Only one process has it at a time, or each message would be sent twice."""

    def __init__(self, target: str, url: str) -> None:
        # A quick hash would let a weak password in the URL be guessed from the file's name.
        digest = hashlib.pbkdf2_hmac("sha256", os.fsencode(url), os.fsencode(target), 100_000)
        self.path = default_root().with_name("notify") / f"{digest[:16].hex()}.json"
        self._lock: Any = None

    def open(self, now: float, service: str) -> Memory:
        filelock = require("filelock", "notify", "The command notify")
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = filelock.FileLock(self.path.with_suffix(".lock"))
        try:
            self._lock.acquire(timeout=0)
        except filelock.Timeout:
            raise TorshWidgetError(f"Another notify is already telling {service} of these runs.") from None
        except NotImplementedError:  # some clusters' file systems have no locks
            pass
        return _read(self.path) if self.path.exists() else Memory(_VERSION, now)

    def write(self, memory: Memory) -> None:
        draft = self.path.with_suffix(".draft")
        with draft.open("wb") as file:
            file.write(msgspec.json.encode(memory))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.path)

    def close(self) -> None:
        if self._lock is not None:
            self._lock.release()


def _read(path: Path) -> Memory:
    try:
        memory = msgspec.json.decode(path.read_bytes(), type=Memory)
        if memory.version <= _VERSION:
            return memory
        cause = "a newer release wrote it"
    except (msgspec.DecodeError, UnicodeError) as error:
        cause = str(error)
    raise TorshWidgetError(
        f"Cannot read {path}, which says what was sent ({cause}). Delete it to start anew."
    )
