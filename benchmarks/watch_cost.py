"""What watch() adds to a DDP step, next to what TraceML adds to the same job.

    python benchmarks/watch_cost.py [--traceml OTHER_ENV/bin/traceml] [--device cuda --ranks 1]

In each job, blocks of steps with and without the monitor take turns, and each pair gives one difference.
The "nothing" row compares bare blocks with each other, so it shows the noise: use an idle machine.
CPU is a rank's training thread plus its other Python threads. TraceML's aggregator process is left out.
TraceML needs an environment of its own: pip install traceml-ai torch. It runs in summary mode, on loopback.
Exits with 1 if watch() adds over 1% to the step, or more CPU than TraceML.
"""

import argparse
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
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader

TARGET_PERCENT = 1.0
BLOCK = 20  # steps, so that a block samples the gradient norms once
LAYERS = 50  # of two parameter tensors each

Times = dict[str, float]  # seconds a step: "wall", "thread" and "background"


class Job:
    def __init__(self, device: str) -> None:
        self.device = device
        self.width = 2048 if device == "cuda" else 128
        layers = [part for _ in range(LAYERS) for part in (nn.Linear(self.width, self.width), nn.Tanh())]
        self.model = nn.parallel.DistributedDataParallel(nn.Sequential(*layers).to(device))
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=1e-6)
        for layer in layers[::2]:  # or gradients vanish into slow subnormal numbers
            nn.init.orthogonal_(layer.weight)
        self.set_batch(1)

    def set_batch(self, size: int) -> None:
        self.batch = torch.randn(size, self.width, device=self.device)

    def calibrate(self, seconds: float) -> None:
        """Find the batch size at which a step takes so long."""
        self.set_batch(256)
        for _ in range(8):
            size = torch.tensor(len(self.batch) * seconds / bare(self, 5)["wall"], device=self.device)
            dist.broadcast(size, 0)
            self.set_batch(max(round(size.item()), 1))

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
        return {"wall": time.perf_counter(), "thread": time.thread_time(), "background": background}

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


def watched(job: Job) -> Times:
    import torsh_widget as tw

    with tw.Publisher("cost", key="benchmark") as pub:
        tw.watch(pub, job.model, job.optimizer)
        return job.time(lambda x: pub.log(loss=job.step(x)), iter(pub.batches(job.loader())), BLOCK)


def traced(job: Job) -> Times:
    import traceml_ai

    def step(x: torch.Tensor) -> None:
        with traceml_ai.trace_step(job.model):
            job.step(x)

    return job.time(step, iter(job.loader()), BLOCK)


MONITORS: dict[str, Callable[[Job], Times]] = {"nothing": bare, "watch": watched, "TraceML": traced}


def run_rank(folder: Path) -> None:
    settings = json.loads((folder / "settings.json").read_text())
    if settings["device"] == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl" if settings["device"] == "cuda" else "gloo")
    job = Job(settings["device"])
    if settings["monitor"] == "TraceML":
        import traceml_ai

        traceml_ai.init(mode="auto", on_missing_aggregator="raise")
    if settings["batch"]:
        job.set_batch(settings["batch"])
    else:
        job.calibrate(settings["step_ms"] / 1000)
    monitored, pairs = MONITORS[settings["monitor"]], []
    for index in range(settings["rounds"] + 1):
        pairs.append((bare(job), monitored(job)) if index % 2 else (monitored(job), bare(job))[::-1])
    if dist.get_rank() == 0:
        (folder / "result.json").write_text(json.dumps({"batch": len(job.batch), "pairs": pairs[1:]}))
    dist.destroy_process_group()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def launch(options: argparse.Namespace, monitor: str, batch: int | None) -> dict[str, Any]:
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
            json.dumps(vars(options) | {"monitor": monitor, "batch": batch})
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
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--step-ms", type=float, default=50)
    parser.add_argument("--rank-of", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.rank_of:
        run_rank(options.rank_of)
        return 0
    print(f"{options.ranks} ranks on {options.device}, {options.rounds} pairs of {BLOCK} steps")
    print(f"{'':10}{'bare step ms':>14}{'added %':>18}{'added CPU µs a step':>24}")
    batch, percent, cpu = None, {}, {}
    for monitor in list(MONITORS)[: 3 if options.traceml else 2]:
        result = launch(options, monitor, batch)
        batch, pairs = result["batch"], result["pairs"]
        step = statistics.median(off["wall"] for off, _ in pairs)
        percent[monitor], error = median_and_error(
            [100 * (on["wall"] / off["wall"] - 1) for off, on in pairs]
        )
        thread, cpu_error = median_and_error([1e6 * (on["thread"] - off["thread"]) for off, on in pairs])
        cpu[monitor] = thread + 1e6 * statistics.mean(on["background"] for _, on in pairs)
        added = f"{percent[monitor]:11.2f} ± {error:4.2f}{cpu[monitor]:17.0f} ± {cpu_error:4.0f}"
        print(f"{monitor:10}{step * 1000:14.1f}{added}", flush=True)
    if options.traceml:
        print(f"watch adds {cpu['watch'] / cpu['TraceML']:.2f} times the CPU that TraceML adds")
    return int(percent["watch"] > TARGET_PERCENT or cpu["watch"] > cpu.get("TraceML", float("inf")))


if __name__ == "__main__":
    raise SystemExit(main())
