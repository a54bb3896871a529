"""The all-clear: what the rules checked and found no sign of, in which runs, and what they cannot judge."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from .. import metric_names as names, wording
from ..analysis.engine import phrases
from ..analysis.engine.checks import Coverage
from ..analysis.results import main_results, own_metrics
from ..history.summaries.logged import Logged
from .condition import condition
from .notices import Notice, kind_in_words
from .start_up import absent_ranks, standstill
from .state import RunState
from .telling import goes_by_its_loss, telling_metrics
from .unjudged_losses import unjudged_losses

_MOST_NAMES = 3
_OF_LEARNING = {"divergence", "not_learning", "overfitting"}
_OF_A_LOSS = {*_OF_LEARNING, "loss_spike"}
_UNJUDGED = "whether it is learning was not judged, as no rule reads the course of"
_ERRATIC = "a loss went well above its start, so no verdict on"
_LEVEL = "the loss is level, as a trained model's may be, so no verdict on"
_NO_MAIN_LOSS = "no validation loss is named as the main one, such as “val_loss”, so no verdict on"


def is_clear(state: RunState, told: Sequence[Notice]) -> bool:
    """Whether a run that was examined, and has these notices, may have an all-clear."""
    has_trouble = any(notice.is_alarm or (notice.found and not notice.is_past) for notice in told)
    is_well = state.liveness().status in ("running", "finished")
    return is_well and not (has_trouble or state.is_loading or standstill(state))


def all_clear(runs: Mapping[str, RunState], *, of: int = 1) -> Notice:
    """For the clear runs, by name, out of so many that are shown."""
    by_coverage: dict[Coverage, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    minor: dict[str, list[str]] = defaultdict(list)
    unjudged: dict[str, list[str]] = defaultdict(list)
    unread: dict[str, list[str]] = defaultdict(list)
    broken: dict[str, list[str]] = defaultdict(list)
    unclaimed = set()
    for name, state in runs.items():
        judgement = state.judgement()
        found = {one.finding.kind: one.finding for one in judgement.found if not one.is_earlier}
        still = state.once("not finite", partial(_not_finite, state)) if "non_finite" in found else []
        if still:
            broken[_named(still, "and", "metrics")].append(name)
        for finding in found.values():
            if not (still and finding.kind == "non_finite"):
                minor[kind_in_words(finding)].append(name)
        if result := state.once("unjudged result", partial(_unjudged_result, state)):
            unjudged[f"“{result}”"].append(name)
        if losses := "" if result else state.once("unread losses", partial(_unread_losses, state)):
            unread[losses].append(name)
        spoken_for = _OF_LEARNING if result else _OF_A_LOSS if losses else set()
        for subject, kinds, coverage in judgement.checks if state.progress().has_begun else ():
            is_found = not found.keys().isdisjoint(kinds)
            if spoken_for and spoken_for.issuperset(kinds):  # one sentence speaks for these
                unclaimed.add(subject)
                continue
            if not is_found:
                by_coverage[coverage][subject].append(name)
            if is_found or coverage != "checked":
                unclaimed.add(subject)

    has_ended = all(state.liveness().has_ended for state in runs.values())
    scope = _scope(runs, of)
    checked = [subject for subject in by_coverage["checked"] if subject not in unclaimed]
    so_far = "" if has_ended else ", so far" if scope.endswith("restart") else " so far"
    if checked:
        sentences = [f"No sign of {wording.joined(checked, 'or')}{scope}{so_far}."]
    else:
        sentences = [f"Nothing {'could' if has_ended else 'can'} be judged{scope}."]
    # What takes the tick away comes first, so that it is read.
    doubts = [
        *_caveats(runs, "still NaN or infinite at the last value:", broken, "and"),
        *_caveats(runs, _UNJUDGED, unjudged, "or"),
        *_caveats(runs, "learning was judged only by", unread, "and"),
        *_caveats(runs, _ERRATIC, by_coverage["erratic"], "or"),
    ]
    counted = f"No sign of trouble{scope}{so_far}, by {wording.count(len(checked), 'check')}."
    brief = [
        *doubts,
        counted if len(checked) > _MOST_NAMES else sentences[0],
        _not_judged(by_coverage, len(runs)),
    ]
    brief += _caveats(runs, "minor, and over:", minor, "and")
    sentences[:0] = doubts
    for lead, subjects, last in (
        ("minor, and over:", minor, "and"),
        ("too {} to judge", by_coverage["too early"], "or"),
        ("a loss of this kind need not fall, so no verdict on", by_coverage["need not fall"], "or"),
        (_LEVEL, by_coverage["may be trained"], "or"),
        (_NO_MAIN_LOSS, by_coverage["no main loss"], "or"),
        ("no data on", by_coverage["no data"], "or"),
        ("turned off:", by_coverage["turned off"], "and"),
    ):
        sentences += _caveats(runs, lead, subjects, last)
    is_calm = checked and len(runs) == of and all(map(_is_wholly_seen, runs.values()))
    is_doubtful = broken or unjudged or unread or "divergence" in by_coverage["erratic"]
    text, short = " ".join(sentences), " ".join(filter(None, brief))
    return Notice("calm" if is_calm and not is_doubtful else "info", text, brief=short)


def _not_judged(by_coverage: Mapping[Coverage, Mapping[str, list[str]]], runs: int) -> str:
    """Without the reasons. The count and the learning come first, as even this may be cut short."""
    whose: dict[str, set[str]] = defaultdict(set)
    for coverage, subjects in by_coverage.items():
        for subject, own in subjects.items() if coverage != "checked" else ():
            whose[subject].update(own)
    if not whose:
        return ""
    where = "" if all(len(own) == runs for own in whose.values()) else " in some or all runs"
    in_order = sorted(whose, key=lambda subject: subject not in ("divergence", "failure to learn"))
    return f"{len(whose):,} not judged{where}: {wording.joined(in_order, 'and')}."


def _not_finite(state: RunState) -> list[str]:
    """The metrics whose newest value is NaN or infinite."""
    history = state.history
    norms = {names.NORM_BEFORE, names.NORM_AFTER} & history.metrics.keys()
    spans = {metric: history.span(metric) for metric in sorted(own_metrics(history) | norms)}
    return [
        metric
        for metric, span in spans.items()
        if span and not math.isfinite(Logged(metric).read(history, span[1], span[1]).total[0])
    ]


def _unjudged_result(state: RunState) -> str | None:
    """The reward or score by which a job goes, where it is not the loss that the rules read."""
    if goes_by_its_loss(state.history):
        return None
    others = (metric for metric in telling_metrics([state]) if not names.is_learning_rate(metric))
    return next(iter(main_results(state.history) or others), None)


def _unread_losses(state: RunState) -> str:
    """The loss that the rules read and those that they do not, if there are such."""
    others = unjudged_losses(state.history)
    judged = state.history.role(names.LOSS)
    return f"“{judged}”, not by {_named(others, 'or', 'other losses')}" if others else ""


def _caveats(
    runs: Mapping[str, RunState], lead: str, subjects: Mapping[str, list[str]], last: str
) -> Iterator[str]:
    """A sentence for each set of runs, with their names first: "leaks in “a”" would read as a finding."""
    groups = defaultdict(list)
    for subject, whose_runs in subjects.items():
        groups[tuple(whose_runs)].append(subject)
    for whose, group in sorted(groups.items(), key=lambda item: -len(item[0])):
        have_ended = all(runs[name].liveness().has_ended for name in whose)
        where = "" if len(whose) == len(runs) else f"for {_named(list(whose), 'and')}, "
        yield phrases.sentence(
            f"{where}{lead.format('short' if have_ended else 'early')} {wording.joined(group, last)}"
        )


def _is_wholly_seen(state: RunState) -> bool:
    """A tick says that the job is well now, so it needs all its ranks, and news that is current."""
    is_current = state.once("condition", lambda: condition(state)).word in ("running", "finished", "done")
    return is_current and state.progress().has_begun and not absent_ranks(state)


def _scope(runs: Mapping[str, RunState], shown: int) -> str:
    if shown == 1:
        return _part(*runs.values())
    parts = [state.once("part judged", partial(_part, state)) for state in runs.values()]
    if len(runs) > _MOST_NAMES:
        some = f"any of the {shown:,}" if len(runs) == shown else f"{len(runs):,} of the {shown:,}"
        in_part = sum(map(bool, parts))
        return f" in {some} runs" + (f" ({in_part:,} judged only in part)" if in_part else "")
    named = [f"“{name}”" + (part and f" ({part.strip()})") for name, part in zip(runs, parts, strict=True)]
    return f" in {wording.joined(named, 'or')}"


def _part(state: RunState) -> str:
    """Which ranks and which attempt were judged, if not all."""
    live, now, absent = state.liveness(), state.progress(), set(absent_ranks(state))
    ranks = f" on {phrases.ranks(set(range(live.world)) - absent)}" if absent else ""
    if not now.has_begun:
        return f"{ranks} before the first step"
    return ranks + (" since the restart" if now.attempts > 1 else "")


def _named(some: list[str], last: str, noun: str = "runs") -> str:
    if len(some) > _MOST_NAMES:
        return f"{len(some):,} {noun}"
    return wording.joined([f"“{name}”" for name in some], last)
