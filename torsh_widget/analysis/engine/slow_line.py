"""The line of the user's code that accounts for a finding's extra time."""

from collections.abc import Collection
from typing import NamedTuple

from ...history.store import History
from .episodes import Evidence


class SlowLine(NamedTuple):
    where: str | None = None
    advice: str | None = None  # a next step that names the line


def against_peers(
    history: History, ranks: Collection[int], evidence: Evidence, phase: str | None
) -> SlowLine:
    return SlowLine()


def against_past(history: History, evidence: Evidence, phase: str | None) -> SlowLine:
    return SlowLine()


def of_loading(history: History, evidence: Evidence) -> SlowLine:
    return SlowLine()
