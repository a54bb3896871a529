"""The values and the types of `compare`'s columns."""

import math
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

import torsh_widget as tw
from torsh_widget.history.store import History
from torsh_widget.run.notices import notices
from torsh_widget.run.run import state_of
from torsh_widget.run.sweep import row as rows
from torsh_widget.run.sweep.row import RunRow, row_of
from torsh_widget.run.sweep.table import table_of

from ..streams import Script
from .jobs import train


def test_the_columns():
    with tw.Publisher("a", config={"opt": {"lr": 0.1}, "seed": 1}, tags=["base"]) as pub:
        pub.define("odd", best="max")
        for loss in (3.0, 1.0, 2.0):
            pub.log(loss=loss, odd=loss, plain=loss)
        pub.summary["test_acc"] = 0.9
    tw.load("a").tags.append("mine")
    table = tw.compare("a")
    own = [name for name in table if name.partition(".")[2] not in state_of(tw.load("a")).history.measured]
    assert list(table[own].iloc[0].items()) == [
        ("name", "a"),
        ("status", "finished"),
        ("verdict", ""),
        ("tags", ["base", "mine"]),
        ("config.opt.lr", 0.1),
        ("config.seed", 1),
        ("last.loss", 2),
        ("last.odd", 2),
        ("last.plain", 2),
        ("best.loss", 1),
        ("best.odd", 3),
        ("summary.test_acc", 0.9),
    ]


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.sampled_from([1, 3, 17]), st.sampled_from([1, 1000]), st.booleans())
def test_last_and_best_are_those_of_the_series(tmp_path_factory, seed, world, stride, restarts):
    random, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("run")
    for attempt in range(1 + restarts):
        for rank in range(world):
            steps = (np.arange(random.integers(1, 200)) + 50 * attempt) * stride
            loss, acc = random.random((2, len(steps))).round(2)
            loss[random.random(len(steps)) < 0.3 / world] = random.choice([math.nan, math.inf, -math.inf])
            Script(rank, world, attempt).rows(steps, loss=loss, acc=acc, samples=acc).goodbye().write(folder)
    run = tw.load(folder)
    row = row_of(state_of(run), "", "")
    np.testing.assert_equal(row.last, {name: run.series(name).iloc[-1] for name in run.metrics})
    finite = {name: (series := run.series(name))[np.isfinite(series)] for name in ("loss", "acc")}
    steps = {name: s.idxmin() if name == "loss" else s.idxmax() for name, s in finite.items() if len(s)}
    assert (row.best_step, row.best) == (steps, {name: finite[name][step] for name, step in steps.items()})


def test_a_long_runs_row_comes_from_summaries(runs_dir, monkeypatch):
    steps = np.arange(10 * rows._SHORT_RUN)
    Script().rows(steps, loss=1 / (1 + steps)).goodbye().write(runs_dir / "long")
    state, read, across_ranks = state_of(tw.load("long")), [], History.across_ranks
    row = row_of(state, "", "")

    def noting(*arguments):
        read.append(len((points := across_ranks(*arguments)).steps))
        return points

    monkeypatch.setattr(History, "across_ranks", noting)
    assert row_of(state, "", "") == row
    assert 0 < sum(read) < len(steps) / 20


def test_the_verdict_is_the_banners_first_finding():
    train("fine", [1 / step for step in range(1, 60)])
    train("nan", [1 / step for step in range(1, 60)] + [math.nan] * 20)
    with suppress(ZeroDivisionError), tw.Publisher("crash") as pub:
        pub.log(loss=1.0)
        pub.log(loss=1 / 0)
    table = tw.compare().set_index("name")
    assert dict(table["verdict"]) == {"fine": "", "nan": "non_finite", "crash": "crash"}
    assert math.isnan(table["last.loss"]["nan"])
    assert notices(state_of(tw.load("nan")), with_findings=True)[0].found.finding.kind == "non_finite"
    train("crash", first=1)
    assert list(tw.compare("crash").iloc[0, 1:3]) == ["finished", ""]


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([2**60 + 1, 2**60], "int64"),
        ([2**60 + 1, None], "Int64"),
        ([2**63 + 1, 1], "object"),
        ([2**60 + 1, 0.5], "object"),
        ([1, 0.5, None], "float64"),
        ([True, False], "bool"),
        ([True, None], "boolean"),
        (["auto", 32, 4, None], "category"),
        ([(64, 64), (32,), None], "object"),
        ([(64, "x"), (64, 1), 3], "category"),
    ],
)
def test_settings_stay_exact_and_can_be_sorted_and_grouped(values, kind):
    given = [list(value) if isinstance(value, tuple) else value for value in values]
    table = table_of([RunRow("", "", "", config={"x": value}) for value in given])
    assert str(table["config.x"].dtype) == kind
    assert [None if value is pd.NA or value != value else value for value in table["config.x"]] == values
    assert len(table.sort_values("config.x")) == len(values)
    assert table.groupby("config.x", observed=True).ngroups == len(set(values) - {None})


def test_settings_that_meet_in_one_name_are_both_kept():
    assert rows.dotted({"a.b": 1, "a": {"b": 2}, "c": {}}) == {"a.b": 1, "a.b (2)": 2, "c": {}}
