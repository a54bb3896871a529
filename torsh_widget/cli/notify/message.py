"""The words of a notification."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ... import wording
from ...analysis.finding import STOPS, Finding
from ...run.condition import ERROR_IN_LOG
from ...run.notices import kind_in_words
from .outcomes import Ending, Outcome
from .repeats import is_repeat, worst_first

_MOST_FINDINGS = 10
_LONGEST_LINE, _LONGEST_NAME = 600, 200
_PLAIN_NAME = re.compile(r"[\w ./=+,-]{1,80}")
_MENTION = re.compile(r"(?<!\w)@(?=\w)|<(?=[!@#])")
_LEVELS = {"info": "info", "warning": "warning", "error": "failure"}
_VERBS = {
    "lost": "was lost",
    "out of contact": "is out of contact",
    "interrupted": "was interrupted",
    "pruned": "was pruned",
    "done": "is done",
    "log ended": "stopped writing its log",
    ERROR_IN_LOG: "has an error in its log",
}


class Message(NamedTuple):
    title: str
    body: str
    level: str  # one of Apprise's types


def of_findings(outcome: Outcome, findings: Sequence[Finding]) -> Message:
    """`findings` has the worst first."""
    kinds = wording.joined(list(dict.fromkeys(map(_kind, findings))), "and")
    return _message(outcome, f": {kinds}", _sentences(findings), _LEVELS[findings[0].severity])


def of_going_on(outcome: Outcome) -> Message:
    return _message(
        outcome, " goes on", [f"It is at work again, and has reached step {outcome.step:,}."], "info"
    )


def of_ending(outcome: Outcome, ending: Ending) -> Message:
    """It stands by itself, whatever was sent before."""
    findings = worst_first(outcome.findings)
    told = _sentences(findings)
    told += [line for line in ending.lines if not any(line in one for one in told)]
    has_hung = ending.status != "finished" and any(_kind(one) == "hang" and one.active for one in findings)
    what = f"{' hung and' if has_hung else ''} {_VERBS.get(ending.word, ending.word)}"
    return _message(outcome, what, told, _level(findings, ending))


def _level(findings: Sequence[Finding], ending: Ending) -> str:
    if ending.status != "finished" or ending.word == ERROR_IN_LOG:
        return "failure"
    # As on the screen, a standstill that the job got over is no alarm.
    severity = next((one.severity for one in findings if one.active or one.kind not in STOPS), "info")
    return "success" if severity == "info" and ending.word in ("finished", "done") else _LEVELS[severity]


def _kind(finding: Finding) -> str:
    """The rule gives less than an error where the job may well go on, or has."""
    is_doubtful = finding.kind == "hang" and finding.severity != "error"
    return "standstill" if is_doubtful else kind_in_words(finding)


def _sentences(findings: Sequence[Finding]) -> list[str]:
    """The worst of each trouble, and how many are left out."""
    main: list[Finding] = []
    for finding in findings:
        if len(main) < _MOST_FINDINGS and not any(is_repeat(finding, one) for one in main):
            main.append(finding)
    rest = len(findings) - len(main)
    more = [f"And {wording.count(rest, 'more finding')}."] if rest else []
    return [*(finding.message for finding in main), *more]


def _message(outcome: Outcome, what: str, told: Sequence[str], level: str) -> Message:
    attempt = f" (attempt {outcome.number})" if outcome.number else ""
    lines = [f"{outcome.name[:_LONGEST_NAME]}{attempt}{what}", *told]
    # Apprise escapes a body for each service, but passes most titles on as they are.
    name = outcome.name if _PLAIN_NAME.fullmatch(outcome.name) else "A run"
    return Message(f"{name}{attempt}{what}", "\n".join(map(_as_text, lines)), level)


def _as_text(line: str) -> str:
    """A space of no width keeps `@everyone` in an error from calling a whole chat."""
    line = wording.printable(line)
    short = line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}…"
    return _MENTION.sub("\\g<0>\u200b", short)
