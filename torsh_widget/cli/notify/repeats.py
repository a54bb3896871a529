"""Which findings only repeat a trouble, as a loss that is NaN now and then gives one each time."""

from collections.abc import Iterable

from ...analysis.finding import SEVERITIES, STOPS, Finding

_MUCH_LONGER = 10  # times as many steps


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda one: (-gravity(one), not one.active, -_steps(one)))


def gravity(finding: Finding) -> int:
    return SEVERITIES.index(finding.severity)


def is_repeat(finding: Finding, known: Finding) -> bool:
    """Whether it is the known trouble once more, and neither graver nor much longer."""
    if finding.kind != known.kind or gravity(finding) > gravity(known):
        return False
    # Each of these may be the job's end, and for another reason.
    if finding.kind == "running_out" or (finding.kind in STOPS and finding.severity == "error"):
        return False
    if finding.kind == "straggler" and set(finding.ranks).isdisjoint(known.ranks):
        return False
    return _steps(finding) < _MUCH_LONGER * _steps(known)


def _steps(finding: Finding) -> int:
    first, last = finding.first_step, finding.last_step
    return 1 if first is None or last is None else last - first + 1
