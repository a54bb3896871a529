"""What has changed since the process started. Git sees the files of now, and the job runs those of then."""

import os
import re
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from ..health.stacks import current_shell, is_library
from .diff import SETTINGS

REFLOG = "log", "-g", "-n1000", "--no-show-signature", "--date=unix", "--format=%H %gd %gs", "HEAD", "--"
_MOVE = re.compile(r"^(\w+) \S*@\{(\d+)\} (?:checkout: moving from (\S+) to )?", re.MULTILINE)
_DETACHED = re.compile(r"[0-9a-f]{40,64}")
_GENERATED = re.compile(r"(^|/)(\.[^/]*|[^/]*cache[^/]*)/")
_IMPORTED = time.time()
_TICK = 0.02  # seconds by which the system may round a start down


def is_interactive() -> bool:
    """There the process is old, and edits and commits between runs are how people work."""
    return current_shell() is not None or hasattr(sys, "ps1")


def _process_start() -> float:
    """A forked process runs the code that its parent has loaded."""
    try:
        process = psutil.Process()
        with suppress(psutil.Error):
            while (parent := process.parent()) and parent.cmdline() == process.cmdline():
                process = parent
        start = process.create_time()
        if sys.platform == "linux":  # psutil counts from a time of boot that is in whole seconds
            start += time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) - psutil.boot_time()
    except (psutil.Error, OSError):
        return _IMPORTED
    return min(start + _TICK, _IMPORTED)


def head_at_start(reflog: str, log: Path, commit: str, branch: str | None) -> tuple[str, str | None]:
    """The commit and branch of that time, or else those given."""
    start, then = _process_start(), branch
    for place, (target, second, left) in enumerate(_MOVE.findall(reflog)):
        # The reflog has whole seconds, but its file has the exact time of the newest move.
        is_just_after = not place and log.is_file() and start < _changed_at(log) < int(second) + 1.1
        if int(second) <= start and not is_just_after:
            return (target, then) if place else (commit, branch)
        if left:
            then = None if _DETACHED.fullmatch(left) else left
    return commit, branch


def changed_files(root: Path, in_diff: Iterable[str]) -> list[str]:
    """The repository's files that the job may have read before they last changed."""
    if is_interactive():
        files = [file for file, compiled in _loaded(root) if compiled and not _is_reloaded(file, compiled)]
    else:
        files = [file for file, _ in _loaded(root)]
        # A profiler runs a script that is no module.
        named = [Path(os.path.realpath(word)) for word in sys.argv[:1] if word.endswith(".py")]
        named += [root / path for path in in_diff if path.endswith(SETTINGS)]
        files += [file for file in named if file.is_relative_to(root) and os.path.exists(file)]
    start = _process_start()
    paths = {file.relative_to(root).as_posix() for file in files if _changed_at(file) > start}
    return sorted(path for path in paths if not _GENERATED.search(path))


def _loaded(root: Path) -> Iterator[tuple[Path, str | None]]:
    """Each module's source, and where Python keeps it compiled."""
    real = cache(os.path.realpath)
    for module in sys.modules.copy().values():
        with suppress(AttributeError):
            members = object.__getattribute__(module, "__dict__")  # a lazy module must not load
            file = members.get("__file__")
            if isinstance(file, str) and os.path.isabs(file) and not is_library(file):
                folder, name = os.path.split(file)
                if (path := Path(real(folder), name)).is_relative_to(root):
                    yield path, members.get("__cached__")


def _is_reloaded(file: Path, compiled: str) -> bool:
    """An import or a reload compiles a changed file anew."""
    try:
        return os.stat(compiled).st_mtime >= file.stat().st_mtime
    except OSError:
        return "IPython.extensions.autoreload" in sys.modules


def _changed_at(file: Path) -> float:
    try:
        status = file.stat()
    except OSError:
        return time.time()
    # A copy by rsync keeps the time of modification.
    return status.st_mtime if sys.platform == "win32" else status.st_ctime
