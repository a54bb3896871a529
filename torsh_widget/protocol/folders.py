"""Where runs live: their folders, and the names of their journals."""

import hashlib
import os
import re
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

import platformdirs

from ..errors import TorshWidgetError
from .endpoint import Endpoint, Marks
from .joining import attempt_to_join
from .labels import Labels, read_labels

PathLike = str | os.PathLike[str]

SILENT_SECONDS = 10.0  # after which a worker that cannot be seen is taken to be gone

_UNSAFE_IN_FOLDER_NAME = re.compile(r'[\x00-\x1f\x7f-\x9f\ud800-\udfff%/\\:*?"<>|]|\A[. ]|[. ]\Z')
_LONGEST_FOLDER_NAME = 200
_JOURNAL_NAME = re.compile(r"attempt(\d+)-rank(\d+)of(\d+)-([0-9a-f]{16})\.journal")


def default_root() -> Path:
    return Path(platformdirs.user_data_dir("torsh_widget", appauthor=False), "runs")


def runs_root(dir: PathLike | None) -> Path:
    chosen = dir or os.environ.get("TORSH_WIDGET_DIR")
    return Path(chosen).expanduser().absolute() if chosen else default_root()


def checked_root(dir: PathLike | None) -> Path:
    try:
        return runs_root(dir)
    except (TypeError, ValueError, RuntimeError):  # the last is an unknown ~user
        raise TorshWidgetError(f"dir must be the path of a folder, not {dir!r:.60}.") from None


def make_root(root: Path) -> None:
    root.mkdir(mode=0o700 if root == default_root() else 0o777, parents=True, exist_ok=True)


def run_folder(root: Path, name: str) -> Path:
    """The folder of a run. Any name maps to one folder directly under `root`."""
    return root / folder_name(name)


def folder_name(name: str) -> str:
    def escape(match: re.Match[str]) -> str:
        return "%2E" if match[0] == "." else quote(match[0], safe="", errors="surrogatepass")

    safe = _UNSAFE_IN_FOLDER_NAME.sub(escape, name).encode()
    if len(safe) > _LONGEST_FOLDER_NAME:
        safe = safe[: _LONGEST_FOLDER_NAME - 18] + b"%-" + hashlib.sha256(safe).hexdigest()[:16].encode()
    return safe.decode(errors="ignore")


def folder_spellings(name: str) -> list[str]:
    """The folders in which a run of this name is looked for: its own, then one that was named by hand."""
    by_hand = name.replace("/", "%2F")
    is_in_root = by_hand != ".." and os.path.basename(by_hand) == by_hand != "."
    return list(dict.fromkeys([folder_name(name), *([by_hand] if is_in_root else [])]))


def run_name(folder: str, told: Iterable[str] = ()) -> str:
    """The name that leads to a folder, which may have been renamed. Only a job can tell a very long one."""
    known = (name for name in (*told, unquote(folder)) if folder in folder_spellings(name))
    return next(known, os.fsencode(folder).decode(errors="replace"))


def is_folder_name(text: str) -> bool:
    """Whether `folder_name` could have given this name, which then leads nowhere outside the root."""
    is_safe = _UNSAFE_IN_FOLDER_NAME.search(text.replace("%", "_")) is None
    return is_safe and 0 < len(text.encode()) <= _LONGEST_FOLDER_NAME


class JournalName(NamedTuple):
    attempt: int
    rank: int
    world: int
    stream: int

    def __str__(self) -> str:
        return f"attempt{self.attempt}-rank{self.rank}of{self.world}-{self.stream:016x}.journal"


def is_journal(file_name: str) -> bool:
    return _JOURNAL_NAME.fullmatch(file_name) is not None


@lru_cache(maxsize=1 << 12)  # a wide job's folder is listed again and again
def _journal_name(file_name: str) -> JournalName | None:
    match = _JOURNAL_NAME.fullmatch(file_name)
    return (
        None if match is None else JournalName(int(match[1]), int(match[2]), int(match[3]), int(match[4], 16))
    )


def journals_in(folder: Path) -> list[JournalName]:
    """The journals of a run, oldest attempt first; none if it is not a run's folder."""
    try:
        return sorted(filter(None, map(_journal_name, os.listdir(folder))))
    except (FileNotFoundError, NotADirectoryError):
        return []


def attempt_numbers(oldest_first: Iterable[tuple[int, int]]) -> list[int]:
    """The number by which users know each stream's attempt, given the stream's own number and its rank.

    The two are equal, unless workers that shared no folder gave several attempts one number.
    """
    seen: Counter[tuple[int, int]] = Counter()
    launches = []
    for attempt, rank in oldest_first:
        launches.append((attempt, seen[attempt, rank]))
        seen[attempt, rank] += 1
    numbers, number = {}, -1
    for launch in sorted(set(launches)):
        numbers[launch] = number = max(launch[0], number + 1)
    return [numbers[launch] for launch in launches]


def next_attempt(folder: Path, rank: int, world: int, launch: str = "", marks: Marks | None = None) -> int:
    """The attempt that a starting worker belongs to. All ranks agree without talking or locking."""
    attempts: dict[int, dict[int, _StoredPeer]] = {}
    for journal in journals_in(folder):
        attempts.setdefault(journal.attempt, {})[journal.rank] = _StoredPeer(folder, journal)
    joined = attempt_to_join(attempts, rank, world, launch, marks or {})
    return max(attempts, default=-1) + 1 if joined is None else joined


class _StoredPeer:
    """A journal's worker, as far as its files tell."""

    def __init__(self, folder: Path, name: JournalName) -> None:
        self.world = name.world
        self._folder, self._name = folder, name

    @cached_property
    def _endpoint(self) -> Endpoint | None:
        return Endpoint.read(self._folder / str(self._name))

    @property
    def marks(self) -> Marks:
        return {} if self._endpoint is None else self._endpoint.marks

    @property
    def launch(self) -> str:
        return "" if self._endpoint is None else self._endpoint.launch

    @property
    def is_gone(self) -> bool:
        if self._endpoint is not None and (alive := self._endpoint.is_alive()) is not None:
            return not alive
        try:
            return time.time() - (self._folder / str(self._name)).stat().st_mtime > SILENT_SECONDS
        except OSError:
            return False


def started_at(labels: Labels, newest: str, changed_at: int) -> int:
    """A folder's time, as it would be if the run had not been tagged since."""
    return labels.started if labels.newest == newest else changed_at


def run_folders(root: Path, *, unreadable: bool = False) -> list[Path]:
    """The runs under `root`, the most recently started first. `unreadable` adds folders that may be runs."""
    try:
        entries = list(root.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise TorshWidgetError(f"Cannot list the runs in {root}: {error.strerror}.") from None
    found = []
    for folder in entries:
        try:
            if journals := journals_in(folder):
                started = folder.stat().st_mtime_ns
                with suppress(TorshWidgetError):  # opening the run tells of it
                    started = started_at(read_labels(folder), str(journals[-1]), started)
                found.append((started, folder))
        except OSError:
            if unreadable and folder.name != "lost+found":
                found.append((0, folder))
    return [folder for _, folder in sorted(found, reverse=True)]
