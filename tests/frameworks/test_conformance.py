"""The promises that every framework's callback keeps. `scenarios.py` does the training."""

import subprocess
import sys
from typing import NamedTuple

import pytest

import torsh_widget as tw
from torsh_widget import metric_names as names

from ..learning.small import MISTAKES
from .adapters import EPOCHS, LEARNING_RATE, SAMPLES_A_STEP, STEPS, STEPS_AN_EPOCH
from .launching import case_of, progress_of
from .scenarios import CRASH_AFTER, KEY, PACE, PROBE_AFTER

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


class Framework(NamedTuple):
    adapter: str
    first_step: int
    setting: str  # a key of the config that holds LEARNING_RATE
    has_phases: bool = True
    counts_samples: bool = True
    knows_the_next_step: bool = True  # or else its step is always the one just done


FRAMEWORKS = [
    Framework("lightning", first_step=0, setting="lr"),
    Framework("huggingface", first_step=1, setting="learning_rate"),
    Framework("accelerate", first_step=0, setting="lr", knows_the_next_step=False),
    Framework("ray", first_step=0, setting="lr", has_phases=False, counts_samples=False),
    Framework("keras_torch", first_step=0, setting="learning_rate", knows_the_next_step=False),
    Framework(
        "keras_jax", first_step=0, setting="learning_rate", knows_the_next_step=False, has_phases=False
    ),
    Framework(
        "keras_tensorflow", first_step=0, setting="learning_rate", knows_the_next_step=False, has_phases=False
    ),
]
# By the integration, which is also its extra: the packages that it can do with.
PACKAGES = {
    "lightning": ["lightning", "pytorch_lightning"],
    "huggingface": ["transformers"],
    "accelerate": ["accelerate"],
    "keras": ["keras"],
    "ray": ["ray"],
}


@pytest.fixture(params=[case_of(one.adapter, one) for one in FRAMEWORKS], ids=lambda one: one.adapter)
def framework(request):
    return request.param


@pytest.fixture
def jobs(framework, scenarios_of):
    return scenarios_of(framework.adapter)


def assert_same_losses(run, result):
    losses = {int(step): loss for step, loss in result["losses"].items()}
    assert run.series("loss").to_dict() == pytest.approx(losses, abs=1e-4)
    assert run.status == "finished"


def test_steps_and_losses_are_the_frameworks_own(jobs, framework):
    run, steps = jobs.run("plain"), list(range(framework.first_step, framework.first_step + STEPS))
    assert_same_losses(run, jobs.result("plain"))
    assert list(run.history()["step"]) == steps


def test_layers_are_sampled_where_pytorch_trains_and_a_sound_fit_shows_no_mistake(jobs, framework):
    run = jobs.run("plain")
    first = run.layers(steps=(framework.first_step, framework.first_step))
    assert (first.gradient_norm > 0).any() == framework.has_phases
    assert not any("_torch_params" in name for name in first.layer)
    assert [one for one in run.findings if one.kind in MISTAKES] == []


def test_validation_comes_at_each_epochs_last_step(jobs, framework):
    run = jobs.run("plain")
    series = run.series(names.find_role(names.VALIDATION_LOSS, run.metrics))
    assert list(series) == pytest.approx(jobs.result("plain")["validation_losses"])
    assert list(series.index - framework.first_step + 1) == [STEPS_AN_EPOCH * (n + 1) for n in range(EPOCHS)]


@pytest.mark.parametrize("name", ["plain", "accumulated"])
def test_one_line_fills_the_widget(jobs, framework, name):
    jobs.result(name)
    run = jobs.run(name)
    table, now = run.history(), progress_of(run)
    assert (now.steps_done, now.total_steps) == (STEPS, STEPS)
    assert (now.epoch_number, now.total_epochs) == (EPOCHS, EPOCHS)
    assert list(table["epoch"]) == [step // STEPS_AN_EPOCH for step in range(STEPS)]
    if framework.counts_samples:
        assert list(table["samples"]) == [SAMPLES_A_STEP] * STEPS
        assert (table["throughput_samples_per_sec"][1:3] > 0).all()
    assert table["learning_rate"][0] == run.config[framework.setting] == pytest.approx(LEARNING_RATE)
    phases = [f"{phase}_time_ms" for phase in ("data", *names.COMPUTE_PHASES)] * framework.has_phases
    assert (table[["batch_time_ms", *phases]][1:3] > 0).all(axis=None)


@pytest.mark.parametrize("name", ["plain", "disabled", "faulty"])
def test_weights_stay_identical(jobs, name):
    assert jobs.result(name, warns=name == "faulty")["weights"] == jobs.result("bare")["weights"]


def test_accumulation_changes_neither_the_scale_nor_the_count(jobs):
    jobs.result("accumulated")
    assert_same_losses(jobs.run("accumulated"), jobs.result("bare"))


def test_a_resumed_job_continues_the_run(jobs, framework):
    run = jobs.run("resumed")
    assert_same_losses(run, jobs.result("bare"))
    table = run.history("loss", superseded=True)
    assert list(table[table["superseded"]]["step"] - framework.first_step) == [
        *range(STEPS_AN_EPOCH, CRASH_AFTER)
    ]
    assert list(run.series("epoch")) == [step // STEPS_AN_EPOCH for step in range(STEPS)]


def test_the_users_own_values_go_to_the_frameworks_step_across_a_resume(jobs, framework):
    jobs.result("extras")
    run, steps = jobs.run("extras"), range(framework.first_step, framework.first_step + STEPS)
    assert_same_losses(run, jobs.result("bare"))
    assert run.series("done").to_dict() == {step: done for done, step in enumerate(steps, 1)}
    after, before = (run.media(name)[["step", "value"]].values.tolist() for name in ("after", "before"))
    assert after == [[step, str(done)] for done, step in enumerate(steps, 1)]
    if framework.knows_the_next_step:
        assert before == [[step, str(done)] for done, step in enumerate(steps)]


def test_the_eta_after_a_resume_is_the_steps_left_at_the_new_pace(jobs, framework):
    done, total, seconds_left = jobs.result("resumed")
    assert (total, done) == (STEPS, pytest.approx(PROBE_AFTER, abs=1))
    steps = framework.first_step + STEPS_AN_EPOCH, framework.first_step + done - 1
    times = jobs.run("resumed").history("batch_time_ms", steps=steps)["timestamp"]
    pace = (times.iloc[-1] - times.iloc[0]).total_seconds() / (len(times) - 1)
    assert pace > PACE
    assert seconds_left == pytest.approx((STEPS - done) * pace, rel=0.3)


@pytest.mark.parametrize(
    ("name", "error"), [("crashed", "ValueError: a bad batch"), ("interrupted", "KeyboardInterrupt")]
)
def test_an_exception_fails_the_run_while_the_process_lives_on(jobs, name, error):
    assert jobs.result(name) == {"status": "failed", "error": error, "losses": CRASH_AFTER}


def test_loops_that_do_not_train_count_for_nothing(jobs):
    assert not jobs.result("evaluated")["made_a_run"]
    run, plain = jobs.run("evaluated"), jobs.run("plain")
    assert_same_losses(run, jobs.result("bare"))
    assert (
        run.history(superseded=True).count().drop(["attempt", "superseded"]).equals(plain.history().count())
    )


def test_a_copy_pickled_in_training_trains_with_the_same_options(jobs):
    result, run = jobs.result("pickled", warns=True), jobs.run("pickled")
    (warning,) = jobs.warnings("pickled")  # the copy trains from the start, under the same name
    assert "replaces its steps from the start" in warning
    assert_same_losses(run, result)
    assert (list(run.progress.node_statistics), run.history(superseded=True)["attempt"].max()) == (
        ["sent"],
        1,
    )
    assert "pickled" in result["repr"]
    assert KEY not in result["repr"]
    assert (jobs.run("pickled").tags, jobs.run("pickled").info["python"]) == (
        ["copy"],
        sys.version.split()[0],
    )


def test_no_well_formed_job_gives_a_warning(jobs):
    assert jobs.scenarios_that_warned() <= {"pickled", "faulty", "tracked"}
    assert "torsh_widget:" not in jobs.output  # where ranks of their own would print one


def test_a_second_fit_with_no_name_is_a_second_run(jobs):
    folder = jobs.folder / "unnamed"
    for name, result in zip(tw.runs(folder)["name"], jobs.result("twice"), strict=True):
        assert_same_losses(tw.load(name, dir=folder), result)


def test_secrets_are_not_recorded(jobs):
    config = jobs.run("plain").config
    assert (config["max_tokens"], config["pad_token_id"], "hub_token" in config) == (7, 0, False)
    files = [path for path in (jobs.folder / "runs").rglob("*") if path.is_file()]
    assert not any(b"hunter2" in path.read_bytes() or KEY.encode() in path.read_bytes() for path in files)


def test_disabled_leaves_no_thread_and_no_run(jobs):
    assert jobs.result("disabled")["threads"] == []
    assert "disabled" not in list(tw.runs(jobs.folder / "runs")["name"])


def test_a_fault_of_ours_is_a_warning_that_is_not_repeated(jobs):
    warnings = jobs.warnings("faulty")
    assert 0 < len(warnings) == len(set(warnings))
    assert all("a fault of ours" in warning for warning in warnings)


def test_bad_options_raise_where_the_callback_is_made(jobs):
    for error, option in zip(
        jobs.result("bad_options"), ["total_step", "total_steps", "bind", "config"], strict=True
    ):
        assert option in error


@pytest.mark.parametrize("integration", PACKAGES)
def test_a_missing_framework_gives_the_install_command(integration):
    hide = f"import sys; sys.modules.update(dict.fromkeys({PACKAGES[integration]}))"
    code = f"{hide}; import torsh_widget.integrations.{integration}"
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr.splitlines()[
        -1
    ]
    assert "pip install" in error
    assert PACKAGES[integration][0] in error
