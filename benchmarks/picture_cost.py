"""What logging a 256 × 256 picture costs a training loop, beside TensorBoard's `add_image`."""

import os
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import count, cycle
from typing import Any, NamedTuple

import numpy as np
import psutil
import torch
from torch.utils.tensorboard import SummaryWriter

import torsh_widget as tw

from .results import OURS, Result, Row, Settings, Slowdown, against_best, amount
from .training import Training

SIDE = 256
ROUNDS, STEPS = 8, 20
PEER = "TensorBoard"
FLOAT, BYTES = "float CHW tensor", "uint8 HWC array"
SETTLE = 0.4  # seconds after a block, in which its last pictures are written

Log = Callable[[Any, str], None]


def photograph(seed: int) -> np.ndarray:
    """Its spectrum falls as a photograph's does. Noise or a flat colour would mislead about encoding."""
    random = np.random.default_rng(seed)
    frequency = np.hypot(*np.meshgrid(np.fft.rfftfreq(SIDE), np.fft.fftfreq(SIDE))) + 1 / SIDE
    light, *tints = np.fft.irfft2(np.fft.rfft2(random.normal(size=(4, SIDE, SIDE))) / frequency**1.5)
    picture = light + 0.3 * np.array(tints)
    return ((picture - picture.min()) / np.ptp(picture)).astype(np.float32)


class Block(NamedTuple):
    """Seconds."""

    calls: list[float]
    step: float
    background: float  # CPU a step of all other threads, until they have caught up


# Blocks without and with logging: by logger, form of picture, and whether a core is spare.
Pairs = dict[tuple[str, str, bool], list[tuple[Block, Block]]]


class Loop:
    """Steps of 50 ms. Each makes a new picture, as a model would, whether or not that is logged."""

    def __init__(self) -> None:
        torch.set_num_threads(1)
        self._training = Training(8)
        photographs = [photograph(seed) for seed in range(8)]
        self._pictures = {
            FLOAT: cycle(map(torch.from_numpy, photographs)),
            BYTES: cycle((255 * one).astype(np.uint8).transpose(1, 2, 0).copy() for one in photographs),
        }

    def block(self, log: Log, form: str) -> Block:
        calls = []

        def step(x: torch.Tensor) -> None:
            self._training.step(x)
            picture = next(self._pictures[form]) * 1
            began = time.perf_counter()
            log(picture, form)
            calls.append(time.perf_counter() - began)

        before = time.process_time() - time.thread_time()
        seconds = self._training.time(STEPS, step).wall
        time.sleep(SETTLE)
        return Block(calls, seconds, (time.process_time() - time.thread_time() - before) / len(calls))


def keep_to_one_core() -> None:
    core = {min(os.sched_getaffinity(0))}
    for thread in psutil.Process().threads():
        os.sched_setaffinity(thread.id, core)


def measure(settings: Settings) -> Result:
    loop, ours, theirs = Loop(), count(), count()
    pairs: Pairs = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        with tw.Publisher("pictures", dir=folder) as pub, SummaryWriter(f"{folder}/events") as writer:
            logs: dict[str, Log] = {
                OURS: lambda picture, _: pub.log(sample=tw.Image(picture), step=next(ours)),
                PEER: lambda picture, form: writer.add_image(
                    "sample", picture, next(theirs), dataformats=form.split()[1]
                ),
            }
            for log in logs.values():
                loop.block(log, FLOAT)  # for the imports
            for has_spare_core, forms in ((True, (FLOAT, BYTES)), (False, (FLOAT,))):
                if not has_spare_core:
                    keep_to_one_core()
                for form in forms * settings.rounds(ROUNDS, least=6):
                    bare = loop.block(lambda *_: None, form)
                    for name, log in logs.items():
                        pairs[name, form, has_spare_core].append((bare, loop.block(log, form)))
        stored = tw.load("pictures", dir=folder).media("sample")["value"]
        assert stored.notna().sum() == next(ours), "some pictures were dropped"
    return Result([call_row(pairs, form) for form in (FLOAT, BYTES)], details(pairs))


def call(pairs: list[tuple[Block, Block]]) -> float:
    return 1e6 * statistics.median(seconds for _, block in pairs for seconds in block.calls)


def call_row(pairs: Pairs, form: str) -> Row:
    figures = {name: call(pairs[name, form, True]) for name in (OURS, PEER)}
    return against_best(f"Median call that logs a {SIDE} × {SIDE} {form}", figures, "µs", 5)


def details(pairs: Pairs) -> list[Sequence[str]]:
    lines: list[Sequence[str]] = [
        ("Logger", "Picture", "Spare core", "Call", "Its 99th percentile", "CPU beside it", "Slowdown")
    ]
    for (name, form, has_spare_core), own in pairs.items():
        slowest = statistics.quantiles([seconds for _, block in own for seconds in block.calls], n=100)[-1]
        beside = statistics.median(block.background - bare.background for bare, block in own)
        times = (amount(figure, "µs") for figure in (call(own), 1e6 * slowest, 1e6 * beside))
        slowdown = Slowdown.of((bare.step, block.step) for bare, block in own)
        lines.append((name, form, "yes" if has_spare_core else "no", *times, str(slowdown)))
    return lines
