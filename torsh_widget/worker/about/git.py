"""Asking git how the job's code stands. The questions run beside the job, and nothing here waits."""

import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

from ... import wording
from ...protocol.about import Info
from . import since_start
from .changes import ChangesQuestion
from .code_secrets import CodeRedactor
from .diff import path_of, stored_diff
from .question import Question

_LONGEST_RUN = 30.0  # seconds
_MOST_UNTRACKED = 50
_MOST_NAMED = 5
_HEAD = re.compile(r"(?P<commit>[0-9a-f]{40,64})\n(?:refs/heads/(?P<branch>.+)|.*)\n(?P<log>.*)")
_UNTRACKED = "ls-files", "-z", "-o", "--exclude-standard", "--directory", "--no-empty-directory"


def repository_of(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if os.path.exists(each / ".git")), None)


class GitQuestions:
    def __init__(self, root: Path, script: Path | None) -> None:
        self._script = script and script.relative_to(root).as_posix()
        self._root, self._deadline = root, time.monotonic() + _LONGEST_RUN
        self._open: dict[str, Question] = {}
        self._changes: ChangesQuestion | None = None
        self._warnings: list[str] = []
        self._earlier_commit: str | None = None  # that of the process's start, if it is not the one recorded
        self._has_commit = False
        questions: dict[str, tuple[str, ...]] = {
            "commit": ("rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--git-path", "logs/HEAD", "--"),
            "untracked files": _UNTRACKED,
        }
        if not since_start.is_interactive():
            questions["reflog"] = since_start.REFLOG
        if self._script:
            questions["script"] = ("ls-files", "--", f":(literal){self._script}")
        try:
            for subject, arguments in questions.items():
                self._open[subject] = Question(root, *arguments)
            self._changes = ChangesQuestion(root, "HEAD")
        except OSError as error:
            self.end()
            self._warnings.append(f"The commit and the diff are unknown, as git cannot be run: {error}.")
        self._told_warnings = 0

    @property
    def is_done(self) -> bool:
        return not self._open and self._changes is None

    @property
    def awaits_commit(self) -> bool:
        return "commit" in self._open

    def news(self, redactor: CodeRedactor) -> Iterator[Info]:
        if self.awaits_commit:
            yield from self._read_head()
        if not self.awaits_commit:  # without one, the rest means nothing
            for subject, question in list(self._open.items()):
                if question.is_answered():
                    del self._open[subject]
                    yield from self._read(subject, question.answer(), question.is_whole)
        if time.monotonic() > self._deadline:
            self.give_up()
        if self._has_commit and (changes := self._changes) and changes.is_answered():
            self._changes = None
            yield from self._read_changes(changes, redactor)
        if len(self._warnings) > self._told_warnings:
            self._told_warnings = len(self._warnings)
            yield Info(git_warning=" ".join(self._warnings))

    def _read_head(self) -> Iterator[Info]:
        subjects = [subject for subject in ("commit", "reflog") if subject in self._open]
        if not all(self._open[subject].is_answered() for subject in subjects):
            return
        answers = {subject: self._open.pop(subject).answer() or "" for subject in subjects}
        if not (head := _HEAD.match(answers["commit"])):
            self.end()
            self._warnings.append(f"Git gave no commit for {self._root}: it has none, or git refuses it.")
            return
        commit, branch = now = head["commit"], head["branch"]
        then = since_start.head_at_start(answers.get("reflog", ""), self._root / head["log"], *now)
        if self._script:
            commit, branch = then
        elif then[0] != commit:  # an installed program may serve for days, and load code as it goes
            self._earlier_commit = then[0]
        self._has_commit = True
        yield Info(git_root=str(self._root), git_commit=commit, git_branch=branch)
        if commit != now[0] and self._changes is not None:
            self._warnings.append(
                f"HEAD moved to {now[0][:7]} after the process started. The commit is that of its start, "
                "and the diff leads from there to the files as they were when the run began."
            )
            self._changes.end()
            try:
                self._changes = ChangesQuestion(self._root, commit)
            except OSError as error:
                self._changes = None
                self._warnings.append(f"The diff is unknown, as git cannot be run: {error}.")

    def _read_changes(self, changes: ChangesQuestion, redactor: CodeRedactor) -> Iterator[Info]:
        files = changes.files
        late = since_start.changed_files(self._root, map(path_of, files))
        if late:
            more = [f"{len(late) - _MOST_NAMED:,} more"] if len(late) > _MOST_NAMED else []
            named = wording.joined(late[:_MOST_NAMED] + more, "and")
            at = f" at commit {self._earlier_commit[:7]}" if self._earlier_commit else ""
            self._warnings.insert(
                0,
                "The commit and the diff may not be what ran: "
                f"{named} changed after the process started{at}.",
            )
        if not files and not changes.is_whole:
            self._warnings.append("Git failed to tell of the diff.")
            return
        diff = stored_diff(files, changes.is_whole, redactor, late)
        self._warnings += ["The diff is not whole: what is cut is marked."] if diff.is_cut else []
        yield Info(git_diff=diff.text)

    def _read(self, subject: str, answer: str | None, is_whole: bool) -> Iterator[Info]:
        if answer is None:
            self._warnings.append(f"Git failed to tell of the {subject}.")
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
        """What there is of the diff is still told."""
        changes = self._changes
        missing = [subject for subject in self._open if subject != "reflog"]
        if missing := missing + (["diff"] if changes else []):
            self._warnings.append(f"Git was too slow to tell of the {wording.joined(missing, 'and')}.")
        self.end()
        if changes and changes.files:
            self._changes = changes

    def end(self) -> None:
        while self._open:
            self._open.popitem()[1].end()
        if self._changes is not None:
            self._changes.end()
            self._changes = None
