import numpy as np
import pytest

from .jobs import Job, brief, state_of


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [1, 2, 8])
@pytest.mark.parametrize("seed", range(3))
def test_a_healthy_job_on_a_noisy_host(ranks, seed):
    job = Job(ranks, 5000, jitter=0.12, seed=seed)
    job.phases["forward"][:3] += job.random.uniform(500, 9000, (3, ranks))
    job.phases["data"][::250] += 800  # each epoch starts the loader's workers
    job.phases["backward"] += (job.random.random(job.shape) < 0.04) * job.random.exponential(30, job.shape)
    job.metrics["gradient_norm_before"] = job.noise(0.7)
    job.metrics["gradient_norm_after"] = job.noise(0.7)[:, :1] * job.noise(1e-6)
    job.metrics["batch_memory_mb"] = np.maximum.accumulate(2000 * job.noise(0.3))
    assert job.findings() == []


@pytest.mark.parametrize("ranks", [1, 4])
@pytest.mark.parametrize("every", [1, 4])
@pytest.mark.parametrize("omit", [set(), {"communication_time_ms"}])
def test_input_bound(ranks, every, omit):
    job = Job(ranks)
    job.phases["data"][::every] += 50 * every
    job.omit = omit
    (finding,) = job.findings()
    assert brief([finding]) == [("input_bound", (), "data")]
    assert finding.speedup == pytest.approx(job.step_ms.mean() / Job(ranks).step_ms.mean(), rel=0.06)


def test_a_loader_of_a_few_milliseconds_is_not_worth_a_warning():
    job = Job(1)
    job.phases = {"data": job.phases["data"], "forward": job.phases["optimizer"]}
    assert job.findings() == []


@pytest.mark.parametrize("ranks", [1, 4])
def test_slowdown(ranks):
    job = Job(ranks, 1000)
    job.phases["backward"][400:800] += 50
    (finding,) = job.findings(ended=False)
    assert brief([finding]) == [("slowdown", (), "backward")]
    assert (finding.first_step, finding.last_step, finding.active) == (400, 799, False)
    assert (finding.severity, finding.speedup) == ("warning", pytest.approx(2, rel=0.05))


def test_a_slowdown_that_has_cost_little_is_only_information():
    job = Job()
    job.phases["backward"][200:] += 50
    assert [(f.kind, f.severity) for f in job.findings()] == [("slowdown", "info")]


def test_a_creeping_slowdown():
    job = Job(steps=5000)
    job.phases["optimizer"] += job.steps[:, None] / 100
    assert brief(job.findings()) == [("slowdown", (), "optimizer")]


def test_a_slowdown_beside_a_straggler_says_what_its_figures_leave_out():
    job = Job(jitter=0)
    job.phases["backward"][150:] += 50
    assert "(100 ms a step, against 50 ms at its best, mostly" in job.findings()[0].message
    job.phases["data"][:, 2] += 40
    (told,) = (one.message for one in job.findings() if one.kind == "slowdown")
    assert "(100 ms a step without the wait for slow ranks, against 50 ms at its best, mostly" in told


@pytest.mark.parametrize(("hosts", "advice"), [("aabb", "the network."), ("aaaa", "runs on its host.")])
def test_slower_communication(hosts, advice):
    job = Job()
    job.hosts = list(hosts)
    columns, late = job.columns(), 60 * (job.steps >= 150)[:, None]
    job.metrics |= {name: columns[name] + late for name in ("batch_time_ms", "communication_time_ms")}
    assert brief(job.findings()) == [("slowdown", (), "wait")]
    assert job.findings()[0].message.endswith(advice)


def test_a_larger_batch_is_no_slowdown():
    job = Job()
    size = np.where(job.steps < 150, 1, 2)[:, None]
    job.phases = {name: ms * size for name, ms in job.phases.items()}
    job.metrics["samples"] = 32 * size
    assert job.findings() == []


def test_a_restart_on_fewer_slower_ranks_is_judged_by_its_own_past():
    second = Job(2, first=255, attempt=1)
    second.phases["forward"] += 80
    second.metrics["loss"] *= 5
    assert state_of(Job().scripts() + second.scripts()).findings() == []


@pytest.mark.parametrize(("steps", "mb_a_step"), [(150, 5), (20_000, 0.02)])
def test_memory_growth_at_any_speed(steps, mb_a_step):
    job = Job(steps=steps)
    memory = job.metrics["batch_memory_mb"] = 1000 + job.random.exponential(10, job.shape)
    memory[:, 1:3] += job.steps[:, None] * mb_a_step
    (finding,) = job.findings(ended=False)
    assert (finding.kind, finding.ranks, finding.active) == ("memory_growth", (1, 2), True)


def test_memory_growth_ends_when_it_stops():
    job = Job(1, 600)
    job.metrics["batch_memory_mb"] = 1000 + 5 * np.clip(job.steps - 200, 0, 200)[:, None]
    (finding,) = job.findings(ended=False)
    assert (finding.first_step, finding.last_step, finding.active) == (210, 400, False)
    assert "5.00 MB a step" in finding.message


@pytest.mark.parametrize(
    "memory",
    [
        lambda step: 4000 - 3000 * np.exp(-step / 30),
        lambda step: 1000 + 3000 * (step > 500),
        lambda step: 1000 + 20 * (step % 40),
    ],
    ids=["a cache fills", "one jump", "garbage is collected"],
)
def test_memory_that_does_not_leak(memory):
    job = Job(1, 2000)
    job.metrics["batch_memory_mb"] = memory(job.steps)[:, None]
    assert job.findings() == []
