"""Jobs whose heartbeats hold chosen courses of memory and disk, sent as real frames."""

import numpy as np

from torsh_widget.protocol.content import Heartbeat

from ..findings.jobs import ScriptOnHost, state_of
from ..streams import EPOCH

PACE = 10  # steps a second


def worker(seconds, rank=0, world=1, *, host="host", attempt=0, plan=None, **figures):
    """Each figure is a number, or has a value for each of the seconds."""
    script = ScriptOnHost(host, rank, world, attempt)
    for name, value in (plan or {}).items():
        setattr(script._plan, name, value)
    script.rows([0], loss=1)
    columns = {name: np.broadcast_to(values, len(seconds)).round() for name, values in figures.items()}
    for place, second in enumerate(map(int, seconds)):
        system = {name: max(float(values[place]), 0.0) for name, values in columns.items()}
        script._add(pulse=Heartbeat(EPOCH + 1 + second, second * PACE, system=system))
    return script


def memory(taken, room=4000, figure="held_memory_mb"):
    return {figure: 500 + taken, "memory_left_mb": room - taken}


def disk(taken, room, written=None):
    return {"disk_left_mb": room - taken, "disk_written_mb": taken if written is None else written}


def running_out(*scripts, dead=False):
    state = state_of(scripts)
    for stream in state.history.streams.values():
        stream.process_alive = not dead
    return [finding for finding in state.findings() if finding.kind == "running_out"]
