"""Finding where a secret begins in a line of code or settings, by its name there or in the lines above."""

import re

from ... import possessive
from ..values.redaction import is_secret_path, may_name_secret

# As in `name = x`, `name: x`, `"name": x`, `environ["name"] = x`, `get("name", x)` and `ENV NAME x`.
_NAMED = possessive.pattern(
    r"""(?<![\w.-])(?P<name>[\w.-]{1,100}+)(?:\\?["']\]?\s*+[=:,]|\s*+[?:]?[=:]|(?<=[A-Z]) (?=\S))(?!=)"""
)
_LOGIN = re.compile(r"(?i)(\blogin(\(| )|\bbearer |(basic|digest)auth\()")
_OPENS_GROUP = possessive.pattern(r"\s*+(\{|[\w.]++\(|$)")
_HEADING = possessive.pattern(r"""[\s-]*+["']?(?P<name>[\w.-]++)["']?\s*+[:=]\s*+(\{|[\w.]++\()?\s*+(#.*)?""")
_SECTION = possessive.pattern(r"\[(?P<name>[\w.-]++)\]\s*+")
# These name a secret whose value is still to come.
_ENTRY = possessive.pattern(r"""(?i)\b(name|key)["']?\s*+[:=]\s*+["']?(?P<name>[\w.-]++)""")
_ARGUMENT = possessive.pattern(r"""(^\s*+|\()["'](?P<name>[\w.-]++)["'],|["'](?P<option>--[\w.-]++)["'],""")
_LAST_WORD = possessive.pattern(
    r"""(?<!\S)(- ["']?(?=-))?(?P<name>[\w.-]++)(=?\s*+\\|(?(1)["']?|(?!)))\s*+$"""
)
_VALUE = possessive.pattern(r"""(?i)\b(default|value)["']?\s*+[:=]""")
_POSITIONAL = possessive.pattern(r"""\s*+(?=["'][^-])""")
_WORD = possessive.pattern(r"""\s*+(- )?+(?!["']?-)(?=\S)""")
_LINES_OF_ENTRY, _LINES_OF_CALL = 1, 12


class SecretPlaces:
    """Reads the lines of one file in their order."""

    def __init__(self) -> None:
        self._headings: list[tuple[int, str]] = []  # the indents and names of the groups that are open
        self._next_line: re.Pattern[str] | None = None  # what precedes a secret on the next line
        self._lines_to_value = 0  # for how many more lines a `default` or a `value` is a secret

    def start_in(self, line: str) -> int | None:
        if not (bare := line.lstrip()) or bare.startswith("#"):
            return self._named_here(line)
        indent = len(line) - len(bare)
        while self._headings and self._headings[-1][0] >= indent:
            self._headings.pop()
        starts = [self._named_above(line), self._named_here(line), self._note_names(line)]
        if section := _SECTION.fullmatch(line):
            self._headings = [(-1, section["name"])]
        elif heading := _HEADING.fullmatch(line):
            self._headings.append((indent, heading["name"]))
        return min((start for start in starts if start is not None), default=None)

    def _named_above(self, line: str) -> int | None:
        found = self._next_line and self._next_line.match(line)
        self._next_line = None
        if self._lines_to_value:
            has_ended = line.lstrip().startswith((")", "]", "}")) or line.rstrip().endswith(")")
            self._lines_to_value = 0 if has_ended else self._lines_to_value - 1
            found = found or _VALUE.search(line)
        return found.end() if found else None

    def _named_here(self, line: str) -> int | None:
        if not may_name_secret(line) and "login" not in line:
            return None
        within = [name for _, name in self._headings]
        for named in _NAMED.finditer(line):
            rest = line[named.end() : named.end() + 200]
            if is_secret_path(named["name"], rest.strip(" \t\"',"), within):
                return named.end()
            if _OPENS_GROUP.match(rest):
                within = [*within[-8:], named["name"]]
        return login.end() if (login := _LOGIN.search(line)) else None

    def _note_names(self, line: str) -> int | None:
        """Gives the start of the value, if it is on this line after all."""
        if not may_name_secret(line):
            return None
        if (last := _LAST_WORD.search(line)) and is_secret_path(last["name"], None):
            self._next_line = _WORD
        elif line.rstrip().endswith(",") and line.count("(") >= line.count(")") and _has_argument(line):
            if not line.rstrip().endswith("),"):
                self._next_line, self._lines_to_value = _POSITIONAL, _LINES_OF_CALL
        elif (entry := _ENTRY.search(line)) and is_secret_path(entry["name"], None):
            if value := _VALUE.search(line):
                return value.end()
            self._lines_to_value = _LINES_OF_ENTRY
        return None


def _has_argument(line: str) -> bool:
    return any(is_secret_path(found["name"] or found["option"], None) for found in _ARGUMENT.finditer(line))
