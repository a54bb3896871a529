"""Where in the user's own code a thread stands."""

import os
import re
import signal
import sys
import sysconfig
from functools import lru_cache
from pathlib import Path
from traceback import walk_tb
from typing import Any

from ..values.flatten import as_text
from .frames import calls_of

_MOST_FRAMES = 16
_LONGEST_LINE = 300
_LIBRARY_FOLDERS = frozenset({"site-packages", "dist-packages"})
_LIBRARY_ROOTS = (str(Path(__file__).parents[2]) + os.sep, sysconfig.get_path("stdlib") + os.sep, "<frozen ")
_TRACEBACK_PATH = re.compile(r'(?<=  File ").+(?=", line \d+)')


def user_stack(thread_id: int) -> list[str]:
    """Lines of "path:line in function", innermost last."""
    frames = [(c.co_filename, line or c.co_firstlineno, c.co_name) for c, line in calls_of(thread_id)]
    own = [call for call in frames if not is_library(call[0])]
    lines = [f"{place(path)}:{line} in {function}" for path, line, function in own[:_MOST_FRAMES]]
    return [as_text(line[-_LONGEST_LINE:]) for line in reversed(lines)]


def signal_behind(error: BaseException) -> int | None:
    """The request to stop whose handler raised an exception, as one that calls `sys.exit` does."""
    codes = {frame.f_code for frame, _ in walk_tb(error.__traceback__)}
    for number in (signal.SIGTERM, signal.SIGINT):
        if getattr(signal.getsignal(number), "__code__", None) in codes:
            return int(number)
    return None


def with_cell_names(traceback: str) -> str:
    return _TRACEBACK_PATH.sub(lambda path: place(path[0]), traceback)


def current_shell() -> Any:
    """IPython's, if this process has one. A worker never imports it."""
    get_ipython = getattr(sys.modules.get("IPython"), "get_ipython", None)
    return get_ipython and get_ipython()


def place(path: str) -> str:
    """A kernel gives each cell a temporary file's name. People know it by its prompt, "Cell In[3]"."""
    name_of = getattr(getattr(current_shell(), "compile", None), "format_code_name", None)
    return " ".join(name_of(path) or [path]) if name_of else path


@lru_cache(maxsize=1024)
def is_library(path: str) -> bool:
    return path.startswith(_LIBRARY_ROOTS) or not _LIBRARY_FOLDERS.isdisjoint(Path(path).parts)
