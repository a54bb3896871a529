"""Learning what made an attempt. It has no thread: the sender asks for news at each of its turns."""

import platform
import socket
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from msgspec import structs

from ...protocol.about import Info
from ..values.flatten import as_text
from ..warn_once import WarnOnce
from . import command, machine
from .code_secrets import CodeRedactor
from .git import GitQuestions, repository_of

# Seconds from the start, so a job that has run for longer never waits.
_FLUSH_WAIT, _CLOSE_WAIT = 0.5, 1.5

_slow_repositories: set[Path] = set()  # a sweep of short jobs waits only once for their diff


class InfoGatherer:
    def __init__(self, key: str, warner: WarnOnce, *, is_lead: bool, of_driver: Info | None = None) -> None:
        """Only the lead among the ranks asks git and lists packages. It starts git at once."""
        self._key, self._warner, self._is_lead, self._of_driver = key, warner, is_lead, of_driver
        self._began = time.monotonic()
        self._redactor: CodeRedactor | None = None
        self._parts: list[Callable[[], Iterator[Info]]] = [self._of_process, self._of_git, self._of_devices]
        self._cwd = command.starting_folder()
        self._script, self._notebook = command.script_path(), command.notebook_path()
        code = self._script or self._notebook
        folder = self._cwd if code is None else code.parent
        self._root = repository_of(folder) if is_lead and folder and of_driver is None else None
        self._git = None if self._root is None else GitQuestions(self._root, code)

    def is_awaited(self, *, is_last: bool) -> bool:
        if self._git is None or self._git.is_done:
            return False
        if self._root in _slow_repositories and not self._git.awaits_commit:
            return False
        return time.monotonic() < self._began + (_CLOSE_WAIT if is_last else _FLUSH_WAIT)

    def news(self) -> Info | None:
        told: dict[str, Any] = {}
        for part in self._parts[:]:
            try:
                for info in part():
                    told |= {name: _as_stored(value) for name, value in _known(info).items()}
            except Exception as error:
                self._parts = [other for other in self._parts if other != part]
                self._warner.unexpected("learning what made the run", error)
        return Info(**told) if told else None

    def give_up(self) -> None:
        """Ends git. `news` then says what is missing."""
        if self._git is not None and self._root is not None and not self._git.is_done:
            _slow_repositories.add(self._root)
            self._git.give_up()

    def _redacting(self) -> CodeRedactor:
        self._redactor = self._redactor or CodeRedactor(self._key)
        return self._redactor

    def _of_process(self) -> Iterator[Info]:
        self._parts.remove(self._of_process)
        launcher, job_id = machine.job()
        yield Info(
            python=platform.python_version(),
            host=socket.gethostname(),
            devices=[machine.processor()],
            launcher=launcher,
            job_id=job_id,
        )
        if self._of_driver is None:
            cwd, script, notebook = (
                str(path) if path else None for path in (self._cwd, self._script, self._notebook)
            )
            line = command.command_line(self._notebook, self._redacting())
            yield Info(command=line, cwd=cwd, script=script, notebook=notebook)
        if self._is_lead:
            yield self._of_driver or Info()
            yield Info(packages=machine.packages())

    def _of_git(self) -> Iterator[Info]:
        if self._git is not None:
            yield from self._git.news(self._redacting())

    def _of_devices(self) -> Iterator[Info]:
        """A job often makes its Publisher before it starts CUDA."""
        if found := machine.accelerators():
            self._parts.remove(self._of_devices)
            yield Info(devices=[*found, machine.processor()])


def driver_info(key: str) -> Info:
    """The command and code of a process whose workers run elsewhere. It waits as long as a close does."""
    gatherer = InfoGatherer(key, WarnOnce(), is_lead=True)
    told: dict[str, Any] = {}
    try:
        while gatherer.is_awaited(is_last=True):
            told |= _known(gatherer.news() or Info())
            time.sleep(0.005)
    finally:
        gatherer.give_up()
    told |= _known(gatherer.news() or Info())
    return structs.replace(Info(**told), python=None, packages=None, host=None, devices=None)


def _known(info: Info) -> dict[str, Any]:
    return {name: value for name, value in structs.asdict(info).items() if value is not None}


def _as_stored(value: Any) -> Any:
    """A path or an argument can hold bytes that are no text."""
    if isinstance(value, dict):
        return {as_text(name): as_text(item) for name, item in value.items()}
    return list(map(as_text, value)) if isinstance(value, list) else as_text(value)
