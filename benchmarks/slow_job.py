"""What it costs to store and open a job of 2 s a step that has run for a week.

Run from the repository's root: python -m benchmarks.slow_job [eight] [wide]
It writes up to 6 GB to a temporary folder. TensorBoard is started on loopback only.
"""

import multiprocessing
import os
import resource
import shutil
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple, TypeVar

import torsh_widget as tw
from torsh_widget import metric_names as names
from torsh_widget.dashboard.dashboard import Dashboard

from .history_scale import PLOTTED, open_in_tensorboard, scratch, spikes_among, zoom
from .long_runs import SPIKES, USUAL, write_events
from .results import Row, amount, print_rows
from .slow_journals import MEASURED, write

RANKS, WIDE_RANKS = 8, 64
TWO_HOURS, DAY, WEEK = 2, 24, 168
ROUNDS = 3

_Result = TypeVar("_Result")


class Opening(NamedTuple):
    """Wall seconds from the call on, and memory."""

    loaded: float
    drawn: float  # every tab, with the findings
    zoomed: float  # the further time for a zoom to single steps
    peak_mb: float


def open_and_draw(folder: Path, steps: int) -> Opening:
    began = time.perf_counter()
    run = tw.load(folder)
    loaded = time.perf_counter()
    dashboard = Dashboard(run._state)
    dashboard.parts(everything=True)
    drawn = time.perf_counter()
    zoom(dashboard, (steps // 2, steps // 2 + 199))
    zoomed = time.perf_counter()
    loss = run.series(names.LOSS, max_points=PLOTTED)
    assert spikes_among(dict(zip(loss.index, loss, strict=True)), steps) == SPIKES
    assert {finding.kind for finding in run.findings} == {"loss_spike", "not_learning"}  # its loss is flat
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Opening(loaded - began, drawn - began, zoomed - drawn, peak / 1e6)


def show_the_present(folder: Path, steps: int) -> float:
    """Wall seconds until `attach` has returned, and a header has the last step."""
    began = time.perf_counter()
    with tw.attach(folder) as run:
        assert f"step {steps:,}" in repr(run)
        return time.perf_counter() - began


def in_new_process(
    work: Callable[[Path, int], _Result], folder: Path, steps: int, *, is_first: bool
) -> _Result:
    cache = os.environ["TORSH_WIDGET_CACHE_DIR"] = f"{folder}.cache"
    if is_first:
        shutil.rmtree(cache, ignore_errors=True)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as kernel:
        return kernel.submit(work, folder, steps).result()


class Job(NamedTuple):
    size: int
    present: float
    first: Opening
    later: Opening


def best(openings: list[Opening]) -> Opening:
    return Opening(*map(min, zip(*openings, strict=True)))


def measure(
    world: int, hours: int, version: int, rounds: int = ROUNDS, peer: Callable[[], object] = bool
) -> Job:
    """Each figure is the best of the rounds. The `peer` has a turn in each, so a busy spell hits both."""
    with scratch() as root:
        steps, size = write(folder := root / "job", world, hours, version)
        present, firsts, laters = in_new_process(show_the_present, folder, steps, is_first=True), [], []
        for _ in range(rounds):
            peer()
            firsts.append(in_new_process(open_and_draw, folder, steps, is_first=True))
            laters.append(in_new_process(open_and_draw, folder, steps, is_first=False))
        cached = sum(path.stat().st_size for path in Path(f"{folder}.cache").glob("*/*"))
    first, later = best(firsts), best(laters)
    print(
        f"  format {version}, {world} ranks, {hours:3} h, {size / 1e6:5,.0f} MB: present in {present:.2f} s, "
        f"loaded in {first.loaded:.2f} s, drawn by {first.drawn:.2f} s, peak {first.peak_mb:.0f} MB; "
        f"later drawn by {later.drawn:.2f} s, zoomed in {later.zoomed:.2f} s; cache {cached / 1e6:,.0f} MB",
        flush=True,
    )
    return Job(size, present, first, later)


def beside_tensorboard() -> tuple[Job, float]:
    """The week, and the seconds from TensorBoard's launch until it serves as many values."""
    events, theirs = WEEK * 1800 * RANKS * (1 + len(MEASURED)) // len(USUAL), []
    with scratch() as root:
        write_events(folder := root / "events", events)
        week = measure(RANKS, WEEK, 2, peer=lambda: theirs.append(open_in_tensorboard(folder, events)[0]))
    return week, min(theirs)


def ratio(measure: str, ours: float, other: float, unit: str, most: float) -> Row:
    figures = amount(ours, unit), amount(other, unit), f"{ours / other:.2f}", f"≤ {most:g}"
    return Row(measure, *figures, ours <= most * other)


def eight() -> list[Row]:
    hours, (week, theirs) = measure(RANKS, TWO_HOURS, 2), beside_tensorboard()
    old_day, old_week = measure(RANKS, DAY, 1), measure(RANKS, WEEK, 1)
    days = WEEK // DAY
    a_day, an_old_day = (job.size / RANKS / days / 1e6 for job in (week, old_week))
    return [
        ratio("A week's first picture, against TensorBoard", week.first.drawn, theirs, "s", 0.5),
        ratio("The same in format 1", old_week.first.drawn, theirs, "s", 3),
        ratio("A week of format 1, against a day", old_week.first.drawn, old_day.first.drawn, "s", days),
        ratio("A later open, against one of two hours", week.later.drawn, hours.later.drawn, "s", 2),
        ratio("The same in format 1", old_week.later.drawn, hours.later.drawn, "s", 2),
        ratio("Disk a day a rank, against format 1", a_day, an_old_day, "MB", 0.25),
    ]


def wide() -> list[Row]:
    peak = measure(WIDE_RANKS, WEEK, 2, rounds=1).first.peak_mb
    return [
        Row(f"Memory for a week on {WIDE_RANKS} ranks", amount(peak, "MB"), target="< 1 GB", met=peak < 1000)
    ]


if __name__ == "__main__":
    parts = [part for part in (wide, eight) if part.__name__ in sys.argv[1:] or len(sys.argv) == 1]
    raise SystemExit(not print_rows([row for part in parts for row in part()]))
