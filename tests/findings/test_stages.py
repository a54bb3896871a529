"""Simulated pipelines: ranks are compared within their stage, and a long stage is no slow host."""

import numpy as np
import pandas as pd
import pytest

import torsh_widget as tw
from torsh_widget.analysis.stages import peers_of
from torsh_widget.run.state import RunState
from torsh_widget.sources.sink import Sink

from .jobs import Job, alarms, brief, feed, state_of
from .pipelines import PipelineJob

LONG_LAST = (1, 1, 1, 1.8)


def slowed(job, ranks, factor, steps=slice(None)):
    for way in ("forward", "backward"):
        job.phases[way][steps, ranks] *= factor
    return job


def gain(job, fixed):
    return job.step_ms.mean() / fixed.step_ms.mean()


@pytest.mark.parametrize("schedule", ["GPipe", "1F1B"])
@pytest.mark.parametrize("lengths", [(1, 2), (2, 1), LONG_LAST, (1, 2, 1, 1), (2, 1, 1, 1)])
@pytest.mark.parametrize(("micro_batches", "is_told"), [(8, True), (32, True), (16, False)])
def test_a_long_stage_and_what_even_stages_would_gain(schedule, lengths, micro_batches, is_told):
    options = {"schedule": schedule, "micro_batches": micro_batches, "steps": 30}
    job, long = PipelineJob(lengths, **options), np.argmax(lengths)
    job.metrics |= {"pipeline_micro_batches": micro_batches} if is_told else {}
    (finding,) = job.findings()
    assert brief([finding]) == [("stage_imbalance", (2 * long, 2 * long + 1), "backward")]
    even = PipelineJob([np.mean(lengths)] * len(lengths), **options)
    assert (finding.severity, finding.speedup) == ("warning", pytest.approx(gain(job, even), rel=0.07))


def test_the_sentence():
    (finding,) = PipelineJob(LONG_LAST, jitter=0).findings(ended=False)
    assert finding.message == (
        "Stage 3 (ranks 6–7) takes longer than the other stages since step 0 (313 ms of work a step against "
        "175 ms, mostly in the backward pass), and with even stages the steps would run 1.3× faster: "
        "move layers from it to the other stages."
    )


def test_a_stage_on_one_rank_or_one_host_may_be_a_slow_device():
    (finding,) = PipelineJob(LONG_LAST, replicas=1).findings()
    assert (finding.kind, finding.ranks) == ("stage_imbalance", (3,))
    assert "unless the device is slow" in finding.message
    job = PipelineJob(LONG_LAST)
    job.hosts = [f"node{stage}" for stage in job.stages]
    assert "unless node3 is slow" in job.findings()[0].message


def test_long_stages_at_both_ends_are_one_finding():
    (finding,) = PipelineJob((1.9, 1, 1, 2), micro_batches=16).findings()
    assert finding.message.startswith("Stages 0, 3 (ranks 0–1, 6–7) took longer")


@pytest.mark.parametrize("seed", range(3))
def test_a_healthy_pipeline_on_a_noisy_host(seed):
    job = PipelineJob((1.05, 1, 1, 1.08), steps=2000, jitter=0.12, seed=seed)
    job.phases["backward"] += (job.random.random(job.shape) < 0.04) * job.random.exponential(100, job.shape)
    assert alarms(job.findings()) == []


def test_stages_that_never_overlap_gain_nothing_from_being_even():
    job = PipelineJob(LONG_LAST, micro_batches=1)
    job.metrics["pipeline_micro_batches"] = 1
    assert job.findings() == []


@pytest.mark.parametrize("rank", [0, 3, 7])
def test_a_slow_rank_is_no_long_stage(rank):
    even = (1, 1, 1, 1)
    job = slowed(PipelineJob(even, micro_batches=16), rank, 2)
    (finding,) = job.findings()
    assert brief([finding]) == [("straggler", (rank,), "backward")]
    assert finding.speedup == pytest.approx(gain(job, PipelineJob(even, micro_batches=16)), rel=0.05)


def test_a_slow_rank_beside_a_long_stage_is_a_warning_only_if_the_job_waits_for_it():
    def found(factor):
        job = slowed(PipelineJob((1, 1, 1, 2), micro_batches=32), 2, factor)
        return [(one.kind, one.ranks, one.severity) for one in job.findings()]

    stage = "stage_imbalance", (6, 7), "warning"
    assert found(3) == [stage, ("straggler", (2,), "warning")]
    assert found(1.5) == [stage, ("straggler", (2,), "info")]


def test_a_slow_loader_is_no_long_first_stage():
    job = PipelineJob((1, 1, 1, 1))
    job.phases["data"][:, :2] += 200
    (finding,) = job.findings()
    assert brief([finding]) == [("input_bound", (), "data")]
    assert finding.speedup == pytest.approx(gain(job, PipelineJob((1, 1, 1, 1))), rel=0.05)


def test_a_stage_that_grows_is_not_also_a_slowdown():
    job = slowed(PipelineJob((1, 1), steps=300), [2, 3], 2, slice(150, None))
    assert [(one.kind, one.first_step) for one in job.findings()] == [("stage_imbalance", 150)]


def test_a_slowdown_of_all_stages_is_told_beside_a_long_stage():
    job = slowed(PipelineJob(LONG_LAST, steps=300), slice(None), 2, slice(150, None))
    assert [(one.kind, one.first_step) for one in job.findings()] == [
        ("stage_imbalance", 0),
        ("slowdown", 150),
    ]


def test_gradients_are_compared_within_a_stage():
    job = PipelineJob((1, 1, 1))
    scale = 100.0**job.stages * np.ones(job.shape)
    job.metrics |= {"gradient_norm_before": scale * job.noise(0.1), "gradient_norm_after": scale.copy()}
    assert job.findings() == []
    job.metrics["gradient_norm_before"][:, 1] *= 30
    job.metrics["gradient_norm_after"][50:, 2] *= 2
    assert brief(job.findings()) == [("gradient_outlier", (1,), None), ("desync", (2, 3), None)]


@pytest.mark.parametrize("column", ["pipeline_stage", "pp_rank", "stage", "train/PipelineStage"])
def test_a_logged_column_and_a_file_give_the_same_as_the_plan(column, tmp_path):
    job = PipelineJob(LONG_LAST)
    expected, job.stage_column = job.findings(), column
    assert job.findings() == expected
    steps, ranks = np.indices(job.shape)
    table = {
        name: values.ravel() for name, values in (job.columns() | {"step": steps, "rank": ranks}).items()
    }
    pd.DataFrame(table).to_csv(tmp_path / "log.csv", index=False)
    assert tw.load(tmp_path / "log.csv").findings == expected


@pytest.mark.parametrize("loggers", [slice(None), slice(1)])
def test_the_stage_of_a_curriculum_parts_no_ranks(loggers):
    job = slowed(Job(), 0, 2)
    job.metrics["stage"] = np.full(job.shape, np.nan)
    job.metrics["stage"][:, loggers] = job.steps[:, None] // 100
    assert ("straggler", (0,), "backward") in brief(job.findings())


def test_stages_that_are_told_late_count_from_the_start():
    job = PipelineJob(LONG_LAST)
    scripts = Job.scripts(job, ended=False)
    live = RunState(Sink("job"))
    live._sink.freeze()
    feed(live, (frame for script in scripts for frame in script.frames))
    assert [finding.kind for finding in live.findings()] == ["straggler"]
    feed(
        live,
        (one.rows([100], pp_rank=stage).frames[-1] for one, stage in zip(scripts, job.stages, strict=True)),
    )
    assert [(finding.kind, finding.first_step) for finding in live.findings()] == [("stage_imbalance", 0)]


def test_the_rules_state_can_be_cached():
    job = PipelineJob(LONG_LAST, steps=105)
    state = state_of(job.scripts())
    assert state.findings()
    assert any("StageImbalance" in key for key in state.history.summaries.saved())


def test_a_restart_may_arrange_the_stages_anew():
    first, second = PipelineJob(LONG_LAST), PipelineJob((2, 1), replicas=4, first=100, attempt=1)
    state = state_of(first.scripts() + second.scripts())
    assert [(one.ranks, one.first_step) for one in state.findings()] == [((6, 7), 0), ((0, 1, 2, 3), 100)]
    assert (peers_of(state.history, 2, 50), peers_of(state.history, 2)) == ([3], [0, 1, 3])
