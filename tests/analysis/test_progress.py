import math
import time
from datetime import datetime, timezone

import numpy as np
import pytest

import torsh_widget as tw
from torsh_widget.metric_names import THROUGHPUT

from ..streams import EPOCH, Script


def timed(script, steps, seconds_a_step, began=0.0, **columns):
    times = began + seconds_a_step * np.arange(1, len(steps) + 1)
    return script.rows(steps, times, measured=True, batch_time_ms=seconds_a_step * 1000, **columns)


def load(runs_dir, *scripts):
    for script in scripts:
        script.write(runs_dir / "job")
    return tw.load("job")


def assert_seconds_left(run, seconds):
    before, eta, after = time.time(), run.progress.estimated_completion, time.time()
    assert before - 0.01 <= eta.timestamp() - seconds <= after + 0.01


def test_the_eta_is_the_steps_left_at_the_recent_pace(runs_dir):
    warmed_up = timed(timed(Script(total_steps=1000), range(10), 30.0), range(10, 400), 2.0, began=300)
    assert_seconds_left(load(runs_dir, warmed_up), 600 * 2.0)


def test_after_a_resume_only_the_new_attempt_sets_the_eta(runs_dir):
    crashed = timed(Script(total_steps=1000), range(600), 9.0).goodbye("Oops")
    resumed = timed(Script(attempt=1, total_steps=1000), range(500, 505), 0.5, began=86_400)
    assert_seconds_left(load(runs_dir, crashed, resumed), 495 * 0.5)


def test_there_is_no_eta_without_a_total_a_step_or_a_future(runs_dir):
    endless = timed(Script(), range(9), 1.0)
    ended = timed(Script(total_steps=99), range(9), 1.0).goodbye()
    overrun = timed(Script(total_steps=5), range(9), 1.0)
    for script in (endless, ended, overrun, Script(total_steps=99)):
        assert load(runs_dir, script).progress.estimated_completion is None
    assert load(runs_dir, overrun, Script(attempt=1, total_steps=99)).progress.estimated_completion is None


@pytest.mark.parametrize(("steps", "done"), [(range(5), 5), (range(1, 6), 5), (range(1, 11), 10)])
def test_steps_may_count_from_zero_or_one(runs_dir, steps, done):
    load(runs_dir, timed(Script(total_steps=10), steps, 1.0))
    assert tw.runs().steps[0] == done


@pytest.mark.parametrize(("rated", "rate"), [([0], None), (range(30), None), (range(0, 100, 50), 8)])
def test_a_rate_that_steps_no_longer_have_is_not_shown(runs_dir, rated, rate):
    script = timed(Script(), [step for step in range(100) if step not in rated], 1.0)
    run = load(runs_dir, timed(script, rated, 1.0, **{THROUGHPUT: 8}))
    assert run._state.progress().figures.samples_per_second == rate


def test_superseded_samples_are_not_counted_twice(runs_dir):
    first = timed(Script(), range(100), 1.0, samples=8).goodbye("Oops")
    second = timed(Script(attempt=1, started=EPOCH + 500), range(60, 80), 1.0, samples=4)
    progress = load(runs_dir, first, second).progress
    assert progress.samples_processed == 60 * 8 + 20 * 4
    assert progress.start_time == datetime.fromtimestamp(EPOCH + 500, timezone.utc)


def test_stats_are_means_over_ranks_and_balance_uses_own_time(runs_dir):
    scripts = [
        timed(Script(rank, 2), range(3), 0.1, communication_time_ms=wait, computation_time_ms=100 - wait)
        .rows([2], gradient_norm_before=rank + 1, gradient_norm_after=1.25)
        .pulse(system={"memory_mb": 100.0 + rank})
        for rank, wait in enumerate([60, 20])
    ]
    assert load(runs_dir, *scripts).stats == tw.DistributedStats(
        communication_time_ms=[40] * 3,
        computation_time_ms=[60] * 3,
        gradient_norms_before=[1.5],
        gradient_norms_after=[1.25],
        memory_usage_mb=[100, 101],
        load_balance_efficiency=[0.75] * 3,
    )


def test_what_was_not_measured_is_not_invented(runs_dir):
    run = load(runs_dir, *(timed(Script(rank, 2), range(3), 0.1) for rank in range(2)))
    assert run.stats == tw.DistributedStats()
    assert math.isnan(run.progress.training_loss)
    assert run.progress.validation_loss is None
    assert math.isnan(run.progress.node_statistics["node1"].processing_rate)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf, 1e308, -1.0, 0.0])
def test_absurd_values_break_no_figure(runs_dir, value):
    metrics = [
        "loss",
        "epoch",
        "samples",
        "batch_time_ms",
        "throughput_samples_per_sec",
        "communication_time_ms",
    ]
    columns = dict.fromkeys(metrics, value)
    run = load(runs_dir, *(Script(rank, 3, total_steps=9).rows(range(4), **columns) for rank in range(3)))
    for record in (run.progress, run.stats):
        assert type(record).from_json(record.to_json()).to_json() == record.to_json()
    np.testing.assert_equal(run.progress.training_loss, value)


def test_a_published_record_stands_until_a_later_step():
    record = tw.DistributedTrainingProgress(
        2, 5, 0.5, None, 640, datetime.fromtimestamp(EPOCH, timezone.utc), None, [], {}
    )
    with tw.Publisher("job") as pub:
        pub.publish(record)
        pub.flush()
        assert tw.load("job").progress == record
        pub.log(loss=0.25, step=50)
    later = tw.load("job").progress
    assert (later.training_loss, later.samples_processed, later.total_epochs) == (0.25, 640, 5)


def test_a_real_loop_fills_the_progress_record():
    began = datetime.now(timezone.utc)
    with tw.Publisher("job", node_id="me", total_epochs=4) as pub, tw.attach("job") as run:
        for epoch in range(2):
            for _ in pub.batches([np.zeros((8, 2))] * 5):
                pub.log({"train/loss": 2.0 - epoch})
            pub.log(eval_loss=3.0 - epoch)
        pub.flush()
        run.wait(0)
        now = run.progress
        assert (now.epoch, now.total_epochs, now.training_loss, now.validation_loss) == (1, 4, 1.0, 2.0)
        assert (now.samples_processed, now.active_nodes) == (80, ["me"])
        assert began <= now.start_time < now.estimated_completion
        me = now.node_statistics["me"]
        assert (me.samples_processed, me.current_loss) == (80, 1.0)
        assert me.processing_rate > 0
        assert me.memory_usage > 2**20
        pub.close()
        assert run.wait(60)
        assert (run.progress.active_nodes, run.progress.estimated_completion) == ([], None)
