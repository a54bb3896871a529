"""When each room that the ranks draw on will be full, and whether their growth can be trusted to go on."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..history.stream import Stream
from .engine.extent import planned_steps
from .engine.rule import Attempt
from .forecasts import LEAST_MB, LEAST_SECONDS, REACH, Growth, Resource, growths

# What is not known to be the job's may be a neighbour's, which comes and goes.
_UNKNOWN_SECONDS, _UNKNOWN_REACH = 600.0, 3.0
_AGE_SHARE, _LONG_SECONDS = 0.05, 120.0  # in an older job, a growth must last longer to count
_REACH_A_SECOND = 0.5  # start-up and a young cache look even for a few seconds
_YOUNG_SECONDS = 30.0
_WRITTEN_SHARE, _ALL_WRITTEN = 0.6, 0.95
_FIRST_EPOCHS = 1.25  # a cache of the data fills until about then
_MINOR_SHARE = 0.2  # of the largest rank's growth: a rank with less is not named


class Forecast(NamedTuple):
    """For one host's memory, one GPU, one process's address space or one disk."""

    lead: Growth  # the one that takes most
    takers: list[Growth]  # those of the job's that are worth naming
    slope: float  # of all together
    size: float
    reach: float

    @property
    def steps_left(self) -> float:
        return self.lead.left_at_peaks / self.slope

    @property
    def seconds_left(self) -> float:
        return self.steps_left * self.lead.seconds_a_step


def still_running(attempt: Attempt) -> set[Stream]:
    return (
        {worker.stream for worker in attempt.live.workers if not worker.has_ended} if attempt.live else set()
    )


def forecasts_by_room(
    attempt: Attempt, streams: Iterable[Stream], *, in_hindsight: bool = False
) -> list[list[Forecast]]:
    """The forecasts for each room that the job draws on."""
    alive = still_running(attempt)
    pools: dict[tuple[Resource, object], list[Growth]] = defaultdict(list)
    for stream in streams:
        for growth in growths(stream, stream not in alive, in_hindsight=in_hindsight):
            pools[growth.gauge.resource, _sharers(growth)].append(growth)
    return [[*(_of_disk(pool) if kind == "disk" else _of_memory(pool))] for (kind, _), pool in pools.items()]


def _sharers(growth: Growth) -> object:
    """Stands for those who draw on the same room."""
    stream = growth.stream
    if growth.gauge.resource == "memory":
        return stream.hello.host if stream.hello else "", growth.limit
    return None if growth.gauge.resource == "disk" else (stream.id, growth.gauge.left)


def _of_memory(pool: list[Growth]) -> Iterator[Forecast]:
    own = [growth for growth in pool if growth.gauge.taker != "unknown"]
    unknown = [growth for growth in pool if growth.gauge.taker == "unknown"]
    if own:
        lead = max(own, key=lambda growth: growth.slope)
        named = [growth for growth in own if growth.slope >= _MINOR_SHARE * lead.slope]
        slope = sum(growth.slope for growth in own)
        # Ranks may each have a cgroup of their own, or hold the same shared memory.
        seen = next((one for one in unknown if one.stream.id == lead.stream.id), None)
        if seen:
            slope = max(min(slope, seen.slope), lead.slope)
        yield Forecast(lead, named, slope, sum(growth.size for growth in own), lead.reach)
    for growth in unknown:
        # Where the job's own growth explains it, that has been judged.
        if sum(one.slope for one in own) < growth.slope / 2:
            yield Forecast(growth, [], growth.slope, growth.size, growth.reach)


def _of_disk(pool: list[Growth]) -> Iterator[Forecast]:
    """Ranks on any hosts may share a disk, and each then sees all of its growth."""
    for growth in sorted(pool, key=lambda growth: growth.left / growth.slope)[:1]:
        alike = [one for one in pool if abs(one.left - growth.left) <= max(growth.size, one.size) / 2]
        most = max(one.written for one in alike)
        own = sum(one.written for one in alike)
        writers = [one for one in alike if own >= _WRITTEN_SHARE and one.written >= _MINOR_SHARE * most]
        reach = max(one.reach for one in [growth, *writers])
        slope = growth.slope
        if writers and own < _ALL_WRITTEN:  # a neighbour's part must not be put down to the job
            slope = min(slope, sum(one.written * one.mean_slope for one in alike))
        yield Forecast(growth, writers, slope, growth.size, reach)


def is_in_doubt(forecast: Forecast, attempt: Attempt) -> bool:
    """Whether it would fill the room if it went on. A little from elsewhere is a shared machine's noise."""
    is_notable = bool(forecast.takers) or forecast.lead.share * REACH >= 1
    return is_notable and fills_too_soon(forecast, attempt)


def is_trusted(forecast: Forecast) -> bool:
    """Whether it has gone on long enough to be expected to go on until the room is full."""
    lead, plan, reach = forecast.lead, forecast.lead.stream.plan, forecast.reach
    if lead.seconds < _YOUNG_SECONDS or reach <= REACH:
        reach = min(reach, _REACH_A_SECOND * lead.seconds)
    least_seconds = max(LEAST_SECONDS, min(_AGE_SHARE * lead.age, _LONG_SECONDS))
    if not forecast.takers:
        reach, least_seconds = min(reach, _UNKNOWN_REACH), _UNKNOWN_SECONDS
    share = lead.share * forecast.size / lead.size
    if forecast.size < LEAST_MB or share * reach < 1 or lead.seconds < least_seconds:
        return False
    filled_at = (plan.first_step or 0) + _FIRST_EPOCHS * (plan.epoch_steps or 0)
    return not lead.step < filled_at < lead.step + forecast.steps_left


def fills_too_soon(forecast: Forecast, attempt: Attempt) -> bool:
    if (end := planned_end(attempt, forecast.lead)) is not None:
        return forecast.lead.step + forecast.steps_left < end
    return forecast.seconds_left < 3600 * attempt.limits.running_out_hours


def planned_end(attempt: Attempt, growth: Growth) -> float | None:
    """None for a job that has gone past its plan, too."""
    end: float | None = growth.stream.plan.total_steps
    if end is None and attempt.live is not None:
        end = planned_steps(attempt.history, growth.step)
    return end if end and end >= growth.step else None
