"""The command `compare`, and its output for programs and spreadsheets."""

import json
import math
import os
import shutil
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from .. import wording
from ..errors import RunNotFoundError
from ..protocol import folders
from ..run.opening import locator
from ..run.sweep.run_set import read_once
from ..sources import spellings
from ..sources.files.run_search import runs_under
from . import terminal
from .leaderboard import leaderboard
from .messages import PROGRAM, complain, say
from .ranking import FIXED, Ranking, Spread


def compare(options: Namespace) -> None:
    home, found = read_once(_runs_among(options.targets, options.dir), options.dir, None)
    rows = [row for row, _ in found]
    if not rows and not (options.json or options.csv):
        where = options.targets[0] if options.targets else home
        say(f"There are no runs in {where}. To make one, run: {PROGRAM} demo")
        return
    ranking = Ranking(rows, options.group_by, options.sort, options.reverse)
    if options.json or options.csv:
        print(_as_json(ranking) if options.json else _as_csv(ranking))
        for row in rows if ranking.grouped_by else ():
            if row.problem:
                complain(f"{row.name}: {row.problem}")
    else:
        has_width = terminal.is_interactive() or "COLUMNS" in os.environ
        width = shutil.get_terminal_size().columns if has_width else None
        terminal.show(*leaderboard(ranking, options.show, width), width=width)


def _runs_among(targets: list[str], dir: str | None) -> list[str]:
    """A shell's `logs/*` also gives what lies beside the runs."""
    if len(targets) < 2:
        return targets
    root = folders.checked_root(dir)
    paths = (target for target in targets if os.path.lexists(target) and locator(target, root)() is None)
    others = dict.fromkeys(path for path in paths if not runs_under([Path(path).absolute()]))
    if not (runs := [target for target in targets if target not in others]):
        raise RunNotFoundError(f"None of these {len(targets):,} paths holds a run or a log.")
    for path in others:
        complain(f"{path} is left out, as it holds no run or log.")
    return runs


def _records(ranking: Ranking) -> tuple[list[str], list[dict[str, Any]]]:
    """Every column. A group's result has three: its mean, standard deviation and count."""
    if not ranking.grouped_by:
        last = ["problem"] if any(row.problem for row in ranking.rows) else []
        records = [line.cells | {"problem": line.rows[0].problem} for line in ranking.lines]
        return [*FIXED, *ranking.columns, *last], records
    records = []
    for line in ranking.lines:
        record = {name: line.cells[name] for name in ranking.grouped_by} | {"runs": len(line.rows)}
        for name, value in line.cells.items():
            if isinstance(value, Spread):
                record |= {
                    f"{name}.mean": value.mean,
                    f"{name}.std": value.std,
                    f"{name}.count": value.number,
                }
        records.append(record)
    return list(records[0]) if records else [*ranking.grouped_by, "runs"], records


def _as_json(ranking: Ranking) -> str:
    columns, records = _records(ranking)
    whole = json.dumps([{name: record.get(name) for name in columns} for record in records], default=repr)
    # JSON has no NaN or infinity. Escaping all but ASCII keeps control characters off the terminal.
    return json.dumps(json.loads(whole, parse_constant=lambda _: None), indent=2)


def _as_csv(ranking: Ranking) -> str:
    columns, records = _records(ranking)
    lines: list[list[Any]] = [columns, *([record.get(name) for name in columns] for record in records)]
    return "\n".join(",".join(map(_csv_cell, line)) for line in lines)


def _csv_cell(value: Any) -> str:
    if value is None or value == "":
        return ""
    if isinstance(value, int | float):
        return "-1e999" if value == -math.inf else repr(value)  # a spreadsheet takes -inf for a formula
    cell = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=repr)
    cell = spellings.escape(wording.printable(cell) if sys.stdout.isatty() else cell)
    return spellings.quoted(cell)
