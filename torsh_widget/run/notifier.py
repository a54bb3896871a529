"""Telling users' callbacks of findings, once each."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable

from ..analysis.finding import SEVERITIES, Finding, is_same_problem

# A finding is passed on once two checks have found it, so that a crash's cause has had time to arrive.
_CHECK_INTERVAL = 1.0
# A verdict on a curve can be withdrawn, or give way to another, and then come back.
_MAY_RETURN = "loss_spike", "divergence", "not_learning", "overfitting", "learning_rate"
_MOST_WITHDRAWN = 100

_log = logging.getLogger("torsh_widget")


class Notifier:
    """Calls users' callbacks with new findings. They run under no lock, so they can ask the run anything."""

    def __init__(self) -> None:
        self.failure: str | None = None
        self.listeners: list[tuple[Callable[[Finding], object], list[Finding]]] = []  # and what each was told
        self._checked_at = -math.inf
        self._last_found: list[Finding] = []
        self._withdrawn: dict[int, list[Finding]] = {}  # by a listener's place
        self._attempts = 0

    def add(self, callback: Callable[[Finding], object], findings: list[Finding]) -> None:
        self._call(callback, findings)
        self.listeners.append((callback, findings))

    def check(self, findings: Callable[[], list[Finding]], *, has_ended: bool, attempts: int = 0) -> None:
        if not has_ended and time.monotonic() < self._checked_at + _CHECK_INTERVAL:
            return
        found = findings()
        unconfirmed = [] if has_ended else _news(found, self._last_found)
        self._last_found, self._checked_at = found, time.monotonic()
        if attempts != self._attempts:  # the same trouble after a restart is news
            self._withdrawn = {}
        for place, (callback, told) in enumerate(self.listeners[:]):
            known = told + self._withdrawn.get(place, [])
            news = _news(found, known, or_graver=True)
            gone = [f for f in _news(known, found) if f.kind in _MAY_RETURN]
            self._withdrawn[place] = gone[:_MOST_WITHDRAWN] if attempts == self._attempts else []
            told[:] = [f for f in found if not (f in news and f in unconfirmed)]
            self._call(callback, [finding for finding in news if finding not in unconfirmed])
        self._attempts = attempts

    def _call(self, callback: Callable[[Finding], object], findings: list[Finding]) -> None:
        for finding in findings:
            try:
                callback(finding)
            except (Exception, SystemExit) as error:  # the user's code must not end the feed
                if self.failure is None:
                    _log.exception("A callback of on_finding failed")
                self.failure = f"A callback of on_finding failed with {error!r:.200}."


def _news(found: list[Finding], known: list[Finding], *, or_graver: bool = False) -> list[Finding]:
    """The findings that are no update of a known one. A known one has one update at most."""
    now, before = Counter(found), Counter(known)
    unmatched = list((before - now).elements())
    news = []
    for finding in (now - before).elements():
        earlier = next((other for other in unmatched if is_same_problem(finding, other)), None)
        if earlier is not None:
            unmatched.remove(earlier)
        if earlier is None or (
            or_graver and SEVERITIES.index(finding.severity) > SEVERITIES.index(earlier.severity)
        ):
            news.append(finding)
    return news
