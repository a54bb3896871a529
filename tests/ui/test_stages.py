"""Who the table and the balance plot say holds the job up, in a pipeline and with rare stalls."""

import numpy as np
import pytest

from torsh_widget.analysis import timing

from ..findings.jobs import state_of
from ..streams import Script
from .test_rank_panels import column, screen, timed


def pipeline(own, stages):
    ranks = enumerate(zip(own, stages, strict=True))
    return state_of(
        [timed(Script(rank, len(own), stage=stage), range(20), ms) for rank, (ms, stage) in ranks]
    )


def test_ranks_are_set_against_their_own_stage():
    state = pipeline([30, 60, 90, 90], [0, 0, 1, 1])
    drawn = screen(state)
    assert column(drawn, "stage") == ["0", "0", "1", "1"]
    assert column(drawn, "slowest") == ["0%", "100%", "0%", "0%"]
    assert set(timing.balance(state.history).values) == {0.75}


def test_a_small_lag_in_a_stage_with_time_to_spare_holds_nothing_up():
    assert column(screen(pipeline([10, 13, 90, 90], [0, 0, 1, 1])), "slowest", 0) == [0] * 4


def test_ranks_without_peers_are_not_compared():
    drawn = screen(pipeline([30, 90], [0, 1]))
    assert column(drawn, "slowest") == ["–", "–"]
    assert drawn["balance"]["empty"][0].startswith("Each stage has one rank")


def test_a_job_without_stages_has_no_such_column():
    table = screen(pipeline([30, 90], [None, None]))["rank_table"]["data"]
    assert "stage" not in table["columns"]
    assert len(table["rows"][0]["cells"]) == len(table["columns"])


@pytest.mark.parametrize(("lag", "least"), [(0, 0.75), (2, 0.9)])
def test_rare_long_stalls_outweigh_a_slight_steady_lag(lag, least):
    own = np.array([[10.0 + lag], [10.0]]) * np.ones(50)
    own[1, ::25] += 1000
    scripts = [timed(Script(rank, 2), range(50), own[rank], own.max(axis=0) + 1) for rank in range(2)]
    drawn = screen(state_of(scripts))
    healthy, stalling = column(drawn, "slowest", 0)
    assert healthy < 0.05 < least < stalling
    assert [row["concern"] > 0 for row in drawn["rank_table"]["data"]["rows"]] == [False, True]
