"""Scripts that log elsewhere, resume, have a Publisher, start processes or end badly."""

import re
import sys

import pytest

import torsh_widget as tw
from torsh_widget.run.summary import summarise
from torsh_widget.run.sweep.row import row_of

from ..frameworks.launching import progress_of
from .launching import SCRIPTS, Job, values

pytestmark = pytest.mark.slow

CRASHES = {
    "crash_in_backward": "backward through the graph a second time",
    "crash_in_first_forward": "RuntimeError",
    "crash_before_training": "No data for SGD.",
    "crash_as_exit_code": "A bad setting.",
    "crash_as_raised_exit": "SystemExit: No disk.",
}


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return Job(tmp_path_factory.mktemp("with"), sys.executable, SCRIPTS / "habits.py")


@pytest.fixture(scope="module")
def without_us(tmp_path_factory):
    scenarios = "summary_writer", "sweep_in_wandb", *CRASHES
    return Job(
        tmp_path_factory.mktemp("without"), sys.executable, SCRIPTS / "habits.py", *scenarios, options=None
    )


def errors(job, scenario):
    return (job.folder / f"{scenario}.errors").read_text()


def test_a_summary_writers_values_keep_their_steps_and_move_none(job, without_us):
    facts = job.facts("summary_writer")
    assert facts == without_us.facts("summary_writer")
    with pytest.warns(tw.TorshWidgetWarning) as caught:
        run = job.run("summary_writer")
    told = " ".join(str(one.message) for one in caught)
    assert "'by_batch' in TensorBoard went back from 2 to 0" in told
    assert "'by_samples' has step 4 in TensorBoard at the optimizer's step 0" in told
    assert "To line them up" in told
    assert values(run, "loss") == values(run, "train/loss") == dict(enumerate(facts["loss"]))
    assert list(values(run, "batch_time_ms")) == list(range(6))
    assert values(run, "by_batch") == {step: step + 1 for step in range(6)}
    assert values(run, "by_samples") == {4 * count: count for count in range(1, 7)}
    assert values(run, "val/acc") == {0: 0.5, 1: 1.5}
    assert "do not line up with the run's loss" in errors(job, "summary_writer")
    assert list(run.media("note")["value"]) == ["First try."]
    assert (run.config["width"], run.summary["best"]) == (8, 1.5)


def test_the_summary_writer_still_gets_its_values(job):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    written = EventAccumulator(str(job.folder / "board")).Reload().Scalars("train/loss")
    assert [event.value for event in written] == pytest.approx(job.facts("summary_writer")["loss"])


def test_a_value_by_epoch_keeps_its_step_and_the_all_clear(job):
    run = job.run("learns_by_epoch")
    assert list(values(run, "val_loss")) == list(range(1, 9))
    summary = summarise(run._state)
    assert re.match(r"No sign of [^.]*overfitting", summary.all_clear.text)
    assert [one.text for one in summary.notices] == [
        "The steps of 'val_loss' count epochs. Plots and findings have each value at the training's step "
        "after which it was logged."
    ]
    assert summary.figures["val loss"] == "0.600"
    assert "Warning" not in errors(job, "learns_by_epoch")


def test_overfitting_by_epoch_is_told_at_its_epoch_and_its_real_step(job):
    run = job.run("overfits_by_epoch")
    (finding,) = [one for one in run.findings if one.kind in ("overfitting", "divergence", "not_learning")]
    assert (finding.kind, finding.first_step, finding.last_step) == ("overfitting", 79, 159)
    assert "best at epoch 4, step 79 (0.800)" in finding.message
    assert "keep the checkpoint of epoch 4," in finding.message
    assert row_of(run._state, "job", "job").best_step["val_loss"] == 79
    before = float(re.search(r"training loss fell from (\S+)", finding.message)[1])
    assert before == pytest.approx(values(run, "loss")[79], rel=0.1)


def test_each_trial_in_wandb_has_its_own_values_and_settings(job, without_us):
    facts = job.facts("sweep_in_wandb")
    assert facts == without_us.facts("sweep_in_wandb")
    for width, run, losses in zip((1, 2), job.runs("sweep_in_wandb"), facts["each"], strict=True):
        assert values(run, "loss") == dict(enumerate(losses))
        assert values(run, "wandb/loss") == {step: 2 * loss for step, loss in enumerate(losses)}
        assert values(run, "val_acc") == {1: 1, 3: 3}
        assert values(run, "baseline") == {0: width}
        assert values(run, "epoch") == {}
        assert (run.config["width"], run.summary["test_acc"]) == (width, width / 4)
    assert "left out of the summary" not in errors(job, "sweep_in_wandb")


def test_parsed_arguments_are_the_settings_less_their_secrets(job):
    assert dict(job.run("with_arguments").config) == {"rate": 0.5}


def test_the_compiler_leaves_the_taps_alone(job):
    losses = job.facts("logs_from_compiled_code")["loss"]
    assert values(job.run("logs_from_compiled_code"), "doubled") == {
        n: 2 * one for n, one in enumerate(losses)
    }
    assert not re.search(r"torsh_widget/(autorun|worker)/|failed", errors(job, "logs_from_compiled_code"))


def test_a_script_with_no_optimizer_is_followed_by_what_it_logs(job):
    assert values(job.run("no_optimizer"), "loss") == {10 * step: 1 / (step + 1) for step in range(5)}


def test_loader_workers_make_no_run(job):
    assert len(job.facts("loader_workers_that_train")["loss"]) == 2
    assert job.runs("loader_workers_that_train") == []


@pytest.mark.parametrize("scenario", ["own_publisher", "own_publisher_after_a_step", "own_stand_in"])
def test_a_script_with_its_own_publisher_is_not_doubled(job, scenario):
    run = job.run(scenario)
    assert run.name in ("mine", "my/own")
    assert values(run, "loss") == {step: step for step in range(4)}
    assert len(list((job.folder / scenario).iterdir())) == 1
    assert "has a Publisher of its own" in errors(job, scenario)


def test_nor_is_one_that_has_it_on_rank_0_alone(job):
    assert job.run("publisher_on_rank_0").name == "mine"


def test_the_ranks_of_each_job_meet_in_one_run(job):
    for folder, run in zip(("first", "second"), job.runs("two_jobs_of_two_processes"), strict=True):
        assert run.status == "finished"
        for rank in (0, 1):
            assert values(run, "loss", rank) == dict(enumerate(job.facts(f"{folder}/rank{rank}")["loss"]))


def test_spawned_ranks_meet_in_one_attempt_that_has_their_error(job):
    run = job.run("spawned")
    assert (run.status, run.error, len(run.attempts)) == ("failed", "ValueError: A bad shard.", 1)
    assert values(run, "loss", 1) == dict(enumerate(job.facts("spawn/rank1")["loss"]))
    assert run._state.liveness().world == 2
    assert progress_of(run).total_steps == 4


def test_a_job_that_is_killed_after_its_first_update_keeps_that_step(job):
    run = job.run("killed_after_one_update")
    assert (run.status, list(values(run, "loss"))) == ("lost", [0])
    assert progress_of(run).steps_done == 1


def test_steps_go_on_from_the_optimizers_own_count(job):
    losses = job.facts("resumes_with_adam")["loss"]
    assert values(job.run("resumes_with_adam"), "loss") == dict(enumerate(losses, 40))


def test_a_resume_at_an_unknown_step_is_told(job):
    with pytest.warns(tw.TorshWidgetWarning, match="so steps count from 0"):
        assert list(values(job.run("resumes_from_nobody_knows_where"), "loss")) == [0]


@pytest.mark.parametrize("scenario", CRASHES)
def test_a_crash_shows_as_a_crash_and_prints_no_frame_of_ours(job, without_us, scenario):
    run = job.run(scenario)
    assert run.status == "failed"
    assert CRASHES[scenario] in run.error

    def told(job):
        """PyTorch has one more frame of its own in a module that has hooks."""
        lines = errors(job, scenario).splitlines()
        return [line for line in lines if re.match(r"  File (?!.*modules.module\.py)|\w+Error", line)]

    assert told(job) == told(without_us)


def test_an_exit_that_the_script_caught_is_no_crash(job):
    assert job.run("exit_that_was_caught").status == "finished"
