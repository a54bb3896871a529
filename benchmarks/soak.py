"""A job at 1,000 steps a second with the page open: does memory grow, and is anything lost?"""

import statistics
import sys

import psutil

from .loggers import Ours
from .page import open_notebook, showing, wait_for_step
from .remote import Remote
from .results import Result, Row, Settings

RATE = 1000
SAMPLES = 40
FLAT = 1.05  # at most, of the last fifth's median over the second fifth's

COUNT_EXACT = """
from benchmarks.loggers import NAMES, values_at
def exact_steps():
    history = monitor.run.history(list(NAMES))
    rows = zip(history["step"].tolist(), history[list(NAMES)].to_numpy())
    return sum(row.tolist() == list(values_at(step).values()) for step, row in rows)
"""


def growth(measure: str, samples: list[int], limit: float | None = FLAT) -> Row:
    fifth = max(len(samples) // 5, 1)
    early, late = (statistics.median(part) / 2**20 for part in (samples[fifth : 2 * fifth], samples[-fifth:]))
    row = Row(measure, f"{early:.1f} MiB, then {late:.1f} MiB", ratio=f"{late / early:.3f}")
    return row._replace(target=f"flat: ≤ {limit}", met=late <= limit * early) if limit else row


def measure(settings: Settings) -> Result:
    steps = round(settings.soak_seconds * RATE)
    worker, heap, kernel = [], [], []
    with open_notebook(COUNT_EXACT, showing("soak")) as notebook, Remote(sys.executable, Ours) as job:
        job.call("open", "soak")
        notebook.run(0)
        notebook.run(1)
        kernel_process = psutil.Process(notebook.evaluate("__import__('os').getpid()"))
        browser = notebook.page.context.new_cdp_session(notebook.page)
        job.begin("stream", range(steps), RATE, False)
        while not job.has_answered(settings.soak_seconds / SAMPLES):
            browser.send("HeapProfiler.collectGarbage")
            usage = browser.send("Runtime.getHeapUsage")
            heap.append(usage["usedSize"] + usage.get("backingStorageSize", 0))  # typed arrays are apart
            worker.append(job.process.memory_info().rss)
            kernel.append(kernel_process.memory_info().rss)
        job.result()
        job.call("close")
        wait_for_step(notebook, steps - 1)
        exact = notebook.evaluate("monitor.run.wait(60) and exact_steps()")
        assert not notebook.errors, notebook.errors
    soak = f"{settings.soak_seconds:g} s at {RATE:,} steps/s, page open"
    arrived = f"{exact:,} of {steps:,}"
    return Result(
        [
            growth(f"{soak}: worker's memory", worker),
            growth("The same: browser's heap", heap),
            growth("The same: kernel's memory, which holds the run", kernel, limit=None),
            Row("The same: steps that came back exactly", arrived, target="all", met=exact == steps),
        ]
    )
