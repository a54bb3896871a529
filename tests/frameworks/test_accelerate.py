"""Accelerate, through `watch` and as a tracker. `accelerate_jobs.py` does the training."""

import pytest

from .launching import beside, progress_of
from .slow_rank import STEPS, assert_slow_loader_is_named

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600), beside("accelerate")]


@pytest.fixture(scope="module")
def jobs(scenarios_of):
    return scenarios_of("accelerate")


def test_watch_needs_no_tracker_to_count_optimizer_steps_of_prepared_objects(jobs):
    jobs.result("watched")
    run = jobs.run("watched")
    assert list(run.series("loss")) == pytest.approx(list(jobs.result("bare")["losses"].values())[:8])
    assert run.series("samples").to_dict() == dict.fromkeys(range(8), 8)
    assert (list(run.series("epoch")), progress_of(run).total_steps) == ([0] * 4 + [1] * 4, 8)


def test_the_tracker_records_values_and_settings_and_can_be_used_again(jobs):
    result, run = jobs.result("tracked", warns=True), jobs.run("tracked")
    (warning,) = jobs.warnings("tracked")  # the second use trains from the start, under the same name
    assert "replaces its steps from the start" in warning
    assert run.series("train_loss").to_dict() == dict(enumerate(result, 1))
    assert (run.status, progress_of(run).fraction, set(run.series("samples"))) == ("finished", 1, {8})
    assert run.config == {"max_tokens": 7, "pad_token_id": 0, "attempt": 1}


@pytest.mark.parametrize("name", ["watched_ranks", "tracked_and_watched"])
def test_a_slow_loader_is_named_under_notebook_launcher(jobs, name):
    jobs.result(name)
    assert_slow_loader_is_named(jobs.run(name))
    assert list(jobs.run(name).series("loss").index) == list(range(STEPS))


def test_the_tracker_alone_has_the_main_process_and_raises_no_alarm(jobs):
    jobs.result("tracked_ranks")
    run = jobs.run("tracked_ranks")
    assert (run.status, list(run.history()["rank"]), run.findings) == ("finished", [0, 0], [])


def test_a_crash_under_notebook_launcher_fails_the_run(jobs):
    jobs.result("tracked_crash")
    assert jobs.run("tracked_crash").status == "failed"
