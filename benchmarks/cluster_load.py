"""What a wide job costs the notebook's kernel and the relay.

Simulated ranks push to a `torsh-widget relay` process. A real kernel shows a Monitor of the run, with
findings on, and this process answers its frames as a page does. It exits with 1 if a target is missed.

Run from the repository's root: python -m benchmarks.cluster_load [--ceiling]
"""

import argparse
import hashlib
import json
import os
import re
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from queue import Empty
from typing import Any, NamedTuple

import psutil
from jupyter_client.manager import KernelManager

from tests.waiting import wait_until

from .results import markdown
from .simulated_ranks import METRICS, RUN, STEPS_A_SECOND, SimulatedJob, logged, slow_rank

SECONDS_BY_RANKS = {128: 12, 256: 12, 512: 12, 1024: 60}
CEILING_SECONDS = 30
MOST_RANKS = 16_384
MOST_KERNEL_SHARE = 0.25
WARM_UP = 4.0
_TICK = 0.02
_PATIENCE = 60.0

_VERDICT = f"""
import hashlib, json
monitor.run.wait({_PATIENCE})
table = monitor.run.history({METRICS})
print(json.dumps({{
    "rows": len(table),
    "digest": hashlib.sha256(table[{list(METRICS)}].to_numpy().tobytes()).hexdigest(),
    "findings": [(finding.kind, finding.ranks, finding.phase) for finding in monitor.run.findings],
}}))
"""


class Notebook:
    """A kernel that shows a Monitor, and the page's side of its messages."""

    def __init__(self, folder: Path, environment: dict[str, str]) -> None:
        self.drawn: list[tuple[float, dict[str, Any]]] = []  # each header, with the time it came
        self._comm = ""
        self._manager = KernelManager(connection_file=str(folder / "kernel.json"), ip="127.0.0.1")
        self._manager.start_kernel(env=environment | {"IPYTHONDIR": str(folder)}, stderr=subprocess.DEVNULL)
        self._client = self._manager.client()
        self._client.start_channels()

    def show(self, target: str) -> None:
        self._client.wait_for_ready(_PATIENCE)
        code = f"import os, torsh_widget as tw\nmonitor = tw.Monitor({target!r})\ndisplay(monitor)\n"
        pid, self._comm = self.run(code + "print(os.getpid(), monitor.model_id)").split()
        self.process = psutil.Process(int(pid))
        self._say(type="hello", has_code=True)

    def run(self, code: str) -> str:
        """What a cell prints."""
        printed: list[str] = []

        def take(message: dict[str, Any]) -> None:
            printed.extend([message["content"]["text"]] if message["content"].get("name") == "stdout" else [])

        reply = self._client.execute_interactive(code, output_hook=take, timeout=5 * _PATIENCE)["content"]
        if reply["status"] != "ok":
            raise RuntimeError(f"The kernel failed with {reply['ename']}: {reply['evalue']}")
        return "".join(printed)

    def paint(self) -> None:
        with suppress(Empty):
            while message := self._client.get_iopub_msg(timeout=0):
                frame = message["content"].get("data", {}).get("content", {})
                if message["msg_type"] == "comm_msg" and frame.get("keys"):
                    if "header" in frame["keys"]:
                        part = bytes(message["buffers"][frame["keys"].index("header")])
                        header = json.loads(part[4 : 4 + int.from_bytes(part[:4], "little")])
                        self.drawn.append((time.time(), header))
                    self._say(type="painted", number=frame["number"])

    def _say(self, **content: object) -> None:
        data = {"comm_id": self._comm, "data": {"method": "custom", "content": content}}
        self._client.shell_channel.send(self._client.session.msg("comm_msg", data))

    def close(self) -> None:
        self._client.stop_channels()
        self._manager.shutdown_kernel(now=True)


@contextmanager
def running_relay(folder: Path, environment: dict[str, str]) -> Iterator[tuple[psutil.Process, str]]:
    """The process and its address."""
    command = [sys.executable, "-m", "torsh_widget", "relay", "--bind=tcp://127.0.0.1", f"--dir={folder}"]
    with psutil.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            if (address := re.search(r"tcp://[\d.]+:\d+", process.stdout.readline())) is None:
                raise RuntimeError("The relay did not start.")
            yield process, address[0]
        finally:
            process.kill()


class Load(NamedTuple):
    ranks: int
    seconds: float
    kernel_share: float  # of one core
    kernel_mb: float
    relay_share: float
    frames_a_second: float
    lag: float  # the median age of the newest step in a frame
    rows_lost: int
    is_exact: bool
    found_slow_rank: bool  # in the page while the job ran, and as the only finding afterwards

    @property
    def is_met(self) -> bool:
        return self.is_exact and self.found_slow_rank and self.kernel_share < MOST_KERNEL_SHARE


def measure(ranks: int, seconds: float, warm_up: float = WARM_UP) -> Load:
    steps, secret = round((warm_up + seconds) * STEPS_A_SECOND), secrets.token_urlsafe()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="torsh-widget-load-")))
        environment = os.environ | {"TORSH_WIDGET_KEY": secret, "TORSH_WIDGET_DIR": str(folder / "viewer")}
        relay, address = stack.enter_context(running_relay(folder / "relay", environment))
        notebook = stack.enter_context(closing(Notebook(folder, environment)))
        notebook.show(f"{address}/{RUN}")
        job = stack.enter_context(closing(SimulatedJob(ranks, steps, address, secret)))
        wait_until(job.settle, _PATIENCE)

        def reading() -> tuple[float, ...]:
            return time.time(), *(sum(process.cpu_times()[:2]) for process in (notebook.process, relay))

        before = None
        for elapsed in job.train():
            before = before or (reading() if elapsed >= warm_up else None)
            notebook.paint()
            time.sleep(_TICK)
        assert before is not None
        wall, kernel, relayed = (after - earlier for after, earlier in zip(reading(), before, strict=True))
        memory, drawn = notebook.process.memory_info().rss, [h for h in notebook.drawn if h[0] >= before[0]]
        wait_until(job.settle, _PATIENCE)
        verdict = json.loads(notebook.run(_VERDICT))

    lags = [at - job.first_step_at - _steps_shown(header) / STEPS_A_SECOND for at, header in drawn]
    notices = [notice["text"] for _, header in drawn for notice in header["notices"]]
    return Load(
        ranks=ranks,
        seconds=seconds,
        kernel_share=kernel / wall,
        kernel_mb=memory / 1e6,
        relay_share=relayed / wall,
        frames_a_second=len(drawn) / wall,
        lag=statistics.median(lags or [wall]),
        rows_lost=ranks * steps - verdict["rows"],
        is_exact=verdict["digest"] == hashlib.sha256(logged(ranks, steps).tobytes()).hexdigest(),
        found_slow_rank=any(text.startswith(f"Rank {slow_rank(ranks)} ") for text in notices)
        and verdict["findings"] == [["straggler", [slow_rank(ranks)], "data"]],
    )


def _steps_shown(header: dict[str, Any]) -> int:
    found = re.search(r"step ([\d,]+)", " ".join(header["position"]))
    return int(found[1].replace(",", "")) if found else 0


def growth(load: Load, base: Load) -> float:
    """The kernel's CPU a rank, over that of the smallest job."""
    return load.kernel_share / load.ranks / (base.kernel_share / base.ranks)


def row(load: Load, base: Load) -> dict[str, str]:
    return {
        "Ranks": f"{load.ranks:,}",
        "Seconds": f"{load.seconds:g}",
        "Kernel CPU": f"{load.kernel_share:.1%}",
        f"A rank, over {base.ranks} ranks'": f"{growth(load, base):.2f}",
        "Kernel memory": f"{load.kernel_mb:,.0f} MB",
        "Redraws a second": f"{load.frames_a_second:.1f}",
        "Newest step's age": f"{load.lag:.1f} s",
        "Relay CPU": f"{load.relay_share:.1%}",
        "Steps lost": f"{load.rows_lost:,}" + ("" if load.is_exact else ", **not exact**"),
        "Slow rank": "found" if load.found_slow_rank else "**missed**",
        "Verdict": "met" if load.is_met and growth(load, base) <= 1 else "**missed**",
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--ranks", type=int, nargs="+", default=list(SECONDS_BY_RANKS))
    parser.add_argument("--seconds", type=float, help="to measure each size for")
    parser.add_argument("--ceiling", action="store_true", help="then double the ranks until one size misses")
    options = parser.parse_args()
    loads = [
        measure(ranks, options.seconds or SECONDS_BY_RANKS.get(ranks, CEILING_SECONDS))
        for ranks in sorted(options.ranks)
    ]
    is_met = all(load.is_met and growth(load, loads[0]) <= 1 for load in loads)
    while options.ceiling and loads[-1].is_met and (ranks := 2 * loads[-1].ranks) <= MOST_RANKS:
        try:
            loads.append(measure(ranks, options.seconds or CEILING_SECONDS))
        except (AssertionError, RuntimeError, TimeoutError) as error:
            print(f"{ranks:,} ranks did not run to the end: {error}\n")
            break
    rows = [row(load, loads[0]) for load in loads]
    print(f"{STEPS_A_SECOND} steps a second of {len(METRICS)} metrics. CPU is a share of one core.\n")
    print(markdown([list(rows[0]), *(list(cells.values()) for cells in rows)]))
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
