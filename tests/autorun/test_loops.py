"""Plain loops of many shapes, in one launch, beside the same loops without us."""

import math
import re
import sys

import pytest
import torch

from torsh_widget.run.state import RunState
from torsh_widget.run.summary import summarise

from ..frameworks.launching import progress_of
from .launching import SCRIPTS, Job, values

pytestmark = pytest.mark.slow

ONE_RUN = """
    plain early_stopping teacher_and_average divided_with_short_last_step undivided
    divided_in_place_on_two_lines divided_by_something_else scaled_by_hand grad_scaler accelerated two_losses
    not_scalar closures raw_tensors compiled compiled_step two_optimizers_of_one_model replaced_optimizer
    attacked gan_with_loader gan_without_loader gan_that_draws a_new_iterator_each_step
    harmless_jumps skips_a_round traced_first scripted_first lengths_that_draw
""".split()  # noqa: SIM905
if not hasattr(torch.amp, "GradScaler"):  # the CPU has one from PyTorch 2.3
    ONE_RUN.remove("grad_scaler")
MISTAKES = {"stale_gradients", "untrained_parameters", "eval_mode", "non_finite"}
SEVERAL_RUNS = ["folds", "built_beforehand", "probed_midway", "only_evaluates", "fresh_weights_in_one_model"]


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return Job(tmp_path_factory.mktemp("with"), sys.executable, SCRIPTS / "loops.py")


@pytest.fixture(scope="module")
def without_us(tmp_path_factory):
    return Job(tmp_path_factory.mktemp("without"), sys.executable, SCRIPTS / "loops.py", options=None)


def by_step(numbers):
    return pytest.approx(dict(enumerate(numbers)), rel=1e-5, abs=1e-7)


def complaints(job, scenario):
    lines = (job.folder / f"{scenario}.errors").read_text().splitlines()
    return [re.sub(r"^W[\d :.]+", "", line) for line in lines if not re.search(r"tw\.Monitor\(|no ETA", line)]


@pytest.mark.parametrize("scenario", [*ONE_RUN, *SEVERAL_RUNS, "delayed_actor"])
def test_weights_random_numbers_and_warnings_are_as_without_us(job, without_us, scenario):
    assert job.facts(scenario) == without_us.facts(scenario)
    assert complaints(job, scenario) == complaints(without_us, scenario)


@pytest.mark.parametrize("scenario", ONE_RUN)
def test_each_loss_is_right_at_every_step_under_a_name_that_fits(job, scenario):
    run, facts = job.run(scenario), job.facts(scenario)
    expected = {name: facts[name] for name in facts if "loss" in name or name == "backward_mean"}
    recorded = {name for name in run.metrics if "loss" in name or name == "backward_mean"}
    assert recorded - {"unapplied_loss"} == expected.keys()
    for name, losses in expected.items():
        assert values(run, name) == by_step(losses)
        assert list(values(run, "learning_rate")) == list(range(len(losses)))
    assert run.status == "finished"
    assert [one.message for one in run.findings if one.kind in MISTAKES] == []


@pytest.mark.parametrize("scenario", SEVERAL_RUNS)
def test_each_training_of_a_process_is_a_run_of_its_own(job, scenario):
    runs = job.runs(scenario)
    assert [values(run, "loss") for run in runs] == [by_step(one) for one in job.facts(scenario)["each"]]
    assert all(run.status == "finished" for run in runs)
    assert all(f"tw.Monitor({run.name!r}" in (job.folder / f"{scenario}.errors").read_text() for run in runs)


@pytest.mark.parametrize(
    "scenario", ["plain", "compiled", "closures", "gan_with_loader", "gan_without_loader"]
)
def test_every_step_has_its_phases_also_the_first(job, scenario):
    run = job.run(scenario)
    for metric in ("batch_time_ms", "forward_time_ms", "backward_time_ms", "optimizer_time_ms"):
        assert list(values(run, metric)) == list(values(run, "learning_rate"))


def test_optimizers_that_step_less_often_join_the_first_ones_steps(job):
    run, facts = job.run("delayed_actor"), job.facts("delayed_actor")
    assert values(run, "loss") == by_step(facts["loss"])
    assert values(run, "actor_loss") == {step: loss for step, loss, _ in facts["later"]}
    assert values(run, "alpha_loss") == {step: loss for step, _, loss in facts["later"]}


def test_a_first_step_that_was_seen_only_in_part_has_no_time(job):
    assert list(values(job.run("raw_tensors"), "batch_time_ms")) == [1, 2, 3]


@pytest.mark.skipif("grad_scaler" not in ONE_RUN, reason="needs a GradScaler for the CPU")
def test_a_skipped_update_is_no_step_and_its_loss_is_kept_apart(job):
    (skipped,) = job.facts("grad_scaler")["skipped"]
    assert values(job.run("grad_scaler"), "unapplied_loss") == pytest.approx({2: skipped})


@pytest.mark.parametrize(
    ("scenario", "samples", "epochs", "total"),
    [
        ("plain", [4, 4, 4, 4, 4, 2] * 2, [0] * 6 + [1] * 6, 12),
        ("accelerated", [8, 8, 2] * 2, [0] * 3 + [1] * 3, 6),
        ("gan_that_draws", [4] * 6, [0] * 6, 6),
        ("teacher_and_average", [4] * 5, [], 5),
        ("a_new_iterator_each_step", [4] * 4, [], None),
        ("early_stopping", [4] * 5, [], None),
        ("harmless_jumps", [4] * 6, [0, 0, 1, 1, 2, 2], 6),
        ("skips_a_round", [4] * 3, [], None),
        ("replaced_optimizer", [4] * 6, [], None),
    ],
)
def test_samples_epochs_and_totals_are_right_or_absent(job, scenario, samples, epochs, total):
    run = job.run(scenario)
    assert values(run, "samples") == dict(enumerate(samples))
    assert values(run, "epoch") == dict(enumerate(epochs))
    assert progress_of(run).total_steps == total


@pytest.mark.parametrize(("scenario", "times"), [("early_stopping", 1), ("plain", 0)])
def test_the_job_says_once_why_it_has_no_eta(job, scenario, times):
    told = (job.folder / f"{scenario}.errors").read_text()
    assert told.count("no ETA") == times
    assert len(re.findall(r"the (`break`|`while` loop) at loops\.py:\d+", told)) == times


def test_a_viewer_is_told_why_there_is_no_eta_and_keeps_the_all_clear(job):
    state = job.run("skips_a_round")._state
    (stream,) = state.history.streams.values()
    stream.goodbye, stream.process_alive, stream.heard_at = None, True, math.inf  # as while it ran
    summary = summarise(RunState(state._sink))
    (notice,) = summary.notices
    assert re.fullmatch(
        r"There is no ETA, since the `continue` at loops\.py:\d+ may skip the update\.", notice.text
    )
    assert summary.all_clear is not None
