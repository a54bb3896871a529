"""What `watch` adds to a 50 ms DDP step, and what TraceML adds if the peers are installed."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from .isolation import free_port
from .remote import ROOT
from .results import Result, Settings, Slowdown, amount
from .training import Times

TENSORS = (8, 200)
ROUNDS = {"`watch`": 16, "TraceML": 6}
OURS, TRACEML = ROUNDS

Pairs = list[tuple[Times, Times]]  # without and with the monitor


def launch(settings: Settings, monitor: str) -> dict[int, Pairs]:
    script = ROOT / "benchmarks" / "watch_job.py"
    ranks = [f"--nproc-per-node={settings.ranks}", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    if monitor == TRACEML:  # summary mode has no dashboard, which would listen on every interface
        command = [settings.peers.with_name("traceml"), "run", script, *ranks, "--mode=summary"]
        command += ["--aggregator-bind-host=127.0.0.1", f"--aggregator-port={free_port()}", "--args"]
    else:
        command = [sys.executable, "-m", "torch.distributed.run", *ranks, script]
    order = {"traceml": monitor == TRACEML, "device": settings.device, "tensors": TENSORS}
    with tempfile.TemporaryDirectory() as folder:
        rounds = settings.rounds(ROUNDS[monitor], least=6)
        Path(folder, "order.json").write_text(json.dumps(order | {"rounds": rounds}))
        environment = os.environ | {"PYTHONPATH": str(ROOT)}
        job = subprocess.run([*command, folder], cwd=folder, env=environment, capture_output=True, text=True)
        if job.returncode or "torsh_widget:" in job.stderr:
            raise RuntimeError(f"The job with {monitor} failed:\n{job.stdout}\n{job.stderr}")
        found = json.loads(Path(folder, "pairs.json").read_text())
    return {tensors: [(Times(*off), Times(*on)) for off, on in found[str(tensors)]] for tensors in TENSORS}


def slowdown(pairs: Pairs) -> Slowdown:
    return Slowdown.of((off.wall, on.wall) for off, on in pairs)


def measure(settings: Settings) -> Result:
    found = {OURS: launch(settings, OURS)}
    peer = dict.fromkeys(TENSORS, "")
    if settings.peers.exists():
        try:
            found[TRACEML] = launch(settings, TRACEML)
            peer = {tensors: f"{slowdown(pairs)} (TraceML)" for tensors, pairs in found[TRACEML].items()}
        except RuntimeError as error:  # the target does not depend on it
            print(error, file=sys.stderr)
            peer = dict.fromkeys(TENSORS, "TraceML failed")
    rows = [
        slowdown(pairs).row(f"`watch` slows a 50 ms DDP step, {tensors} parameter tensors", 1, peer[tensors])
        for tensors, pairs in found[OURS].items()
    ]
    details = [("Monitor", "Tensors", "Bare step", "CPU added to the training thread", "CPU beside it")]
    for monitor, by_tensors in found.items():
        for tensors, pairs in by_tensors.items():
            step = statistics.median(off.wall for off, _ in pairs)
            own = statistics.median(on.training - off.training for off, on in pairs)
            beside = statistics.median(on.background for _, on in pairs)
            figures = amount(1e3 * step, "ms"), amount(1e6 * own, "µs"), amount(1e6 * beside, "µs")
            details.append((monitor, str(tensors), *figures))
    return Result(rows, details)
