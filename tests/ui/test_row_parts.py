"""The rows that the page gets, and the result that ranks them."""

import json
import math

import pytest
from msgspec.structs import replace

import torsh_widget as tw
from torsh_widget.dashboard.dashboard import Dashboard
from torsh_widget.dashboard.listing import Listing, listing_of, rows_now
from torsh_widget.dashboard.main_result import main_result, why_no_headline_ranks
from torsh_widget.dashboard.varied_settings import labelling_settings, repeat_word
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


@pytest.mark.parametrize(
    ("summaries", "ends", "why"),
    [
        ([1, 2, 3], [], "it is not known which way is better. pub.define"),
        ([1, 2, 3], ["min", "max"], "the runs disagree"),
        ([1], ["min"], "under half of the finished runs have it (1 of all 3)"),
        (["high"], [], "no run has a number"),
        ([], [], "no run has it"),
    ],
)
def test_why_a_headline_does_not_rank(summaries, ends, why):
    rows = [ended_row(number) for number in range(3)]
    for at, value in enumerate(summaries):
        rows[at] = replace(rows[at], summary={"goal": value, "test_acc": 0.5})
    for at, end in enumerate(ends):
        rows[at] = replace(rows[at], best_end={"goal": end, "val_acc": "max", "test_acc": "max"})
    assert why in why_no_headline_ranks(rows, ["goal"], main_result(rows, ["goal"]))
    assert not why_no_headline_ranks(rows, ["goal", "val_acc"], main_result(rows, ["goal", "val_acc"]))


def test_the_remedy_for_a_headline_with_no_direction_makes_it_rank():
    with tw.Publisher("trial") as pub:
        pub.define("objective", best="min")
        pub.log(loss=1.0, val_acc=0.5)
        pub.summary.update(objective=0.3, test_acc=0.4)
    states = [tw.load("trial")._state]
    assert main_result(rows_now(listing_of(states), states), ["objective"]) == ("summary", "objective", "min")


def test_what_only_repeats_a_run():
    repeats = {"data.randomState": "seed", "fold": "fold", "cv.fold_idx": "fold", "replicate": "replicate"}
    choices = dict.fromkeys(["n_folds", "n_fold", "k_fold", "folder", "manifold", "lr"], "")
    assert {name: repeat_word(name) for name in repeats | choices} == repeats | choices


@pytest.mark.parametrize(
    ("name", "values", "is_label"),
    [
        ("resume", [False, True, True], True),
        ("train.resume_from_checkpoint", [None, "a/last.pt", "b/last.pt"], True),
        ("resume_from", ["small.pt", "small.pt", "large.pt"], False),
        ("device", ["cuda:0", "cuda:1", "cuda"], True),
        ("device", ["cuda:0", "cpu", "cpu"], False),
        ("master_port", [1, 2, 3], True),
        ("warm_restart", [False, True, True], False),
    ],
)
def test_how_a_run_was_launched_is_no_choice(name, values, is_label):
    rows = [replace(ended_row(at), config={name: value}) for at, value in enumerate(values)]
    assert labelling_settings(rows) == ([name] if is_label else [])
