"""What is particular to the Trainer. `huggingface_cases.py` and `huggingface_ranks.py` do the training."""

import json
import math
from importlib.util import find_spec

import pytest

import torsh_widget as tw

from ..versions import is_older
from .adapters import SAMPLES_A_STEP, STEPS
from .launching import TORCHRUN, Launch, beside, needs_fsdp2, progress_of
from .slow_rank import assert_sharded_fit_is_right, assert_slow_loader_is_named

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600), beside("huggingface")]


@pytest.fixture
def jobs(scenarios_of):
    return scenarios_of("huggingface")


def column(log, name):
    return {row["step"]: row[name] for row in log if name in row}


def test_a_nan_shows_though_the_trainer_filters_it(jobs):
    assert math.isfinite(column(jobs.result("nan"), "loss")[3])
    run = jobs.run("nan")
    assert [step for step, loss in run.series("loss").items() if math.isnan(loss)] == [3]
    assert [finding.first_step for finding in run.findings if finding.kind == "non_finite"] == [3]


def test_every_step_has_its_loss_and_rate_however_seldom_the_trainer_logs(jobs):
    log, run = jobs.result("seldom_logged"), jobs.run("seldom_logged")
    assert run.series("loss", steps=(1, 4)).mean() == pytest.approx(column(log, "loss")[4], abs=1e-4)
    assert run.series("grad_norm").to_dict() == column(log, "grad_norm")
    assert run.series("samples").to_dict() == dict.fromkeys(range(1, 7), 16)
    assert list(run.series("learning_rate").index) == list(run.series("loss").index) == [1, 2, 3, 4, 5, 6]


def test_evaluations_are_at_the_trainers_steps(jobs):
    log, run = jobs.result("evaluated_often"), jobs.run("evaluated_often")
    assert {0, 5, 10} <= set(column(log, "eval_loss"))
    for name in ("eval_loss", "eval_accuracy"):
        assert run.series(name).to_dict() == column(log, name)
    assert run.series("loss").equals(jobs.run("plain").series("loss"))


def test_the_settings_hold_the_model(jobs):
    config = jobs.run("plain").config
    assert (config["optim"], config["model"]["hidden_size"], config["model"]["pad_token_id"]) == ("sgd", 8, 0)


@pytest.mark.parametrize(
    ("name", "steps", "totals"),
    [
        ("no_length", 6, (6, None)),
        ("stopped_early", 8, (STEPS, 3)),
        ("resumed_in_an_epoch", STEPS, (STEPS, 3)),
        ("evaluated_afterwards", STEPS, (STEPS, 3)),
        ("own_loop", 2, (2, None)),
    ],
)
def test_steps_and_totals(jobs, name, steps, totals):
    run, now = jobs.run(name), progress_of(jobs.run(name))
    assert run.series("loss").to_dict() == pytest.approx(column(jobs.result(name), "loss"), abs=1e-4)
    assert list(run.series("epoch")) == [step // 4 for step in range(steps)]
    assert (run.status, now.steps_done, (now.total_steps, now.total_epochs)) == ("finished", steps, totals)


def test_a_padding_free_batch_counts_its_sequences(jobs):
    jobs.result("padding_free")
    assert list(jobs.run("padding_free").series("samples")) == [SAMPLES_A_STEP] * STEPS


def test_a_swallowed_exception_outside_an_epoch_fails_the_run(jobs):
    assert "was ended by an exception" in jobs.result("failed_between_epochs")


def on_two_ranks(folder, module, **variables):
    launch = Launch(folder, module, launcher=TORCHRUN, **variables)
    assert launch.code == 0, launch.output
    assert "torsh_widget:" not in launch.output
    return launch


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    return on_two_ranks(tmp_path_factory.mktemp("ranks"), "huggingface_ranks")


def assert_is_as_the_trainer_logged(folder, name):
    run, log = tw.load(name, dir=folder / "sharded"), json.loads((folder / f"{name}.json").read_text())
    assert_sharded_fit_is_right(run)
    for metric in ("loss", "eval_loss", "grad_norm"):
        assert run.series(metric).to_dict() == pytest.approx(column(log, metric), abs=1e-4)


@needs_fsdp2
def test_fsdp2(ranks):
    assert_is_as_the_trainer_logged(ranks.folder, "fsdp2")


@pytest.mark.skipif(find_spec("deepspeed") is None, reason="needs deepspeed, ninja and a C++ compiler")
def test_deepspeed(tmp_path):
    on_two_ranks(tmp_path, "huggingface_sharded", DS_ACCELERATOR="cpu")
    for name in ("zero1", "zero2", "zero3"):
        assert_is_as_the_trainer_logged(tmp_path, name)


def test_two_ranks_under_torchrun(ranks):
    (name,) = tw.runs(ranks.folder / "runs")["name"]
    run, log = ranks.run(name), json.loads((ranks.folder / "log.json").read_text())
    assert_slow_loader_is_named(run)
    assert run.series("loss").to_dict() == pytest.approx(column(log, "loss"), abs=1e-4)
    assert run.series("loss", rank=0)[1] != run.series("loss", rank=1)[1]
    assert run.series("eval_loss", rank=1).to_dict() == pytest.approx(column(log, "eval_loss"))


@pytest.mark.skipif(is_older("transformers", "4.47"), reason="it cannot average tokens across devices")
def test_ranks_with_unequal_tokens_have_their_own_losses(ranks):
    for kind in (
        "Trainer",
        "OwnLoss",
    ):  # an untrained model guesses among 16 tokens, however many it is asked
        losses = tw.load(kind, dir=ranks.folder / "uneven").history("loss")
        assert list(losses.groupby("rank")["loss"].first()) == pytest.approx([math.log(16)] * 2, rel=0.03)
