import numpy as np
import pytest

from .jobs import Job, alarms, brief


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_non_finite_names_the_first_step_and_rank(value):
    job = Job()
    job.metrics["loss"][123, 2] = job.metrics["loss"][124:] = value
    (finding,) = job.findings(ended=False)
    assert (finding.kind, finding.severity, finding.ranks) == ("non_finite", "error", (2,))
    assert (finding.first_step, finding.last_step, finding.active) == (123, 299, True)


def test_a_local_gradient_shows_where_a_nan_began():
    job = Job()
    job.metrics |= {"gradient_norm_before": job.noise(0.1), "gradient_norm_after": np.ones(job.shape)}
    job.metrics["gradient_norm_before"][50, 3] = np.nan
    job.metrics["gradient_norm_after"][50:] = job.metrics["loss"][51:] = np.nan
    assert [(f.severity, f.ranks, f.first_step) for f in job.findings()] == [("error", (3,), 50)]


def test_a_loss_scaler_s_overflows_are_no_alarm():
    job = Job()
    job.metrics["grad_norm"] = np.ones(job.shape)
    job.metrics["grad_norm"][[0, 1, 2, 3, 4, 200]] = np.inf
    assert [(f.kind, f.severity) for f in job.findings()] == [("non_finite", "info")] * 2


def test_another_metric_adds_no_finding_to_the_validation_loss_s():
    job = Job(1)
    job.metrics |= {"val_loss": np.nan, "precision": np.nan}
    (finding,) = job.findings()
    assert (finding.severity, "'val_loss'" in finding.message) == ("warning", True)


def test_a_trouble_that_keeps_coming_back_keeps_its_first_and_latest_findings():
    job = Job(1, 6000)
    job.metrics["loss"][::20] = np.nan
    steps = [finding.first_step for finding in job.findings()]
    assert (len(steps), steps[0], steps[-1]) == (100, 0, 5980)


@pytest.mark.parametrize("step", [35, 129, 250])
@pytest.mark.parametrize(("length", "severity"), [(1, "info"), (5, "warning")])
def test_loss_spike(step, length, severity):
    job = Job()
    job.metrics["loss"][step : step + length] *= 4
    (finding,) = job.findings(ended=False)
    assert (finding.kind, finding.severity, finding.active) == ("loss_spike", severity, False)
    assert (finding.first_step, finding.last_step) == (step, step + length - 1)


@pytest.mark.parametrize("base", [-3.0, 2.0])
def test_a_spike_on_a_constant(base):
    job = Job(1)
    job.metrics["loss"] = np.full(job.shape, base)
    job.metrics["loss"][100] = 9
    (finding,) = job.findings()
    assert f"from about {base:.2f} to 9.00 at step 100" in finding.message


NOISY_LOSSES = {
    "log-normal": lambda random, shape: random.lognormal(0, 1.5, shape),
    "Pareto": lambda random, shape: 1 + random.pareto(2, shape),
    "around zero": lambda random, shape: random.normal(0, 1, shape),
    "often zero": lambda random, shape: random.poisson(0.7, shape),
    "Student's t": lambda random, shape: 1 + 0.05 * random.standard_t(3, shape),
    "hard batches": lambda random, shape: 1 + 4 * (random.random(shape) < 0.05),
}


@pytest.mark.parametrize("shape", NOISY_LOSSES)
def test_noisy_and_heavy_tailed_losses_raise_no_alarm(shape):
    job = Job(1, 20_000)
    job.metrics["loss"] = NOISY_LOSSES[shape](job.random, job.shape)
    findings = [finding for finding in job.findings() if finding.kind != "not_learning"]  # these never fall
    assert alarms(findings) == []
    assert len(findings) <= 10


@pytest.mark.parametrize(("ranks", "factor"), [(2, 10), (8, 10), (8, 0.1), (2, 0), (256, 10)])
def test_gradient_outlier(ranks, factor):
    job = Job(ranks, 100)
    job.metrics["gradient_norm_before"] = job.noise(0.2)
    job.metrics["gradient_norm_before"][40:70, 1] *= factor
    (finding,) = job.findings()
    assert (finding.kind, finding.ranks) == ("gradient_outlier", (1,))
    assert (finding.first_step, finding.last_step) == (40, 69)
    assert ("far above" if factor > 1 else "far below") in finding.message


def test_a_peers_easy_batches_make_no_gradient_outlier():
    job = Job(2, 9)
    job.metrics["gradient_norm_before"] = np.transpose(
        [
            [1.64, 0.986, 0.972, 1.232, 1.325, 1.1, 1.359, 0.287, 0.436],
            [0.866, 1.394, 0.892, 1.194, 0.637, 0.321, 0.127, 0.176, 0.008],
        ]
    )
    assert job.findings() == []


def norms_near_zero_loss(seed, shape):
    """Of batches of 8, whose samples are ever more surely right, but for a few."""
    margins = np.linspace(0, 4 + seed % 8, shape[0])[:, None, None]
    margins = margins * (1 + 0.4 * np.random.default_rng(seed).normal(size=(*shape, 8)))
    return np.sqrt(np.square(1 / (1 + np.exp(margins))).sum(axis=2))


@pytest.mark.parametrize(("ranks", "samples"), [(2, 10), (2, 40), (4, 20), (8, 200)])
def test_heavy_tailed_norms_near_a_loss_of_zero_are_no_outliers(ranks, samples):
    for seed in range(25):
        job = Job(ranks, samples)
        job.metrics["gradient_norm_before"] = norms_near_zero_loss(seed, job.shape)
        assert job.findings() == [], seed


@pytest.mark.parametrize(("factor", "expected"), [(6, []), (100, [("gradient_outlier", (2,), None)])])
def test_a_single_gradient_must_stand_far_apart(factor, expected):
    job = Job()
    job.metrics["gradient_norm_before"] = job.noise(0.1)
    job.metrics["gradient_norm_before"][100, 2] *= factor
    assert brief(job.findings()) == expected


@pytest.mark.parametrize(("ranks", "named"), [(2, (0, 1)), (4, (1,))])
def test_desync_names_the_minority_if_there_is_one(ranks, named):
    job = Job(ranks)
    job.metrics["gradient_norm_after"] = np.repeat(job.noise(0.3)[:, :1], ranks, axis=1)
    job.metrics["gradient_norm_after"][80:, 1] *= 1.01
    assert [(f.kind, f.ranks, f.first_step) for f in job.findings()] == [("desync", named, 80)]
