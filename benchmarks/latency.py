"""From `log()` until a value can be had: in a `Run`, on the screen, and from the peers' HTTP APIs.

A job logs steadily while a viewer notes the newest step that it has. Each step's delay ends at the first
note that reaches it, so every moment of a flush or reload cycle counts alike.
"""

import http.client
import json
import statistics
import subprocess
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

import psutil

import torsh_widget as tw
from tests.browser.lab import Notebook
from tests.waiting import wait_until

from .isolation import free_port
from .loggers import Ours, TensorBoard, Trackio
from .page import open_notebook, showing, wait_for_step
from .remote import Remote, end_with_descendants
from .results import OURS, Result, Settings, against_best, amount

ROUNDS = 2
RATE = 47  # steps a second, out of time with anyone's flush
FIRST, TIMED = range(30), range(30, 500)  # the viewer has settled, then two of TensorBoard's reloads
POLL = 0.005

Sighting = tuple[float, int]  # when, and the newest step then

# The frame that follows Bokeh's painting begins once the one with the new pixels has been handed over.
NOTE_PAINTS = """(card) => {
    const view = card.querySelector(".body").plot
    const lines = view.model.document.get_model_by_name("lines")
    window.sightings = []
    view.repainted.connect(() => {
        const step = lines.data.x[0].at(-1)
        requestAnimationFrame(() => sightings.push([Date.now() / 1000, step]))
    })
}"""


def delays(logged: Sequence[float], sightings: list[Sighting]) -> list[float]:
    """In milliseconds."""
    seen = [step for _, step in sightings]
    return [
        1000 * (sightings[bisect_left(seen, step)][0] - at) for step, at in zip(TIMED, logged, strict=True)
    ]


def by_polling(job: Remote, newest: Callable[[], int]) -> list[float]:
    """The run stays open until its last step is seen, since closing would flush it."""
    job.call("stream", FIRST, RATE)
    wait_until(lambda: newest() >= 0, what=lambda: "the first steps")
    job.begin("stream", TIMED, RATE)
    sightings, deadline = [(0.0, -1)], time.monotonic() + 120
    while sightings[-1][1] < TIMED[-1]:
        if time.monotonic() > deadline:
            raise TimeoutError(f"nothing came after step {sightings[-1][1]}")
        time.sleep(POLL)
        step = newest()
        sightings.append((time.time(), step))
    logged = job.result()
    job.call("close")
    return delays(logged, sightings)


def ask(port: int, path: str, body: object = None) -> Any:
    """The JSON answer, or None if there is none yet."""
    with suppress(OSError), closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as server:
        if body is None:
            server.request("GET", path)
        else:
            server.request("POST", path, json.dumps(body), {"Content-Type": "application/json"})
        if (reply := server.getresponse()).status == http.HTTPStatus.OK:
            return json.load(reply)
    return None


@contextmanager
def serving(command: list[object], port: int, greeting: str) -> Iterator[None]:
    server = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        wait_until(lambda: ask(port, greeting), what=lambda: f"the server of {command}")
        yield
    finally:
        end_with_descendants(server)


def to_run(job: Remote, name: str) -> list[float]:
    job.call("open", name)
    with tw.attach(name) as run:
        return by_polling(job, lambda: run.series("loss").index[-1] if "loss" in run.metrics else -1)


def to_trackio(settings: Settings, job: Remote, name: str) -> list[float]:
    def newest() -> int:
        reply = ask(port, "/api/get_metric_values", {"project": name, "run": name, "metric_name": "loss"})
        return max((row["step"] for row in reply["data"]), default=-1) if reply else -1

    job.call("open", name)
    options = f"host='127.0.0.1', server_port={(port := free_port())}, share=False, open_browser=False"
    with serving([settings.peers, "-c", f"import trackio; trackio.show({options})"], port, "/version"):
        return by_polling(job, newest)


def to_tensorboard(settings: Settings, job: Remote, name: str) -> list[float]:
    def newest() -> int:
        points = ask(port, "/data/plugin/scalars/scalars?run=.&tag=loss")
        return points[-1][1] if points else -1

    # Its fast loader looks for cloud credentials only for a gs:// folder, and listens on localhost.
    options = [f"--logdir={job.call('open', name)}", "--host=127.0.0.1", f"--port={(port := free_port())}"]
    with serving([settings.peers, "-m", "tensorboard.main", *options], port, "/data/environment"):
        return by_polling(job, newest)


def to_pixels(notebook: Notebook, cell: int, job: Remote, name: str) -> list[float]:
    job.call("open", name)
    job.call("stream", FIRST, RATE)
    notebook.run(cell)
    wait_for_step(notebook, FIRST[-1])
    notebook.monitor().panel("loss").evaluate(NOTE_PAINTS)
    logged = job.call("stream", TIMED, RATE)
    notebook.page.wait_for_function("(last) => sightings.at(-1)?.[1] === last", arg=TIMED[-1], polling=500)
    job.call("close")
    notebook.evaluate("monitor.close()")
    return delays(logged, notebook.page.evaluate("sightings"))


def result(measure: str, found: dict[str, list[float]], times: int) -> Result:
    row = against_best(measure, {name: statistics.median(each) for name, each in found.items()}, "ms", times)
    slow = amount(statistics.quantiles(found[OURS], n=20)[-1], "ms")
    return Result([row._replace(ours=f"{row.ours}; 95% within {slow}")])


def measure_run(settings: Settings) -> Result:
    ours, theirs = [], []
    with Remote(settings.peers, Ours) as our_job, Remote(settings.peers, Trackio) as their_job:
        for index in range(settings.rounds(ROUNDS)):
            ours += to_run(our_job, f"latency{index}")
            theirs += to_trackio(settings, their_job, f"latency{index}")
    return result("Median from `log()` to the value in `Run`", {OURS: ours, "trackio's API": theirs}, 3)


def measure_pixels(settings: Settings) -> Result:
    names, ours, theirs = [f"pixels{index}" for index in range(settings.rounds(ROUNDS))], [], []
    with (
        open_notebook(*map(showing, names)) as notebook,
        Remote(settings.peers, Ours) as our_job,
        Remote(settings.peers, TensorBoard) as their_job,
    ):
        for cell, name in enumerate(names):
            ours += to_pixels(notebook, cell, our_job, name)
            theirs += to_tensorboard(settings, their_job, name)
    found = {OURS: ours, "TensorBoard's API": theirs}
    return result("Median from `log()` to painted pixels in JupyterLab", found, 5)
