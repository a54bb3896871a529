"""A run's condition in words, for the widget's header, the terminal and `repr`."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from . import wording
from .analysis.liveness import Liveness, Status
from .analysis.progress import Progress, progress
from .state import RunState

_ROUTES = {"zeromq": "via ZeroMQ", "journal": "via journal", "zeromq and journal": "via ZeroMQ and journal"}


class Notice(NamedTuple):
    level: Literal["info", "warning", "error"]
    text: str
    step: int | None = None  # where on the plots to look


@dataclass(frozen=True)
class RunSummary:
    name: str
    status: Status
    position: list[str]  # such as "epoch 3/10" and "step 12,480 / 41,000"
    fraction: float | None
    timing: str
    figures: dict[str, str]
    route: str
    notices: list[Notice]

    @property
    def percent(self) -> str:
        return "" if self.fraction is None else f"{int(min(self.fraction, 1) * 100)}%"

    def headline(self) -> list[str]:
        return [part for part in (self.status, *self.position, self.percent, self.timing, self.route) if part]

    def one_line(self) -> str:
        notices = "".join(f". {notice.text.rstrip('.')}" for notice in self.notices)
        return wording.printable(f"{self.name!r}: {', '.join(self.headline())}{notices}")

    def text(self) -> str:
        figures = "   ".join(f"{label} {value}" for label, value in self.figures.items())
        lines = [
            "   ".join([self.name, *self.headline()]),
            figures,
            *(notice.text for notice in self.notices),
        ]
        return "\n".join(wording.printable(line) for line in lines if line)


def summarise(state: RunState) -> RunSummary:
    with state.lock:
        live = state.liveness()
        now = progress(state.history, live)
        return RunSummary(
            name=state.name,
            status=live.status,
            position=_position(now),
            fraction=now.fraction,
            timing=_timing(now, live),
            figures=_figures(now, live),
            route="" if live.has_ended else _ROUTES.get(state.route or "", ""),
            notices=_notices(state, live),
        )


def _position(now: Progress) -> list[str]:
    parts = []
    if now.epoch_number is not None:
        total = now.total_epochs
        parts.append(
            f"epoch {min(now.epoch_number, total)}/{total}" if total else f"epoch {now.epoch_number}"
        )
    if now.steps_done is not None:
        parts.append(f"step {now.steps_done:,}" + (f" / {now.total_steps:,}" if now.total_steps else ""))
    return parts


def _timing(now: Progress, live: Liveness) -> str:
    if now.seconds_left is not None:
        return f"ETA {wording.duration(max(now.seconds_left, 1))}"
    if now.elapsed is None or now.elapsed <= 0:
        return ""
    return f"{'ran' if live.has_ended else 'up'} {wording.duration(now.elapsed)}"


def _figures(now: Progress, live: Liveness) -> dict[str, str]:
    figures = {}
    if now.loss is not None:
        figures["loss"] = wording.number(now.loss)
    if now.validation_loss is not None:
        figures["val loss"] = wording.number(now.validation_loss)
    if now.samples_per_second is not None:
        figures["samples/s"] = wording.number(now.samples_per_second)
    elif now.step_ms:
        figures["steps/s"] = wording.number(1000 / now.step_ms)
    if now.step_ms is not None:
        figures["step time"] = wording.duration(now.step_ms / 1000)
    if now.balance is not None:
        figures["balance"] = f"{now.balance:.0%}"
    if live.world > 1:
        healthy = sum(worker.status not in ("failed", "lost") for worker in live.workers)
        figures["ranks"] = f"{healthy}/{live.world}"
    return figures


def _notices(state: RunState, live: Liveness) -> list[Notice]:
    notices = []
    if state.error is not None:
        notices.append(Notice("error", str(state.error)))
    elif live.status == "waiting":
        notices.append(Notice("info", state.waiting_for))
    for worker in live.failed[:1]:
        if goodbye := worker.stream.goodbye:
            notices.append(Notice("error", f"Rank {worker.stream.rank} failed with {goodbye.error}"))
    if lost := [worker.stream.rank for worker in live.workers if worker.status == "lost"]:
        notices.append(
            Notice("error", f"{wording.rank_list(lost).capitalize()} went silent with no goodbye.")
        )
    return notices + [Notice("warning", text) for text in state.losses()]
