"""Collecting the uncommitted changes, which takes further questions after a huge file or for a submodule."""

import re
from pathlib import Path

from .diff import MOST_CHARS, path_of, split_patch
from .question import Question

_MOST_FILES = 2000
_MOST_QUESTIONS = 40
# Unlike `git diff` and `--submodule=diff`, this never rewrites the index, nor calls a program to show a file.
_DIFF = "diff-index", "--patch", "--no-ext-diff", "--no-textconv", "--ignore-submodules=untracked"
_DIRTY_SUBMODULE = re.compile(r"^\+Subproject commit \w+-dirty$", re.MULTILINE)
_ONLY_DIRTY = re.compile(r"^-Subproject commit (\w+)\n\+Subproject commit \1-dirty$", re.MULTILINE)


class ChangesQuestion:
    def __init__(self, root: Path, commit: str) -> None:
        self._root, self._commit = root, commit
        self._files: dict[str, str] = {}  # the parts of the patch, by path
        self._folders = [""]  # of the repositories still to ask, each with a slash after it
        self._asked = 0
        self._has_gaps = False
        self._question: Question | None = self._ask()

    @property
    def files(self) -> list[str]:
        return [self._files[path] for path in sorted(self._files)]

    @property
    def is_whole(self) -> bool:
        return not (self._folders or self._has_gaps)

    def is_answered(self) -> bool:
        if self._question is not None and self._question.is_answered():
            question, self._question = self._question, None
            self._take(question.answer(), question.is_whole)
            if self._folders and self._asked < _MOST_QUESTIONS and len(self._files) < _MOST_FILES:
                try:
                    self._question = self._ask()
                except (OSError, ValueError):
                    self._has_gaps = True
        return self._question is None

    def end(self) -> None:
        if self._question is not None:
            self._question.end()
            self._question = None

    def _ask(self) -> Question:
        folder = self._folders[0]
        self._asked += 1
        known = [path.removeprefix(folder) for path in self._files if path.startswith(folder)]
        return Question(
            self._root / folder,
            *_DIFF,
            f"--src-prefix=a/{folder}",
            f"--dst-prefix=b/{folder}",
            "HEAD" if folder else self._commit,
            "--",
            *(f":(exclude,literal){path}" for path in known),
        )

    def _take(self, patch: str | None, is_whole: bool) -> None:
        folder, files = self._folders[0], split_patch(patch or "", _MOST_FILES)
        if not is_whole and files and len(files[-1]) < MOST_CHARS:
            files.pop()  # the answer ends within it, so the next one has it whole
        new = {path: file for file in files if (path := path_of(file)) not in self._files}
        self._files |= new
        self._folders += [f"{path}/" for path, file in new.items() if _DIRTY_SUBMODULE.search(file[:2000])]
        if is_whole or not new:
            self._folders.pop(0)
            self._has_gaps |= patch is None or not is_whole or len(files) == _MOST_FILES
        if files and _ONLY_DIRTY.search(self._files.get(folder[:-1], "")):
            del self._files[folder[:-1]]  # its own files say more
