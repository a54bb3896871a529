"""An object in a process of its own, which may be another environment's Python."""

import subprocess
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

import psutil
from typing_extensions import Self

ROOT = Path(__file__).parents[1]


class RemoteError(Exception):
    """The other process raised, died or took too long."""


class Remote:
    """Holds `make(*arguments)`. Leaving the `with` ends the process and all that it started."""

    def __init__(self, python: str | Path, make: Callable[..., object], *arguments: object) -> None:
        self._pipe, far = Pipe()
        with far:
            command = [python, "-m", __name__, str(far.fileno())]
            self.process = psutil.Popen(command, cwd=ROOT, pass_fds=[far.fileno()], stdout=subprocess.DEVNULL)
        self._pipe.send((make, arguments))

    def call(self, method: str, *arguments: object, timeout: float = 300) -> Any:
        self.begin(method, *arguments)
        return self.result(timeout)

    def begin(self, method: str, *arguments: object) -> None:
        self._pipe.send((method, arguments))

    def has_answered(self, timeout: float = 0) -> bool:
        return self._pipe.poll(timeout)

    def result(self, timeout: float = 300) -> Any:
        if not self.has_answered(timeout):
            raise RemoteError(f"no answer in {timeout:,.0f} s")
        try:
            value, failure = self._pipe.recv()
        except (EOFError, ConnectionError):
            raise RemoteError(f"the process ended with code {self.process.wait()}") from None
        if failure:
            raise RemoteError(failure)
        return value

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        end_with_descendants(self.process)
        self._pipe.close()


def end_with_descendants(process: psutil.Popen) -> None:
    with suppress(psutil.NoSuchProcess):
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


def _serve(pipe: Connection) -> None:
    make, arguments = pipe.recv()
    held = make(*arguments)
    while True:
        method, arguments = pipe.recv()
        try:
            pipe.send((getattr(held, method)(*arguments), None))
        except Exception:
            pipe.send((None, traceback.format_exc()))


if __name__ == "__main__":
    with suppress(EOFError, KeyboardInterrupt):
        _serve(Connection(int(sys.argv[1])))
