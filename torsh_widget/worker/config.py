"""A job's settings as plain data that is safe to store and to show."""

import dataclasses
import re
from argparse import Namespace
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from .values import as_text

_DEEPEST = 16
_WORD_BOUNDARY = re.compile(r"[\W_]+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_SERVICES = (
    "api|access|auth|hf|huggingface|hub|github|gitlab|wandb|comet|neptune|mlflow|openai|anthropic|slack"
)
# Matched against a name's words, in lower case with spaces between.
_SECRET_NAME = re.compile(
    r"(pass(word|wd|phrase)|\bsecret|\bcredential|\bauthorization|\bwebhook( url)?"
    rf"|\b({_SERVICES}) ?(key|token)|\b(secret|private|account|encryption|signing|widget) ?key"
    r"|\b(refresh|bearer|session|oauth|bot|sas|tracking) ?token)s?( \d+)?$|^token$"
)
# Any other name that ends in "token" may be a tokenizer's, so its value decides.
_CREDENTIAL = re.compile(r"[\w.+/=:-]{16,}")
_URL_PASSWORD = re.compile(r"(://[^\s/:@]*+:)[^\s/@]++@")
_ASSIGNMENT = re.compile(r"""(?<![\w.-])([\w.-]++)(=|['"]: )(?=('[^']*+'|"[^"]*+"|[^\s,;&()=]++))""")


def plain_config(config: object) -> dict[str, Any]:
    """A copy of a dict, namespace or dataclass, without the settings whose names look like secrets."""
    plain = {} if config is None else _plain(config, ())
    if not isinstance(plain, dict):
        raise TypeError(f"config must be a dict, a namespace or a dataclass, not {type(config).__name__}")
    return plain


def _plain(value: Any, within: tuple[int, ...]) -> Any:
    if value is None or type(value) in (bool, float) or (type(value) is int and abs(value) < 1 << 63):
        return value
    if len(within) > _DEEPEST or id(value) in within:
        return "…"
    within = (*within, id(value))
    if isinstance(value, Namespace | SimpleNamespace):
        value = vars(value)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {member.name: getattr(value, member.name, None) for member in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        named = ((as_text(key), item) for key, item in value.items())
        return {name: _plain(item, within) for name, item in named if not _is_secret(name, item)}
    if isinstance(value, Sequence | Set) and not isinstance(value, str | bytes | range):
        return [_plain(item, within) for item in value]
    with suppress(AttributeError, TypeError, RuntimeError):
        return _plain(value.tolist(), within)
    return _without_secrets(as_text(value))


def _is_secret(name: str, value: object) -> bool:
    words = _WORD_BOUNDARY.sub(" ", name).strip().lower()
    if words.endswith(" token") and isinstance(value, str) and _CREDENTIAL.fullmatch(value):
        return True
    return _SECRET_NAME.search(words) is not None


def _without_secrets(text: str) -> str:
    """Text can hold settings too: a URL, a command line, or an object's repr."""
    kept, position = [], 0
    for match in _ASSIGNMENT.finditer(text):
        if match.start() >= position and _is_secret(match[1], match[3].strip("'\"")):
            kept.append(text[position : match.end()] + "…")
            position = match.end(3)
    return _URL_PASSWORD.sub(r"\1…@", "".join(kept) + text[position:])
