"""Real pipelines under torchrun. pipeline_jobs.py says what each name means."""

import pytest

import torsh_widget as tw
from torsh_widget.analysis.stages import stages_at

from ..frameworks.launching import TORCHRUN, Launch
from ..versions import needs_torch
from .jobs import alarms, brief

pytestmark = [pytest.mark.slow, needs_torch("2.6", "these pipelines")]

VERDICTS = {
    "even": [],
    "long_last": [("stage_imbalance", (3,))],
    "long_first": [("stage_imbalance", (0, 2))],
    "long_first_fixed": [],
    "slow_rank": [("straggler", (3,))],
    "slow_loader": [("input_bound", ())],
    "v": [("stage_imbalance", (1, 3))],
}


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    torchrun = [word.replace("per-node=2", "per-node=4") for word in TORCHRUN]
    names, folder = ",".join([*VERDICTS, "lengths"]), tmp_path_factory.mktemp("pipelines")
    launch = Launch(folder, f"{__package__}.pipeline_jobs", names, launcher=torchrun)
    assert launch.code == 0, launch.output
    return launch


@pytest.mark.parametrize("name", VERDICTS)
def test_the_verdict(launch, name):
    assert [one[:2] for one in brief(alarms(launch.run(name).findings))] == VERDICTS[name]


def test_watch_finds_the_stages_and_their_micro_batches(launch):
    assert stages_at(launch.run("long_last")._state.history).of_ranks == (0, 1, 2, 3)
    assert stages_at(launch.run("v")._state.history).of_ranks == (0, 1, 0, 1)
    assert set(launch.run("even").series("pipeline_micro_batches")) == {4}


def test_waits_for_neighbours_are_no_own_time(launch):
    steps = launch.run("long_last").history().groupby("rank").median()
    own = steps.batch_time_ms - steps.communication_time_ms
    assert (own >= [16, 16, 16, 112]).all()
    assert own[:3].max() < own[3] / 2


def test_even_stages_gain_about_what_was_promised(launch):
    (finding,) = alarms(launch.run("long_first").findings)
    before, after = (
        launch.run(name).series("batch_time_ms").median() for name in ("long_first", "long_first_fixed")
    )
    assert finding.speedup == pytest.approx(before / after, rel=0.3)


def test_watch_sees_sequence_lengths_only_where_they_vary(launch):
    run = launch.run("lengths")
    run.thresholds = tw.Thresholds(imbalance_share=0.1)  # on a busy machine, communication fills the step
    (finding,) = (one for one in alarms(run.findings) if one.kind != "pauses")
    assert finding.kind == "imbalance"
    assert "followed its amount of work (input size, " in finding.message
    assert "batch_input_size" not in launch.run("even").metrics
