"""Asking git how the job's code stands. The questions run beside the job, and nothing here waits."""

import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from ... import wording
from ...protocol.about import Info
from ...transport.descriptors import has_free_descriptors
from .code_secrets import CodeRedactor
from .diff import stored_diff

_LONGEST_RUN = 30.0  # seconds
_MOST_BYTES = 8 << 20  # of an answer
_MOST_UNTRACKED = 50
_SPARE_FILES = 64  # the job's come first
_HEAD = re.compile(r"(?P<commit>[0-9a-f]{40,64})\n(?:refs/heads/(?P<branch>.+)|.*)\n")
_QUIETLY = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "GIT_NO_LAZY_FETCH": "1"}
# A git hook, or `git bisect run`, may have pointed these at another repository.
_NOT_INHERITED = "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"
_OPTIONS = "-c", "core.fsmonitor=", "-c", "core.quotePath=false", "--literal-pathspecs"


class _Question:
    """It answers into a file. A pipe would stay open in any loader's worker that is forked meanwhile."""

    def __init__(self, command: list[str]) -> None:
        environment = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
        self.is_whole = True
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (`end` closes it)
        try:
            # Without `close_fds`, Python spawns the program and needs no pipe of its own either.
            self._process = subprocess.Popen(
                command,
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


def repository_of(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if os.path.exists(each / ".git")), None)


class GitQuestions:
    def __init__(self, root: Path, script: Path | None) -> None:
        self._script = script and script.relative_to(root).as_posix()
        self._root, self._deadline = root, time.monotonic() + _LONGEST_RUN
        self._open: dict[str, _Question] = {}
        self._warnings: list[str] = []
        # Unlike `git diff`, these never rewrite the index, nor call a program to show a file.
        questions = {
            "commit": ["rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--"],
            "diff": ["diff-index", "--patch", "--no-ext-diff", "--no-textconv", "HEAD", "--"],
            "untracked files": [
                "ls-files",
                "-z",
                "-o",
                "--exclude-standard",
                "--directory",
                "--no-empty-directory",
            ],
        }
        if self._script:
            questions["script"] = ["ls-files", "--", self._script]
        try:
            if (git := shutil.which("git")) is None:
                raise FileNotFoundError("it is not installed")
            if not has_free_descriptors(_SPARE_FILES):
                raise OSError("too few file descriptors are free")
            for subject, arguments in questions.items():
                self._open[subject] = _Question([git, "-C", str(root), *_OPTIONS, *arguments])
        except OSError as error:
            self.end()
            self._warnings.append(f"The commit and the diff are unknown, as git cannot be run: {error}.")
        self._told_warnings = 0

    @property
    def is_done(self) -> bool:
        return not self._open

    @property
    def awaits_commit(self) -> bool:
        return "commit" in self._open

    def news(self, redactor: CodeRedactor) -> Iterator[Info]:
        for subject in list(self._open):
            is_next = subject == "commit" or not self.awaits_commit  # without one, the rest means nothing
            if is_next and (question := self._open.get(subject)) and question.is_answered():
                del self._open[subject]
                yield from self._read(subject, question.answer(), question.is_whole, redactor)
        if time.monotonic() > self._deadline:
            self.give_up()
        if len(self._warnings) > self._told_warnings:
            self._told_warnings = len(self._warnings)
            yield Info(git_warning=" ".join(self._warnings))

    def _read(
        self, subject: str, answer: str | None, is_whole: bool, redactor: CodeRedactor
    ) -> Iterator[Info]:
        if subject == "commit":
            if head := _HEAD.match(answer or ""):
                yield Info(git_root=str(self._root), git_commit=head["commit"], git_branch=head["branch"])
            else:
                self.end()
                self._warnings.append(f"Git gave no commit for {self._root}: it has none, or git refuses it.")
        elif answer is None:
            self._warnings.append(f"Git failed to tell of the {subject}.")
        elif subject == "diff":
            diff = stored_diff(answer, is_whole, redactor)
            self._warnings += ["The diff is too long, so parts of it are cut."] if diff.is_cut else []
            yield Info(git_diff=diff.text)
        elif subject == "untracked files":
            count = answer.count("\0")
            listed = count if count <= _MOST_UNTRACKED else _MOST_UNTRACKED - 1
            more = [f"… and {'' if is_whole else 'over '}{count - listed:,} more"] if count > listed else []
            yield Info(git_untracked=answer.split("\0", listed)[:listed] + more)
        elif not answer:
            self._warnings.insert(
                0, f"Git does not track {self._script}, so the commit and the diff lack it."
            )

    def give_up(self) -> None:
        if self._open:
            self._warnings.append(f"Git was too slow to tell of the {wording.joined([*self._open], 'and')}.")
        self.end()

    def end(self) -> None:
        while self._open:
            self._open.popitem()[1].end()
