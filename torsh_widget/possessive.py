"""Regular expressions with possessive repeats, such as `a++`, which keep long lines from taking long."""

import re
import sys

__all__: list[str] = []


def pattern(text: str) -> re.Pattern[str]:
    if sys.version_info >= (3, 11):
        return re.compile(text)
    import regex  # Python's own `re` has no such repeats yet

    compiled: re.Pattern[str] = regex.compile(text)
    return compiled
