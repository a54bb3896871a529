"""What the page takes for an update, a hover and a highlight with 100 runs, against 8."""

import os
import statistics
from collections.abc import Callable
from pathlib import Path

import numpy as np

import torsh_widget as tw
from tests.browser.lab import Notebook
from tests.streams import Script
from tests.waiting import wait_until
from torsh_widget.protocol.folders import run_folder

from .page import open_notebook
from .results import Result, Row, Settings, amount

FEW, MANY, STEPS = 8, 100, 10_000
TARGET = 6  # times the cost, for 12.5 times the runs
REST_MS = 700

LAST_STEP = "({data}) => Math.max(...data.x.map((x) => x.at(-1)))"


def write_finished(sweep: str, count: int) -> None:
    noise, steps = np.random.default_rng(0), np.arange(STEPS)
    for number in range(count):
        losses = 1 + number / count + np.exp(-steps / 2_000) + noise.normal(0, 0.02, STEPS)
        script = Script(name=f"{sweep}/{number}", config={"lr": number % 4})
        script.rows(steps, loss=losses, batch_time_ms=noise.normal(20, 1, STEPS)).goodbye()
        script.write(run_folder(Path(os.environ["TORSH_WIDGET_DIR"]), f"{sweep}/{number}"))


def costs(notebook: Notebook, count: int, rounds: int) -> dict[str, float]:
    """The median milliseconds of CPU that the page's thread takes for each action. One run is live."""
    page, monitor, sweep = notebook.page, notebook.monitor(), f"of{count}"
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})

    def used() -> float:
        metrics = session.send("Performance.getMetrics")["metrics"]
        return 1000 * next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")

    def median_of(action: Callable[[int], object]) -> float:
        times = []
        for turn in range(rounds + 1):
            before = used()
            action(turn)
            page.wait_for_timeout(REST_MS)
            times.append(used() - before)
        return statistics.median(times[1:])

    def update(turn: int) -> None:
        pub.log(step=STEPS + 1 + turn, loss=1.0, batch_time_ms=20.0)
        wait_until(lambda: monitor.model("loss", "lines", LAST_STEP) == STEPS + 1 + turn)

    write_finished(sweep, count - 1)
    with tw.Publisher(f"{sweep}/live", config={"lr": 0}) as pub:
        pub.log(step=STEPS, loss=1.0, batch_time_ms=20.0)
        notebook.set_cells([f"import torsh_widget as tw\nmonitor = tw.Monitor('{sweep}/*')\nmonitor"])
        notebook.run(0)
        monitor.open_tab("Overview")
        wait_until(lambda: monitor.model("loss", "lines", "({data}) => data.x.length") == count, timeout=300)
        found = {"An update": median_of(update)}
    wait_until(lambda: "running" not in monitor.locator(".top").inner_text())
    plot = monitor.panel("loss").locator(".body").bounding_box()
    entries = [monitor.locator(".run-legend .tick").nth(at).bounding_box() for at in (0, 1)]
    found["A hover"] = median_of(lambda turn: page.mouse.move(plot["x"] + 150 + 9 * turn, plot["y"] + 70))
    found["A highlight"] = median_of(
        lambda turn: page.mouse.move(entries[turn % 2]["x"] + 8, entries[turn % 2]["y"] + 8)
    )
    notebook.evaluate("monitor.close()")
    return found


def measure(settings: Settings) -> Result:
    with open_notebook("") as notebook:
        few, many = (costs(notebook, count, settings.rounds(15, 3)) for count in (FEW, MANY))
    return Result(
        [
            Row(
                f"{action} with {MANY} runs, in CPU of the page",
                amount(many[action], "ms"),
                f"{amount(few[action], 'ms')} ({FEW} runs)",
                f"{many[action] / few[action]:.1f}",
                f"≤ {TARGET}",
                many[action] <= TARGET * few[action],
            )
            for action in few
        ]
    )
