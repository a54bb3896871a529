"""How a run's length and width change what it costs to open, zoom and refresh.

Run from the repository's root: python -m benchmarks.history_scale [opening] [length] [memory] [thinning]
It writes up to 2 GB to a temporary folder. TensorBoard is started on loopback only.
"""

import http.client
import json
import multiprocessing
import os
import resource
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np

import torsh_widget as tw
from torsh_widget import metric_names as names
from torsh_widget.dashboard.dashboard import Dashboard
from torsh_widget.protocol.frames import decode

from .long_runs import SPIKES, USUAL, spike_steps, values, write_events, write_journals

MILLION = 1_000_000
# A worker sends a frame every 0.15 s, so these are jobs of about 7,000 and 70 steps a second.
LARGE_FRAMES, SMALL_FRAMES = 1000, 10
LENGTHS = (MILLION, 4 * MILLION, 10 * MILLION)  # only the first fits the cache
RANKS, STEPS_A_RANK = 256, 50_000
PLOTTED = 2000
WINDOWS = {"raw steps": 200, "100,000 steps": 100_000}
THINNING_TARGET = 1.5
REPEATS = 31
STEPS_A_REFRESH = 30


@contextmanager
def scratch() -> Iterator[Path]:
    """A temporary folder, which holds the cache too."""
    with tempfile.TemporaryDirectory(prefix="torsh-widget-scale-") as folder:
        os.environ["TORSH_WIDGET_CACHE_DIR"] = os.path.join(folder, "cache")
        yield Path(folder)


def cpu_seconds(work: Callable[..., object], *arguments: object, **options: object) -> float:
    began = time.process_time()
    work(*arguments, **options)
    return time.process_time() - began


def spikes_among(points: dict[int, float], steps: int) -> int:
    return sum(points.get(step, 0.0) > 5 * USUAL[names.LOSS] for step in spike_steps(steps).tolist())


def open_here(folder: Path, steps: int) -> tuple[float, float, int]:
    """Wall and CPU seconds from a first open to a series that is ready to plot, and the spikes in it."""
    shutil.rmtree(os.environ["TORSH_WIDGET_CACHE_DIR"], ignore_errors=True)
    wall, cpu = time.perf_counter(), time.process_time()
    loss = tw.load(folder).series(names.LOSS, max_points=PLOTTED)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    return wall, cpu, spikes_among(dict(zip(loss.index, loss, strict=True)), steps)


def served_loss(port: int) -> dict[int, float]:
    with suppress(OSError), closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as server:
        server.request("GET", f"/data/plugin/scalars/scalars?run=.&tag={names.LOSS}")
        if (reply := server.getresponse()).status == http.HTTPStatus.OK:
            return {step: value for _, step, value in json.load(reply)}
    return {}


def open_in_tensorboard(folder: Path, steps: int) -> tuple[float, int]:
    """Wall seconds from its launch until it serves the loss up to the last step, and the spikes in that."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # Its fast loader looks for cloud credentials only for a gs:// folder, and listens on localhost.
    options = [f"--logdir={folder}", "--host=127.0.0.1", f"--port={port}", "--load_fast=true"]
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    began = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-m", "tensorboard.main", *options],
        env=environment | {"TMPDIR": str(folder.parent)},
        stderr=subprocess.DEVNULL,
    ) as server:
        try:
            while steps - 1 not in (loss := served_loss(port)):
                if server.poll() is not None or time.perf_counter() - began > 300:
                    raise RuntimeError("TensorBoard did not serve the run.")
                time.sleep(0.05)
            return time.perf_counter() - began, spikes_among(loss, steps)
        finally:
            server.terminate()


def opening() -> None:
    print(f"Opening {MILLION:,} steps of {len(USUAL)} metrics, the best of 3")
    with scratch() as root:
        write_events(root / "events", MILLION)
        for rows in (LARGE_FRAMES, SMALL_FRAMES):
            write_journals(root / str(rows), 1, MILLION, rows, ended=True)
        theirs, ours = [], {LARGE_FRAMES: [], SMALL_FRAMES: []}
        for _ in range(3):  # in turns, so that a busy spell hits both
            theirs.append(open_in_tensorboard(root / "events", MILLION))
            for rows, results in ours.items():
                results.append(open_here(root / str(rows), MILLION))
    seconds, spikes = min(theirs)
    print(f"  TensorBoard          {seconds:6.2f} s  {spikes:2} of {SPIKES} spikes")
    for rows, results in ours.items():
        wall, _, spikes = min(results)
        ratio = f"{seconds / wall:.1f} times as fast"
        print(f"  {rows:5,} rows a frame   {wall:6.2f} s  {spikes:2} of {SPIKES} spikes  {ratio}")


class LiveView:
    """A dashboard on a one-rank job that has made `steps` steps and goes on."""

    def __init__(self, folder: Path, steps: int, rows_a_frame: int) -> None:
        self._steps = steps
        (self._worker,) = write_journals(folder, 1, steps, rows_a_frame, ended=False)
        self.opening = open_here(folder, steps)[1]
        self._run = tw.load(folder)
        self._dashboard = Dashboard(self._run._state)
        self.first_draw = cpu_seconds(self._dashboard.parts, everything=True)
        self._random = np.random.default_rng(0)
        self._last_window = (0, 0)

    def _window(self, width: int) -> tuple[int, int]:
        first = int(self._random.integers(self._steps - width))
        return first, first + width - 1

    def refresh(self) -> float:
        def work(news: list[bytes]) -> None:
            for frame in news:
                self._run._state._sink.take(decode(frame))
            assert self._dashboard.parts(everything=False)

        return cpu_seconds(work, list(self._worker.train(STEPS_A_REFRESH, SMALL_FRAMES)))

    def zoom(self, width: int) -> float:
        return cpu_seconds(zoom, self._dashboard, self._window(width))

    def series(self, width: int) -> float:
        self._last_window = self._window(width)
        return self.series_again()

    def series_again(self) -> float:
        return cpu_seconds(self._run.series, names.LOSS, steps=self._last_window, max_points=PLOTTED)


def zoom(dashboard: Dashboard, window: tuple[int, int]) -> None:
    dashboard.choose({"window": list(window), "follow": False})
    parts = dashboard.parts(everything=False)
    assert "loss" in parts
    assert b"hit an error" not in parts.get("header", b"")


def length() -> None:
    for rows in (LARGE_FRAMES, SMALL_FRAMES):
        heads = "".join(f"{head:>9}" for head in ("1M", "4M", "10M", "10M/1M", "10M/4M"))
        print(f"Milliseconds of CPU, {rows:,} rows a frame".ljust(42) + heads)
        with scratch() as root:
            views = [LiveView(root / str(steps), steps, rows) for steps in LENGTHS]
            report("opening", *(view.opening for view in views))
            report("first draw", *(view.first_draw for view in views))
            compare("live refresh", views, LiveView.refresh)
            for label, width in WINDOWS.items():
                compare(f"widget zoom, {label}", views, LiveView.zoom, width)
                compare(f"run.series, {label}", views, LiveView.series, width)
                compare("  the same range again", views, LiveView.series_again)


def compare(label: str, views: list[LiveView], measure: Callable[..., float], *arguments: int) -> None:
    turns = [[measure(view, *arguments) for view in views] for _ in range(REPEATS)]
    report(label, *map(statistics.median, zip(*turns, strict=True)))


def report(label: str, short: float, middle: float, long: float) -> None:
    figures = short * 1000, middle * 1000, long * 1000, long / short, long / middle
    print(f"  {label:40}" + "".join(f"{figure:9.2f}" for figure in figures), flush=True)


def explore(folder: Path) -> None:
    """In a process of its own, so that the peak is that of the run alone."""
    began = time.process_time()

    def done(label: str) -> None:
        nonlocal began
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        print(
            f"  {label:32}{time.process_time() - began:7.2f} s of CPU, peak {peak / 1e6:4.0f} MB", flush=True
        )
        began = time.process_time()

    done("imports")
    run = tw.load(folder)
    done("load")
    loss = run.series(names.LOSS, max_points=PLOTTED)
    assert spikes_among(dict(zip(loss.index, loss, strict=True)), STEPS_A_RANK) == SPIKES
    done("series of the whole run")
    first, last = 20_000, 20_199
    raw = run.history(steps=(first, last))
    logged = values(RANKS - 1, 0, STEPS_A_RANK, STEPS_A_RANK)[first : last + 1]
    np.testing.assert_equal(raw[raw["rank"] == RANKS - 1][list(USUAL)].to_numpy(), logged)
    done("history of 200 raw steps")
    done(f"{len(run.findings)} findings")
    dashboard = Dashboard(run._state)
    dashboard.parts(everything=True)
    done("widget's first draw")
    zoom(dashboard, (30_000, 30_199))
    done("widget zoom to 200 raw steps")


def memory() -> None:
    for rows in (LARGE_FRAMES, SMALL_FRAMES):
        print(f"{RANKS} ranks of {STEPS_A_RANK:,} steps, {rows:,} rows a frame", flush=True)
        with scratch() as root, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as kernel:
            write_journals(root / "job", RANKS, STEPS_A_RANK, rows, ended=True)
            kernel.submit(explore, root / "job").result()


def thinning() -> bool:
    """True if the target is missed."""
    print(
        f"Milliseconds of CPU for series(max_points={PLOTTED}) of a whole run: 100,000 steps, 1M, the ratio"
    )

    def whole(run: tw.Run) -> float:
        return cpu_seconds(run.series, names.LOSS, max_points=PLOTTED)

    with scratch() as root:
        folders = [root / "short", root / "long"]
        for folder, steps in zip(folders, (MILLION // 10, MILLION), strict=True):
            write_journals(folder, 1, steps, SMALL_FRAMES, ended=True)
        runs = list(map(tw.load, folders))
        times = {
            "the very first time": [list(map(whole, runs))],
            "again": [list(map(whole, runs)) for _ in range(REPEATS)],
            "the first time after a later load": [
                [whole(tw.load(f)) for f in folders] for _ in range(REPEATS)
            ],
        }
    ratios = []
    for label, turns in times.items():
        short, long = map(statistics.median, zip(*turns, strict=True))
        print(f"  {label:40}{short * 1000:9.2f}{long * 1000:9.2f}{long / short:9.2f}", flush=True)
        ratios.append(long / short)
    return ratios[1] > THINNING_TARGET


if __name__ == "__main__":
    # Memory goes first: a child's peak starts at its parent's.
    parts = [
        part
        for part in (memory, opening, length, thinning)
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]
    ]
    raise SystemExit(any([part() for part in parts]))  # noqa: C419 (a miss must not stop the others)
