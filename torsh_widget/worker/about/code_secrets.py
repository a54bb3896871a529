"""Keeping secrets out of recorded code and commands. In doubt it cuts, as a run is shown and shared."""

import os
import re
import time
from collections.abc import Iterable, Iterator

from ... import possessive
from ..values.redaction import is_secret, may_name_secret, without_key, without_secrets
from .secret_places import SecretPlaces

_SHORTEST_FROM_ENVIRONMENT = 8
_LONGEST_TURN = 0.001  # seconds
_SECRET_FILE = re.compile(
    r"(^|/)(\.env[^/]*|\.netrc|\.pypirc|\.npmrc|\.pgpass|\.htpasswd|\.git-credentials|kaggle\.json"
    r"|id_(rsa|dsa|ecdsa|ed25519)|[^/]*\.(env|pem|key|p12|pfx|tfvars)|[^/]*(secret|credential)s?(\.\w+)?)$"
    r"|(^|/)\.?(secrets?|ssh|aws)/",
    re.IGNORECASE,
)
_LITERAL = possessive.pattern(r"""(["'])(?:\\.|(?!\1)[^\\])*+(\1|\\?$)""")
_KEY_BEGINS = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY( BLOCK)?-----")
# A hunk may begin within a key.
_KEY_LINE = possessive.pattern(r"""[\s"']*+[A-Za-z0-9+/]{60,}+=*(\\n)?[\s"',\\]*+""")
_LONG_TEXT = possessive.pattern(r"""(?:[\w\[\] |]*+=)?\s*+[a-z]{0,2}("{3}|'{3})""")
_VALUE_FOLLOWS = re.compile(r"""\s*([\w\[\] |]*=\s*)?(\(|\[|\\|[|>][-+]?|"{3}\\?|'{3}\\?)?\s*""")


def is_secret_file(path: str) -> bool:
    return _SECRET_FILE.search(path) is not None


class CodeRedactor:
    def __init__(self, key: str) -> None:
        self._key = key
        self._known = [
            value
            for name, value in os.environ.copy().items()
            if len(value) >= _SHORTEST_FROM_ENVIRONMENT and may_name_secret(name) and is_secret(name, value)
        ]

    def text(self, text: str) -> str:
        """Without what is a secret by its shape, by its name, or by being in the environment."""
        text = without_key(text, self._key)
        for value in self._known:
            text = text.replace(value, "…")
        return without_secrets(text)

    def lines(self, lines: Iterable[str], *, is_code: bool) -> Iterator[str]:
        """One for each. In code only text in quotes can be a secret, which keeps `token = next(words)`."""
        is_in_key = False
        value_below: int | None = None  # the indent of a secret's name whose value is on the next lines
        in_quotes = ""
        places = SecretPlaces()
        for line in _sharing_the_gil(lines):
            indent = len(line) - len(line.lstrip())
            is_in_key = is_in_key and (len(line.split()) < 3 or "-----END" in line)  # or else it is prose
            if is_in_key or _KEY_LINE.fullmatch(line):
                is_in_key = is_in_key and "-----END" not in line
                yield "…"
            elif begun := _KEY_BEGINS.search(line):
                is_in_key = "-----END" not in line[begun.end() :]
                yield self.text(line[: begun.end()]) + "…"
            elif in_quotes:
                in_quotes = "" if in_quotes in line else in_quotes
                yield "…"
            elif value_below is not None and indent > value_below:
                yield line[:indent] + self.text(_cut(line[indent:], is_code))
            elif (start := places.start_in(line)) is None:
                value_below = None
                yield self.text(line)
            else:
                rest = line[start:]
                value_below = indent if _VALUE_FOLLOWS.fullmatch(rest[:100]) else None
                opened = _LONG_TEXT.match(rest)
                in_quotes = opened[1] if opened and rest.count(opened[1]) == 1 else ""
                is_in_text = "#" in line[:start] or any(line[:start].count(mark) % 2 for mark in "\"'")
                yield self.text(line[:start]) + self.text(_cut(rest, is_code and not is_in_text))


def _sharing_the_gil(lines: Iterable[str]) -> Iterator[str]:
    """Python would make the training thread wait 5 ms for it, each time that it asks."""
    since = time.perf_counter()
    for line in lines:
        yield line
        if time.perf_counter() - since > _LONGEST_TURN:
            time.sleep(0)
            since = time.perf_counter()


def _cut(rest: str, is_code: bool) -> str:
    if not is_code:
        return rest if not rest.strip() else rest[: len(rest) - len(rest.lstrip())] + "…"
    return _LITERAL.sub(r"\1…\1", rest)
