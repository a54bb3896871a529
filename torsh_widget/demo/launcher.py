"""Starting the demo's workers, and averaging their gradients."""

import os
import subprocess
import sys
from contextlib import suppress

import numpy as np

from ..errors import TorshWidgetError
from .exchange import receive, send

_BLAS_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_GOODBYE_WAIT = 20.0

Process = subprocess.Popen[bytes]


def run_demo(name: str, workers: int, steps: int) -> None:
    """Train to the end. However this process ends, its pipes close, and that ends the workers."""
    processes: list[Process] = []
    try:
        for rank in range(workers):
            processes.append(_start(name, rank, workers, steps))
        for _ in range(1 + steps):  # the first exchange lines the workers up
            _average(processes)
    except BrokenPipeError:
        raise TorshWidgetError("A worker of the demo ended early, so the others were stopped.") from None
    except OSError as error:
        raise TorshWidgetError(f"Cannot run {workers} workers: {error.strerror or error}.") from None
    finally:
        _stop(processes)


def _start(name: str, *numbers: int) -> Process:
    return subprocess.Popen(
        [sys.executable, "-m", f"{__package__}.training", name, *map(str, numbers)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | dict.fromkeys(_BLAS_THREADS, "1"),
        start_new_session=True,  # Ctrl-C reaches only the launcher
    )


def _average(processes: list[Process]) -> None:
    mean = np.mean([receive(process.stdout) for process in processes if process.stdout], axis=0)
    for process in processes:
        if process.stdin:
            send(process.stdin, mean)


def _stop(processes: list[Process]) -> None:
    for process in processes:
        for pipe in filter(None, (process.stdin, process.stdout)):
            with suppress(OSError):
                pipe.close()
    for process in processes:
        try:
            process.wait(_GOODBYE_WAIT)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
