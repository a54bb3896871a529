"""How the rules do on labelled logs, which lie in folders named for their right verdicts.

Run from the repository's root: python -m benchmarks.score_curves FOLDER
"""

import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import torsh_widget as tw

VERDICTS = "divergence", "not_learning", "overfitting"
# The logs in `ranks/`: the kind of the one right warning, its ranks, and the speedup that their source gives.
RANK_VERDICTS = {
    "slow_worker": ("straggler", (0,), 1.97),
    "long_last_stage": ("stage_imbalance", (6, 7), 1.18),
}
LOOKS = 60  # at a healthy run while it goes on, closer together at its start


def thinned(log: pd.DataFrame, every: Callable[[int], int]) -> pd.DataFrame:
    """`every` gives the stride for a metric from its number of values."""
    metrics = (log[name].dropna() for name in log.columns.drop("step"))
    kept = pd.concat([values[:: every(len(values))] for values in metrics if len(values)], axis=1)
    return kept.sort_index().join(log.step)


def up_to(log: pd.DataFrame, rows: float) -> pd.DataFrame:
    return log[: round(rows)]


FORMS: dict[str, Callable[[pd.DataFrame], pd.DataFrame]] = {
    "As logged": lambda log: log,
    "The first 80%": lambda log: log[log.step <= 0.8 * log.step.max()],
    "Every second value": partial(thinned, every=lambda _: 2),
    "Every fifth value": partial(thinned, every=lambda _: 5),
    "Up to 30 values": partial(thinned, every=lambda count: -(-count // 30)),
    "Up to 10 values": partial(thinned, every=lambda count: -(-count // 10)),
}


def is_right(log: pd.DataFrame, label: str) -> bool:
    """A sick run gets its verdict and no other, and a healthy one no verdict and no warning."""
    with tempfile.TemporaryDirectory() as folder:
        log.to_csv(path := Path(folder, "log.csv"), index=False)
        findings = tw.load(path).findings
    verdicts = {finding.kind for finding in findings if finding.kind in VERDICTS}
    if label != "healthy":
        return verdicts == {label}
    return not verdicts and all(finding.severity == "info" for finding in findings)


def is_never_warned(log: pd.DataFrame) -> bool:
    ends = np.unique(np.geomspace(4, len(log), LOOKS).round())
    return all(is_right(up_to(log, rows), "healthy") for rows in ends)


def score_ranks(folder: Path) -> None:
    print("| Timings | Warnings | Right | Speedup | The source's |")
    for name, (kind, ranks, factor) in RANK_VERDICTS.items():
        found = [one for one in tw.load(folder / f"{name}.csv").findings if one.severity != "info"]
        verdicts, speedups = [(one.kind, one.ranks) for one in found], [one.speedup for one in found]
        print(f"| {name} | {verdicts} | {verdicts == [(kind, ranks)]} | {speedups} | {factor} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", tw.TorshWidgetWarning)
    if (timings := Path(sys.argv[1], "ranks")).is_dir():
        score_ranks(timings)
    logs = {
        label: [pd.read_csv(path) for path in sorted(Path(sys.argv[1], label).glob("*.csv"))]
        for label in (*VERDICTS, "healthy")
    }
    print("| Curves |", " | ".join(f"{label} ({len(own)})" for label, own in logs.items()), "|")
    for name, form in FORMS.items():
        counts = (sum(is_right(form(log), label) for log in own) for label, own in logs.items())
        print(f"| {name} |", " | ".join(map(str, counts)), "|", flush=True)
    print(f"Healthy, and warned at none of up to {LOOKS} looks:", sum(map(is_never_warned, logs["healthy"])))
