"""Measure this package and its peers side by side, and print the tables of docs/reference/performance.md.

Run it from the repository's root on an idle machine. It exits with 1 if a part fails or misses a target.
"""

import argparse
import platform
import re
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

import psutil

from . import isolation
from .remote import ROOT, Remote, RemoteError, end_with_descendants
from .results import Result, Row, Settings, markdown, print_rows

# The module and the function that give each part of the table.
TABLE = {
    "log": ("log_cost", "measure"),
    "watch": ("watch_cost", "measure"),
    "picture": ("picture_cost", "measure"),
    "kernel": ("kernel_cost", "measure"),
    "start": ("start_cost", "measure"),
    "latency": ("latency", "measure_run"),
    "pixels": ("latency", "measure_pixels"),
    "finished": ("finished_cost", "measure"),
    "curves": ("many_curves", "measure"),
    "soak": ("soak", "measure"),
}
NEED_PEERS = {"log", "start", "latency", "pixels"}
# These print tables of their own.
SCALE = {
    "history": "history_scale",
    "slow": "slow_job",
    "metrics": "many_metrics",
    "csv": "large_csv",
    "events": "large_events",
    "runs": "many_runs",
    "findings": "findings_cost",
    "cluster": "cluster_load",
}
PATIENCE = 1800  # seconds a part, past which it counts as hung


def parse() -> tuple[list[str], Settings]:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add, known = parser.add_argument, [*TABLE, *SCALE]
    add("parts", nargs="*", metavar="PART", help=f"of: {', '.join(known)}. The default is all")
    add("--skip", nargs="+", default=[], choices=known, metavar="PART", help="parts to leave out")
    add(
        "--peers", type=Path, default=ROOT / ".venv-bench", help="their environment, which `make bench` makes"
    )
    add("--effort", type=float, default=1.0, help="multiplies the number of rounds")
    add("--soak-seconds", type=float, default=600.0)
    add("--device", choices=["cpu", "cuda"], default="cpu", help="of `watch`")
    add("--ranks", type=int, default=2, help="of `watch`")
    given = parser.parse_args()
    if unknown := [part for part in given.parts if part not in known]:
        parser.error(f"there is no part {unknown[0]!r}: choose from {', '.join(known)}")
    parts = [part for part in known if part in (given.parts or known) and part not in given.skip]
    peers = given.peers.absolute() / "bin" / "python"
    if not peers.exists() and NEED_PEERS.intersection(parts):
        parser.error(f"{given.peers} is not an environment: `make bench` makes it")
    return parts, Settings(peers, given.effort, given.soak_seconds, given.device, given.ranks)


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    memory, load = psutil.virtual_memory().total / 2**30, psutil.cpu_percent(1.0)
    network = (
        "Only loopback was reachable" if isolation.has_only_loopback() else "No network namespace was used"
    )
    return (
        f"{psutil.cpu_count()} cores of {model[1] if model else platform.machine()}, {memory:.0f} GiB, "
        f"{platform.system()}, Python {platform.python_version()}; {load:.0f}% busy at the start. {network}."
    )


def measure(part: str, settings: Settings) -> Result:
    """In a process of its own, so that its crash or hang costs no other part."""
    name, function = TABLE[part]
    try:
        with Remote(sys.executable, import_module, f"{__package__}.{name}") as module:
            timeout = PATIENCE * max(settings.effort, 1) + settings.soak_seconds * (part == "soak")
            return module.call(function, settings, timeout=timeout)
    except RemoteError as error:
        print(f"The part {part} failed: {error}", file=sys.stderr)
        return Result([Row(f"The part `{part}`", "failed", met=False)])


def print_table(parts: list[str], settings: Settings) -> bool:
    results = []
    for part in parts:
        began = time.monotonic()
        results.append(measure(part, settings))
        print(f"{part}, in {time.monotonic() - began:.0f} s:", file=sys.stderr)
        for row in results[-1].rows:
            print("  " + " | ".join(row.cells()), file=sys.stderr)
    is_met = print_rows([row for result in results for row in result.rows])
    for table in (result.details for result in results if len(result.details) > 1):
        print(f"\n{markdown(table)}", flush=True)
    return is_met


def print_scale(part: str) -> bool:
    print(f"\npython -m {(module := f'{__package__}.{SCALE[part]}')}", flush=True)
    process = psutil.Popen([sys.executable, "-m", module], cwd=ROOT)
    try:
        return process.wait(PATIENCE) == 0
    except psutil.TimeoutExpired:
        print(f"The part {part} did not end in {PATIENCE:,} s", file=sys.stderr)
        return False
    finally:
        end_with_descendants(process)


def main() -> int:
    parts, settings = parse()
    isolation.leave_the_network()
    with tempfile.TemporaryDirectory(prefix="bench") as scratch:
        isolation.quieten(Path(scratch))
        print(hardware(), flush=True)
        passed = [print_table([part for part in parts if part in TABLE], settings)]
        passed += [print_scale(part) for part in parts if part in SCALE]
    return int(not all(passed))


if __name__ == "__main__":
    raise SystemExit(main())
