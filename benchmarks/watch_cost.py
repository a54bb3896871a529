"""What watch() adds to a DDP step, next to what TraceML adds to the same job.

    python benchmarks/watch_cost.py [--traceml OTHER_ENV/bin/traceml] [--device cuda --ranks 1]

In each job, blocks of steps with and without the monitor take turns, and each pair gives one difference.
The "nothing" row compares bare blocks with each other, so it shows the noise: use an idle machine.
The µs are a rank's added CPU a step, with no viewer. watch() stores its figures from a thread, and TraceML
from its aggregator process, of which a rank's share counts. On a CPU, the other threads mostly run within the
ballast's deadline, so a real job can lose up to their time too. On a GPU, the training thread spins while it
waits, so its CPU means something only with --step-ms 0.
TraceML needs an environment of its own: pip install traceml-ai torch. It runs in summary mode, on loopback.
Exits with 1 if watch() adds over 1% to the step, or more CPU than TraceML.
"""

import argparse
import copy
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import psutil
import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader

TARGET_PERCENT = 1.0
BLOCK = 50  # steps, so that a block samples the gradient norms once
LAYERS = 50  # of two parameter tensors each
WIDTH = 32

Times = dict[str, float]  # seconds a step: "wall", "thread" and "background"


class Ballast:
    """Matrix products that fill the step and flush the caches, as a large model's do.

    A CPU's speed drifts by more than what is measured here, so there they run until a deadline.
    """

    def __init__(self, device: str) -> None:
        self.amount = 0.0  # seconds on a CPU, products on a GPU
        self.cpu_seconds = 0.0
        self._on_gpu = device == "cuda"
        width = 4096 if self._on_gpu else 1024
        self._weights = cycle([torch.randn(width, width, device=device) for _ in range(16)])
        self._rows = torch.randn(1024 if self._on_gpu else 4, width, device=device)

    def run(self, share: float) -> None:
        if self._on_gpu:
            for _ in range(round(self.amount * share)):
                self._rows @ next(self._weights)
            return
        cpu, deadline = time.thread_time(), time.perf_counter() + self.amount * share
        while (left := deadline - time.perf_counter()) > 0:
            if left > 0.002:
                self._rows @ next(self._weights)
        self.cpu_seconds += time.thread_time() - cpu

    def in_forward(self, module: nn.Module, args: object, output: torch.Tensor) -> None:
        self.run(1 / 3)
        output.register_hook(lambda _: self.run(2 / 3))


class Job:
    def __init__(self, device: str) -> None:
        self.device = device
        self.ballast = Ballast(device)
        layers = [nn.Linear(WIDTH, WIDTH) for _ in range(LAYERS)]
        for layer in layers:  # or gradients vanish into slow subnormal numbers
            nn.init.orthogonal_(layer.weight)
        layers[LAYERS // 2].register_forward_hook(self.ballast.in_forward)
        self.model = nn.parallel.DistributedDataParallel(nn.Sequential(*layers).to(device))
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=1e-6)
        self.batch = torch.randn(8, WIDTH, device=device)

    def calibrate(self, seconds: float) -> None:
        """Find the ballast with which a step takes so long."""
        self.ballast.amount = 50 if self.device == "cuda" else seconds
        for _ in range(6):
            amount = torch.tensor(self.ballast.amount * seconds / bare(self, 5)["wall"], device=self.device)
            dist.broadcast(amount, 0)
            self.ballast.amount = amount.item()

    def loader(self) -> DataLoader:
        return DataLoader([self.batch] * (BLOCK + 1), batch_size=None)

    def step(self, x: torch.Tensor) -> torch.Tensor:
        self.optimizer.zero_grad()
        loss = self.model(x).square().mean()
        loss.backward()
        self.optimizer.step()
        return loss.detach()

    def clocks(self) -> Times:
        if self.device == "cuda":
            torch.cuda.synchronize()
        threads = [thread for thread in threading.enumerate() if thread is not threading.main_thread()]
        ours = [thread.ident for thread in threads if thread.ident and not thread.name.startswith("Dummy")]
        background = sum(time.clock_gettime(time.pthread_getcpuclockid(ident)) for ident in ours)
        thread = time.thread_time() - self.ballast.cpu_seconds
        return {"wall": time.perf_counter(), "thread": thread, "background": background}

    def time(
        self, step: Callable[[torch.Tensor], object], batches: Iterator[torch.Tensor], count: int
    ) -> Times:
        """The first batch is a warm-up, and brings the ranks level."""
        step(next(batches))
        before = self.clocks()
        for _ in range(count):
            step(next(batches))
        return {name: (now - before[name]) / count for name, now in self.clocks().items()}


def bare(job: Job, count: int = BLOCK) -> Times:
    return job.time(job.step, iter(job.loader()), count)


def watched(job: Job, *, logs: bool = False) -> Times:
    import torsh_widget as tw

    with tw.Publisher("cost", key="benchmark") as pub:
        tw.watch(pub, job.model, job.optimizer)
        if logs:
            return job.time(lambda x: pub.log(loss=job.step(x)), iter(pub.batches(job.loader())), BLOCK)
        return bare(job)


class Traced:
    """TraceML cannot be turned off, so what it patches is put back for the bare blocks."""

    PATCHED = (
        (nn.Module, "__call__"),
        (torch.Tensor, "to"),
        (torch.Tensor, "backward"),
        (torch.autograd, "backward"),
        (DataLoader, "__iter__"),
        (sys.modules["torch.optim.optimizer"], "_global_optimizer_pre_hooks"),
        (sys.modules["torch.optim.optimizer"], "_global_optimizer_post_hooks"),
    )

    def __init__(self) -> None:
        import traceml_ai

        beside_torchrun = psutil.Process().parents()[1].children()
        self._aggregator = next(each for each in beside_torchrun if "aggregator" in each.cmdline()[1])
        self._trace_step = traceml_ai.trace_step
        self._other = [copy.copy(getattr(owner, name)) for owner, name in self.PATCHED]
        traceml_ai.init(mode="auto", on_missing_aggregator="raise")
        self._swap()

    def _swap(self) -> None:
        for index, (owner, name) in enumerate(self.PATCHED):
            present = getattr(owner, name)
            setattr(owner, name, self._other[index])
            self._other[index] = present

    def __call__(self, job: Job) -> Times:
        def step(x: torch.Tensor) -> None:
            with self._trace_step(job.model):
                job.step(x)

        self._swap()
        before = sum(self._aggregator.cpu_times()[:2])
        times = job.time(step, iter(job.loader()), BLOCK)
        storing = sum(self._aggregator.cpu_times()[:2]) - before
        self._swap()
        return times | {"aggregator": storing / (BLOCK + 1) / dist.get_world_size()}


MONITORS: dict[str, Callable[[], Callable[[Job], Times]]] = {
    "nothing": lambda: bare,
    "watch": lambda: watched,
    "watch, batches, log": lambda: partial(watched, logs=True),
    "TraceML": Traced,
}


def run_rank(folder: Path) -> None:
    settings = json.loads((folder / "settings.json").read_text())
    if settings["device"] == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl" if settings["device"] == "cuda" else "gloo")
    job = Job(settings["device"])
    if settings["ballast"] is None:
        job.calibrate(settings["step_ms"] / 1000)
    else:
        job.ballast.amount = settings["ballast"]
    monitored, pairs = MONITORS[settings["monitor"]](), []
    for index in range(settings["rounds"] + 1):
        pairs.append((bare(job), monitored(job)) if index % 2 else (monitored(job), bare(job))[::-1])
    if dist.get_rank() == 0:
        (folder / "result.json").write_text(json.dumps({"ballast": job.ballast.amount, "pairs": pairs[1:]}))
    dist.destroy_process_group()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def launch(options: argparse.Namespace, monitor: str, ballast: float | None) -> dict[str, Any]:
    script = str(Path(__file__).resolve())
    ranks = [f"--nproc-per-node={options.ranks}", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    with tempfile.TemporaryDirectory() as folder:
        if monitor == "TraceML":
            command = [os.path.abspath(options.traceml), "run", script, *ranks, "--mode=summary"]
            command += ["--aggregator-bind-host=127.0.0.1", f"--aggregator-port={free_port()}", "--args"]
        else:
            command = [sys.executable, "-m", "torch.distributed.run", *ranks, script]
        Path(folder, "settings.json").write_text(
            json.dumps(vars(options) | {"monitor": monitor, "ballast": ballast})
        )
        env = os.environ | {"TORSH_WIDGET_DIR": folder, "OMP_NUM_THREADS": "1"}
        env |= {"GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback}
        job = subprocess.run(
            [*command, f"--rank-of={folder}"], cwd=folder, env=env, capture_output=True, text=True
        )
        if job.returncode or "torsh_widget:" in job.stderr:
            raise SystemExit(f"The job with {monitor} failed:\n{job.stdout}\n{job.stderr}")
        return json.loads(Path(folder, "result.json").read_text())


def median_and_error(values: list[float]) -> tuple[float, float]:
    """The median, and about half its 95% interval."""
    low, median, high = statistics.quantiles(values)
    return median, 1.57 * (high - low) / len(values) ** 0.5


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--traceml", help="TraceML's command, in an environment of its own")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=12)
    parser.add_argument("--step-ms", type=float, default=50)
    parser.add_argument("--rank-of", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.rank_of:
        run_rank(options.rank_of)
        return 0
    print(f"{options.ranks} ranks on {options.device}, {options.rounds} pairs of {BLOCK} steps")
    print(
        f"{'':20}{'bare step ms':>13}{'added %':>17}{'training thread µs':>21}{'other threads µs':>19}",
        end="",
    )
    print(f"{'aggregator µs':>16}")
    ballast, percent, cpu = None, {}, {}
    for monitor in list(MONITORS)[: None if options.traceml else -1]:
        result = launch(options, monitor, ballast)
        ballast, pairs = result["ballast"], result["pairs"]
        step = statistics.median(off["wall"] for off, _ in pairs)
        percent[monitor], error = median_and_error(
            [100 * (on["wall"] / off["wall"] - 1) for off, on in pairs]
        )
        thread, cpu_error = median_and_error([1e6 * (on["thread"] - off["thread"]) for off, on in pairs])
        background = 1e6 * statistics.mean(on["background"] for _, on in pairs)
        aggregator = 1e6 * statistics.mean(on.get("aggregator", 0) for _, on in pairs)
        cpu[monitor] = thread + background + aggregator
        added = f"{percent[monitor]:10.2f} ± {error:4.2f}{thread:14.0f} ± {cpu_error:4.0f}{background:19.0f}"
        print(f"{monitor:20}{step * 1000:13.1f}{added}{aggregator:16.0f}", flush=True)
    if options.traceml:
        print(f"watch adds {cpu['watch'] / cpu['TraceML']:.2f} times the CPU that TraceML adds")
    return int(percent["watch"] > TARGET_PERCENT or cpu["watch"] > cpu.get("TraceML", float("inf")))


if __name__ == "__main__":
    raise SystemExit(main())
