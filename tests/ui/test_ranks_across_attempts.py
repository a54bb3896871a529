"""After a restart, the table, the bars, the heat map and the throughput keep attempts and ranks apart."""

import numpy as np
import pytest

from torsh_widget.analysis.figures import figures_at
from torsh_widget.run.rank_rows import COLUMNS, rank_rows
from torsh_widget.run.summed_ranks import figure_shortfall

from ..findings.jobs import feed, state_of
from ..streams import EPOCH, Script
from .test_rank_panels import column, screen, timed


def rerun(rank, world=2):
    return Script(rank, world, 1, started=EPOCH + 1000)


def crashed(world=2, steps=110):
    return [timed(Script(rank, world), range(steps), 40.0).goodbye("MemoryError") for rank in range(world)]


@pytest.mark.parametrize("error", [None, "FileNotFoundError"])
def test_a_rerun_with_no_step_has_none_of_the_earlier_attempts_figures(error):
    second = [rerun(rank).pulse(system={"memory_mb": 27.0}) for rank in range(2)]
    state = state_of(crashed() + [script.goodbye(error) if error else script for script in second])
    drawn = screen(state)
    assert drawn["rank_table"]["note"] == "no training step in attempt 1"
    assert column(drawn, "memory") == ["27.0 MB"] * 2
    for name in ("last step", "own time", "wait", "slowest"):
        assert column(drawn, name) == ["–"] * 2
        in_terminal = rank_rows(state.history, state.liveness())
        assert [row.cells[COLUMNS.index(name)][0] for row in in_terminal] == [None] * 2
    assert drawn["phases"]["note"] == "steps 60–109; the earlier attempt 0"
    assert [bar["values"][0] for bar in drawn["phases"]["data"]] == [40, 40]


def test_the_newest_steps_begin_at_the_restart_and_a_zoom_names_both_attempts():
    state = state_of(crashed() + [timed(rerun(rank), range(100, 120), 70.0).goodbye() for rank in range(2)])
    newest, zoomed = screen(state), screen(state, window=(90, 109))
    assert newest["rank_table"]["note"] == newest["phases"]["note"] == "last 20 steps, 100–119; attempt 1"
    assert column(newest, "own time", 0) == [70, 70]
    assert zoomed["rank_table"]["note"] == zoomed["phases"]["note"] == "steps 90–109; attempts 0–1"


def test_a_rank_that_took_no_step_in_the_rerun_does_not_show_its_old_ones():
    second = [timed(rerun(0, 3), range(100, 105), 70.0).goodbye(), rerun(1, 3).goodbye("OSError")]
    drawn = screen(state_of(crashed(3) + second))
    assert drawn["rank_table"]["note"] == "last 5 steps, 100–104; attempt 1; 2 of 3 ranks have reported"
    assert (column(drawn, "last step"), column(drawn, "own time", 0)) == (["104", "–"], [70, None])
    assert [bar["rank"] for bar in drawn["phases"]["data"]] == [0]


def resumed(killed_at, start, stop, *, logs_early=False):
    """A step a second, each logged as it ends, and an hour down. Step `start + 50` takes 19 s on rank 1."""
    scripts = []
    for attempt, steps in enumerate([np.arange(killed_at), np.arange(start, stop)]):
        hang = 18 * (steps == start + 50) * attempt
        times = steps + 1 + 3600 * attempt + np.cumsum(hang)
        for rank in range(2):
            script = Script(rank, 2, attempt, started=EPOCH + int(times[0]) - 1)
            own, whole = 100.0 * (1 + attempt) + 1000 * hang * rank, 1000.0 + 1000 * hang
            script.rows(steps, times, measured=True, batch_time_ms=whole, communication_time_ms=whole - own)
            scripts.append(script.rows(steps, times - logs_early * (whole / 1000 - 0.1), loss=1.0).goodbye())
    return scripts


def cells_of_rank(drawn, rank):
    cells = {name: np.array(values) for name, values in drawn["own_time"]["sources"]["cells"].items()}
    cells |= {"left": cells["x"] - cells["width"] / 2, "right": cells["x"] + cells["width"] / 2}
    rows = np.flatnonzero(cells["rank"] == rank)
    return {name: values[rows[cells["step"][rows].argsort()]] for name, values in cells.items()}


@pytest.mark.parametrize(("axis", "origin"), [("elapsed", 0), ("wall", EPOCH)])
@pytest.mark.parametrize(
    ("killed_at", "start", "stop"), [(230, 250, 400), (230, 201, 400), (4_100, 4_131, 30_000)]
)
def test_the_heat_map_paints_all_the_time_of_steps_and_no_downtime(axis, origin, killed_at, start, stop):
    cells = cells_of_rank(screen(state_of(resumed(killed_at, start, stop)), x_axis=axis), 0)
    is_later, kept = cells["step"] >= start, min(killed_at, start)
    for own, steps, times, value in [
        (~is_later, (0, kept - 1), (1, kept), 100),
        (is_later, (start, stop - 1), (start + 3601, stop + 3618), 200),
    ]:
        left, right = cells["left"][own] - origin, cells["right"][own] - origin
        assert (cells["step"][own][0], cells["last"][own][-1]) == steps
        assert (left[0], right[-1]) == pytest.approx(times, abs=1e-3)
        assert left[1:] == pytest.approx(right[:-1], abs=1e-3)
        assert set(cells["value"][own]) == {value}


@pytest.mark.parametrize("logs_early", [False, True])
def test_a_hang_is_as_wide_as_it_was_long_wherever_in_the_step_the_loss_is_logged(logs_early):
    state = state_of(resumed(230, 250, 400, logs_early=logs_early))
    cells = cells_of_rank(screen(state, x_axis="elapsed", window=(280, 320)), 1)
    hang = cells["value"].argmax()
    assert [cells[name][hang] for name in ("step", "last", "left", "right")] == [300, 300, 3900, 3919]


def test_no_cell_by_step_names_a_missing_step():
    cells = cells_of_rank(screen(state_of(resumed(230, 250, 400))), 0)
    assert {(228, 229), (250, 251)} <= set(zip(cells["step"], cells["last"], strict=True))
    assert not ((cells["right"] > 229.5) & (cells["left"] < 249.5)).any()


def test_the_part_of_a_cell_after_a_restart_takes_new_steps():
    scripts = resumed(1000, 961, 963)
    state = state_of(scripts)
    assert cells_of_rank(screen(state, x_axis="elapsed"), 0)["value"][-1] == 200
    late = scripts[2].rows([963], [4564], measured=True, batch_time_ms=1000, communication_time_ms=500)
    feed(state, late.frames[-1:])
    assert cells_of_rank(screen(state, x_axis="elapsed"), 0)["value"][-1] == 300


def rated(script, steps):
    values = {"loss": 1.0, "batch_time_ms": 100.0, "throughput_samples_per_sec": 320.0}
    return script.rows(steps, [step / 10 for step in steps], **values).goodbye()


def test_throughput_says_of_how_many_ranks_it_is_the_sum():
    alone = state_of([rated(Script(0, 2), range(50))])
    assert screen(alone)["throughput"]["note"] == "samples/s of 1 of 2 ranks"
    assert figure_shortfall(alone.history, alone.progress().figures) == "1 of 2 ranks"
    assert ["samples/s, 1 of 2 ranks", "320"] in screen(alone)["header"]["figures"]

    first = [rated(Script(rank, 3), range(50)) for rank in range(3)]
    state = state_of(first + [rated(rerun(rank, 3), range(50, 100)) for rank in range(2)])
    notes = [screen(state, window=window)["throughput"]["note"] for window in (None, (0, 40), (60, 90))]
    assert notes == [f"samples/s of {some} ranks" for some in ("as few as 2 of 3", "all", "2 of 3")]
    assert figure_shortfall(state.history, state.progress().figures) == "2 of 3 ranks"
    assert figure_shortfall(state.history, figures_at(state.history, 40), 40) == ""


def test_a_note_tells_of_a_mean_only_where_steps_were_joined():
    for stride, note in ((1, "samples/s, mean of 4 steps"), (100, "samples/s")):
        assert screen(state_of([rated(Script(), range(0, 1000, stride))]))["throughput"]["note"] == note
