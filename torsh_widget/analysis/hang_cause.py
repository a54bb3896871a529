"""Who is to blame for a hang, at which line, and how to say so."""

from collections import defaultdict
from typing import NamedTuple

from ..protocol.content import DDP_CONSTRUCTOR, DDP_FORWARD, GRADIENT_SYNC, Heartbeat
from .engine import phrases
from .stalls import STACK_SECONDS, Stall, awaits_work, has_trained

_MOST_PLACES = 3
_DDP = {
    GRADIENT_SYNC: "DDP's gradient sync in backward",
    DDP_CONSTRUCTOR: "the DDP constructor",
    DDP_FORWARD: "DDP's broadcast before forward",
}
# Ranks that are in step can be in different ones of these.
_IN_PAIRS = {"send", "recv", "send_object_list", "recv_object_list", "batch_isend_irecv", "Work.wait"}
_SAME_CALLS = "every rank must make the same collective calls in the same order"


class Cause(NamedTuple):
    text: str
    advice: str
    ranks: list[int]
    stalls: list[Stall]  # those that the step and the phase are taken from
    where: str | None
    is_at_work: bool = False  # so it may be no hang


def hang_cause(
    stalls: list[Stall],
    finished: list[int],
    world: int,
    *,
    is_now: bool,
    is_brief: bool = False,
    is_over: bool = False,
) -> Cause:
    """In a brief standstill, no rank is said to be stuck. One that `is_over` has brought the job down."""
    known = {*finished, *(stall.stream.rank for stall in stalls)}
    unseen = [rank for rank in range(world) if rank not in known]
    waiting = [stall for stall in stalls if stall.is_waiting]
    others = [stall for stall in stalls if not stall.is_waiting]
    sees_waits = any(stall.heartbeat.phase == "wait" for stall in waiting)
    stuck = [s for s in others if _is_stuck(s, is_awaited=bool(waiting), sees_waits=sees_waits)]
    if stuck and not is_over and all(awaits_work(stall.heartbeat) for stall in stuck):
        advice = (
            f"child processes or reads and writes {'are' if is_now else 'were'} at work there, so this need "
            "not be a hang; if such pauses are usual, raise hang_seconds"
        )
        return _stuck(stuck, waiting, is_now, "busy")._replace(advice=advice, is_at_work=True)
    if stuck:
        return _stuck(stuck, waiting, is_now, "" if is_brief else "stuck")
    if others or not waiting:
        is_seen = all(stall.heartbeat.collective is not None for stall in stalls)
        advice = (
            "no rank is in a collective of PyTorch's, so see what blocks there"
            if is_seen
            else "waits are not measured, so compare these places, or use tw.watch to have the rank named"
        )
        return Cause(places(stalls, is_now), advice, [], stalls, _common_line(stalls))
    groups = _by_call(waiting)
    if len(groups) > 1:
        return _mismatched(groups, is_now)
    line = _common_line(waiting)
    if finished:
        text = f"{_waits(waiting, is_now, line)} for {phrases.ranks(finished)}, which had already finished"
        return Cause(text, "give every rank the same number of batches", finished, waiting, line)
    if unseen:
        return _unseen(waiting, unseen, is_now)
    advice = "check that all ranks make the same collective calls, and then the network"
    return Cause(places(waiting, is_now), advice, [], waiting, line)


def _is_stuck(stall: Stall, *, is_awaited: bool, sees_waits: bool) -> bool:
    """A rank in its loader is not waiting for a peer. Any other may be, unless its wait would show."""
    beat = stall.heartbeat
    if beat.phase == "data" or beat.awaits_workers or stall.stream.world == 1:
        return True
    is_unblocked = beat.collective == "" or beat.idle <= STACK_SECONDS
    return is_awaited and (is_unblocked or (sees_waits and has_trained(stall.stream)))


def _stuck(stuck: list[Stall], waiting: list[Stall], is_now: bool, state: str) -> Cause:
    ranks = [stall.stream.rank for stall in stuck]
    meanwhile = f" while {_waits(waiting, is_now)}" if waiting else ""
    if not any(stall.heartbeat.stack or stall.heartbeat.idle > STACK_SECONDS for stall in stuck):
        text = f"{phrases.ranks(ranks)} {_be(stuck, is_now)} still at work{meanwhile}"
        return Cause(text, "share that work among the ranks, or raise the timeout", ranks, stuck, None)
    in_workers = all(stall.heartbeat.awaits_workers for stall in stuck)
    advice = (
        "see what blocks in the dataset's code, or try num_workers=0"
        if in_workers
        else "see what blocks there"
    )
    line = next((group[0].heartbeat.stack[-1] for group in _by_call(stuck) if group[0].heartbeat.stack), None)
    return Cause(places(stuck, is_now, state) + meanwhile, advice, ranks, stuck, line)


def _mismatched(groups: list[list[Stall]], is_now: bool) -> Cause:
    """The few that left the way of the many are named. Of two sides alike in size, neither is."""
    stalls = [stall for group in groups for stall in group]
    calls = {stall.heartbeat.collective for stall in stalls}
    has_majority = 2 * len(groups[-1]) > len(stalls) and calls.isdisjoint(_IN_PAIRS) and all(calls)
    few = [stall for group in groups[:-1] for stall in group] if has_majority else []
    text = places(stalls, is_now)
    if not all(calls):  # on a GPU, the thread runs on past the collective that its device waits in
        return Cause(text, "check that all ranks make the same collective calls", [], stalls, None)
    lead = "the same collective from different lines" if len(calls) == 1 else "different collectives"
    by_hand = [stall for stall in stalls if stall.heartbeat.collective not in _DDP]
    advice = f"{_SAME_CALLS}, so look for one that only some ranks make, or for unequal numbers of batches"
    text = f"the ranks {'wait' if is_now else 'waited'} in {lead} ({text})"
    line = _common_line(groups[0] if few else by_hand)
    return Cause(text, advice, [stall.stream.rank for stall in few], few or stalls, line)


def _unseen(waiting: list[Stall], unseen: list[int], is_now: bool) -> Cause:
    """Where only rank 0 publishes, it cannot be told which of several others it waits for."""
    is_known = len(unseen) == 1 or any(stall.stream.rank for stall in waiting)
    who = phrases.ranks(unseen) if is_known else f"one or more of {phrases.ranks(unseen)}"
    line = _common_line(waiting)
    wait = _waits(waiting, is_now, line)
    if any(map(has_trained, (stall.stream for stall in waiting))):
        text = f"{wait} for {who}, of which nothing is known"
        advice = "give every rank a Publisher, to see where each one is"
    else:
        verb = "never joined" if not is_now else "has not joined" if len(unseen) == 1 else "have not joined"
        text = f"{who} {verb} while {wait}"
        advice = "see in the launcher's log whether every rank started, and how far it got"
    return Cause(text, advice, unseen if is_known else [], waiting, line)


def places(stalls: list[Stall], is_now: bool, state: str = "") -> str:
    """Where the ranks stand, the rarest place first."""
    groups, parts = _by_call(stalls), []
    has_one_step = len({stall.heartbeat.step for stall in stalls} - {None}) < 2
    for group in groups[:_MOST_PLACES]:
        place, step = _place(group[0], [other[0] for other in groups]), group[0].heartbeat.step
        is_told = step is not None and not has_one_step and all(one.heartbeat.step == step for one in group)
        who = phrases.ranks(stall.stream.rank for stall in group)
        words = who, _be(group, is_now), state or ("" if place else "idle"), place
        parts.append(" ".join(filter(None, words)) + (f" at step {step:,}" if is_told else ""))
    return ", ".join(parts if len(groups) <= _MOST_PLACES else [*parts, "and others elsewhere"])


def _by_call(stalls: list[Stall]) -> list[list[Stall]]:
    """The smallest group first. One helper's collective may be reached from different lines."""
    groups = defaultdict(list)
    for stall in stalls:
        beat = stall.heartbeat
        stack = beat.stack if beat.collective else beat.stack[-1:]
        groups[beat.collective or beat.phase, beat.awaits_workers, tuple(stack)].append(stall)
    return sorted(groups.values(), key=lambda group: (len(group), min(s.stream.rank for s in group)))


def place_of(beat: Heartbeat) -> str:
    """Such as "in barrier at train.py:7 in main"."""
    if beat.collective:
        parts = [f"in {_DDP.get(beat.collective, beat.collective)}"]
    elif beat.awaits_workers:
        parts = ["waiting for its DataLoader's workers"]
    else:
        parts = [f"in {phrases.phase(beat.phase)}"] if beat.phase else []
    return " ".join(parts + [f"at {call}" for call in beat.stack[-1:]])


def _place(stall: Stall, among: list[Stall]) -> str:
    """With the caller, if that is all that tells it from another."""
    beat, parts = stall.heartbeat, [place_of(stall.heartbeat)]
    alike = (other.heartbeat.stack for other in among if other.heartbeat.stack[-1:] == beat.stack[-1:])
    if beat.collective and (other := next((stack for stack in alike if stack != beat.stack), None)):
        parts += [f"from {call}" for call in beat.stack if call not in other][-1:]
    return " ".join(parts)


def _waits(waiting: list[Stall], is_now: bool, line: str | None = None) -> str:
    """Such as "ranks 0, 2 wait in barrier"."""
    verb = "waited" if not is_now else "waits" if len(waiting) == 1 else "wait"
    calls = sorted({stall.heartbeat.collective or "" for stall in waiting})
    call = f" in {' or '.join(_DDP.get(name, name) for name in calls[:_MOST_PLACES])}" if all(calls) else ""
    return f"{phrases.ranks(stall.stream.rank for stall in waiting)} {verb}{call}" + (
        f" at {line}" if line else ""
    )


def _be(stalls: list[Stall], is_now: bool) -> str:
    return ("is" if is_now else "was") if len(stalls) == 1 else ("are" if is_now else "were")


def _common_line(stalls: list[Stall]) -> str | None:
    lines = {call for stall in stalls for call in stall.heartbeat.stack[-1:]}
    return lines.pop() if len(lines) == 1 else None
