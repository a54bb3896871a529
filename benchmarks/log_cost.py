"""What logging one step of 8 floats costs, next to TensorBoard's writer.

    python benchmarks/log_cost.py

The loggers take turns in short rounds, so that a change in the machine's load touches them all alike.
CPU is the whole process's, background threads and the loop included: the "list.append" row is the floor.
Exits with 1 if any plain form of log(), 10 ms apart, is not 10 times cheaper than TensorBoard's writer.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

import torsh_widget as tw

TARGET = 10
NAMES = ("loss", "accuracy", "lr", "grad_norm", "kl", "entropy", "reward", "length")
FLOOR, THEIRS = "list.append", "TensorBoard add_scalar"
PLAIN_FORMS = ("log(values)", "log(loss=…, …)")

clock = time.perf_counter

# Each logger times its own call and returns the seconds, so that no wrapper is counted.
Log = Callable[[int, dict[str, float]], float]
Opened = tuple[Log, Callable[[], object]]  # how to log a step, and how to flush


@contextmanager
def in_a_list(folder: Path) -> Iterator[Opened]:
    def log(step: int, values: dict[str, float]) -> float:
        began = clock()
        rows.append(values)
        return clock() - began

    rows: list[dict[str, float]] = []
    yield log, rows.clear


def publisher(folder: Path) -> tw.Publisher:
    return tw.Publisher("cost", dir=folder, key="benchmark")


@contextmanager
def by_dict(folder: Path) -> Iterator[Opened]:
    def log(step: int, values: dict[str, float]) -> float:
        began = clock()
        pub.log(values)
        return clock() - began

    with publisher(folder) as pub:
        yield log, pub.flush


@contextmanager
def by_keywords(folder: Path) -> Iterator[Opened]:
    def log(step: int, values: dict[str, float]) -> float:
        a, b, c, d, e, f, g, h = values.values()
        began = clock()
        pub.log(loss=a, accuracy=b, lr=c, grad_norm=d, kl=e, entropy=f, reward=g, length=h)
        return clock() - began

    with publisher(folder) as pub:
        yield log, pub.flush


@contextmanager
def within_a_step(folder: Path) -> Iterator[Opened]:
    """The whole of a delimited step, whose measuring is done by the training thread."""

    def log(step: int, values: dict[str, float]) -> float:
        began = clock()
        with pub.step():
            pub.log(values)
        return clock() - began

    with publisher(folder) as pub:
        yield log, pub.flush


@contextmanager
def to_tensorboard(folder: Path) -> Iterator[Opened]:
    def log(step: int, values: dict[str, float]) -> float:
        began = clock()
        for name, value in values.items():
            writer.add_scalar(name, value, step)
        return clock() - began

    with SummaryWriter(str(folder)) as writer:
        yield log, writer.flush


Logger = Callable[[Path], AbstractContextManager[Opened]]
LOGGERS: dict[str, Logger] = {
    FLOOR: in_a_list,
    PLAIN_FORMS[0]: by_dict,
    PLAIN_FORMS[1]: by_keywords,
    "step() and log(values)": within_a_step,
    THEIRS: to_tensorboard,
}


@dataclass
class Cost:
    calls: list[float] = field(default_factory=list)
    cpu: float = 0.0
    stored: int = 0


def add_round(cost: Cost, logger: Logger, steps: int, pause: float) -> None:
    with tempfile.TemporaryDirectory() as folder:
        with logger(Path(folder)) as (log, flush):
            cpu = time.process_time()
            for step in range(steps):
                values = {name: (step + 1) / (index + 3) for index, name in enumerate(NAMES)}
                if pause:
                    time.sleep(pause)
                cost.calls.append(log(step, values))
            flush()
            cost.cpu += time.process_time() - cpu
        cost.stored += sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())


def compare(title: str, rounds: int, steps: int, pause: float) -> dict[str, float]:
    """Print one table. Returns each logger's median call."""
    costs = {name: Cost() for name in LOGGERS}
    for _ in range(rounds):
        for name, logger in LOGGERS.items():
            add_round(costs[name], logger, steps, pause)
    medians = {name: statistics.median(cost.calls) for name, cost in costs.items()}
    print(f"\n{title}, {rounds} rounds of {steps:,} steps")
    print(f"{'':24}{'median µs':>11}{'p99 µs':>10}{'CPU µs a step':>15}{'bytes a step':>14}{'cheaper':>10}")
    for name, cost in costs.items():
        count, p99 = len(cost.calls), statistics.quantiles(cost.calls, n=100)[-1]
        print(
            f"{name:24}{medians[name] * 1e6:11.1f}{p99 * 1e6:10.1f}{cost.cpu / count * 1e6:15.1f}"
            f"{cost.stored / count:14.0f}{medians[THEIRS] / medians[name]:9.1f}×"
        )
    return medians


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=10)
    rounds = parser.parse_args().rounds
    medians = compare("10 ms apart", rounds, steps=100, pause=0.01)
    compare("Back to back", rounds, steps=1000, pause=0.0)
    print(f"\nTimes cheaper than TensorBoard, 10 ms apart. The target is {TARGET}.")
    for name in PLAIN_FORMS:
        above_floor = (medians[THEIRS] - medians[FLOOR]) / (medians[name] - medians[FLOOR])
        print(f"{name:24}{medians[THEIRS] / medians[name]:6.1f} ({above_floor:.1f} less the floor)")
    return int(any(medians[THEIRS] < TARGET * medians[name] for name in PLAIN_FORMS))


if __name__ == "__main__":
    raise SystemExit(main())
