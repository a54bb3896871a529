"""What is particular to Keras. The promises that it shares are in `test_conformance.py`."""

import math
import os
import subprocess
import sys

import pytest

from ..versions import is_older, jax_waits_to_donate
from .launching import beside, case_of, progress_of

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


@pytest.fixture(params=[case_of(f"keras_{backend}", backend) for backend in ("torch", "jax", "tensorflow")])
def backend(request):
    return request.param


@pytest.fixture
def jobs(backend, scenarios_of):
    return scenarios_of(f"keras_{backend}")


def finished(jobs, name):
    jobs.result(name)
    assert jobs.run(name).status == "finished"
    return jobs.run(name)


def test_the_loss_is_the_batchs_own_though_the_running_mean_is_spoilt(jobs):
    run = finished(jobs, "exact")
    huge, nan, *rest = run.series("loss")
    assert (huge, math.isnan(nan), rest) == (2.0**80, True, [0.25, 9])
    assert run.series("mae")[0] == 2.0**40
    assert sorted(jobs.result("exact")) == ["loss", "mae"]
    assert math.isnan(jobs.result("exact")["loss"][0])


def test_several_steps_an_execution_keep_their_numbers(jobs, backend):
    if backend == "torch" and is_older("keras", "3.16"):
        pytest.skip("Keras has no steps_per_execution on PyTorch before 3.16")
    run, singly = finished(jobs, "several_at_once"), jobs.run("one_at_once")
    steps = list(range(10)) if backend == "torch" else [2, 4, 7, 9]
    assert run.series("loss").to_dict() == pytest.approx(singly.series("loss")[steps].to_dict())
    assert run.series("samples").sum() == run.progress.samples_processed == 64
    assert (progress_of(run).steps_done, progress_of(run).total_steps) == (10, 10)


def test_accumulation_runs_across_epochs_with_the_rate_that_was_applied(jobs):
    run, steps = finished(jobs, "across_epochs"), jobs.result("across_epochs")
    assert progress_of(run).steps_done == progress_of(run).total_steps == steps == 5
    assert list(run.series("learning_rate")) == pytest.approx([0.5 ** (3 * step + 3) for step in range(5)])
    assert list(run.series("samples")) == [24] * 5


def test_data_of_unknown_length_may_run_out(jobs):
    run = finished(jobs, "generated")
    assert run.series("loss").to_dict() == pytest.approx(jobs.run("plain").series("loss")[:4].to_dict())


def test_initial_epoch_places_a_new_optimizer_and_later_fits_are_left_alone(jobs):
    run = finished(jobs, "continued")
    assert run.series("learning_rate").to_dict() == {step: 0.5 ** (step // 4) for step in range(8, 16)}
    assert progress_of(run).total_steps == 16
    assert jobs.result("continued") == ["loss"]


def test_an_error_in_the_step_is_named_though_the_program_catches_it(jobs):
    jobs.result("failing_step")
    run = jobs.run("failing_step")
    assert (run.status, len(run.series("loss"))) == ("failed", 3)
    assert "shape" in run.error


@beside("keras_jax")
def test_jax_runs_ahead_and_a_step_ends_when_its_device_is_done(scenarios_of):
    if jax_waits_to_donate():
        pytest.skip("needs a newer JAX")
    jobs = scenarios_of("keras_jax")
    run = finished(jobs, "running_ahead")
    assert jobs.result("running_ahead") == [False]
    assert run.series("loss").to_dict() == pytest.approx(jobs.run("plain").series("loss")[:8].to_dict())
    assert run.series("batch_time_ms")[4] > 200


@beside("keras_torch")
def test_a_slow_loader_on_one_of_two_pytorch_ranks_is_named(scenarios_of):
    jobs = scenarios_of("keras_torch")
    run = finished(jobs, "two_ranks")
    assert jobs.result("two_ranks") == [0, 0]
    assert run.series("loss", rank=0)[0] != run.series("loss", rank=1)[0]
    assert [(list(f.ranks), f.phase) for f in run.findings if f.kind == "straggler"] == [([1], "data")]


def test_a_missing_backend_names_the_variable_that_chooses_another(tmp_path):
    code = "import sys; sys.modules['tensorflow'] = None; import torsh_widget.integrations.keras"
    env = os.environ | {"KERAS_BACKEND": "tensorflow", "KERAS_HOME": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert "set KERAS_BACKEND" in done.stderr.splitlines()[-1]
