"""How long a job waits for the import and its first Publisher."""

import os
import statistics
import subprocess

from .results import OURS, Result, Settings, against_best

ROUNDS = 7
STARTS = {OURS: "import torsh_widget; pub = torsh_widget.Publisher('start')", "trackio": "import trackio"}


def milliseconds(settings: Settings, code: str) -> float:
    timed = f"from time import perf_counter as clock; began = clock(); {code}; print(clock() - began)"
    return 1000 * float(subprocess.check_output([settings.peers, "-c", timed]))


def measure(settings: Settings) -> Result:
    # pip compiles the peers. An editable package is compiled by its first import, if that is allowed.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    turns = [
        {name: milliseconds(settings, code) for name, code in STARTS.items()}
        for _ in range(settings.rounds(ROUNDS) + 1)  # the first fills the caches
    ]
    medians = {name: statistics.median(turn[name] for turn in turns[1:]) for name in STARTS}
    return Result([against_best("Import and a first `Publisher`, next to an import", medians, "ms", 1)])
