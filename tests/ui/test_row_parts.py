"""The rows that the page gets, and the result that ranks them."""

import json
import math

import pytest
from msgspec.structs import replace

import torsh_widget as tw
from torsh_widget.dashboard.dashboard import Dashboard
from torsh_widget.dashboard.listing import Listing, listing_of, rows_now
from torsh_widget.dashboard.main_result import main_result
from torsh_widget.run.sweep.row import RunRow

from .test_dashboard import decode


def ended_row(number):
    results = {"val_acc": number / 5000}
    return RunRow(
        f"key {number}",
        f"run {number}",
        "finished",
        config={"lr": 10.0 ** -(number % 7), "seed": number % 5},
        logged=("val_acc",),
        last=results,
        best=results,
        best_end={"val_acc": "max"},
    )


def stored(name="job", logged=("loss",), summary=(), best=None):
    with tw.Publisher(name) as pub:
        if best:
            pub.define(logged[-1], best=best)
        pub.log(dict.fromkeys(logged, 0.5))
        for figure in summary:
            pub.summary[figure] = 0.5
    return tw.load(name)._state


def sent_rows(parts):
    return [row for key, part in parts.items() if key.startswith("run_rows:") for row in decode(part)["rows"]]


def test_every_tab_gets_the_rows_and_a_live_one_changes_no_other():
    state, rows = stored(), [ended_row(number) for number in range(1001)]
    dashboard, sent = Dashboard(state), []
    dashboard.choose({"tab": "Overview"})
    for loss in (2.0, 1.0):
        live = replace(rows[-1], status="running", is_live=True, last={"loss": loss})
        dashboard.show([state], Listing([*rows[:-1], live], [rows[0].key]))
        sent.append(dashboard.parts())
    assert len(sent_rows(sent[0])) == 1001
    changed = {key: part for key, part in sent[1].items() if part != sent[0].get(key)}
    assert [row["name"] for row in sent_rows(changed)] == ["run 1000"]


def test_values_keep_their_kind_and_their_digits():
    values = [1, "1", True, None, 2**64, math.nan, -math.inf, 0.1 + 0.2, [1, "a"], {"$floats": [0, 1]}]
    row = RunRow("key", "odd", "finished", config={str(at): value for at, value in enumerate(values)})
    dashboard = Dashboard(state := stored())
    dashboard.show([state], Listing([row], ["key"]))
    (sent,) = sent_rows(dashboard.parts(everything=True))
    assert repr([json.loads(cell) if isinstance(cell, str) else cell for _, cell in sent["cells"]]) == repr(
        values
    )


@pytest.mark.parametrize(
    ("job", "expected"),
    [
        ({"logged": ("loss", "lr")}, ("last", "loss", "min")),
        ({"logged": ("loss", "val_loss")}, ("best", "val_loss", "min")),
        ({"logged": ("loss", "val_loss", "val_acc")}, ("best", "val_acc", "max")),
        ({"logged": ("val_acc",), "summary": ("test_acc",)}, ("summary", "test_acc", "max")),
        (
            {"logged": ("val_loss",), "summary": ("train_loss", "train_time", "size")},
            ("best", "val_loss", "min"),
        ),
        ({"logged": ("policy_loss", "episode_reward")}, ("last", "episode_reward", "max")),
        ({"logged": ("loss", "cherries"), "best": "max"}, ("last", "cherries", "max")),
        ({"logged": ("cherries",)}, ("last", "cherries", None)),
    ],
)
def test_the_main_result(job, expected):
    states = [stored(**job)]
    assert main_result(rows_now(listing_of(states), states)) == expected


def test_a_result_of_few_runs_does_not_rank_all_and_a_disputed_direction_is_unknown():
    rows = [ended_row(number) for number in range(3)]
    rows[0] = replace(rows[0], summary={"test_acc": 0.9}, best_end={"val_acc": "min", "test_acc": "max"})
    assert main_result(rows) == ("best", "val_acc", None)
