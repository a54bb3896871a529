"""Keeping secrets out of the settings and errors that are stored, and then shown and shared."""

import re
from collections.abc import Sequence
from typing import Any

from ... import possessive

_SHORTEST_HIDDEN = 6  # hiding a shorter key would mangle ordinary text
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
_SERVICE = re.compile(rf"\b({_SERVICES}|login)\b")
_BARE_NAME = re.compile(r"[A-Za-z][\w.-]*")
_NAME_OF_VARIABLE = re.compile(r"[A-Z]+(_[A-Z\d]+)+")
_TOKEN = possessive.pattern(
    r"\b(hf_[A-Za-z\d]{30,}|sk-(proj|ant|svcacct|admin|or)-[\w-]{20,}|sk-[A-Za-z\d]{20}[\w-]*"
    r"|gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}|wandb_v1_\w{30,}|(gsk|r8)_[A-Za-z\d]{30,}"
    r"|pypi-AgE[\w-]{30,}|xox[abprs]-[\w-]{10,}|A[KS]IA[A-Z0-9]{16}|AIza[\w-]{35}"
    r"|(?<![\w-])eyJ[\w-]{10,}+\.[\w-]{10,}+\.[\w-]+)"
    r"|(?<=hooks\.slack\.com/services/)\S+|(?<=Bearer )[\w.+/=-]{16,}"
    r"|(?<=PRIVATE KEY-----)(?:\s|\\n)*+[A-Za-z\d+/]{16}[^-]*+"
)
# OmegaConf's, as in `${oc.env:NAME,default}`.
_DEFAULT_OF_VARIABLE = possessive.pattern(
    r"(?P<before>\$\{(?:oc\.)?env:\s*+(?P<name>\w++)\s*+,)(?!null\})[^}]++"
)
_HINT = re.compile(r"pass|secret|credential|auth|webhook|key|token|bearer|://", re.IGNORECASE)
_URL_PASSWORD = possessive.pattern(r"(://[^\s/:@]*+:)[^\s/@]++@")
_URL_TOKEN = possessive.pattern(
    r"(https?://)[^\s/:@]{16,}+(?=(:…)?@)"
)  # in the user's place, as git takes one
_ASSIGNMENT = possessive.pattern(
    r"""(?<![\w.-])(?P<name>[\w.-]++)(?P<sign>=|['"]: | +)(?=(?P<value>'[^']*+'|"[^"]*+"|[^\s,;&()=]++))"""
)


def may_name_secret(text: str) -> bool:
    """A quick test, which most text fails."""
    return _HINT.search(text) is not None


def _words_of(name: str) -> str:
    return _WORD_BOUNDARY.sub(" ", name).strip().lower()


def is_secret(name: str, value: object, within: Sequence[str] = ()) -> bool:
    """`within` names the settings that hold it, the outermost first. They tell what a plain `key` opens."""
    words = _words_of(name)
    is_long = isinstance(value, str) and _CREDENTIAL.fullmatch(value) is not None
    if words.endswith(" token") and is_long:
        return True
    if words.rpartition(" ")[2] == "auth":  # a user and a password, and not a switch or a method
        return isinstance(value, list | tuple) or (isinstance(value, str) and bool({*"([:"} & {*value}))
    if words in ("key", "keys") and within:
        if is_long and _has_digit(str(value)) and _SERVICE.search(_words_of(" ".join(within))):
            return True
        words = f"{_words_of(within[-1])} {words}"
    return _SECRET_NAME.search(words) is not None


def is_secret_path(name: str, value: object, within: Sequence[str] = ()) -> bool:
    """For a name that may lead into nested settings, such as `logger.token`."""
    *outer, last = name.split(".")
    return is_secret(name, value) or is_secret(last, value, [*within, *outer])


def is_secret_argument(before: object, word: object) -> bool:
    """Whether a word of a command line is a secret, going by the word before it."""
    if not (isinstance(before, str) and isinstance(word, str)) or "=" in before or word.startswith("-"):
        return False
    if not may_name_secret(before):
        return False
    return (before.startswith("-") or _is_override(before, word)) and is_secret_path(before, word)


def _is_override(name: str, word: str) -> bool:
    """As in `--opts WANDB.API_KEY x`. Prose and lists of names have a word after such a name too."""
    if not _BARE_NAME.fullmatch(name) or name.isalpha() or _NAME_OF_VARIABLE.fullmatch(word):
        return False
    return (name.isupper() and "." in name) or (len(word) >= _SHORTEST_HIDDEN and _has_digit(word))


def _has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


def without_secrets(text: str) -> str:
    """Text can hold settings too: a URL, a command line, an object's repr or a line of code."""
    text = _TOKEN.sub("…", text)
    if not may_name_secret(text):
        return text
    text = _DEFAULT_OF_VARIABLE.sub(
        lambda found: f"{found['before']}…" if is_secret(found["name"], None) else found[0], text
    )
    kept, position = [], 0
    for match in _ASSIGNMENT.finditer(text):
        judge = is_secret_argument if match["sign"].isspace() else is_secret
        if match.start() >= position and judge(match["name"], match["value"].strip("'\"")):
            kept.append(text[position : match.end()] + "…")
            position = match.end("value")
    return _URL_TOKEN.sub(r"\1…", _URL_PASSWORD.sub(r"\1…@", "".join(kept) + text[position:]))


def without_named_secret(entry: dict[str, Any]) -> dict[str, Any]:
    """For an entry such as `{"name": "HF_TOKEN", "value": x}`, as in a container's environment."""
    name = entry.get("name", entry.get("key"))
    if "value" in entry and isinstance(name, str) and is_secret(name, entry["value"]):
        return entry | {"value": "…"}
    return entry


def without_key(value: Any, key: str) -> Any:
    """A copy of text or plain data in which the run's own secret is blanked out, under whatever name."""
    if isinstance(value, str):
        return value.replace(key, "<secret>") if len(key) >= _SHORTEST_HIDDEN else value
    if isinstance(value, dict):
        return {without_key(name, key): without_key(item, key) for name, item in value.items()}
    return [without_key(item, key) for item in value] if isinstance(value, list) else value
