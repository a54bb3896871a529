"""What the page holds. It keeps steps that it has shown, since it cannot ask for them during a cell."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from ...history.media import media_entries
from ...history.media_entry import MediaEntry
from ...run.state import RunState
from .tree import ROOT, Node, node_of

_MOST_STEPS = 128  # of one card


@dataclass
class Track:
    """One name of one run."""

    state: RunState
    name: str
    steps: list[Node] | None = None  # until its first round is done
    moments: dict[int, tuple[Node, list[MediaEntry]]] = field(default_factory=dict)  # by step
    shown: Collection[int] = ()  # these steps are not given up
    sample: Node | None = None
    sampled: dict[int, list[MediaEntry]] = field(default_factory=dict)
    restarts: object = None

    @property
    def size(self) -> int:
        return sum(node.size for node, _ in self.moments.values()) + (self.sample.size if self.sample else 0)

    def forget_superseded(self) -> None:
        """The run is held."""
        history = self.state.history
        restarts = [attempt.superseded_from for attempt in history.attempt_index.attempts]
        if restarts != self.restarts:
            self.restarts, self.sampled = restarts, {}
            for step, (_, entries) in list(self.moments.items()):
                if media_entries(history, self.name, step, step) != entries:
                    del self.moments[step]

    def thin(self) -> bool:
        """Gives up the step that leaves the smallest gap, so that the rest stay spread over the run."""
        steps = sorted(self.moments)
        around = np.array([-np.inf, *steps, np.inf])
        gaps = dict(zip(steps, around[2:] - around[:-2], strict=True))
        spare = [step for step in steps if step not in self.shown]
        if spare:
            del self.moments[min(spare, key=gaps.__getitem__)]
        return bool(spare)

    def node(self, key: str) -> Node:
        moments = [self.moments[step][0] for step in sorted(self.moments)]
        return node_of({"key": key, "steps": self.steps, "moments": moments, "sample": self.sample})


def trim(tracks: dict[str, Track], on_show: Collection[str], most_bytes: int) -> None:
    """Cards that are not on show go first, in the order of `tracks`."""
    for track in tracks.values():
        while len(track.moments) > _MOST_STEPS and track.thin():
            pass
    sizes = {key: track.size for key, track in tracks.items()}
    for key in [key for key in tracks if key not in on_show]:
        if sum(sizes.values()) > most_bytes:
            del tracks[key], sizes[key]
    may_thin = set(sizes)
    while may_thin and sum(sizes.values()) > most_bytes:
        key = max(may_thin, key=sizes.__getitem__)
        if not tracks[key].thin():
            may_thin.remove(key)
        sizes[key] = tracks[key].size


def shelf_parts(tracks: Sequence[Node], losses: Iterable[Node], **more: object) -> dict[str, bytes]:
    return node_of({"tracks": list(tracks), "losses": list(losses), **more}, ROOT).as_parts()
