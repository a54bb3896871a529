"""The data rules, from `Publisher.log` to `history` and `series`."""

import math

import numpy as np
import pytest

import torsh_widget as tw

from .streams import Script


def attempt(world, steps, loss, **options):
    pubs = [tw.Publisher("job", rank=rank, world_size=world, **options) for rank in range(world)]
    for pub in pubs:
        with pub:
            for step in steps:
                pub.log(loss=loss, step=step)


def cells(table, *columns):
    return list(table[list(columns)].itertuples(index=False, name=None))


def test_values_come_back_exactly():
    values = [0.1, 5e-324, 1.7976931348623157e308, math.nan, math.inf, -math.inf, -0.0]
    with tw.Publisher("job") as pub:
        for value in values:
            pub.log(loss=value)
    run = tw.load("job")
    for column in (run.series("loss"), run.series("loss", rank=0), run.history().loss):
        assert list(map(repr, column)) == list(map(repr, values))


def test_repeats_are_averaged_and_late_points_inserted_with_no_restart():
    with tw.Publisher("job") as pub:
        for step, loss in [(0, 1.0), (0, 2.0), (0, 6.0), (2, 5.0), (3, 4.0), (1, 7.0)]:
            pub.log(loss=loss, step=step)
            pub.flush()
        pub.log(val_loss=0.5, step=2)
    run = tw.load("job")
    assert run.series("loss").to_dict() == {0: 3.0, 1: 7.0, 2: 5.0, 3: 4.0}
    assert run.series("val_loss").to_dict() == {2: 0.5}
    assert not run.history(superseded=True).superseded.any()
    assert run.history().timestamp[2] <= run.history().timestamp[3]


@pytest.mark.parametrize("world", [1, 2, 3])
def test_a_restart_supersedes_from_its_first_step_whatever_its_world(world):
    attempt(2, range(6), 1.0)
    attempt(world, range(3, 5), 2.0, start_step=3)
    run = tw.load("job")
    old = [(step, rank, 1.0) for step in range(6) for rank in range(2)]
    new = [(step, rank, 2.0) for step in (3, 4) for rank in range(world)]
    assert cells(run.history("loss"), "step", "rank", "loss") == old[:6] + new
    assert list(run.series("loss")) == [1, 1, 1, 2, 2]
    everything = run.history("loss", superseded=True)
    assert cells(everything[everything.superseded], "step", "rank", "loss") == old[6:]
    assert cells(everything[everything.attempt == 1], "step", "rank", "loss") == new
    assert (run.status, len(run.progress.node_statistics)) == ("finished", world)


def test_an_attempt_that_logs_nothing_supersedes_nothing():
    attempt(2, range(3), 1.0)
    attempt(1, [], 2.0)
    assert len(tw.load("job").history("loss")) == 6


@pytest.fixture
def two_ranks(runs_dir):
    for rank in range(2):
        script = Script(rank, 2).rows(range(4), loss=np.arange(4) + 10 * rank, samples=8, rank=5)
        script.rows([3], only=rank).goodbye().write(runs_dir / "job")
    return tw.load("job")


def test_history_selects_and_keeps_its_key_columns(two_ranks):
    table = two_ranks.history(["loss", "rank"], ranks=1, steps=(1, 2))
    assert list(table) == ["step", "rank", "timestamp", "loss", "rank (metric)"]
    assert cells(table, "step", "rank", "loss") == [(1, 1, 11), (2, 1, 12)]
    assert cells(two_ranks.history("only"), "step", "only") == [(3, 0), (3, 1)]
    assert two_ranks.history(ranks=[9]).empty
    assert two_ranks.history(steps=(3, 1)).empty


def test_an_argument_of_the_wrong_shape_is_named(two_ranks):
    with pytest.raises(tw.TorshWidgetError, match="name is a string"):
        two_ranks.history([["loss"]])
    with pytest.raises(tw.TorshWidgetError, match="max_points must be"):
        two_ranks.series("loss", max_points=np.array([3, 4]))


def test_series_averages_ranks_but_sums_samples(two_ranks):
    assert list(two_ranks.series("loss", steps=(None, 1))) == [5, 6]
    assert list(two_ranks.series("samples")) == [16] * 4


def test_changing_an_answer_does_not_change_the_run(two_ranks):
    series, table = two_ranks.series("loss", rank=0), two_ranks.history()
    series.iloc[0] = table.loc[0, "loss"] = 99
    assert two_ranks.series("loss", rank=0)[0] == 0


def test_max_points_keeps_one_step_spikes_and_a_nan(runs_dir):
    loss = np.random.default_rng(0).random(100_000)
    spikes = np.arange(1234, 100_000, 5000)
    loss[spikes], loss[50_001] = 9.0, math.nan
    Script().rows(range(100_000), loss=loss).goodbye().write(runs_dir / "job")
    series = tw.load("job").series("loss", max_points=500)
    assert len(series) <= 500
    assert {0, *spikes, 50_001, 99_999} <= set(series.index)
    np.testing.assert_equal(series.to_numpy(), loss[series.index])
