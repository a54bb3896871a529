"""Ray Train on PyTorch, with two ranks and a restart. Its one fit shares the conformance test's cluster."""

import pytest

import torsh_widget as tw
from torsh_widget import metric_names as names

from .adapters import STEPS
from .launching import beside, progress_of
from .scenarios import KEY

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600), beside("ray")]


@pytest.fixture(scope="module")
def jobs(scenarios_of):
    return scenarios_of("ray")


@pytest.fixture
def run(jobs):
    jobs.result("pytorch")
    return jobs.run("pytorch")


def test_the_driver_sees_both_ranks_though_they_write_elsewhere(jobs, run):
    assert jobs.result("pytorch")["live"] == {"0": 48, "1": 48}
    assert tw.load("pytorch", dir=jobs.folder / "elsewhere").status == run.status == "finished"


@pytest.mark.parametrize("rank", [0, 1])
def test_steps_and_losses_are_the_loops_own_across_accumulation_and_a_restart(jobs, run, rank):
    lines = map(str.split, (jobs.folder / f"losses{rank}").read_text().splitlines())
    assert run.series("loss", rank=rank).to_dict() == {int(step): float(loss) for step, loss in lines}
    table = run.history("loss", ranks=[rank], superseded=True)
    assert list(table[table["superseded"]]["step"]) == [16, 17, 18]
    assert list(run.series("val_loss", rank=rank).index) == [15, 31, 47]
    assert run.series("rank_seen", rank=rank).to_dict() == dict.fromkeys([15, 31, 47], rank)
    samples = run.media("sample").query(f"rank == {rank}")
    assert samples[["step", "value"]].values.tolist() == [[15, "0"], [31, "1"], [47, "2"]]


def test_one_line_fills_the_widget(run):
    table, now = run.history(ranks=[1]), progress_of(run)
    assert (now.steps_done, now.total_steps, now.total_epochs) == (48, 48, 3)
    assert list(table["epoch"]) == [step // 16 for step in range(48)]
    assert (set(table["samples"]), set(table["learning_rate"])) == ({8}, {0.05})
    measured = [names.THROUGHPUT, *map(names.phase_metric, names.STANDARD_PHASES)]
    assert (table[measured] > 0).all(axis=None)


def test_the_eta_after_a_restart_is_the_steps_left_at_the_new_pace(jobs, run):
    ((done, total, seconds_left),) = jobs.result("pytorch")["midway"]
    times = run.history(names.STEP_TIME, ranks=[0], steps=(16, done - 1))["timestamp"]
    pace = (times.iloc[-1] - times.iloc[0]).total_seconds() / (len(times) - 1)
    assert (total, seconds_left) == (48, pytest.approx((48 - done) * pace, rel=0.5))


def test_the_command_is_the_drivers(run):
    assert ("scenarios" in run.info["command"], run.info["launcher"], run.tags) == (True, "Ray", ["on ray"])


def test_the_slow_loader_is_named(run):
    assert [(list(f.ranks), f.phase) for f in run.findings if f.kind == "straggler"] == [([1], "data")]


def test_rays_results_and_checkpoints_are_unchanged(jobs):
    result = jobs.result("pytorch")
    assert (list(result["metrics"]), result["files"]) == (["val_loss"], ["state"])


def test_secrets_reach_neither_the_run_nor_rays_files(jobs, run):
    assert (run.config["lr"], run.config["max_tokens"], "hub_token" in run.config) == (0.05, 7, False)
    assert KEY not in jobs.result("pytorch")["repr"] + jobs.output
    assert jobs.result("leaks")["files"] > 0
    assert jobs.result("leaks")["leaks"] == []


def test_the_attempt_that_failed_has_the_error_of_the_rank_that_caused_it(run):
    assert list(run.attempts["status"]) == ["failed", "finished"]
    assert run.attempts["error"][0] == "ValueError: a bad batch"


def test_media_are_recorded_and_do_not_break_the_report_of_a_checkpoint(jobs):
    assert jobs.run("resumed").status == "finished"
    assert set(jobs.run("resumed").media("sample")["step"]) == set(range(STEPS))
