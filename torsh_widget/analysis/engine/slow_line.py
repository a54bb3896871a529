"""The line of the user's code that accounts for a finding's extra time. Where that is in doubt, none."""

import math
from collections.abc import Callable, Collection
from typing import NamedTuple

from ... import metric_names as names
from ...history.profile import Spent, longest_window
from ...history.storage.profile_table import Place
from ...history.store import History
from ...protocol.profile import AWAITING_LOADER_WORKERS, IN_LOADER_WORKER, IN_STEP
from ..profile import Profile, parsed, peers_beside, roughly, some_of, summed
from .episodes import Evidence, per_step

_FEWEST_SAMPLES = 10
_SURE = 2.5  # standard errors
_LEAST_SHARE, _MOST_SHARE = 0.5, 2.5  # of the extra time
_ALL_SLOWER = 0.4  # the other lines have grown by this share of the factor by which the line has
_NEAR = 4  # lines
_WITHIN = 0.7  # of a window's steps must be in the range
_MOST_WINDOWS = 64
_MOST_OF_IT = 0.8

Lines = dict[str, Spent]


class SlowLine(NamedTuple):
    where: str | None = None
    advice: str | None = None  # a next step that names the line


class _Usual(NamedTuple):
    """What the slow steps are compared with."""

    profile: Profile
    ceiling: float  # no line took longer than this, however few the samples
    wording: str


class _Culprit(NamedTuple):
    where: str
    has_neighbours: bool
    milliseconds: float
    usual: float | None


def against_peers(
    history: History, ranks: Collection[int], evidence: Evidence, phase: str | None
) -> SlowLine:
    steps, peers = (
        _recent(history, min(ranks), evidence.first_step, evidence.last_step),
        peers_beside(history, ranks),
    )
    whose = "its peer" if len(peers) == len(set(ranks)) == 1 else "the others"
    usual = _Usual(Profile.of(history, peers, steps, _WITHIN), math.inf, f"against {{}} on {whose}")
    slow = Profile.of(history, some_of(set(ranks)), steps, _WITHIN)
    return _named(slow, usual, per_step(evidence, "excess"), phase)


def against_past(history: History, evidence: Evidence, phase: str | None) -> SlowLine:
    ranks, onset = some_of(history.ranks), evidence.first_step
    began = max(
        (step for step in history.restart_steps() if step <= onset), default=(history.span() or (0, 0))[0]
    )
    before = Profile.of(history, ranks, _recent(history, ranks[0], began, onset - 1), _WITHIN)
    slow = Profile.of(history, ranks, _recent(history, ranks[0], onset, evidence.last_step), _WITHIN)
    usual = _Usual(before, per_step(evidence, "time_if_fixed"), "up from {}")
    return _named(slow, usual, per_step(evidence, "excess"), phase)


def of_loading(history: History, evidence: Evidence) -> SlowLine:
    ranks = some_of(history.ranks)
    slow = Profile.of(
        history, ranks, _recent(history, ranks[0], evidence.first_step, evidence.last_step), _WITHIN
    )
    line = _named(slow, None, per_step(evidence, "data"), "data")
    if line.where is None:
        return line
    # Where nothing times the loader, all between two batches counts as loading, and may be something else.
    is_in_loader = line.where in slow.by_line(lambda place: place.phase == "data")
    return line._replace(
        advice=f"{line.advice}{', or add loader workers' if is_in_loader else ' between batches'}"
    )


def _recent(history: History, rank: int, first: int, last: int) -> tuple[int, int]:
    """The end of a long range, without an attempt's first step, which also sets things up."""
    starts = {(history.span() or (0, 0))[0], *history.restart_steps()}
    return max(first + (first in starts), last - _MOST_WINDOWS * longest_window(history, rank)), last


def _named(slow: Profile, usual: _Usual | None, excess: float, phase: str | None) -> SlowLine:
    def is_own(place: Place) -> bool:
        return place.kind == IN_STEP and place.phase != "wait"

    def awaits_workers(place: Place) -> bool:
        return place.kind == AWAITING_LOADER_WORKERS

    def is_in_worker(place: Place) -> bool:
        return place.kind == IN_LOADER_WORKER

    def grown(counts: Callable[[Place], bool]) -> float:
        return slow.total(counts).milliseconds - (usual.profile.total(counts).milliseconds if usual else 0.0)

    if phase == "data" and grown(awaits_workers) >= _LEAST_SHARE * excess:
        # Workers run side by side and ahead, so their extra time is more than the wait for it.
        usual = usual and usual._replace(ceiling=math.inf)
        culprit = _culprit(slow, usual, is_in_worker, is_in_worker, max(grown(is_in_worker), excess / 2))
        return _worded(culprit, usual, " in the loader's workers")
    return _worded(
        _culprit(slow, usual, lambda one: is_own(one) and _fits(one, phase), is_own, excess), usual, ""
    )


def _fits(place: Place, phase: str | None) -> bool:
    if phase == "computation":
        return place.phase is None or place.phase in names.COMPUTE_PHASES
    return place.phase == phase or (phase == "data" and place.phase is None)  # a loader that nothing times


def _culprit(
    slow: Profile,
    usual: _Usual | None,
    may_be_it: Callable[[Place], bool],
    is_work: Callable[[Place], bool],
    excess: float,
) -> _Culprit | None:
    lines, usual_lines = slow.by_line(may_be_it), usual.profile.by_line(may_be_it) if usual else {}
    is_known = usual is None or usual.profile.total().samples >= _FEWEST_SAMPLES
    usual_lines = usual_lines if is_known else {}
    grown = {
        where: one.milliseconds - usual_lines.get(where, Spent()).milliseconds for where, one in lines.items()
    }
    top = max(grown, key=grown.__getitem__, default=None)
    if top is None or parsed(top) is None:
        return None
    # A loop's time is spread over its lines.
    near = [where for where in lines if _are_near(top, where) and grown[where] > 0]
    chosen = [top] if grown[top] >= _MOST_OF_IT * sum(grown[where] for where in near) else near
    now, before = (summed(of.get(where, Spent()) for where in chosen) for of in (lines, usual_lines))
    if usual is not None and not is_known:
        before = Spent(usual.ceiling, math.inf)
    extra = now.milliseconds - before.milliseconds
    if now.samples < _FEWEST_SAMPLES or not _LEAST_SHARE * excess <= extra <= _MOST_SHARE * excess:
        return None
    if extra < _SURE * math.hypot(_error(now), _error(before)):
        return None
    if (
        usual is not None
        and is_known
        and _is_all_slower(slow.total(is_work), usual.profile.total(is_work), now, before)
    ):
        return None
    return _Culprit(
        top, len(chosen) > 1, now.milliseconds, before.milliseconds if usual and is_known else None
    )


def _are_near(where: str, other: str) -> bool:
    one, two = parsed(where), parsed(other)
    if one is None or two is None or one.path != two.path or abs(one.number - two.number) > _NEAR:
        return False
    return one.function == two.function or "<" in one.function[0] + two.function[0]  # such as `<listcomp>`


def _error(spent: Spent) -> float:
    return spent.milliseconds / math.sqrt(spent.samples) if spent.samples else 0.0


def _is_all_slower(work: Spent, usual_work: Spent, line: Spent, usual_line: Spent) -> bool:
    """A busy host or a larger batch slows every line, and the longest is then no more to blame."""
    rest, usual_rest = (
        work.milliseconds - line.milliseconds,
        usual_work.milliseconds - usual_line.milliseconds,
    )
    if usual_line.milliseconds <= 0 or usual_rest <= 1e-9:
        return False
    return rest / usual_rest - 1 >= _ALL_SLOWER * (line.milliseconds / usual_line.milliseconds - 1)


def _worded(culprit: _Culprit | None, usual: _Usual | None, within: str) -> SlowLine:
    if culprit is None:
        return SlowLine()
    what = " and the lines beside it, which take" if culprit.has_neighbours else ", which takes"
    advice = f"look at {culprit.where}{what} about {roughly(culprit.milliseconds)} a step{within}"
    if usual is not None and culprit.usual is not None:
        is_nothing = culprit.usual < 0.02 * culprit.milliseconds
        advice += ", " + usual.wording.format("next to none" if is_nothing else roughly(culprit.usual))
    return SlowLine(culprit.where, advice)
