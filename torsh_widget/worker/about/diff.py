"""Turning git's patch into a text that is bounded and has no secrets."""

from typing import NamedTuple

from .code_secrets import CodeRedactor, is_secret_file

MOST_CHARS = 100_000
_MOST_FILES = 200
_TITLE = "diff --git "
_CODE = (".py", ".pyi", ".rs", ".js", ".ts", ".c", ".cc", ".cpp", ".cu", ".h")


class Diff(NamedTuple):
    text: str
    is_cut: bool


def stored_diff(patch: str, is_whole: bool, redactor: CodeRedactor) -> Diff:
    """Small files stay whole, so that a notebook's outputs cannot crowd out a change to the model."""
    pieces = ("\n" + patch.removesuffix("\n")).split("\n" + _TITLE, _MOST_FILES + 1)
    files = [f"{_TITLE}{piece}\n" for piece in pieces[1:]]
    files, is_whole = files[:_MOST_FILES], is_whole and len(files) <= _MOST_FILES
    room, shares = MOST_CHARS, {}
    for done, place in enumerate(sorted(range(len(files)), key=lambda place: len(files[place]))):
        shares[place] = min(len(files[place]), room // (len(files) - done))
        room -= shares[place]
    parts = [_of_file(file, shares[place], redactor) for place, file in enumerate(files)]
    end = "" if is_whole else "… the diff is cut here, and any further files are left out\n"
    return Diff(
        "".join(part.text for part in parts) + end, not is_whole or any(part.is_cut for part in parts)
    )


def _of_file(patch: str, most_chars: int, redactor: CodeRedactor) -> Diff:
    title, _, rest = patch.partition("\n")
    old, _, new = title.removeprefix(_TITLE).replace('"', "").removeprefix("a/").rpartition(" b/")
    if is_secret_file(old) or is_secret_file(new):
        return Diff(f"{title}\n… the changes to this file are left out, as it may hold secrets\n", False)
    # Half a line could hold half a secret, which nothing would recognise.
    end = rest.rfind("\n", 0, max(most_chars - len(title) - 1, 0)) + 1
    lines = rest[:end].split("\n")[:-1]
    hunks = next((place for place, line in enumerate(lines) if line.startswith("@@")), len(lines))
    marks = [_mark_of(line) for line in lines[hunks:]]
    bare = (line[len(mark) :] for mark, line in zip(marks, lines[hunks:], strict=True))
    safe = map(str.__add__, marks, redactor.lines(bare, is_code=new.endswith(_CODE)))
    cut = [f"… this file's diff is cut: {len(rest) - end:,} more characters"] if end < len(rest) else []
    return Diff("\n".join([title, *lines[:hunks], *safe, *cut]) + "\n", bool(cut))


def _mark_of(line: str) -> str:
    """What git put before the file's own text. A hunk's heading quotes a line too."""
    return line[: line.find("@@", 2) + 2] if line.startswith("@@") else line[:1]
