"""Turning git's patch into a text that is bounded and has no secrets."""

import codecs
from collections.abc import Collection, Sequence
from typing import NamedTuple

from .code_secrets import CodeRedactor, is_secret_file

MOST_CHARS = 100_000
_MOST_FILES = 200
_TITLE = "diff --git "
_CODE = (".py", ".pyi", ".rs", ".js", ".ts", ".c", ".cc", ".cpp", ".cu", ".h")
SETTINGS = (".yaml", ".yml", ".toml", ".gin", ".cfg", ".ini", ".jsonnet")
# The Details tab knows these lines too.
_FILES_LEFT_OUT = "… the diff is cut here, and any further files are left out\n"
_CHANGED_LATE = "… this file changed after the process started, so what ran may differ\n"


class Diff(NamedTuple):
    text: str
    is_cut: bool


def split_patch(patch: str, most_files: int) -> list[str]:
    """Each file's part, of which no more is kept than could be stored."""
    pieces = ("\n" + patch.removesuffix("\n")).split("\n" + _TITLE, most_files + 1)
    return [f"{_TITLE}{piece[:MOST_CHARS]}\n" for piece in pieces[1 : most_files + 1]]


def path_of(file: str) -> str:
    """Git looks for no renames here, so a title has one path twice."""
    both = file[len(_TITLE) : file.index("\n")]
    path = both[len(both) // 2 + 1 :]
    if path.startswith('"'):
        path = codecs.escape_decode(path[1:-1].encode())[0].decode(errors="backslashreplace")
    return path.removeprefix("b/")


def stored_diff(
    files: Sequence[str], is_whole: bool, redactor: CodeRedactor, changed_late: Collection[str] = ()
) -> Diff:
    """Small files stay whole, so that a notebook's outputs cannot crowd out a change to the model."""
    if len(files) > _MOST_FILES:
        kept = sorted(files, key=lambda file: (not path_of(file).endswith(_CODE + SETTINGS), len(file)))
        files, is_whole = sorted(kept[:_MOST_FILES], key=path_of), False
    room, shares = MOST_CHARS, {}
    for done, place in enumerate(sorted(range(len(files)), key=lambda place: len(files[place]))):
        shares[place] = min(len(files[place]), room // (len(files) - done))
        room -= shares[place]
    parts = [_of_file(file, shares[place], redactor) for place, file in enumerate(files)]
    paths = list(map(path_of, files))
    texts = [
        part.text + (_CHANGED_LATE if path in changed_late else "")
        for path, part in zip(paths, parts, strict=True)
    ]
    # An edit may have been undone since, and then git has nothing to show.
    unseen = [path for path in changed_late if path not in paths and path.isprintable()][:_MOST_FILES]
    texts += [f"{_TITLE}a/{path} b/{path}\n{_CHANGED_LATE}" for path in unseen]
    end = "" if is_whole else _FILES_LEFT_OUT
    return Diff("".join(texts) + end, not is_whole or any(part.is_cut for part in parts))


def _of_file(patch: str, most_chars: int, redactor: CodeRedactor) -> Diff:
    title, _, rest = patch.partition("\n")
    if is_secret_file(path := path_of(patch)):
        return Diff(f"{title}\n… the changes to this file are left out, as it may hold secrets\n", False)
    # Half a line could hold half a secret, which nothing would recognise.
    end = rest.rfind("\n", 0, max(most_chars - len(title) - 1, 0)) + 1
    lines = rest[:end].split("\n")[:-1]
    hunks = next((place for place, line in enumerate(lines) if line.startswith("@@")), len(lines))
    safe = _redacted(lines[hunks:], redactor, is_code=path.endswith(_CODE))
    cut = ["… this file's diff is cut here"] if end < len(rest) else []
    return Diff("\n".join([title, *lines[:hunks], *safe, *cut]) + "\n", bool(cut))


def _redacted(lines: list[str], redactor: CodeRedactor, *, is_code: bool) -> list[str]:
    """The old and the new text are read apart, since a name's next line is another in each."""
    marks, safe = list(map(_mark_of, lines)), lines[:]
    for other_side in "+-":
        places = [place for place, mark in enumerate(marks) if mark not in (other_side, "\\")]
        bare = (lines[place][len(marks[place]) :] for place in places)
        for place, text in zip(places, redactor.lines(bare, is_code=is_code), strict=True):
            if safe[place] == lines[place]:
                safe[place] = marks[place] + text
    return safe


def _mark_of(line: str) -> str:
    """What git put before the file's own text. A hunk's heading quotes a line too."""
    return line[: line.find("@@", 2) + 2] if line.startswith("@@") else line[:1]
