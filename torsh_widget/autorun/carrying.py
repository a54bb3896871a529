"""Keeping, across a restart, the values of a script that counts its steps from 1.

What it logged as step 30 came of the 30 updates that its checkpoint holds. But the attempt that resumes there
begins with the run's step 30 and supersedes that, so it takes those values over.
"""

import struct
from contextlib import suppress
from pathlib import Path

from ..errors import FormatError
from ..protocol.content import Block, step_bounds
from ..protocol.folders import journals_in
from ..protocol.seeking import tails
from .recording import Recording
from .wrapping import harmless

_FIRST_TAIL, _LONGEST_TAIL = 1 << 16, 1 << 24  # bytes


@harmless
def carry_over(recording: Recording) -> None:
    worker = recording.worker
    if (own := worker.journal) is None:
        return
    step, found = worker.schedule.start_step, None
    with suppress(OSError, FormatError):
        earlier = [j for j in journals_in(own.parent) if j.rank == worker.place[0] and str(j) != own.name]
        for journal in sorted(earlier, key=lambda journal: -journal.attempt):
            if (found := _logged_ahead(own.parent / str(journal), step)) is not None:
                break
    if values := {name: one for name, one in (found or {}).items() if name not in recording.names_at_start}:
        worker.put(values, step)
        worker.schedule.from_one = sorted({*worker.schedule.from_one, *values})


def _logged_ahead(journal: Path, step: int) -> dict[str, float] | None:
    """None if this attempt has no say on the step, as it never trained or began after it."""
    with journal.open("rb") as file:
        for tail in tails(file, _FIRST_TAIL):
            bodies = [frame.body() for frame in tail.frames]
            plan = next((body.plan for body in reversed(bodies) if body.plan), None)
            blocks = [block for body in bodies for block in body.blocks]
            if plan is not None:
                if plan.first_step is None or plan.first_step > step:
                    return None
                is_covered = any(block.measured and step_bounds(block)[0] < step - 1 for block in blocks)
                if is_covered or not tail.start or not plan.from_one:
                    return _means_at(blocks, step, plan.from_one)
            if tail.end - tail.start >= _LONGEST_TAIL // 2:
                return {}
    return None


def _means_at(blocks: list[Block], step: int, wanted: list[str]) -> dict[str, float]:
    found: dict[str, list[float]] = {}
    for block in blocks:
        first, last = step_bounds(block)
        if block.measured or not first <= step <= last:
            continue
        steps = (
            struct.unpack(f"<{len(block.steps) // 8}q", block.steps)
            if isinstance(block.steps, bytes)
            else None
        )
        rows = struct.iter_unpack(f"<{len(block.names)}d", block.values)
        for at, row in zip(steps or range(first, last + 1), rows, strict=True):
            for name, value in zip(block.names, row, strict=True):
                if at == step and name in wanted:
                    found.setdefault(name, []).append(value)
    return {name: sum(values) / len(values) for name, values in found.items()}
