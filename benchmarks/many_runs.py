"""What a table of a large sweep costs, the first time and later, and what following it costs.

Run from the repository's root: python -m benchmarks.many_runs
"""

import sys
import threading
import time
from contextlib import ExitStack, closing
from importlib import import_module
from pathlib import Path

import numpy as np
import psutil

import torsh_widget as tw
from torsh_widget.protocol import frames
from torsh_widget.protocol.content import Block, Body, Goodbye, Heartbeat, Hello
from torsh_widget.protocol.folders import JournalName, run_folder
from torsh_widget.run.sweep.run_set import RunSet

from .history_scale import cpu_seconds, scratch
from .remote import Remote

COMPARED, LISTED, LIVE = 1000, 5000, 3
STEPS, ROWS_A_FRAME, POLLS = 1000, 10, 50
METRICS = "loss", "val_loss", "accuracy", "lr"
TARGET = 10  # the later time is under the earlier by this factor


def write_run(root: Path, name: str, number: int, steps: int) -> None:
    random, started = np.random.default_rng(number), 1.7e9 + number
    config = {
        "optimizer": {"lr": 10.0 ** -(number % 5), "name": "adam"},
        "width": 8 << number % 4,
        "seed": number,
    }
    stream = number + 1
    first = Body(0, 1, 0, hello=Hello(name, "node", "host", started, config), pulse=Heartbeat(started))
    written = [frames.encode(stream, 0, first, frames.NO_STEPS)]
    for start in range(0, steps, ROWS_A_FRAME):
        own = np.arange(start, start + ROWS_A_FRAME, dtype="<i8")
        loss = 1 / np.sqrt(1 + own) + random.random(ROWS_A_FRAME) / 100
        values = np.column_stack([loss, loss * 1.1, 1 - loss / 2, np.full(ROWS_A_FRAME, 1e-3)])
        block = Block(METRICS, own.tobytes(), (started + own / 70).tobytes(), values.tobytes(), False)
        written.append(
            frames.encode(stream, len(written), Body(0, 1, 0, blocks=[block]), (start, int(own[-1])))
        )
    last = Body(0, 1, 0, goodbye=Goodbye(started + steps / 70, None))
    written.append(frames.encode(stream, len(written), last, frames.NO_STEPS))
    (folder := run_folder(root, name)).mkdir(parents=True)
    (folder / str(JournalName(0, 0, 1, stream))).write_bytes(b"".join(written))


def time_listing(root: Path, which: str, count: int) -> float:
    listing, began = getattr(tw, which), time.process_time()
    table = listing(dir=root)
    seconds = time.process_time() - began
    assert list(table["status"]) == ["finished"] * count
    return seconds


def twice(root: Path, which: str, count: int) -> list[float]:
    """Each time in a new process, so that only the cache on disk can help."""
    times = []
    for _ in range(2):
        with Remote(sys.executable, import_module, f"{__package__}.many_runs") as module:
            times.append(module.call("time_listing", root, which, count, timeout=900))
    return times


def follow(root: Path) -> tuple[float, int]:
    """The median CPU time of a poll, and the threads and files that the finished runs hold."""
    process = psutil.Process()
    before = threading.active_count() + process.num_fds()
    with closing(RunSet(["sweep/*"], root)) as runs, ExitStack() as jobs:
        runs.poll()
        held = threading.active_count() + process.num_fds() - before
        live = [jobs.enter_context(tw.Publisher(f"sweep/live{number}", dir=root)) for number in range(LIVE)]
        times = []
        for step in range(POLLS):
            for pub in live:
                pub.log(dict.fromkeys(METRICS, 1 / (1 + step)), step=step)
                pub.flush()
            began = time.thread_time()
            runs.poll()
            times.append(time.thread_time() - began)
        assert [row.steps for row in runs.rows() if row.is_live] == [POLLS] * LIVE
    return float(np.median(times)), held


def main() -> int:
    print(f"Seconds of CPU. The compared runs have {STEPS:,} steps of {len(METRICS)} metrics")
    with scratch() as root:
        sweep, many = root / "sweep", root / "many"
        for number in range(COMPARED):
            write_run(sweep, f"sweep/{number}", number, STEPS)
        for number in range(LISTED):
            write_run(many, f"run{number}", number, STEPS // 10)
        loading = sum(cpu_seconds(lambda n=n: tw.load(f"sweep/{n}", dir=sweep)) for n in range(COMPARED))
        first, later = twice(sweep, "compare", COMPARED)
        print(f"  Loading {COMPARED:,} runs, and asking nothing of them: {loading:.2f}")
        print(f"  compare(): {first:.2f} at first and {later:.3f} later", end=", ")
        print(f"1/{loading / later:.0f} of loading them, target 1/{TARGET}", flush=True)
        unlisted, listed = twice(many, "runs", LISTED)
        print(f"  runs() of {LISTED:,}: {unlisted:.2f} at first and {listed:.3f} later", end=", ")
        print(f"1/{unlisted / listed:.0f} of the first, target 1/{TARGET}", flush=True)
        poll, held = follow(sweep)
        print(f"  A poll of {COMPARED:,} finished and {LIVE} live runs: {poll:.4f}")
        print(f"  Threads, sockets and files that the finished runs hold: {held}, target 0")
    return int(later * TARGET > loading or listed * TARGET > unlisted or held > 0)


if __name__ == "__main__":
    raise SystemExit(main())
