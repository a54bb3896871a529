"""The line of the user's code that accounts for a finding's extra time. Where that is in doubt, none."""

import math
from collections.abc import Callable, Collection
from typing import NamedTuple

from ... import metric_names as names
from ...history.profile import Spent, longest_window
from ...history.storage.profile_table import Place
from ...history.store import History
from ...protocol import profile as kinds
from ..profile import Profile, parsed, peers_beside, roughly, some_of, summed
from .episodes import Evidence, per_step

BETWEEN_STEPS = "between steps"  # in place of a phase

_FEWEST_SAMPLES = 10
_SURE = 2.5  # standard errors
_LEAST_SHARE, _MOST_SHARE = 0.5, 2.5  # of the extra time
_SHARE_OF_TWO = 0.75
_ALL_SLOWER = 0.4  # the other lines have grown by this share of the factor by which the line has
_NEAR = 4  # lines
_WITHIN = 0.7  # of a window's steps must be in the range
_MOST_WINDOWS = 64
_MOST_OF_IT = 0.8
_NEW = 4  # times its usual time

Counts = Callable[[Place], bool]


class SlowLine(NamedTuple):
    where: str | None = None
    advice: str | None = None  # a next step that names the line
    is_new: bool = False  # it has grown by more than a busy host would explain


class _Usual(NamedTuple):
    """What the slow steps are compared with."""

    profile: Profile
    ceiling: float  # no line took longer than this, however few the samples
    wording: str

    @property
    def is_known(self) -> bool:
        return self.profile.total().samples >= _FEWEST_SAMPLES


_NOTHING = _Usual(Profile(0, {}), 0.0, "")


def against_peers(
    history: History, ranks: Collection[int], evidence: Evidence, phase: str | None
) -> SlowLine:
    steps = evidence.first_step, evidence.last_step
    peers = peers_beside(history, ranks, evidence.last_step)
    whose = "its peer" if len(peers) == len(set(ranks)) == 1 else "the others"
    usual = _Usual(_profile(history, peers, *steps), math.inf, f"against {{}} on {whose}")
    return _named(_profile(history, ranks, *steps), usual, per_step(evidence, "excess"), phase)


def against_past(history: History, ranks: Collection[int], evidence: Evidence, phase: str | None) -> SlowLine:
    onset, starts = evidence.first_step, ((history.span() or (0, 0))[0], *history.restart_steps())
    before = _profile(history, ranks, max((step for step in starts if step <= onset), default=0), onset - 1)
    usual = _Usual(before, per_step(evidence, "time_if_fixed"), "up from {}")
    return _named(
        _profile(history, ranks, onset, evidence.last_step), usual, per_step(evidence, "excess"), phase
    )


def of_loading(history: History, ranks: Collection[int], evidence: Evidence) -> SlowLine:
    slow = _profile(history, ranks, evidence.first_step, evidence.last_step)
    line = _named(slow, _NOTHING, per_step(evidence, "data"), "data")
    if line.where is None:
        return line
    # Where nothing times the loader, all between two batches counts as loading, and may be something else.
    is_in_loader = line.where in slow.by_line(lambda place: place.phase == "data")
    return line._replace(
        advice=f"{line.advice}{', or add loader workers' if is_in_loader else ' between batches'}"
    )


def is_mostly_a_module(history: History, ranks: Collection[int], evidence: Evidence) -> bool:
    """Whether what counted as loading, for want of a timed loader, was a model's forward."""
    slow = _profile(history, ranks, evidence.first_step, evidence.last_step)
    if slow.total(lambda place: place.phase == "data").samples:
        return False
    spent = slow.total(lambda place: place.phase == kinds.OTHER_MODULE and place.kind != kinds.BETWEEN_STEPS)
    return spent.samples >= _FEWEST_SAMPLES and spent.milliseconds >= _LEAST_SHARE * per_step(
        evidence, "data"
    )


def _profile(history: History, ranks: Collection[int], first: int, last: int) -> Profile:
    """Of some of the ranks, and of the end of a long range."""
    some = some_of(set(ranks))
    reach = _MOST_WINDOWS * max((longest_window(history, rank) for rank in some), default=0)
    return Profile.of(history, some, (max(first, last - reach), last), _WITHIN)


def _of_kind(kind: int) -> Counts:
    return lambda place: place.kind == kind and place.phase != "wait"


def _named(slow: Profile, usual: _Usual, excess: float, phase: str | None) -> SlowLine:
    def grown(kind: int) -> float:
        return slow.total(_of_kind(kind)).milliseconds - usual.profile.total(_of_kind(kind)).milliseconds

    if phase == BETWEEN_STEPS:
        between = _of_kind(kinds.BETWEEN_STEPS)
        return _culprit(slow, usual, between, between, excess)
    if phase == "data" and grown(kinds.AWAITING_LOADER_WORKERS) >= _LEAST_SHARE * excess:
        # Workers run side by side and ahead, so their extra time is more than the wait for it.
        usual = usual._replace(ceiling=usual.ceiling and math.inf)
        in_worker, extra = _of_kind(kinds.IN_LOADER_WORKER), max(grown(kinds.IN_LOADER_WORKER), excess / 2)
        return _culprit(slow, usual, in_worker, in_worker, extra, " in the loader's workers")
    is_work = _of_kind(kinds.IN_STEP)
    return _culprit(slow, usual, lambda place: is_work(place) and _fits(place, phase), is_work, excess)


def _fits(place: Place, phase: str | None) -> bool:
    own = None if place.phase == kinds.OTHER_MODULE else place.phase
    if phase == "computation":
        return own is None or own in names.COMPUTE_PHASES
    return own == phase or (phase == "data" and own is None)  # a loader that nothing times


def _culprit(
    slow: Profile, usual: _Usual, may_be_it: Counts, is_work: Counts, excess: float, within: str = ""
) -> SlowLine:
    lines, usual_lines = slow.by_line(may_be_it), usual.profile.by_line(may_be_it) if usual.is_known else {}
    grown = {
        where: one.milliseconds - usual_lines.get(where, Spent()).milliseconds for where, one in lines.items()
    }
    new = {
        where for where, one in lines.items() if one.milliseconds >= _NEW * (one.milliseconds - grown[where])
    }
    if not (chosen := _suspects(grown, new, excess)):
        return SlowLine()
    now, before = (summed(of.get(where, Spent()) for where in chosen) for of in (lines, usual_lines))
    before = before if usual.is_known else Spent(usual.ceiling, math.inf)
    extra = now.milliseconds - before.milliseconds
    is_sure = now.samples >= _FEWEST_SAMPLES and extra >= _SURE * math.hypot(_error(now), _error(before))
    if not (is_sure and _LEAST_SHARE * excess <= extra <= _MOST_SHARE * excess):
        return SlowLine()
    if usual.is_known and _is_all_slower(slow.total(is_work), usual.profile.total(is_work), now, before):
        return SlowLine()
    cost = f"about {roughly(now.milliseconds)} a step{within}"
    if usual.is_known:
        is_nothing = before.milliseconds < 0.02 * now.milliseconds
        cost += ", " + usual.wording.format("next to none" if is_nothing else roughly(before.milliseconds))
    return _worded(chosen, cost)._replace(is_new=now.milliseconds >= _NEW * before.milliseconds)


def _suspects(grown: dict[str, float], new: set[str], excess: float) -> list[str]:
    """The line that has grown the most, and after it those that count with it."""
    order = sorted((where for where in grown if grown[where] > 0), key=grown.__getitem__, reverse=True)
    if not order or order[0] == kinds.OTHER_LINES:
        return []
    # A loop's time is spread over its lines.
    near = [order[0], *(where for where in order[1:] if _are_near(order[0], where))]
    together = sum(grown[where] for where in near)
    if grown[order[0]] < _MOST_OF_IT * together:
        return near
    two = [
        where for where in order[:2] if where in new and parsed(where) and grown[where] >= grown[order[0]] / 2
    ]
    return (
        two if len(two) == 2 and sum(grown[where] for where in two) >= _SHARE_OF_TWO * excess else order[:1]
    )


def _worded(lines: list[str], cost: str) -> SlowLine:
    where, *others = lines
    if where == kinds.COLLECTION:
        return SlowLine(None, f"garbage collection takes {cost}, so call gc.freeze() after the set-up")
    if not others:
        return SlowLine(where, f"look at {where}, which takes {cost}")
    more = "the lines beside it" if _are_near(where, others[0]) else others[0]
    return SlowLine(where, f"look at {where} and {more}, which take {cost}")


def _are_near(where: str, other: str) -> bool:
    one, two = parsed(where), parsed(other)
    if one is None or two is None or one.path != two.path or abs(one.number - two.number) > _NEAR:
        return False
    return one.function == two.function or "<" in one.function[0] + two.function[0]  # such as `<listcomp>`


def _error(spent: Spent) -> float:
    return spent.milliseconds / math.sqrt(spent.samples) if spent.samples else 0.0


def _is_all_slower(work: Spent, usual_work: Spent, line: Spent, usual_line: Spent) -> bool:
    """A busy host or a larger batch slows every line, and the longest is then no more to blame."""
    rest = work.milliseconds - line.milliseconds
    usual_rest = usual_work.milliseconds - usual_line.milliseconds
    if usual_line.milliseconds <= 0 or usual_rest <= 1e-9:
        return False
    return rest / usual_rest - 1 >= _ALL_SLOWER * (line.milliseconds / usual_line.milliseconds - 1)
