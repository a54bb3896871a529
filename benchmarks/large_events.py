"""How long `load` takes on 1 GB of TensorBoard's pictures, texts and histograms, and its peak memory.

Run from the repository's root: python -m benchmarks.large_events
"""

import argparse
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

import torsh_widget as tw

from .results import amount, markdown, peak_megabytes

SHAPES = {
    "pictures": "Pictures of 512 × 512",
    "mixed": "Pictures of 256 × 256, texts and histograms",
    "histograms": "PyTorch's default histograms",
    "small": "Histograms of 30 buckets",
}
STARTED = 1_790_000_000


def summaries(shape: str, folder: Path) -> list[Any]:
    """What PyTorch's writer makes of one step's media."""
    from torch.utils.tensorboard import SummaryWriter, summary

    random = np.random.default_rng(0)
    with SummaryWriter(str(folder / "unused")) as writer:
        default_bins = writer.default_bins

    def picture(side: int) -> Any:
        return summary.image("sample", random.integers(0, 256, (3, side, side), np.uint8), dataformats="CHW")

    def histograms(layers: int, bins: object) -> list[Any]:
        return [
            summary.histogram(f"layer{n}/weight", random.normal(size=10_000), bins) for n in range(layers)
        ]

    return {
        "pictures": [picture(512)],
        "mixed": [picture(256), summary.text("story", "word " * 100), *histograms(4, default_bins)],
        "histograms": histograms(100, default_bins),
        "small": histograms(200, 30),
    }[shape]


def write(path: Path, shape: str, megabytes: float) -> int:
    """Returns the number of items. TensorBoard's own writer would take minutes over its checksums."""
    from tensorboard.compat.proto.event_pb2 import Event
    from torch.utils.tensorboard.summary import scalar

    from torsh_widget.sources.files.event_records import CHECKSUM, HEADER, TensorBoard

    media, checksum, records = summaries(shape, path.parent), TensorBoard().checksum, count()
    with path.open("wb") as file:
        step = 0
        while file.tell() < megabytes * 1e6:
            for summary in [scalar("loss", 1 / (step + 1)), *media]:
                event = Event(wall_time=STARTED + next(records) / 997, step=step, summary=summary)
                data = event.SerializeToString()
                header = HEADER.pack(len(data), checksum(len(data).to_bytes(8, "little")))
                file.write(header + data + CHECKSUM.pack(checksum(data)))
            step += 1
    return step * len(media)


def cost(path: Path) -> tuple[float, float, float]:
    """Seconds of CPU to open it and to fetch one step's item, and the process's peak memory in MB."""
    load = tw.load
    began = time.process_time()
    run = load(path)
    opening, peak = time.process_time() - began, peak_megabytes()
    name = run.media_names[0]
    run.media(name, steps=(0, 0))  # for the imports
    began = time.process_time()
    assert run.media(name, steps=(1, 1))["value"].notna().sum() == 1
    return opening, time.process_time() - began, peak


def in_new_process(function: Callable[..., Any], *arguments: object) -> Any:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.large_events", description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=list(SHAPES), default=list(SHAPES))
    parser.add_argument("--megabytes", type=float, default=1000.0, help="the size of each file")
    parser.add_argument("--rounds", type=int, default=3, help="the median of these is shown")
    given = parser.parse_args()
    lines = [[f"{given.megabytes:,g} MB of", "Items", "`load`", "Peak memory", "Fetching one"]]
    for shape in given.shapes:
        with tempfile.TemporaryDirectory() as folder:
            items = in_new_process(write, path := Path(folder, "events"), shape, given.megabytes)
            costs = [in_new_process(cost, path) for _ in range(given.rounds)]
        opening, fetching, peak = map(statistics.median, zip(*costs, strict=True))
        figures = amount(opening, "s"), amount(peak, "MB"), amount(1e3 * fetching, "ms")
        lines.append([SHAPES[shape], f"{items:,}", *figures])
    print(markdown(lines))


if __name__ == "__main__":
    main()
