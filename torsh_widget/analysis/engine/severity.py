"""Whether a trouble with speed has cost enough for a warning. A busy host brings short spells of each."""

from ..finding import Severity
from .episodes import Evidence
from .rule import Job

_WARNING_MS = 1000
_WARNING_SHARE = 0.05  # of the attempt, up to the episode's last step
_NEGLIGIBLE = 0.25  # of the least share of a step at which these rules take notice


def severity_of(job: Job, evidence: Evidence) -> Severity:
    taken, first, last = evidence.sums["taken"], evidence.first_step, evidence.last_step
    lost = taken - evidence.sums["time_if_fixed"]
    limits = job.limits
    least = min(limits.straggler_share, limits.imbalance_share, limits.stage_share, limits.input_share)
    if lost <= _NEGLIGIBLE * least * taken:  # its stage has time to spare
        return "info"
    starts = (job.history.span() or (first, last))[0], *job.history.restart_steps()
    began = max((step for step in starts if step <= first), default=first)
    share = lost / taken * (last - first + 1) / (last - began + 1)
    return "warning" if lost >= _WARNING_MS or share >= _WARNING_SHARE else "info"
