"""What happened? Every run's attempts, findings and alerts, the newest first."""

import heapq
from typing import Any

from ... import wording
from ...analysis.finding import Finding
from ...run.earlier_trouble import is_interrupt
from ...run.timeline import Event, timeline
from .. import standings
from ..banner import all_clear_of
from ..links import is_superseded, link_to, ranks_to_choose, step_link
from ..scene import Content, RunView, Scene

KEY = "events"

_MOST_EVENTS = 200
_LONGEST_BUTTON = 16
_MILESTONES = "start", "reopened", "end"  # these are no trouble, so they are drawn quietly


def events(scene: Scene) -> Content:
    of_runs = [[(view, event) for event in reversed(_timeline(scene, view))] for view in scene.views_as_given]
    # Merging keeps each run's own order, whatever the clocks say.
    every = list(heapq.merge(*of_runs, key=lambda pair: pair[1].time or 0, reverse=True))
    unopened = _of_unopened(scene)
    if not every and not unopened:
        return Content("Events", empty=("No job has been seen yet, so nothing has been checked.", ""))
    # What is still wrong is never among those that are left out.
    older = [pair for pair in every[_MOST_EVENTS:] if _is_active(pair[1])]
    if scene.is_of_several:  # nor do the starts and ends of many runs push out their findings
        older = [pair for pair in every[_MOST_EVENTS:] if pair[1].found is not None]
        kept = set(map(id, sorted(older, key=lambda pair: not _is_active(pair[1]))[:_MOST_EVENTS]))
        older = [pair for pair in older if id(pair) in kept]
    shown = every[:_MOST_EVENTS] + older[:_MOST_EVENTS]
    note = "newest first" + (f"; {len(shown):,} of {len(every):,}" if len(shown) < len(every) else "")
    if len(scene.views) < len(scene.names):
        note += (
            f"; the events of {len(scene.views):,} of {len(scene.names):,} runs, "
            "and only the main trouble of each of the others"
        )
        if len(unopened) > _MOST_EVENTS:
            note += f" ({_MOST_EVENTS} of {len(unopened):,})"
    rows = [_row(scene, view, event) for view, event in shown] + unopened[:_MOST_EVENTS]
    if (clear := all_clear_of(scene)) is not None:
        rows.insert(0, {"level": clear.level, "text": clear.text, "style": "verdict"})
    return Content("Events", note=note, data=rows)


def _of_unopened(scene: Scene) -> list[dict[str, Any]]:
    """A run that is not open has only its row, which does not say when its trouble began."""
    return [
        {
            "level": "warning" if row.verdict_severity == "warning" else "error",
            "kind": trouble[0],
            "run": scene.names[row.key],
            "text": trouble[1],
            "style": "event",
        }
        for row in scene.listing.rows
        if scene.view_of(row.key) is None and (trouble := standings.trouble(row))
    ]


def _timeline(scene: Scene, view: RunView) -> list[Event]:
    found = view.state.judgement().found if scene.with_findings else []
    return view.state.once(
        ("timeline", scene.with_findings), lambda: timeline(view.history, view.state.liveness(), found)
    )


def _is_active(event: Event) -> bool:
    return event.found is not None and event.found.finding.active and not event.found.is_earlier


def _row(scene: Scene, view: RunView, event: Event) -> dict[str, Any]:
    row = {
        "level": event.level,
        "kind": event.kind,
        "time": event.time,
        "attempt": event.attempt,
        "run": view.label if len(scene.views) > 1 else "",
        "when": "" if event.step is None or event.kind in _MILESTONES else f"step {event.step:,}",
        "text": event.text,
        "style": "milestone" if event.kind in _MILESTONES else "event",
    }
    if (found := event.found) is None:
        has_link = event.step is not None and event.kind not in _MILESTONES
        return row | {"link": step_link(scene, view, event.step) if has_link else None}
    has_table = scene.has_several_ranks and not scene.is_of_several and not found.is_earlier
    has_link = has_table or event.step is not None
    if is_superseded(view, found):
        row["text"] = (
            f"{event.text} A later attempt superseded its last steps: "
            f"to open them, pass attempt={event.attempt} to tw.load or tw.attach."
        )
        has_link = not scene.is_report or scene.choices.superseded  # a report cannot draw them later
    ranks = ranks_to_choose(found.finding) if has_table else ()
    return row | {
        "kind": "interrupt" if is_interrupt(view.history, found) else event.kind,
        "when": _steps(found.finding, is_active=_is_active(event)),
        "link": link_to(scene, view, found, away_from=KEY) if has_link else None,
        "ranks": ranks,
        "ranks_label": _ranks_label(ranks) if ranks else "",
        "stack": "" if has_table else _stack(view, event),
    }


def _ranks_label(ranks: tuple[int, ...]) -> str:
    listed = wording.rank_list(ranks)
    return listed if len(listed) <= _LONGEST_BUTTON else wording.count(len(ranks), "rank")


def _steps(finding: Finding, *, is_active: bool) -> str:
    first, last = finding.first_step, finding.last_step
    if first is None:
        return "before the first step"
    if last is None or (is_active and last != first):
        return f"since step {first:,}"
    return f"step {first:,}" if first == last else f"steps {first:,}–{last:,}"


def _stack(view: RunView, event: Event) -> str:
    """The traceback of a crash or the stack of a hang that goes on, where no table of ranks shows it."""
    ranks = event.found.finding.ranks[:1] if event.found else ()
    for stream in (attempt.stream for rank in ranks for attempt in view.history.attempts(rank)):
        if view.history.attempt_number(stream) == event.attempt:
            if stream.goodbye and (event.kind == "crash" or (event.kind == "hang" and _is_active(event))):
                return stream.goodbye.traceback or ""
            if event.kind == "hang" and _is_active(event) and stream.heartbeat:
                return "\n".join(stream.heartbeat.stack)
    return ""
