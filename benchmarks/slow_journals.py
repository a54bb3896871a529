"""The journals of a job of 2 s a step under `watch`, whose frames hold one row or one heartbeat each."""

import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from torsh_widget import metric_names as names
from torsh_widget.protocol import frames
from torsh_widget.protocol.compactor import Compactor
from torsh_widget.protocol.content import Block, Body, Goodbye, Heartbeat, Hello, Plan
from torsh_widget.protocol.folders import JournalName
from torsh_widget.worker.health.heartbeat import in_parts, in_ticks

from .long_runs import STARTED, USUAL, spike_steps
from .sampled_lines import window

STEPS_A_DAY = 43_200
# What `watch` measures in a DDP job.
MEASURED = {
    names.STEP_TIME: 2000.0,
    names.SAMPLES: 32.0,
    names.THROUGHPUT: 16.0,
    names.EPOCH: 0.0,
    names.DATA_TIME: 30.0,
    **{names.phase_metric(phase): 600.0 for phase in ("forward", "backward", "optimizer")},
    names.WAIT_TIME: 150.0,
    names.COMPUTE_TIME: 1800.0,
    names.LEARNING_RATE: 0.001,
    names.STEP_MEMORY: 20_000.0,
}
STEPS_A_WINDOW = 30  # of sampled lines
HEARTBEAT_SECONDS = 1.05  # a worker sends it with the first flush after a second


PHASES = ("forward", "backward", "backward", "optimizer")


def bodies(rank: int, world: int, steps: int) -> Iterator[tuple[Body, tuple[int, int]]]:
    generator, plan = np.random.default_rng(rank), Plan(0, steps, epoch_steps=steps / 3, epoch_start=(0, 0))
    losses = (USUAL[names.LOSS] * generator.uniform(0.98, 1.02, steps)).astype(np.float32).astype(float)
    losses[spike_steps(steps)] *= 8
    is_steady = np.isin(list(MEASURED), [names.SAMPLES, names.STEP_MEMORY])
    table = np.where(is_steady, 1, generator.uniform(0.99, 1.01, (steps, len(MEASURED))))
    table *= [*MEASURED.values()]
    hello = Hello("job", f"node{rank}", "host", STARTED)
    yield Body(rank, world, hello=hello, plan=plan), frames.NO_STEPS
    beat = STARTED + HEARTBEAT_SECONDS
    for step, end in enumerate(STARTED + 2.0 * np.arange(1, steps + 1) + generator.uniform(0, 0.01, steps)):
        while beat < end:
            system = {names.MEMORY: in_parts(9000 + beat % 3), names.CPU_PERCENT: in_parts(100 + beat % 1)}
            phase = PHASES[int(beat % 2 * 1.55)]
            pulse = Heartbeat(in_ticks(beat), step, in_ticks(beat % 0.6), phase, system)
            yield Body(rank, world, plan=plan, pulse=pulse), frames.NO_STEPS
            beat += HEARTBEAT_SECONDS
        blocks = [
            Block((names.LOSS,), step, end.tobytes(), losses[step].tobytes()),
            Block(tuple(MEASURED), step, end.tobytes(), table[step].tobytes(), measured=True),
        ]
        yield Body(rank, world, blocks=blocks), (step, step)
        if (step + 1) % STEPS_A_WINDOW == 0:
            spent = (STEPS_A_WINDOW * milliseconds for milliseconds in (50, 1800, 150))
            lines = window(step + 1 - STEPS_A_WINDOW, step, float(end), *spent)
            yield Body(rank, world, profile=[lines]), frames.NO_STEPS
    yield Body(rank, world, goodbye=Goodbye(STARTED + 2.0 * steps)), frames.NO_STEPS


def write_rank(folder: Path, world: int, steps: int, version: int, rank: int) -> None:
    journal = JournalName(0, rank, world, stream=rank + 1)
    made = (frames.framed(journal.stream, n, *body) for n, body in enumerate(bodies(rank, world, steps)))
    with (folder / str(journal)).open("wb") as file:
        file.writelines(map(Compactor().compact, made) if version == 2 else (frame.data for frame in made))


def write(folder: Path, world: int, hours: int, version: int) -> tuple[int, int]:
    """Returns the steps, and the bytes written."""
    folder.mkdir()
    steps = hours * STEPS_A_DAY // 24
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as writers:
        list(writers.map(partial(write_rank, folder, world, steps, version), range(world)))
    return steps, sum(path.stat().st_size for path in folder.iterdir())
