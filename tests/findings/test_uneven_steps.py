"""Steps that are sampled unevenly, work that is shared unevenly, and spells that cost little."""

import numpy as np
import pytest

from torsh_widget.run.state import RunState
from torsh_widget.sources.sink import Sink

from .jobs import Job, alarms, brief, feed, state_of, troubled
from .pipelines import PipelineJob


def sampled(job):
    """As a profiler does: a few steps close together, then a long gap."""
    job.steps = job.steps[0] + np.cumsum(job.random.choice([1, 2, 5, 9, 30, 400], len(job.steps)))
    return job


def timing(findings):
    return [one for one in findings if one.speedup is not None and one.kind != "pauses"]


@pytest.mark.parametrize("seed", range(3))
def test_each_trouble_is_found_in_sampled_steps(seed):
    kinds = sorted(finding.kind for finding in timing(sampled(troubled(seed)).findings()))
    assert kinds == ["imbalance", "input_bound", "slowdown", "straggler", "straggler"]


@pytest.mark.parametrize("ranks", [2, 8])
def test_a_noisy_job_stays_healthy_in_sampled_steps(ranks):
    assert timing(sampled(Job(ranks, 3000, jitter=0.15)).findings()) == []


def test_two_ranks_that_take_turns_at_random_are_no_stragglers_in_sampled_steps():
    job = Job(2, 500)
    job.phases["backward"][job.steps, job.random.integers(0, 2, 500)] += 30
    assert brief(sampled(job).findings()) == [("imbalance", (), "backward")]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("restart", [False, True])
def test_sampled_steps_give_the_same_findings_however_they_arrive(seed, restart):
    jobs = [sampled(PipelineJob((1, 2), steps=200, jitter=0.1, seed=seed))]
    jobs[0].phases["forward"][40:120, 2] += 150
    jobs[0].metrics["tokens"] = jobs[0].phases["forward"] * 10
    if restart:
        jobs.append(sampled(PipelineJob((2, 1), steps=200, first=jobs[0].steps[155], attempt=1)))
    starts = [0, *sorted(jobs[0].random.choice(np.arange(1, 200), 30, replace=False))]
    launches, live = [job.scripts(starts) for job in jobs], RunState(Sink("job"))
    live._sink.freeze()
    for scripts in launches:
        for frames in zip(*(script.frames for script in scripts), strict=True):
            feed(live, frames).findings()
    assert live.findings() == state_of([one for scripts in launches for one in scripts]).findings() != []


def with_lengths(job, name, lengths, power=1):
    for way in ("forward", "backward"):
        job.phases[way] *= (lengths / 512) ** power
    job.metrics[name] = lengths
    return job


@pytest.mark.parametrize("name", ["tokens", "train/num_tokens", "seq_len", "max_seq_length"])
@pytest.mark.parametrize("power", [1, 2])
def test_an_imbalance_says_that_it_follows_the_work(name, power):
    job = Job(8)
    (finding,) = with_lengths(job, name, job.random.integers(128, 1024, job.shape), power).findings()
    assert finding.kind == "imbalance"
    assert f"followed its amount of work ({name!r}, correlation " in finding.message


def test_an_imbalance_in_a_pipeline_follows_the_samples_of_its_first_stage():
    job = PipelineJob((1, 1), replicas=8)
    with_lengths(job, "samples", np.tile(job.random.integers(128, 1024, (100, 8)), 2).astype(float))
    job.metrics["samples"][:, 8:] = np.nan
    (finding,) = job.findings()
    assert "followed its amount of work (samples, " in finding.message


def test_an_imbalance_does_not_blame_work_that_it_does_not_follow():
    job = with_lengths(Job(8), "tokens_per_sec", Job(8).random.integers(128, 1024, (300, 8)))
    job.metrics |= {"tokens": np.random.default_rng(1).integers(128, 1024, job.shape), "samples": 32}
    (finding,) = job.findings()
    assert finding.message.endswith("such as sequence lengths, and for pauses such as garbage collection.")


def test_a_straggler_with_more_work_is_no_slow_host():
    (finding,) = with_lengths(Job(), "samples", np.array([512, 1024, 512, 512])).findings()
    assert finding.ranks == (1,)
    assert "it had more work than the others (samples: 1,024 against 512)" in finding.message


@pytest.mark.parametrize("amounts", [[512, 600, 512, 512], [512, 512, 512, 1024], "random"])
def test_work_that_does_not_account_for_a_straggler_is_not_cited(amounts):
    job = Job(2 if amounts == "random" else 4)
    job.phases["forward"][:, 1] += 45
    job.metrics["tokens"] = (
        job.random.integers(1, 1024, job.shape) if amounts == "random" else np.array(amounts)
    )
    (finding,) = job.findings()
    assert finding.message.endswith("what else uses the device or host.")


def test_a_short_spell_is_a_warning_only_once_it_has_cost_something():
    def job(steps):
        job = Job(2, 1000)
        job.phases["forward"][500 : 500 + steps, 1] += 15
        return job

    assert [(one.kind, one.severity) for one in job(30).findings()] == [("straggler", "info")]
    assert brief(alarms(job(100).findings())) == [("straggler", (1,), "forward")]
