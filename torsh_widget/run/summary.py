"""A run's condition in words, for the widget's header, the terminal and `repr`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from .. import wording
from ..analysis.figures import figures_at
from ..analysis.liveness import Liveness, Status, logs_alone
from ..analysis.progress import Progress
from ..history.media import last_media_step
from ..history.store import History
from .all_clear import all_clear, is_clear
from .condition import condition
from .headline import ROOM, headline_figures, unknown_names
from .notices import Notice, in_order, notices
from .start_up import absent_ranks
from .state import RunState

_ROUTES = {
    "zeromq": "via ZeroMQ",
    "journal": "via journal",
    "zeromq and journal": "via ZeroMQ and journal",
    "relay": "via relay",
    "json": "via JSON, no replay",
}


@dataclass(frozen=True)
class RunSummary:
    name: str
    status: Status
    condition: str  # the status as it is shown
    position: list[str]  # such as "epoch 3/10" and "step 12,480 / 41,000"
    fraction: float | None
    percent: str
    timing: str
    figures: dict[str, str]
    route: str
    notices: list[Notice]
    all_clear: Notice | None
    unknown: Sequence[str] = ()  # sentences on the names in the headline that the run does not have

    def told(self) -> list[Notice]:
        """The notices with the all-clear, which goes before those on earlier attempts."""
        return in_order([*self.notices, *filter(None, [self.all_clear])])

    def headline(self) -> list[str]:
        parts = self.condition, *self.position, self.percent, self.timing, self.route
        return [part for part in parts if part]

    def one_line(self) -> str:
        notices = "".join(f". {notice.text.rstrip('.')}" for notice in self.notices)
        return wording.printable(f"{self.name!r}: {', '.join(self.headline())}{notices}")

    def text(self) -> str:
        figures = "   ".join(f"{label} {value}" for label, value in self.figures.items())
        headline = "   ".join([self.name, *self.headline()])
        lines = [headline, figures, *self.unknown, *(notice.text for notice in self.told())]
        return "\n".join(wording.printable(line) for line in lines if line)


def summarise(
    state: RunState, *, with_findings: bool = True, step: int | None = None, headline: Sequence[str] = ()
) -> RunSummary:
    """How a run stands. Its first findings need a reading of all of it, so a long one is quicker without.

    With a `step`, the position and the figures are as they were then. The progress is still that of now.
    """
    with state.held():
        live, history = state.liveness(), state.history
        now, shown = state.progress(), condition(state)
        if not state.shows_the_present:
            told = notices(state, with_findings=False)
            return RunSummary(state.name, live.status, shown.word, [], None, "", "", {}, "", told, None)
        room = ROOM - (live.world > 1)
        if step is not None:
            first, last = history.span() or (step, step)
            step = min(max(step, first), last)  # another run on the same plot may be longer
            figures = headline_figures(state, figures_at(history, step), step, headline, room)
        else:
            figures = headline_figures(state, now.figures, step, headline, room) if now.has_begun else {}
        if step is None and live.world > 1 and shown.word != "out of contact":
            figures |= _ranks(live, absent=len(absent_ranks(state)))
        is_stale = shown.word in ("disconnected", "snapshot")
        timing = "" if is_stale else _timing(now, live, is_advancing=shown.word == "running")
        told = notices(state, with_findings=with_findings)
        when = "" if step is None else "now "
        return RunSummary(
            name=state.name,
            status=live.status,
            condition=shown.word,
            position=_position(now, live, history) if step is None else [f"as at step {step:,}"],
            fraction=now.fraction,
            percent="" if now.percent is None else f"{when}{now.percent}%",
            timing=timing
            if timing.startswith("ETA") or not state.lacks_past
            else "",  # heartbeats may be missing
            figures=figures,
            route="" if live.has_ended or is_stale else _ROUTES.get(state.report.route or "", ""),
            notices=told,
            all_clear=all_clear({state.name: state}) if with_findings and is_clear(state, told) else None,
            unknown=unknown_names(state, headline),
        )


def _position(now: Progress, live: Liveness, history: History) -> list[str]:
    if not history.metrics and (last := last_media_step(history)) is not None:
        return [f"only media, to step {last:,}"]
    if not now.has_begun:
        return ["before its first step"] if live.workers else []
    parts, is_past_total = [], (now.steps_done or 0) > (now.total_steps or math.inf)
    if now.epoch_number is not None:
        number, total = now.epoch_number, now.total_epochs
        if total and number > total + (not is_past_total):  # a test afterwards may have the next number
            parts.append(f"epoch {number} ({total} planned)")
        else:
            parts.append(f"epoch {min(number, total)}/{total}" if total else f"epoch {number}")
    if is_past_total:
        return [*parts, f"step {now.steps_done:,} ({now.total_steps:,} planned)"]
    if now.steps_done is not None:
        # The last steps of a job that logs sparsely were done, but not seen.
        word = "logged to step" if now.is_complete and now.steps_done < (now.total_steps or 0) else "step"
        parts.append(f"{word} {now.steps_done:,}" + (f" / {now.total_steps:,}" if now.total_steps else ""))
    return parts


def _ranks(live: Liveness, absent: int) -> dict[str, str]:
    """Ranks that never appeared are not counted as down: any subset of them may publish."""
    down = sum(worker.status in ("failed", "lost") for worker in live.workers)
    if absent and logs_alone(live.workers):
        return {"logged by": f"rank {live.workers[0].stream.rank} only"}
    label, missing = ("ranks seen", absent) if absent else ("ranks", down)
    return {label: f"{live.world - missing:,}/{live.world:,}"}


def _timing(now: Progress, live: Liveness, *, is_advancing: bool) -> str:
    if now.seconds_left and is_advancing:
        return f"ETA {wording.duration(max(now.seconds_left, 1))}"
    has_stopped = live.has_ended or live.rest is not None
    seconds = now.elapsed_in_all if has_stopped else now.elapsed
    if seconds is None or seconds < 1:
        return ""
    if not has_stopped:
        return f"up {wording.duration(seconds)}"
    return f"ran {wording.duration(seconds)}" + (f" in {now.attempts:,} attempts" if now.attempts > 1 else "")
