"""Which ranks come first among many, and what the panels say while no step has ended."""

import math

import numpy as np
import pytest

from torsh_widget.dashboard.dashboard import Dashboard

from ..findings.jobs import state_of
from ..streams import Script
from .test_dashboard import draw
from .test_rank_panels import screen, timed
from .test_ranks_across_attempts import rated


@pytest.mark.parametrize(
    ("own", "words", "ranks"),
    [
        ({5: 51.5}, "8 of 12 ranks", [0, 1, 2, 3, 4, 5, 6, 7]),
        ({1: 30}, "8 of 12 ranks", [0, 1, 2, 3, 4, 5, 6, 7]),
        ({5: 60, 11: 80}, "8 of 12 ranks, slow ones first", [11, 5, 0, 1, 2, 3, 4, 6]),
    ],
)
def test_the_bars_are_in_the_order_that_their_note_gives(own, words, ranks):
    bars = screen(state_of([timed(Script(rank, 12), range(20), own.get(rank, 50)) for rank in range(12)]))
    assert bars["phases"]["note"].split("; ")[1] == words
    assert [bar["rank"] for bar in bars["phases"]["data"]] == ranks


def test_a_straggler_stays_in_sight_when_a_crash_a_nan_and_a_leak_fill_the_banner():
    scripts, steps = [], np.arange(400)
    for rank in range(12):
        script = timed(Script(rank, 12), steps, np.where((steps >= 60) & (rank == 5), 95.0, 45.0))
        loss = np.where((steps == 150) & (rank == 9), math.nan, 1.0)
        script.rows(steps, loss=loss, batch_memory_mb=30 + steps * 3.0 * (rank == 7))
        error = "MemoryError" if rank == 7 else "RuntimeError: Connection closed by peer"
        scripts.append(script.pulse(step=399, system={"memory_mb": 30.0}).goodbye(error))
    drawn = screen(state_of(scripts))
    rows = sorted(drawn["rank_table"]["data"]["rows"], key=lambda row: -row["concern"])
    assert {row["rank"] for row in rows[:3]} == {5, 7, 9}
    assert {"rank 5", "rank 7", "rank 9"} <= dict(drawn["memory"]["legend"]).keys()


def test_the_slowest_rank_comes_first_among_the_fallen_even_with_no_finding():
    scripts = [timed(Script(rank, 12), range(5), 90 if rank == 5 else 45) for rank in range(12)]
    drawn = screen(state_of([script.goodbye("OSError") for script in scripts]))
    concern = {row["rank"]: row["concern"] for row in drawn["rank_table"]["data"]["rows"]}
    assert concern[5] > concern[4] == concern[6]


def test_no_advice_is_given_before_a_step_has_ended():
    drawn = screen(state_of([Script(rank, 2).pulse(phase="wait", idle=17.0) for rank in range(2)]))
    for panel in ("throughput", "heat", "communication", "balance"):
        assert drawn[panel]["empty"] == ["No step has ended yet.", ""]
    drawn = screen(state_of([Script(rank, 2).rows([0], loss=1.0) for rank in range(2)]))
    assert drawn["communication"]["empty"][1] == "tw.watch(pub, model, optimizer)"


def test_an_overlay_says_whose_throughput_is_of_only_some_ranks():
    some = state_of([rated(Script(0, 2), range(50))])
    whole = state_of([rated(Script(rank, 2), range(50)) for rank in range(2)])
    throughput = draw(Dashboard(whole, some))["throughput"]
    assert throughput["note"] == "samples/s"
    assert [label.endswith("(1 of 2 ranks)") for label, _ in throughput["legend"]] == [True]
