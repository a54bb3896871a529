"""What befell the processes of earlier attempts, in one line."""

from collections import defaultdict

from .. import wording
from ..analysis import endings
from ..analysis.engine import phrases
from ..analysis.engine.rule_engine import Found
from ..history.store import History
from ..history.stream import Stream

_MOST_ATTEMPTS = 3
_BEFELL = {
    "crash": "crashed",
    "lost": "went silent",
    "hang": "stood still",
    "memory_growth": "leaked memory",
    "running_out": "was running out of memory or disk",
    "pauses": "lost time in pauses",
    "stage_imbalance": "had a stage that was too long",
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
    if found.finding.kind != "crash":
        return False
    # A rank that is named because the others waited for it may have said no goodbye.
    told = [stream for stream in _concerned(history, found) if endings.error_of(stream)]
    return any(map(endings.was_interrupted, told or history.attempt_index.launch(found.attempt)))


def _concerned(history: History, found: Found) -> list[Stream]:
    """The workers that a finding names, or all of its attempt."""
    ranks = set(found.finding.ranks)
    return [s for s in history.attempt_index.launch(found.attempt) if s.rank in ranks or not ranks]


def _befell(history: History, found: Found) -> str:
    if is_interrupt(history, found):
        return "was interrupted"
    finding = found.finding
    if finding.kind == "hang" and finding.severity == "error":
        who = f" on {phrases.ranks(finding.ranks)}" if finding.ranks else ""
        return f"stood still{who}" + (f" at {finding.where}" if finding.where else "")
    if finding.kind == "lost":
        seen, lost = (
            endings.signals_seen(history.attempt_index.launch(found.attempt)),
            _concerned(history, found),
        )
        if signal := next((seen[stream] for stream in lost if stream in seen), None):
            verb = "ended" if signal in endings.STOP_SIGNALS else "killed"
            return f"was {verb} by {endings.signal_name(signal)}"
        if lost and all(stream.missed_by_relay for stream in lost):
            return "went out of contact"
    return _BEFELL.get(finding.kind, f"had {finding.kind.replace('_', ' ')}")
