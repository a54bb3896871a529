"""What a part is asked for, what it finds, and the Markdown that shows it."""

import resource
import statistics
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

OURS = "torsh_widget"


@dataclass(frozen=True)
class Settings:
    peers: Path  # their environment's Python
    effort: float
    soak_seconds: float
    device: str
    ranks: int

    def rounds(self, usual: int, least: int = 1) -> int:
        return max(round(usual * self.effort), least)


class Row(NamedTuple):
    """One line of the table. `met` is None where there is no verdict."""

    measure: str
    ours: str
    peer: str = ""
    ratio: str = ""
    target: str = ""
    met: bool | None = None

    def cells(self) -> list[str]:
        return [*self[:-1], {True: "met", False: "**missed**", None: ""}[self.met]]


@dataclass
class Result:
    rows: list[Row]
    details: list[Sequence[str]] = field(default_factory=list)  # a table of its own, heads first


def markdown(lines: Sequence[Sequence[str]]) -> str:
    heads, *body = (f"| {' | '.join(cells)} |" for cells in lines)
    return "\n".join([heads, "|---" * len(lines[0]) + "|", *body])


def amount(value: float, unit: str) -> str:
    return f"{value:,.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2}f} {unit}"


def peak_megabytes() -> float:
    """Of this process's resident memory."""
    return (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6 * (1 if sys.platform == "darwin" else 1024)
    )


def against_best(measure: str, figures: dict[str, float], unit: str, times: int) -> Row:
    """Ours should be at most `1 / times` of the least of the others."""
    ours = figures[OURS]
    best, peer = min((figure, name) for name, figure in figures.items() if name != OURS)
    ratio = f"1/{best / ours:.1f}" if 0 < ours < best else f"{ours / best:.1f}"
    target = f"≤ 1/{times}" if times > 1 else "< 1"
    met = ours * times <= best
    return Row(measure, amount(ours, unit), f"{amount(best, unit)} ({peer})", ratio, target, met)


class Slowdown(NamedTuple):
    """In percent, with a 95% interval."""

    middle: float
    low: float
    high: float

    @classmethod
    def of(cls, pairs: Iterable[tuple[float, float]]) -> "Slowdown":
        """From at least 6 pairs of times without and with a monitor.

        It is the Hodges-Lehmann estimate, with the signed-rank interval: nearly as tight as a mean when the
        machine is quiet, and unmoved by a pair that something else disturbed.
        """
        added = [100 * (monitored / bare - 1) for bare, monitored in pairs]
        count = len(added)
        means = sorted((one + other) / 2 for index, one in enumerate(added) for other in added[index:])
        spread = (count * (count + 1) * (2 * count + 1) / 24) ** 0.5
        outside = max(int(len(means) / 2 - 1.96 * spread - 0.5), 0)
        return cls(statistics.median(means), means[outside], means[-1 - outside])

    def row(self, measure: str, limit: float, peer: str = "") -> Row:
        target = f"≤ {limit:g}%" + (", which the interval spans" if self.low < limit < self.high else "")
        return Row(measure, str(self), peer, f"{1 + self.middle / 100:.3f}", target, self.middle <= limit)

    def __str__(self) -> str:
        return f"{self.middle:.2f}% ({self.low:.2f} to {self.high:.2f})".replace("-", "−")


def print_rows(rows: Sequence[Row]) -> bool:
    """False if a target was missed."""
    if rows:
        heads = ["Measure", "Ours", "Against", "Ratio", "Target", "Verdict"]
        print(f"\n{markdown([heads, *map(Row.cells, rows)])}", flush=True)
    return all(row.met is not False for row in rows)
