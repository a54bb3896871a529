"""Storing the tags and the note that were typed in the page."""

from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from ..errors import TorshWidgetError
from ..run.run import Run, state_of

_MOST_ANSWERS = 200  # a busy kernel leaves requests waiting, and then answers them all at once


class _Request(msgspec.Struct):
    key: str
    add: list[str] = []
    remove: list[str] = []
    note: str | None = None


class Relabelling:
    def __init__(self) -> None:
        self.answers: dict[str, str] = {}  # by request: why it failed, or nothing

    def store(self, id: str, message: Mapping[str, Any], run_of: Callable[[str], Run | None]) -> None:
        problem = ""
        try:
            request = msgspec.convert(message, _Request)
            if (run := run_of(request.key)) is None:
                raise TorshWidgetError("This Monitor no longer has that run open.")
            state_of(run).relabel(add=request.add, remove=request.remove, note=request.note)
        except (TorshWidgetError, msgspec.ValidationError, UnicodeError) as error:
            problem = str(error)
        self.answers = dict([*self.answers.items(), (id, problem)][-_MOST_ANSWERS:])
