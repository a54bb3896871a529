"""What befell the processes of earlier attempts, in one line."""

from collections import defaultdict

from .. import wording
from ..analysis.engine.rule_engine import Found
from ..analysis.liveness import was_interrupted
from ..history.store import History

_MOST_ATTEMPTS = 3
_SIGKILL = 9  # on the worker's Linux, whatever reads the run
_BEFELL = {
    "crash": "crashed",
    "lost": "went silent",
    "hang": "stood still",
    "memory_growth": "leaked memory",
    "eval_mode": "trained in eval mode",
    "same_data": "repeated its data",
}


def earlier_trouble(history: History, past: list[Found]) -> tuple[str, Found]:
    """The words, and the finding to lead to. A rerun that failed at once hides no attempt that trained."""
    by_attempt = defaultdict(list)
    for found in past:
        by_attempt[found.attempt].append(found)
    trained = {found.attempt for found in past if found.finding.first_step is not None}
    by_weight = sorted(by_attempt, key=lambda number: (number in trained, number), reverse=True)
    told: list[str] = []
    for number in sorted(by_weight[:_MOST_ATTEMPTS]):
        what = " and ".join(dict.fromkeys(_befell(history, found) for found in by_attempt[number]))
        when = "" if number in trained else " before its first step"
        told.append(f"{'Attempt' if told else 'The earlier attempt'} {number} {what}{when}.")
    if untold := len(by_attempt) - len(told):
        told.append(f"Events has {wording.count(untold, 'more attempt')} with trouble.")
    return " ".join(told), by_attempt[by_weight[0]][-1]


def is_interrupt(history: History, found: Found) -> bool:
    """Whether a finding of the kind "crash" was only Ctrl-C, or a notebook's stop button."""
    ranks = found.finding.ranks[:1] if found.finding.kind == "crash" else ()
    streams = (part.stream for rank in ranks for part in history.attempts(rank))
    return any(history.attempt_number(one) == found.attempt and was_interrupted(one) for one in streams)


def _befell(history: History, found: Found) -> str:
    if is_interrupt(history, found):
        return "was interrupted"
    kind = found.finding.kind
    if kind == "lost":
        streams = history.attempt_index.launch(found.attempt)
        seen = {key: signal for s in streams if s.heartbeat for key, signal in s.heartbeat.killed.items()}
        ranks = set(found.finding.ranks)
        lost = [stream for stream in streams if stream.rank in ranks]
        if signal := next((seen[stream.id] for stream in lost if stream.id in seen), None):
            return "was killed by " + ("SIGKILL" if signal == _SIGKILL else f"signal {signal}")
        if lost and all(stream.missed_by_relay for stream in lost):
            return "went out of contact"
    return _BEFELL.get(kind, f"had {kind.replace('_', ' ')}")
