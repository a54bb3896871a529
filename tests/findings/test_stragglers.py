import numpy as np
import pytest

from torsh_widget.run.notices import notices

from .jobs import PHASES, Job, brief, feed, state_of


def slow(job, rank, phase="forward", ms=30, steps=slice(None)):
    job.phases[phase][steps, rank] += ms
    return job


@pytest.mark.parametrize("ranks", [2, 3, 8])
@pytest.mark.parametrize("phase", PHASES)
def test_rank_phase_and_speedup(ranks, phase):
    job = slow(Job(ranks), 1, phase)
    (finding,) = job.findings()
    assert brief([finding]) == [("straggler", (1,), phase)]
    assert (finding.severity, finding.first_step, finding.last_step) == ("warning", 0, 299)
    assert finding.speedup == pytest.approx(job.step_ms.mean() / Job(ranks).step_ms.mean(), rel=0.03)


def test_the_sentence():
    job = slow(Job(jitter=0), 2, "data", steps=slice(120, None))
    (finding,) = job.findings(ended=False)
    assert finding.active
    assert finding.message == (
        "Rank 2 is slow in data loading since step 120 (+30 ms a step), and at the others' pace the steps "
        "would run 1.6× faster: check its loader workers, storage and share of the data."
    )


@pytest.mark.parametrize(("first", "last"), [(50, 149), (53, 141), (57, 166), (69, 200), (71, 108)])
def test_it_opens_and_ends_with_the_trouble(first, last):
    (finding,) = slow(Job(), 3, steps=slice(first, last + 1)).findings(ended=False)
    assert (finding.first_step, finding.last_step, finding.active) == (first, last, False)


def test_a_job_of_twenty_steps_is_enough():
    assert brief(slow(Job(2, 20), 0).findings()) == [("straggler", (0,), "forward")]


def test_a_slow_start_does_not_dilute_the_speedup():
    job = slow(Job(steps=50, jitter=0), 1, ms=50)
    job.phases["forward"][0] += 20_000
    assert [finding.speedup for finding in job.findings()] == [2.0]


@pytest.mark.slow
def test_one_of_1024_ranks():
    assert brief(slow(Job(1024, 40, jitter=0.05), 777, "backward", 15).findings()) == [
        ("straggler", (777,), "backward")
    ]


def test_a_straggler_at_the_threshold_does_not_come_and_go():
    assert brief(slow(Job(2, 5000), 1, ms=6).findings()) == [("straggler", (1,), "forward")]


def test_ranks_on_one_host_are_one_finding():
    job = slow(slow(Job(8), slice(4, 7)), 0, "data")
    job.hosts = ["a"] * 4 + ["b"] * 4
    alone, together = job.findings()
    assert brief([alone, together]) == [("straggler", (0,), "data"), ("straggler", (4, 5, 6), "forward")]
    assert together.message.startswith("Ranks 4–6 on b were slow")
    assert "with all slow ranks fixed" in alone.message


def test_half_of_the_ranks_can_be_slow():
    assert brief(slow(Job(8), slice(4, 8)).findings()) == [("straggler", (4, 5, 6, 7), "forward")]


def test_one_straggler_after_another():
    job = slow(slow(Job(), 1, steps=slice(150)), 2, steps=slice(150, None))
    assert [(f.kind, f.ranks, f.first_step) for f in job.findings()] == [
        ("straggler", (1,), 0),
        ("straggler", (2,), 150),
    ]


def test_a_loader_that_stalls_every_fourth_step():
    job = slow(Job(), 2, "data", 200, slice(None, None, 4))
    (finding,) = job.findings()
    assert brief([finding]) == [("straggler", (2,), "data")]
    assert "+200 ms in 25% of steps" in finding.message
    assert finding.speedup == pytest.approx(job.step_ms.mean() / Job().step_ms.mean(), rel=0.03)


def test_a_checkpoint_on_rank_0_is_no_straggler():
    assert slow(Job(steps=2000), 0, "optimizer", 2000, slice(None, None, 50)).findings() == []


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [2, 4, 64])
@pytest.mark.parametrize("stay", [1, 5, 10, "random"])
def test_a_moving_straggler_is_imbalance(ranks, stay):
    job = Job(ranks, 2000)
    slowest = job.random.integers(0, ranks, 2000) if stay == "random" else job.steps // stay % ranks
    (finding,) = slow(job, slowest, "backward", steps=job.steps).findings()
    assert brief([finding]) == [("imbalance", (), "backward")]
    assert finding.speedup == pytest.approx(job.step_ms.mean() / Job(ranks).step_ms.mean(), rel=0.05)


def test_a_straggler_is_found_among_imbalance():
    job = Job(steps=600)
    slow(slow(job, job.steps % 4, steps=job.steps), 2, "data", 100, slice(300, None))
    assert brief(job.findings()) == [("imbalance", (), "forward"), ("straggler", (2,), "data")]


def test_without_waits_no_culprit_is_named():
    job = slow(Job(), 1)
    job.omit = {"communication_time_ms"}
    assert job.findings() == []


def test_a_rank_that_logs_no_waits_is_not_blamed_for_it():
    job = Job(3)
    waits = slow(job, 1, ms=3).columns()["communication_time_ms"] + 40
    waits[:, 2] = np.nan
    job.metrics |= {"communication_time_ms": waits, "batch_time_ms": job.step_ms + 40}
    assert job.findings() == []


def test_time_outside_the_timed_phases_has_no_phase():
    job = slow(Job(), 1)
    job.omit = {"forward_time_ms", "backward_time_ms", "optimizer_time_ms"}
    assert brief(job.findings()) == [("straggler", (1,), None)]


def test_computation_and_communication_alone_will_do():
    job = slow(Job(), 1)
    job.metrics["computation_time_ms"] = sum(job.phases.values())
    job.omit = {"batch_time_ms", *(f"{phase}_time_ms" for phase in PHASES)}
    assert brief(job.findings()) == [("straggler", (1,), "computation")]


@pytest.mark.parametrize("stride", [7, 100, 4_000_000_000])
def test_steps_that_are_logged_sparsely_or_count_tokens(stride):
    job = slow(Job(), 1, steps=slice(100, None))
    job.steps = job.steps * stride
    (finding,) = job.findings()
    assert (finding.ranks, finding.first_step, finding.last_step) == ((1,), 100 * stride, 299 * stride)


def test_a_restart_takes_superseded_findings_away():
    first, second = slow(Job(), 1, steps=slice(150, None)), Job(first=120, attempt=1)
    state = state_of(first.scripts())
    assert brief(state.findings()) == [("straggler", (1,), "forward")]
    assert feed(state, (frame for script in second.scripts() for frame in script.frames)).findings() == []


@pytest.mark.parametrize(
    ("steps", "told"),
    [
        ({1: (0, 300), 2: (0, 300)}, [(1,), (2,)]),
        ({1: (0, 150), 2: (200, 260)}, [(1,)]),
    ],
)
def test_an_ended_job_tells_of_each_rank_that_was_slow_at_one_time(steps, told):
    job = Job(4)
    for rank, span in steps.items():
        slow(job, rank, [*PHASES][rank], steps=slice(*span))
    shown = notices(state_of(job.scripts()), with_findings=True)
    assert sorted(notice.found.finding.ranks for notice in shown if notice.found) == told
