"""One warning for each kind of trouble, and never an exception."""

import os
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FrameType

from ..errors import TorshWidgetWarning
from ..wording import well_formed

_MOST_WARNINGS = 100
_PACKAGE = str(Path(__file__).parents[1]) + os.sep

Site = tuple[str, int, str]  # the file, number and module of one of the user's lines


class WarnOnce:
    def __init__(self) -> None:
        self.for_run: list[str] = []  # the sender takes these into the journal
        self.after_end: Callable[[str], None] | None = None  # stores every warning, once the sender has ended
        self.reword: Callable[[str], str] = str  # for a script that has other calls than a Publisher's
        self._reported: set[object] = set()

    def warn(self, kind: object, message: str, *, in_run: bool = False, site: Site | None = None) -> None:
        """A kind that is a tuple is one of many, such as one a metric. Those cannot crowd out the others.

        A warning that changes how the numbers are to be read is shown `in_run` too, to whoever opens it.
        A background thread gives the `site` of the call that it works for.
        """
        if kind in self._reported or (isinstance(kind, tuple) and len(self._reported) >= _MOST_WARNINGS):
            return
        self._reported.add(kind)
        message = self.reword(message)
        if self.after_end is not None:
            self.after_end(well_formed(message))
        elif in_run:
            self.for_run.append(well_formed(message))
        try:
            if site is None:
                warnings.warn(f"torsh_widget: {message}", TorshWidgetWarning, stacklevel=_caller()[0])
            else:
                warnings.warn_explicit(f"torsh_widget: {message}", TorshWidgetWarning, *site)
        except Exception:  # warnings can be set to raise
            with suppress(OSError, ValueError):
                print(f"torsh_widget: {message}", file=sys.stderr)

    def silence(self, *kinds: str) -> None:
        self._reported.update(kinds)

    def unexpected(self, doing: str, error: Exception) -> None:
        self.warn(f"{doing} {type(error)}", f"{doing} failed and training goes on: {error!r}")


def users_site() -> Site:
    frame = _caller()[1]
    return frame.f_code.co_filename, frame.f_lineno, str(frame.f_globals.get("__name__"))


def _caller() -> tuple[int, FrameType]:
    """How far up the user's own line is, which is the one worth showing."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        level, frame = level + 1, frame.f_back
    return level, frame
