"""How long `load` takes on a large CSV, next to `pandas.read_csv` with its defaults.

Run from the repository's root: python -m benchmarks.large_csv
"""

import argparse
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd

import torsh_widget as tw

from .results import Row, amount, markdown, peak_megabytes

TARGET = 3
STEPS_AN_EPOCH = 1000
RANKS = 4
METRICS = ["train_loss", "lr", "grad_norm", "accuracy", *(f"layer_{layer}_norm" for layer in range(8))]
SIZES = [2.0, 3e-4, 1.0, 0.6, *range(10, 90, 10)]
STARTED = np.datetime64("2026-01-01", "us")


def steps(metrics: int, spell: Callable[[float], str] = repr) -> Iterator[tuple[int, int, list[str]]]:
    """Each step, its epoch and its cells. The values are float32, as tensors give them."""
    random = np.random.default_rng(0)
    for epoch in count():
        table = (random.uniform(0.5, 1.5, (STEPS_AN_EPOCH, metrics)) * SIZES[:metrics]).astype(np.float32)
        for step, values in enumerate(table.tolist(), epoch * STEPS_AN_EPOCH):
            yield step, epoch, list(map(spell, values))


def dense(spell: Callable[[float], str] = repr) -> Iterator[str]:
    yield f"step,epoch,{','.join(METRICS)}\n"
    for step, epoch, cells in steps(len(METRICS), spell):
        yield f"{step},{epoch},{','.join(cells)}\n"


def rounded() -> Iterator[str]:
    return dense("{:.6g}".format)


def lightning_with_rate() -> Iterator[str]:
    """As CSVLogger writes it: the learning rate, the validation and the epoch's mean have their own rows."""
    yield "epoch,grad_norm,lr-AdamW,step,train_acc,train_loss_epoch,train_loss_step,val_acc,val_loss\r\n"
    for step, epoch, (loss, rate, norm, accuracy) in steps(4):
        yield f",,{rate},{step},,,,,\r\n"
        yield f"{epoch},{norm},,{step},{accuracy},,{loss},,\r\n"
        if (step + 1) % STEPS_AN_EPOCH == 0:
            yield f"{epoch},,,{step},,,,{accuracy},{loss}\r\n"
            yield f"{epoch},,,{step},,{loss},,,\r\n"


def lightning() -> Iterator[str]:
    yield "epoch,grad_norm,step,train_acc,train_loss,val_acc,val_loss\r\n"
    for step, epoch, (loss, _, norm, accuracy) in steps(4):
        yield f"{epoch},{norm},{step},{accuracy},{loss},,\r\n"
        if (step + 1) % STEPS_AN_EPOCH == 0:
            yield f"{epoch},,{step},,,{accuracy},{loss}\r\n"


def export() -> Iterator[str]:
    """As `run.export` writes it."""
    yield f"step,rank,timestamp,{','.join(METRICS[:8])}\n"
    for row, _, cells in steps(8):
        step, rank = divmod(row, RANKS)
        yield f"{step},{rank},{STARTED + np.timedelta64(25_013 * row, 'us')}Z,{','.join(cells)}\n"


SHAPES: dict[str, Callable[[], Iterator[str]]] = {
    "dense": dense,
    "rounded": rounded,
    "lightning": lightning,
    "lightning-lr": lightning_with_rate,
    "export": export,
}


def write(path: Path, shape: str, megabytes: float) -> None:
    left = megabytes * 1e6
    with path.open("w", newline="") as file:
        for line in SHAPES[shape]():
            if (left := left - file.write(line)) <= 0:
                return


def cost(read: Callable[[Path], object], path: Path) -> tuple[float, float]:
    """Seconds of CPU, and the process's peak memory in MB."""
    began = time.process_time()
    read(path)
    return time.process_time() - began, peak_megabytes()


def measure(path: Path, rounds: int) -> list[Row]:
    """The two take turns, each time in a new process, so that a peak is one reading's."""
    turns = []
    for read in [tw.load, pd.read_csv] * rounds:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            turns.append(pool.apply(cost, (read, path)))
    ours, peer = (list(map(statistics.median, zip(*turns[side::2], strict=True))) for side in (0, 1))
    slower, larger = (mine / theirs for mine, theirs in zip(ours, peer, strict=True))
    seconds, peaks = (
        [amount(s, "s") for s in (ours[0], peer[0])],
        [amount(p, "MB") for p in (ours[1], peer[1])],
    )
    return [
        Row(f"{path.stem}: CPU time", *seconds, f"{slower:.1f}", f"≤ {TARGET}", slower <= TARGET),
        Row(f"{path.stem}: peak memory", *peaks, f"{larger:.1f}"),
    ]


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.large_csv", description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=list(SHAPES), default=list(SHAPES))
    parser.add_argument("--megabytes", type=float, default=500.0, help="the size of each file")
    parser.add_argument("--rounds", type=int, default=3, help="the median of these is shown")
    given = parser.parse_args()
    rows: list[Row] = []
    heads = [f"{given.megabytes:g} MB", "`load`", "`pandas.read_csv`", "Ratio", "Target", ""]
    for shape in given.shapes:
        with tempfile.TemporaryDirectory() as folder:
            write(path := Path(folder, f"{shape}.csv"), shape, given.megabytes)
            rows += measure(path, given.rounds)
    print(markdown([heads, *map(Row.cells, rows)]))
    return int(any(row.met is False for row in rows))


if __name__ == "__main__":
    raise SystemExit(main())
