"""One call of git, which runs beside the job."""

import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from ...transport.descriptors import has_free_descriptors

_MOST_BYTES = 8 << 20  # of an answer
_SPARE_FILES = 64  # the job's come first
_QUIETLY = {
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_LITERAL_PATHSPECS": "0",
}
# A git hook, or `git bisect run`, may have pointed these at another repository.
_NOT_INHERITED = "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"
_OPTIONS = "-c", "core.fsmonitor=", "-c", "core.quotePath=false"


class Question:
    """It answers into a file. A pipe would stay open in any loader's worker that is forked meanwhile."""

    def __init__(self, folder: Path, *arguments: str) -> None:
        if (git := shutil.which("git")) is None:
            raise FileNotFoundError("it is not installed")
        if not has_free_descriptors(_SPARE_FILES):
            raise OSError("too few file descriptors are free")
        environment = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
        self.is_whole = True
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (`end` closes it)
        try:
            # Without `close_fds`, Python spawns the program and needs no pipe of its own either.
            self._process = subprocess.Popen(
                [git, "-C", str(folder), *_OPTIONS, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=self._file,
                stderr=subprocess.DEVNULL,
                env=environment | _QUIETLY,
                close_fds=False,
            )
        except BaseException:
            self._file.close()
            raise

    def is_answered(self) -> bool:
        return self._process.poll() is not None or os.fstat(self._file.fileno()).st_size > _MOST_BYTES

    def answer(self) -> str | None:
        """None if git failed."""
        code = self._process.poll()
        self._kill()
        self._file.seek(0)
        data = self._file.read(_MOST_BYTES + 1)
        self.end()
        self.is_whole = len(data) <= _MOST_BYTES
        return data.decode(errors="backslashreplace") if code == 0 or not self.is_whole else None

    def end(self) -> None:
        self._kill()
        self._file.close()

    def _kill(self) -> None:
        if self._process.poll() is not None:
            return
        filters = []
        with suppress(psutil.Error, OSError):
            filters = psutil.Process(self._process.pid).children(recursive=True)
        self._process.kill()
        for process in filters:
            with suppress(psutil.Error):
                process.kill()
        with suppress(subprocess.TimeoutExpired):  # a disk that hangs can hold it
            self._process.wait(0.2)
