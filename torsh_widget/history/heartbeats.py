"""A worker's heartbeats in bounded memory: all the recent ones, and ever fewer of the older ones.

Which are kept depends only on which there were, so a live run and a loaded one agree.
"""

import math
from bisect import bisect_left, insort
from heapq import nlargest
from operator import attrgetter

from ..protocol.content import Heartbeat

_A_DOUBLING = 1 << 14  # heartbeats of all ranks that are kept for each doubling of age
_FEWEST, _MOST = 16, 512  # of them for one rank
_SHORTEST_ROUND = 64  # seconds between two thinnings
LONGEST_PAUSES = 32

_time = attrgetter("time")


def pace(world: int) -> tuple[int, int]:
    """How many heartbeats a rank keeps for each doubling of age, and the seconds between two thinnings."""
    a_doubling = min(max(_A_DOUBLING // world, _FEWEST), _MOST)
    return a_doubling, max(a_doubling, _SHORTEST_ROUND)


SavedHeartbeats = tuple[list[Heartbeat], list[tuple[float, float]]]


class HeartbeatLog:
    def __init__(self, rank: int, world: int) -> None:
        self.revision = 0  # rises when `kept` changes other than at its end
        self._kept: list[Heartbeat] = []
        self._a_doubling, self._round = pace(world)
        self._turn = rank % self._round  # so that the ranks are not all thinned at one moment
        self._due = -math.inf  # the time of the heartbeat that starts the next thinning
        self._crowded_at = 4 * self._round
        self._moved: dict[float, float] = {}  # `_last_move` by time, for those whose neighbours are gone

    def saved(self) -> SavedHeartbeats:
        return self.kept, list(self._moved.items())

    def restore(self, saved: SavedHeartbeats) -> None:
        self._kept, self._moved = saved[0], dict(saved[1])
        if self._kept:
            self._rest_after(self._horizon())

    def add(self, heartbeat: Heartbeat) -> None:
        """Its time must be finite."""
        kept = self._kept
        if kept and heartbeat.time < kept[-1].time:
            insort(kept, heartbeat, key=_time)
            self.revision, self._due = self.revision + 1, -math.inf
        else:
            kept.append(heartbeat)
        if len(kept) > self._crowded_at:
            self._thin()

    @property
    def kept(self) -> list[Heartbeat]:
        """In time order. Thinning waits for a reader, as doing it often or once gives the same."""
        if self._kept and self._kept[-1].time >= self._due:
            self._thin()
        return self._kept

    def has_stood_still(self, index: int, seconds: float) -> bool:
        """Work that the worker cannot see, such as validation without `watch`, shows in a changing stack."""
        idle = self._kept[index].idle
        return idle > seconds and self._last_move(index, idle - seconds) < idle - seconds

    def seconds_still(self, heartbeat: Heartbeat) -> float:
        """For how long the worker had been at one place at a heartbeat that is kept."""
        index = min(bisect_left(self._kept, heartbeat.time, key=_time), len(self._kept) - 1)
        return self._kept[index].idle - max(self._last_move(index), 0.0)

    def _last_move(self, index: int, since: float = 0.0) -> float:
        """How long the worker had been idle when it was last seen at another place, if at least `since`."""
        kept, stack = self._kept, self._kept[index].stack
        while (known := self._moved.get(kept[index].time)) is None:
            if not (index and kept[index].idle > kept[index - 1].idle >= since and kept[index - 1].stack):
                return -math.inf
            index -= 1
            if kept[index].stack != stack:
                return kept[index].idle
        return known

    def _thin(self) -> None:
        kept, width = self._kept, 2
        horizon = self._horizon()
        old = bisect_left(kept, horizon - 2 * self._round, key=_time)
        moved = self._moved
        pauses: dict[tuple[int | None, float], tuple[float, int]] = {}  # the length and the last heartbeat
        for index, heartbeat in enumerate(kept[:old]):
            if heartbeat.stack:
                moved[heartbeat.time] = move = self._last_move(index)
                pause = heartbeat.idle - max(move, 0.0), index
                pauses[heartbeat.step, move] = max(pause, pauses.get((heartbeat.step, move), pause))
        # The newest of the old ones stays, as it tells how long a pause that goes on has lasted.
        chosen = {old - 1, *(index for _, index in nlargest(LONGEST_PAUSES, pauses.values()))}
        stop = old
        while stop:
            edge = (horizon - 2 * width * self._a_doubling) // (2 * width) * (2 * width)
            start = bisect_left(kept, edge, hi=stop, key=_time)
            chosen.update({kept[i].time // width: i for i in range(stop - 1, start - 1, -1)}.values())
            stop, width = start, 2 * width
        if len(chosen) < old:
            self._kept = [kept[index] for index in sorted(chosen)] + kept[old:]
            self._moved = {
                heartbeat.time: moved[heartbeat.time] for heartbeat in self._kept if heartbeat.time in moved
            }
            self.revision += 1
        self._rest_after(horizon)

    def _horizon(self) -> float:
        return (self._kept[-1].time - self._turn) // self._round * self._round + self._turn

    def _rest_after(self, horizon: float) -> None:
        self._due, self._crowded_at = horizon + self._round, 2 * len(self._kept) + self._round
