"""Whether a rule could have found its trouble, so that an all-clear claims no more than was checked."""

import math
from collections.abc import Iterable
from typing import Literal, NamedTuple, get_args

from ...history.store import History
from ...history.stream import Stream
from ..finding import Kind

# The first that any rule gives stands. What is "left out" is neither claimed nor worth a word. A rule is
# "in doubt" if it sees what may turn out to be its trouble, which is told as "too early". A curve is
# "erratic" if it went far above its start, and more time may not settle what that means. A run has "no
# main loss" if it logs held-out losses, and none of them is known to stand for the whole.
Coverage = Literal[
    "in doubt",
    "checked",
    "too early",
    "erratic",
    "need not fall",
    "may be trained",
    "no main loss",
    "turned off",
    "no data",
    "left out",
]

COVERAGES: tuple[Coverage, ...] = get_args(Coverage)


class Check(NamedTuple):
    subject: str  # ends the sentence "No sign of …"
    kinds: tuple[Kind, ...]  # the findings that are a sign of it
    coverage: Coverage

    def excused(self, reason: Coverage) -> "Check":
        """For a rule that has its data, and cannot judge by it."""
        return self._replace(coverage=reason) if self.coverage in ("checked", "too early") else self


def check(
    subject: str,
    *kinds: Kind,
    has_data: bool,
    has_enough: bool = True,
    is_in_doubt: bool = False,
    limits: Iterable[float] = (),
) -> Check:
    """`limits` are the thresholds that a finding must pass: an infinite one turns the rule off."""
    if math.inf in limits:
        return Check(subject, kinds, "turned off")
    if is_in_doubt:
        return Check(subject, kinds, "in doubt")
    return Check(subject, kinds, "no data" if not has_data else "checked" if has_enough else "too early")


def merged(checks: Iterable[Check]) -> list[Check]:
    """Rules that look for one thing in different data have checked it if any has, and none is in doubt."""
    best: dict[str, Check] = {}
    for one in checks:
        best[one.subject] = min(best.get(one.subject, one), one, key=lambda c: COVERAGES.index(c.coverage))
    return [c._replace(coverage="too early") if c.coverage == "in doubt" else c for c in best.values()]


def has_peers(history: History) -> bool:
    """A job of one process has no ranks to compare, so an all-clear does not speak of them."""
    return len(history.ranks) > 1 or any(stream.world > 1 for stream in history.attempt_index.latest)


def is_watched(stream: Stream) -> bool:
    """Whether its heartbeats come from watching a process. Those of a log only carry the times of rows."""
    return any(heartbeat.idle > 0 or heartbeat.system for heartbeat in stream.heartbeats[-3:])
