"""The words of a notification."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ... import wording
from ...analysis.finding import Finding
from .outcomes import Ending, Outcome

_MOST_FINDINGS = 10
_LONGEST_LINE, _LONGEST_NAME = 600, 200
_PLAIN_NAME = re.compile(r"[\w ./=+,-]{1,80}")
_MENTION = re.compile(r"(?<!\w)@(?=\w)|<(?=[!@#])")
_VERBS = {
    "lost": "was lost",
    "out of contact": "is out of contact",
    "interrupted": "was interrupted",
    "pruned": "was pruned",
    "done": "is done",
    "log ended": "stopped writing its log",
}


class Message(NamedTuple):
    title: str
    body: str
    level: str  # one of Apprise's types


def message(outcome: Outcome, findings: Sequence[Finding], ending: Ending | None) -> Message:
    gravest = sorted(findings, key=lambda finding: ("error", "warning", "info").index(finding.severity))
    kinds = wording.joined(list(dict.fromkeys(one.kind.replace("_", " ") for one in gravest)) or [""], "and")
    what = f": {kinds}" if ending is None else f" {_VERBS.get(ending.word, ending.word)}"
    attempt = f" (attempt {outcome.number})" if outcome.number else ""
    told = [finding.message for finding in gravest[:_MOST_FINDINGS]]
    if len(gravest) > len(told):
        told.append(f"And {wording.count(len(gravest) - len(told), 'more finding')}.")
    details = [line for line in (ending.lines if ending else ()) if not any(line in one for one in told)]
    lines = [f"{outcome.name[:_LONGEST_NAME]}{attempt}{what}", *told, *details]
    # Apprise escapes a body for each service, but passes most titles on as they are.
    name = outcome.name if _PLAIN_NAME.fullmatch(outcome.name) else "A run"
    return Message(f"{name}{attempt}{what}", "\n".join(map(_as_text, lines)), _level(gravest, ending))


def _level(gravest: Sequence[Finding], ending: Ending | None) -> str:
    severity = gravest[0].severity if gravest else "info"
    if severity == "error" or (ending and ending.status != "finished"):
        return "failure"
    return "success" if severity == "info" and ending and ending.word in ("finished", "done") else severity


def _as_text(line: str) -> str:
    """A space of no width keeps `@everyone` in an error from calling a whole chat."""
    line = wording.printable(line)
    short = line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}…"
    return _MENTION.sub("\\g<0>\u200b", short)
