"""What is particular to Lightning. `lightning_cases.py` and `lightning_ranks.py` do the training."""

import pytest

import torsh_widget as tw

from ..versions import needs_cpu_scaler
from .adapters import SAMPLES_A_STEP, STEPS
from .launching import Launch, beside, needs_fsdp2, progress_of
from .slow_rank import assert_sharded_fit_is_right, assert_slow_loader_is_named

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600), beside("lightning")]


@pytest.fixture
def jobs(scenarios_of):
    return scenarios_of("lightning")


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    launch = Launch(tmp_path_factory.mktemp("ranks"), "lightning_ranks")
    assert launch.code == 0, launch.output
    return launch


def test_each_rank_logs_samples_from_its_module_but_not_in_the_sanity_check(ranks):
    run = ranks.run("spawned")
    assert run.media("sample").values.tolist() == [[1, 0, "0"], [1, 1, "1"]]
    assert run.series("done").to_dict() == {1: 2}
    assert "recorded nothing" not in ranks.output


def test_logged_values_equal_the_loggers(jobs):
    logged, run = jobs.result("talkative"), jobs.run("talkative")
    validation = [f"val_loss_epoch/dataloader_idx_{index}" for index in range(2)]
    for name in ["train/mae_step", "train/mae_epoch", "late", "summary", *validation]:
        assert run.series(name).to_dict() == dict(logged[name]), name
    assert "private" not in run.metrics
    assert not [name for name in run.metrics if name.startswith("val_loss_step")]


def test_a_value_is_not_repeated_at_steps_that_did_not_log_it(jobs):
    assert list(jobs.run("talkative").series("rare").index) == [1, 5, 9]


def test_a_logged_loss_replaces_the_returned_one_and_validation_stays_out_of_it(jobs):
    run = jobs.run("talkative")
    assert run.series("loss")[0] == 2 * jobs.run("plain").series("loss")[0]
    assert run.series("loss")[1] == 2 * run.series("rare")[1]
    assert run.series("val_loss").to_dict() == dict.fromkeys(range(1, STEPS, 2), -1)


def test_a_count_of_samples_that_the_loader_rules_out_is_absent(jobs):
    run = jobs.run("sequence_first")
    assert len(run.series("loss"))
    assert "samples" not in run.metrics


def test_a_logged_step_is_the_step(jobs):
    logged, run = jobs.result("own_steps"), jobs.run("own_steps")
    for name in ("error", "val_loss"):
        assert run.series(name).to_dict() == dict(logged[name])
    steps = [8 * (step + 1) for step in range(STEPS)]
    for name in ("loss", "samples", "forward_time_ms"):
        assert list(run.series(name).index) == steps
    assert "step" not in run.metrics
    assert progress_of(run).steps_done == progress_of(run).total_steps


def test_testing_and_fitting_on_hide_no_training(jobs):
    jobs.result("tested_afterwards")
    assert list(jobs.run("tested_afterwards").series("loss").index) == list(range(STEPS + 4))


def test_two_optimizers_make_one_step_also_after_a_resume(jobs):
    logged, run = dict(jobs.result("two_optimizers")), jobs.run("two_optimizers")
    assert run.series("g_loss", steps=(4, None)).to_dict() == logged
    table = run.history(["d_loss", "learning_rate", "learning_rate_1", "optimizer_time_ms"]).dropna()
    assert list(table["step"]) == list(range(10))
    assert (set(table["learning_rate"]), set(table["learning_rate_1"])) == ({0.01}, {0.02})
    assert progress_of(run).total_steps == 10


@pytest.mark.parametrize("name", ["accumulated_by_hand", "no_length", "older_name", "pickled_trainer"])
def test_the_same_training_gives_the_same_run(jobs, name):
    jobs.result(name)
    metrics = ["loss", "samples", "epoch", "learning_rate"]
    table, plain = (jobs.run(run).history(metrics).drop(columns="timestamp") for run in (name, "plain"))
    assert table.to_numpy() == pytest.approx(plain.to_numpy(), rel=1e-5)
    assert progress_of(jobs.run(name)).total_steps == STEPS


@pytest.mark.parametrize(
    ("name", "batches_by_step", "total"),
    [
        ("uneven_accumulation", [3, 1] * 3, 6),
        ("scheduled_accumulation", [4] + [1] * 8, 9),
        ("closure_called_again", [1] * STEPS, STEPS),
        pytest.param("skipped_by_the_scaler", [1] * STEPS, STEPS, marks=needs_cpu_scaler),
        ("no_optimizer", [1] * STEPS, STEPS),
        ("max_steps", [1] * 6, 6),
        ("stopped_early", [1] * 8, STEPS),
    ],
)
def test_steps_samples_and_totals(jobs, name, batches_by_step, total):
    assert jobs.result(name) is not False
    run = jobs.run(name)
    table = run.history(["loss", "samples"])
    assert list(table.dropna()["step"]) == list(range(len(batches_by_step)))
    assert list(table["samples"] / SAMPLES_A_STEP) == batches_by_step
    assert (run.status, progress_of(run).total_steps) == ("finished", total)


def test_a_resume_within_an_epoch_takes_the_steps_that_lightning_does(jobs):
    steps, run = jobs.result("resumed_in_an_epoch"), jobs.run("resumed_in_an_epoch")
    assert list(run.series("loss").index) == list(range(steps))
    assert progress_of(run).total_steps == steps


def test_fitting_further_continues_an_unnamed_run_and_leaves_the_trainer_as_it_was(jobs):
    assert jobs.result("fitted_further") == []
    folder = jobs.folder / "fitted_further"
    (name,) = tw.runs(folder)["name"]
    assert tw.load(name, dir=folder).series("loss").equals(jobs.run("plain").series("loss"))


def test_the_callback_keeps_nothing_of_the_model(jobs):
    assert jobs.result("released") == [True, True]


def test_validation_is_in_no_steps_time(jobs):
    jobs.result("slow_validation")
    table = jobs.run("slow_validation").history("batch_time_ms")
    between = (table["timestamp"][2] - table["timestamp"][1]).total_seconds() * 1000
    assert between - table["batch_time_ms"][2] > 0.9 * 300


def test_a_loader_that_is_no_dataloader_is_timed(jobs):
    jobs.result("own_loader")
    assert jobs.run("own_loader").series("data_time_ms")[1] >= 100


@pytest.mark.parametrize(
    ("name", "error"),
    [("failed_sanity_check", "ZeroDivisionError"), ("preempted", "SIGTERM"), ("forked_crash", "a bad batch")],
)
def test_other_ways_to_fail(jobs, name, error):
    jobs.result(name)
    assert jobs.run(name).status == "failed"
    assert error in jobs.run(name).error


def test_a_slow_loader_is_named_in_a_notebook(jobs):
    assert jobs.result("forked") == len(jobs.run("forked").history("loss"))
    assert_slow_loader_is_named(jobs.run("forked"))


def test_a_slow_loader_is_named_in_a_launched_job(ranks):
    assert_slow_loader_is_named(ranks.run("launched"))
    assert "torsh_widget:" not in ranks.output


@pytest.mark.parametrize("name", ["fsdp1", pytest.param("fsdp2", marks=needs_fsdp2)])
def test_a_sharded_fit_has_the_same_losses_and_no_false_alarm(ranks, name):
    assert_sharded_fit_is_right(run := ranks.run(name))
    assert list(run.series("loss")) == pytest.approx(list(ranks.run("launched").series("loss")), rel=1e-3)


def test_spawned_ranks_publish_their_own_values(ranks):
    run = ranks.run("spawned")
    assert (run.status, run.config["from"]) == ("finished", "the parent")
    assert list(run.history().groupby("rank")["val_loss"].count()) == [1, 1]
    assert run.series("loss", rank=0)[0] != run.series("loss", rank=1)[0]
