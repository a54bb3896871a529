"""The traceback that console output ends in."""

import re

from .console_lines import without_colours

_START = "Traceback (most recent call last)"
_HARMLESS = "Exception ignored", "--- Logging error"  # Python prints these and goes on
_ERROR = re.compile(r"(?:^|\s)([\w.]*(?:Error|Exception|Interrupt|Exit)(?::.*)?)$")
_LONGEST = 300


class LastTraceback:
    """Keeps the first one since the last metrics, as a launcher's own traceback follows the job's."""

    def __init__(self) -> None:
        self._line: int | None = None
        self._error = self._previous = ""

    def clear(self) -> None:
        self._line, self._error, self._previous = None, "", ""

    def read(self, number: int, text: str) -> None:
        if self._line is None:
            if _START in text and not any(words in self._previous for words in _HARMLESS):
                self._line = number
            self._previous = text
        elif not self._error:
            head = without_colours(text[:_LONGEST])
            if (found := _ERROR.search(head)) and "    " not in head[: found.start(1)]:
                self._error = found[1].rstrip(".:")

    def sentence(self) -> str:
        if self._line is None:
            return ""
        error = f": {self._error}" if self._error else ""
        return f"The log has a traceback at line {self._line:,} and no metrics after it{error}."
