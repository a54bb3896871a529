"""How the cost of `history()` and of an export grows with the number of metrics, and their disk space.

Run from the repository's root: python -m benchmarks.many_metrics
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import torsh_widget as tw

from .history_scale import cpu_seconds, scratch

COUNTS, STEPS, TARGET = (2000, 20_000), 100, 12
MOST_BYTES = 10  # a value


def queries(root: Path, count: int) -> dict[str, Callable[[], object]]:
    """Of a job that logs a figure for each layer at every step."""
    names, generator = (
        [f"gradients/model.layers.{n // 20}.block.projection_{n % 20}.weight" for n in range(count)],
        np.random.default_rng(0),
    )
    with tw.Publisher(f"of{count}", dir=root) as pub:
        for step in range(STEPS):
            pub.log(dict(zip(names, generator.random(count).tolist(), strict=True)), step=step)
            pub.flush()
    run = tw.load(f"of{count}", dir=root)
    assert run.history()[names].notna().sum().sum() == STEPS * count
    exports = {
        f"export to {end}": partial(run.export, root / f"out{end}") for end in (".csv", ".jsonl", ".parquet")
    }
    return {"history()": run.history, **exports}


def main() -> int:
    print(f"Seconds of CPU for {STEPS} steps of {COUNTS[0]:,} and {COUNTS[1]:,} metrics, the best of 5")
    with scratch() as root:
        few, many = (queries(root, count) for count in COUNTS)
        ratios = []
        for label in few:
            turns = [(cpu_seconds(few[label]), cpu_seconds(many[label])) for _ in range(5)]
            short, long = map(min, zip(*turns, strict=True))
            ratios.append(long / short)
            print(
                f"  {label:20}{short:7.3f}{long:7.3f}  ratio {long / short:.1f}, target {TARGET}", flush=True
            )
        size = sum(path.stat().st_size for path in root.glob(f"of{COUNTS[0]}/*.journal")) / STEPS / COUNTS[0]
    print(f"  A value of {COUNTS[0]:,} takes {size:.1f} B of its journal, target {MOST_BYTES}")
    return int(max(ratios) > TARGET or size > MOST_BYTES)


if __name__ == "__main__":
    raise SystemExit(main())
