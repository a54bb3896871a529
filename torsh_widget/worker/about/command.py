"""The command that started the job, and the script or notebook that it runs."""

import os
import re
import shlex
import sys
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import psutil

from ..health.stacks import current_shell, is_library
from ..values.redaction import is_secret_argument, is_secret_path
from .code_secrets import CodeRedactor

_LONGEST_COMMAND = 10_000
_CHILD_OF_PYTHON = "from multiprocessing.spawn import", "from multiprocessing.forkserver import"
_SET_BY_LAUNCHERS = "LOCAL_RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK"
_LAUNCHER = re.compile(
    r"torchrun|accelerate|deepspeed|mpirun|mpiexec(\.\w+)?|torch\.distributed\.(run|launch)"
    r"|accelerate\.commands\.\w+|deepspeed\.launcher\.runner"
)


def script_path() -> Path | None:
    """None in a notebook, for `python -c`, and for an installed program, which is not the user's code."""
    file = getattr(sys.modules.get("__main__"), "__file__", None)
    if not isinstance(file, str) or file.startswith("<") or is_library(file):
        return None
    path = Path(os.path.realpath(file))
    return None if path.parent == Path(os.path.realpath(Path(sys.executable).parent)) else path


def starting_folder() -> Path | None:
    """Where the command was given, as far as that can be told after an `os.chdir`."""
    file = getattr(sys.modules.get("__main__"), "__file__", None)
    typed = _target(sys.orig_argv)
    # Python made the script's path absolute by putting that folder before it.
    if isinstance(file, str) and typed and os.path.isabs(file) and file.endswith(os.sep + typed):
        return Path(file.removesuffix(typed))
    with suppress(OSError):  # it may have been deleted
        here, of_shell = os.getcwd(), os.path.realpath(os.environ.get("PWD", "."))
        is_module = typed is not None and ("-m", typed) in pairwise(sys.orig_argv) and script_path()
        # For a module, Python put that folder on its path.
        return Path(of_shell if is_module and of_shell in sys.path and here not in sys.path else here)
    return None


def notebook_path() -> Path | None:
    if (shell := current_shell()) is None or not hasattr(shell, "kernel"):
        return None
    told = shell.user_ns.get("__vsc_ipynb_file__") or shell.user_ns.get("__session__")
    path = Path(str(told))
    return path if path.suffix == ".ipynb" and path.is_absolute() and os.path.isfile(path) else None


def command_line(notebook: Path | None, redactor: CodeRedactor) -> str:
    words = _words() if notebook is None else ["jupyter", "execute", str(notebook)]
    kept: list[str] = []
    length = 0
    for before, word in pairwise(["", *words]):
        if (length := length + len(word) + 1) > _LONGEST_COMMAND:
            return f"{shlex.join(kept)} … (cut at {_LONGEST_COMMAND:,} characters)"
        kept.append(_without_secret(before, word, redactor))
    return shlex.join(kept)


def _without_secret(before: str, word: str, redactor: CodeRedactor) -> str:
    name, sign, value = word.partition("=")
    if is_secret_argument(before, word):
        return "…"
    if sign and value and name.split() == [name] and is_secret_path(name, value):
        return f"{name}=…"
    if before == "-c":
        return "\n".join(redactor.lines(word.split("\n"), is_code=True))
    return redactor.text(word)


def _words() -> list[str]:
    """Those that the user typed: a launcher's, and not those that it made up for this process."""
    words = sys.orig_argv or [sys.executable, *sys.argv]
    if not (_is_spawned(words) or any(name in os.environ for name in _SET_BY_LAUNCHERS)):
        return words
    with suppress(psutil.Error, OSError):
        for parent in psutil.Process().parents():
            theirs = parent.cmdline()
            if _is_spawned(words):
                words = theirs or words
            elif (launch := _as_launch(theirs)) and _target(words) in launch:
                words = launch
    return words


def _is_spawned(words: list[str]) -> bool:
    return any(word.startswith(_CHILD_OF_PYTHON) for word in words)


def _as_launch(words: list[str]) -> list[str] | None:
    """The command, if it is a launcher's. One that is a script is shown without its interpreter."""
    if len(words) > 2 and words[1] == "-m":
        return words if _LAUNCHER.fullmatch(words[2]) else None
    for place, word in enumerate(words[:2]):
        if _LAUNCHER.fullmatch(name := Path(word).name):
            return [name, *words[place + 1 :]]
    return None


def _target(words: list[str]) -> str | None:
    """The script or module. A launcher that does not name it may have started a shell, or another job."""
    scripts = (word for word in words[1:] if word.endswith(".py"))
    return next(scripts, None) or next((word for word in words[1:] if not word.startswith("-")), None)
