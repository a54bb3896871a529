"""Which of many frames say more than their rows, and the heartbeats among them that are worth keeping."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from ...history.grid import Flags
from ...history.heartbeat_sieve import HeartbeatColumns, may_be_kept
from ...history.points import FIRST
from ...protocol.content import Body, Heartbeat
from .arrays import Indices
from .layouts import Alike


def to_decode(groups: list[Alike], is_odd: Flags) -> Indices:
    """The frames whose numbers alone do not tell all that they say."""
    is_needed = is_odd.copy()
    is_needed[0] = True
    for group in groups:
        body = group.body
        # The last has the newest plan.
        is_needed[group.frames[-1]] = is_needed[group.extremes()] = True
        has_news = body.hello or body.goodbye or body.warnings or body.checks or body.layers or body.profile
        if has_news or body.time_use or body.about or body.media or (body.pulse and body.pulse.killed):
            is_needed[group.frames] = True
    return np.flatnonzero(is_needed)


def kept_heartbeats(groups: list[Alike], decoded: dict[int, Body], count: int, newest: float) -> Flags:
    """For each of `count` frames, whether thinning may keep a heartbeat of it."""
    times, idles, steps = np.full(count, np.nan), np.zeros(count), np.full(count, FIRST)
    stacks = np.zeros(count, np.intp)
    stack_numbers: dict[tuple[str, ...], int] = {(): 0}
    sources: list[tuple[Indices | int, Body, Alike | None]] = [
        (group.frames, group.body, group) for group in groups
    ]
    sources += [(index, body, None) for index, body in decoded.items()]
    for frames, body, group in sources:
        if (sample := body.pulse) is None:
            continue
        stacks[frames] = stack_numbers.setdefault(tuple(sample.stack), len(stack_numbers))
        wanted = {"time": times, "idle": idles, "step": steps} if sample.stack else {"time": times}
        for name, column in wanted.items():
            if group is not None and (numbers := group.read("pulse", name)) is not None:
                column[frames] = numbers[:, 0]
            elif (usual := getattr(sample, name)) is not None:
                column[frames] = usual
    beats, is_kept = np.flatnonzero(~np.isnan(times)), np.zeros(count, bool)
    columns = HeartbeatColumns(times[beats], idles[beats], steps[beats], stacks[beats])
    is_kept[beats] = may_be_kept(columns, newest, decoded[0].world)
    return is_kept


def heartbeats_of(group: Alike, is_wanted: Flags) -> Iterator[tuple[int, Body]]:
    """Bodies with nothing else, by frame. They share what does not vary, which decoding would not."""
    if (sample := group.body.pulse) is None or not len(rows := np.flatnonzero(is_wanted[group.frames])):
        return
    some, bare = group.only(rows), Body(group.body.rank, group.body.world, group.body.attempt)

    def column(usual: Any, *key: str) -> list[Any]:
        numbers = some.read("pulse", *key)
        return [usual] * len(rows) if numbers is None else _as_decoded(numbers[:, 0], usual)

    fields = {name: column(getattr(sample, name), name) for name in sample.__struct_fields__}
    if sample.system:
        figures = zip(*(column(usual, "system", name) for name, usual in sample.system.items()), strict=True)
        fields["system"] = [dict(zip(sample.system, row, strict=True)) for row in figures]
    for frame, heartbeat in zip(some.frames.tolist(), map(Heartbeat, *fields.values()), strict=True):
        yield frame, replace(bare, pulse=heartbeat)


def _as_decoded(numbers: NDArray[Any], usual: object) -> list[Any]:
    """A whole number where a float belongs is read as a float."""
    return list((numbers.astype(float) if isinstance(usual, float) else numbers).tolist())
