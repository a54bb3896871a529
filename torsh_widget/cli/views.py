"""What the terminal shows of runs."""

import dataclasses
import json
import time
from collections.abc import Sequence

from rich.table import Table
from rich.text import Text

from .. import wording
from ..errors import TorshWidgetWarning, ignoring
from ..run import snapshot
from ..run.catalogue import StoredRun
from ..run.covered_steps import covered_steps
from ..run.notices import Notice
from ..run.rank_rows import COLUMNS, RankRow, rank_rows
from ..run.run import Run, await_history, state_of
from ..run.summary import RunSummary, summarise
from .terminal import bar, spaced, symbol, table, text

_STYLES = {
    "running": "green",
    "finished": "blue",
    "done": "blue",
    "calm": "green",
    "out of contact": "yellow",
    "stalled": "yellow",
    "interrupted": "yellow",
    "ended early": "yellow",
    "disconnected": "yellow",
    "warning": "yellow",
    "failed": "red",
    "lost": "red",
    "error in log": "red",
    "unreadable": "red",
    "error": "red",
}
_MARKS = {"info": ("•", "*"), "calm": ("✓", "+")}  # and where only ASCII can be shown
_MOST_RANKS = 16


def run_list(runs: Sequence[StoredRun]) -> Table:
    titles = ["name", "status", "steps", "loss", "ranks", "started", ""]
    return table(titles, [_listed(run) for run in runs], numeric={"steps", "loss", "ranks"})


def _listed(run: StoredRun) -> list[Text]:
    total = f" / {run.total_steps:,}" if run.total_steps else ""
    seen = f"{run.ranks - run.absent_ranks:,} of " if run.ranks and run.absent_ranks else ""
    return [
        text(run.name, "bold"),
        styled(run.condition, run.condition),
        text("-" if run.steps is None else f"{run.steps:,}{total}"),
        text("-" if run.loss is None else wording.number(run.loss)),
        text(f"{seen}{run.ranks:,}" if run.ranks else "-"),
        text("-" if run.started is None else time.strftime("%Y-%m-%d %H:%M", time.localtime(run.started))),
        text(run.problem, "yellow"),
    ]


def status(run: Run) -> list[Text | Table]:
    summary = summarise(state_of(run))
    lines = [headline(summary), figures(summary), *_labels(run), *map(notice, summary.told())]
    return [*filter(None, lines), *_ranks(run), text(f"As of {snapshot.now()}", "dim")]


def _labels(run: Run) -> list[Text]:
    state = state_of(run)
    told = {"tags": ", ".join(state.tags), "note": " ".join(state.note.split())}
    return [text(f"{label} ", "dim") + text(value) for label, value in told.items() if value]


def headline(summary: RunSummary) -> Text:
    return spaced(
        text(summary.name, "bold"),
        styled(summary.condition, summary.condition),
        *map(text, summary.position),
        text() if summary.fraction is None else bar(summary.fraction) + text(f" {summary.percent}"),
        text(summary.timing),
        text(summary.route, "dim"),
    )


def figures(summary: RunSummary) -> Text:
    return spaced(*(text(f"{label} ", "dim") + text(value) for label, value in summary.figures.items()))


def notice(told: Notice) -> Text:
    mark = symbol(*_MARKS.get(told.level, ("▲", "!")))
    return styled(f"{mark} ", told.level) + text(told.text)


def _ranks(run: Run) -> list[Text | Table]:
    with (state := state_of(run)).held():
        covered = covered_steps(state.history, state.liveness())
        rows = rank_rows(state.history, state.liveness(), covered) if state.shows_the_present else []
    if len(rows) < 2:
        return []
    shown = sorted(sorted(rows, key=_concern, reverse=True)[:_MOST_RANKS], key=lambda row: row.rank)
    filled = [index for index in range(len(COLUMNS)) if any(row.cells[index][0] is not None for row in shown)]
    cells = [[_cell(row, index) for index in filled] for row in shown]
    titles = [COLUMNS[index] for index in filled]
    grid = table(titles, cells, numeric=set(COLUMNS) - {"host", "state", "NaN"})
    lines: list[Text | Table] = [text(), grid]
    if not {"own time", "wait", "NaN"}.isdisjoint(titles):
        lines.insert(0, text(f"The table below covers: {covered.label}.", "dim"))
    if len(rows) > len(shown):
        lines.append(text(f"These are the {len(shown)} worst of {len(rows):,} ranks.", "dim"))
    return lines


def _cell(row: RankRow, index: int) -> Text:
    value, shown = row.cells[index]
    is_nan = COLUMNS[index] == "NaN" and value is not None
    return styled(shown, row.status if COLUMNS[index] == "state" else "error" if is_nan else "")


def _concern(row: RankRow) -> tuple[bool, bool, bool, float, float]:
    slowest, own_time, nan = (row.cells[COLUMNS.index(name)][0] for name in ("slowest", "own time", "NaN"))
    is_gone, is_stalled = row.status in ("failed", "lost"), row.status == "stalled"
    return is_gone, is_stalled, nan is not None, float(slowest or 0), float(own_time or 0)


def styled(content: str, condition: str) -> Text:
    return text(content, _STYLES.get(condition, ""))


def as_json(run: Run, indent: int | None) -> str:
    with ignoring(TorshWidgetWarning):  # "problems" has them
        await_history(run)
    with state_of(run).held():
        now = state_of(run).progress()
        report = {
            "name": run.name,
            "status": run.status,
            "error": run.error,
            "steps": now.steps_done,
            "total_steps": now.total_steps,
            "progress": json.loads(run.progress.to_json()),
            "findings": [dataclasses.asdict(finding) for finding in run.findings],
            "problems": state_of(run).losses(),
            "tags": state_of(run).tags,
            "note": run.note,
        }
    # JSON has no NaN or infinity. Escaping all but ASCII keeps control characters off the terminal.
    strict = json.loads(json.dumps(report), parse_constant=lambda _: None)
    return json.dumps(strict, indent=indent)
