"""Which rank crashed or went silent? Those that only went down after it are not blamed."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from typing_extensions import Self

from ...history.points import LAST
from ...history.spans import attempt_span
from ...history.store import History
from ...history.stream import Stream
from .. import endings
from ..endings import SAME_MOMENT, STOP_SIGNALS, is_echo, reached, was_interrupted
from ..engine import phrases
from ..engine.checks import Check, check, is_watched
from ..engine.rule import Attempt, WorkerRule
from ..error_text import advice_on_dead_loader, error_text
from ..finding import Finding, Kind
from ..last_hang import gone_down, last_hang
from ..stalls import at_step, has_trained, last_heartbeat_step


class _Incident(NamedTuple):
    """Ranks that went down together."""

    history: History
    every: list[Stream]  # of the attempt
    followers: list[Stream]  # that went down only as a result
    signals: dict[Stream, int]
    is_whole: bool  # it left no rank of a job of several
    active: bool

    @property
    def after(self) -> str:
        who = phrases.ranks(stream.rank for stream in self.followers) if self.followers else ""
        return who and f", and {who} went down next"


class Crashes(WorkerRule):
    def checks(self, attempt: Attempt, workers: dict[Stream, Self]) -> list[Check]:
        return [check("crashes", "crash", "lost", has_data=any(map(is_watched, workers)))]

    def findings(self, attempt: Attempt, workers: dict[Stream, Self]) -> list[Finding]:
        every = list(workers)
        if last_hang(attempt, every):  # its finding tells how it ended
            return []
        return _incidents(attempt.history, gone_down(attempt, every), every, active=attempt.live is not None)


def _incidents(
    history: History, remaining: list[Stream], every: list[Stream], *, active: bool
) -> list[Finding]:
    found = []
    while remaining:
        # Times are counted from when each worker reached the same step, so that no clocks are compared.
        step = min(map(last_heartbeat_step, remaining))
        worked = {s: reached(s, last_heartbeat_step(s)) - reached(s, step) for s in remaining}
        # A rank that went on training did not go down because of the first ones.
        limit = min(worked.values()) + SAME_MOMENT
        lived = {s: reached(s, LAST) - reached(s, step) for s in remaining if not worked[s] > limit}
        remaining = [stream for stream in remaining if stream not in lived]
        found += _incident(history, lived, every, active)
    return found


def _incident(
    history: History, lived: dict[Stream, float], every: list[Stream], active: bool
) -> list[Finding]:
    signals = endings.signals_seen(lived)
    causes = [stream for stream in lived if not is_echo(stream)]
    soonest = min((lived[stream] for stream in causes), default=0.0) + SAME_MOMENT
    first = [stream for stream in causes if lived[stream] <= soonest]
    killed = [stream for stream in first if stream in signals and signals[stream] not in STOP_SIGNALS]
    # After a crash the launcher ends the other ranks, which then say no goodbye or are interrupted.
    told = [stream for stream in first if stream.goodbye and not (killed and was_interrupted(stream))]
    lost = [] if told else killed or first
    crashed = [stream for stream in causes if stream.goodbye] if causes else list(lived)
    crashed = [stream for stream in crashed if not was_interrupted(stream)] or ([] if lost else crashed)
    blamed = {*lost, *crashed}
    followers = [stream for stream in lived if stream not in blamed]
    # What ends every rank alike, such as Ctrl-C or a scheduler's SIGTERM, is no rank's fault.
    is_whole = every[0].world > 1 and all(stream in lived or stream.has_finished for stream in every)
    incident = _Incident(history, every, followers, signals, is_whole, active)
    by_error = defaultdict(list)
    for stream in sorted(crashed, key=lambda stream: stream.rank):
        by_error["" if was_interrupted(stream) else error_text(stream).partition(":")[0]].append(stream)
    found = [_lost(incident, lost)] if lost else []
    incident = incident._replace(followers=[]) if lost else incident
    return found + [_crash(incident, streams) for streams in by_error.values()]


def _last_step(history: History, streams: list[Stream]) -> int | None:
    """The earliest at which one of them was last seen."""
    steps = []
    for stream in streams:
        attempt = next(attempt for attempt in history.attempts(stream.rank) if attempt.stream is stream)
        seen = [heartbeat.step for heartbeat in stream.heartbeats[-1:] if heartbeat.step is not None]
        seen += attempt_span(attempt, None) or ()
        steps += [max(seen)] if seen else []
    return min(steps, default=None)


def _finding(
    kind: Kind, blamed: list[Stream], step: int | None, text: str, active: bool, where: str | None = None
) -> Finding:
    ranks = tuple(sorted(stream.rank for stream in blamed))
    return Finding(kind, "error", ranks, None, step, step, None, phrases.sentence(text), active, where)


def _crash(incident: _Incident, streams: list[Stream]) -> Finding:
    first, step = streams[0], _last_step(incident.history, streams)
    when = "before the first step" if step is None else at_step(incident.history, streams, step)
    where = next(reversed(endings.own_calls(first)), None)
    advice = f"start at {where}" if where else "the job's output has the traceback"
    if not where and first.goodbye and (first.goodbye.error or "").startswith("SystemExit"):
        advice = "see the job's output"  # an exit prints no traceback
    who = phrases.ranks(stream.rank for stream in streams)
    if was_interrupted(first):
        if (how := endings.interruption(first)) != "KeyboardInterrupt":
            where, advice = None, "the job handled the signal"  # the innermost frames are the handler's
        if incident.is_whole:
            place = f", with rank {first.rank} at {where}" if where else ""
            return _finding(
                "crash", [], step, f"the job was interrupted {when} ({how}){place}", incident.active, where
            )
        verb, place = "was" if len(streams) == 1 else "were", advice.replace("start at", "it was at", 1)
        text = f"{who} {verb} interrupted {when} ({how}){incident.after}: {place}"
        return _finding("crash", streams, step, text, incident.active, where)
    if is_echo(first):
        advice = "that is how the loss of a peer shows, so read the output of the other ranks"
        finished = [stream for stream in incident.every if stream.has_finished and has_trained(stream)]
        if finished and all(is_echo(stream) for stream in incident.every if endings.error_of(stream)):
            text = (
                f"{phrases.ranks(stream.rank for stream in finished)} had already finished, so {who} failed "
                f"{when} for want of a peer: give every rank the same number of batches"
            )
            return _finding("crash", finished, step, text, incident.active, where)
    if of_loader := advice_on_dead_loader(first):
        advice, where = of_loader, None
    text = f"{who} failed {when} ({error_text(first)}){incident.after}: {advice}"
    return _finding("crash", streams, step, text, incident.active, where)


def _lost(incident: _Incident, streams: list[Stream]) -> Finding:
    step, active = _last_step(incident.history, streams), incident.active
    is_seen = all(stream in incident.signals for stream in streams)
    signal = incident.signals[streams[0]] if is_seen else None
    has_ended_none = all(stream.plan.first_step is None for stream in streams)
    when = "before the first step" if step is None else f"{'in' if has_ended_none else 'after'} step {step:,}"
    who = phrases.ranks(stream.rank for stream in streams)
    if signal is None and all(stream.missed_by_relay for stream in streams):
        text = (
            f"the relay has had no news of {who} {when}, and was itself down since: the job may have "
            "finished or been killed meanwhile, so load the run from the folder that its output names"
        )
        return replace(_finding("lost", streams, step, text, active), severity="warning")
    is_blameless = _is_blameless(incident, streams)
    advice = _advice_on_silence(incident, streams, signal, is_blameless=is_blameless)
    if signal is None and all(stream.is_relayed for stream in streams):
        advice += ". If only the relay was down or out of reach, the job's own folder has the rest"
    if is_blameless:
        return _finding("lost", [], step, f"the job went silent {when} with no goodbye: {advice}", active)
    text = f"{who} went silent {when} with no goodbye{incident.after}: {advice}"
    return _finding("lost", streams, step, text, active)


def _is_blameless(incident: _Incident, lost: list[Stream]) -> bool:
    """Whether the whole job was ended from outside, for all that is known."""
    if not incident.is_whole or any(stream.process_alive for stream in lost):
        return False
    if all(stream in incident.signals for stream in lost):
        return all(incident.signals[stream] in STOP_SIGNALS for stream in lost)
    # SIGTERM reaches hosts at different moments, so a few ranks may first notice that the others are gone.
    return 2 * len(lost) > len(incident.every) and all(map(is_echo, incident.followers))


def _advice_on_silence(
    incident: _Incident, lost: list[Stream], signal: int | None, *, is_blameless: bool
) -> str:
    if all(stream.heartbeat and stream.heartbeat.is_paused for stream in lost):
        return "its Publisher was not in use then, as when a notebook's kernel is restarted between cells"
    if signal == endings.SIGKILL:
        return "SIGKILL ended it, so look for the out-of-memory killer in the host's log"
    if signal in STOP_SIGNALS:
        return f"{STOP_SIGNALS[signal]} ended it, which is how a launcher, a scheduler or a user stops a job"
    if signal is not None:
        also = ", or for collectives that do not match," if signal == endings.SIGABRT else ""
        return f"signal {signal} ended it, so look for a crash of native code{also} in its error output"
    if all(stream.process_alive for stream in lost):
        return (
            "the process is still there, so it is suspended or in a call that holds the GIL; try py-spy dump"
        )
    if any(map(endings.has_timed_out, incident.followers)):
        return "the others timed out waiting, so it was suspended, in a call that holds the GIL, or cut off"
    if is_blameless:
        return "SIGTERM does that, and so does a launcher when one rank is killed, so see the launcher's log"
    if len(lost) > 1:
        return "a launcher ends every rank when one is killed, so see its log for which went first, and why"
    in_log = " in the launcher's log" if lost[0].world > 1 else ""
    return f"look for a kill signal, the out-of-memory killer or a failed host{in_log}"
