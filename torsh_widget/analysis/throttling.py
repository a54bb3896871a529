"""Whether a slow rank's GPU was held back."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable
from statistics import median
from typing import NamedTuple

from .. import metric_names as names, wording
from ..history.points import FIRST
from ..history.store import History
from ..protocol.content import Heartbeat

_IDLE = 0x1  # a GPU with no work lowers its clock, which is then an effect of the delay
_SLOWER = 0.93  # of the peers' clock. Sound GPUs differ by a few percent
_LEAST_SHARE = 0.25  # of the readings, in which a reason holds
_LEAST_READINGS, _MOST_READINGS = 3, 64
_MOST_RANKS = 16


class _Reason(NamedTuple):
    bits: int  # NVML's nvmlClocksEventReason…
    words: str
    remedy: str


_REASONS = (
    _Reason(0x20 | 0x40, "heat", "check the cooling"),  # SwThermalSlowdown, HwThermalSlowdown
    _Reason(0x80, "the power brake", "check the power supply"),  # HwPowerBrakeSlowdown
    _Reason(0x4, "the power cap", "compare power limits with nvidia-smi -q -d POWER"),  # SwPowerCap
    _Reason(0x8, "a hardware slowdown", "check the cooling and the power supply"),  # HwSlowdown
    _Reason(
        0x2, "a clock setting", "compare clocks with nvidia-smi -q -d CLOCK"
    ),  # ApplicationsClocksSetting
)


def reasons_in_words(masks: Iterable[float]) -> list[str]:
    """What held a GPU back in any of these readings, the gravest first."""
    gravest = {_gravest(mask) for mask in set(masks)}
    return [reason.words for reason in _REASONS if reason in gravest]


def _gravest(mask: float) -> _Reason | None:
    return next((reason for reason in _REASONS if int(mask) & reason.bits), None)


def throttling(history: History, ranks: Collection[int], steps: tuple[int, int]) -> str | None:
    """A next step that cites the clocks of these ranks' GPUs in a range of steps, if they explain it."""
    slow = set(ranks)
    own = [_readings(history, rank, steps) for rank in sorted(slow)[:_MOST_RANKS]]
    if not own or not all(own):
        return None
    others = [rank for rank in history.ranks if rank not in slow]
    others = others[:: len(others) // _MOST_RANKS + 1]
    peers = [_clock(readings) for rank in others if (readings := _readings(history, rank, steps))]
    if not peers or max(map(_clock, own)) > _SLOWER * median(peers):
        return None
    readings = [system for one in own for system in one]
    causes = [_gravest(system[names.GPU_THROTTLING]) for system in readings]
    reason = next((one for one in _REASONS if causes.count(one) >= _LEAST_SHARE * len(causes)), None)
    if reason is None:
        return None
    heat = [system[names.GPU_TEMPERATURE] for system in readings if names.GPU_TEMPERATURE in system]
    degrees = f" ({median(heat):.0f} °C)" if heat and reason is _REASONS[0] else ""
    return (
        f"{'its GPU' if len(slow) == 1 else 'their GPUs'} ran at {_clock(readings):,.0f} MHz against the "
        f"others' {median(peers):,.0f}, held back by {reason.words}{degrees} in "
        f"{wording.percent(causes.count(reason) / len(causes))} of the readings, so {reason.remedy}"
    )


def _clock(readings: list[dict[str, float]]) -> float:
    return sum(system[names.GPU_CLOCK] for system in readings) / len(readings)


def _readings(history: History, rank: int, steps: tuple[int, int]) -> list[dict[str, float]]:
    """Some of those in which the rank's GPU had work, or none if they are too few."""
    heartbeats: list[Heartbeat] = []
    for attempt in history.attempts(rank):
        if attempt.stream.rank == rank and not attempt.only_adds:
            every, last = attempt.stream.heartbeats, min(steps[1], attempt.superseded_from - 1)
            heartbeats += every[
                bisect_left(every, steps[0], key=_step) : bisect_right(every, last, key=_step)
            ]
    systems = [heartbeat.system for heartbeat in heartbeats[:: len(heartbeats) // _MOST_READINGS + 1]]
    busy = [
        one
        for one in systems
        if names.GPU_CLOCK in one and not int(one.get(names.GPU_THROTTLING, _IDLE)) & _IDLE
    ]
    return busy if len(busy) >= max(_LEAST_READINGS, len(systems) / 2) else []


def _step(heartbeat: Heartbeat) -> int:
    return FIRST if heartbeat.step is None else heartbeat.step
