import math
from dataclasses import replace

import pytest

import torsh_widget as tw

from ..test_records import records_of
from .reading import stored


def test_training_metrics_get_a_global_step(pub):
    records = records_of(tw.TrainingMetrics)
    for record in records:
        pub.publish(record)
    pub.close()
    table = tw.load("job").history()
    assert table["step"].tolist() == list(range(len(records)))
    for field in vars(records[0]).keys() - {"batch", "timestamp_ms"}:
        expected = [getattr(record, field) for record in records]
        assert table[field].tolist() == pytest.approx(expected, rel=0, abs=0, nan_ok=True), field
    assert table["timestamp"][1].timestamp() == pytest.approx(records[1].timestamp_ms / 1000, abs=1e-3)


def test_batches_counted_from_one_leave_no_gaps(pub):
    for epoch, batch in [(1, 1), (1, 2), (2, 1), (2, 2)]:
        pub.publish(tw.NodeMetricsUpdate("node", 0, 1, 0.5, 0.1, epoch, batch))
    pub.close()
    assert stored("epoch") == {1: 1, 2: 1, 3: 2, 4: 2}


def test_node_updates_go_to_the_rank_that_they_name(pub):
    records = records_of(tw.NodeMetricsUpdate)
    for record in records:
        pub.publish(record)
    pub.close()
    for rank in (0, 1):
        expected = dict(enumerate(record.training_loss for record in records if record.rank == rank))
        assert stored("loss", rank=rank) == pytest.approx(expected, rel=0, abs=0, nan_ok=True)
    assert list(tw.load("job").progress.node_statistics) == ["node-0", "node-1"]


def test_progress_is_given_back_and_draws_the_loss(pub):
    records = records_of(tw.DistributedTrainingProgress)
    for record in records:
        pub.publish(record)
    pub.close()
    assert tw.load("job").progress == records[-1]
    assert (stored("loss"), stored("validation_loss")) == ({0: 2.3, 1: 0.75}, {1: 0.81})


def test_progress_leaves_a_logged_loss_alone(pub):
    for record in records_of(tw.DistributedTrainingProgress):
        pub.log(loss=5.0)
        pub.publish(record)
    pub.close()
    assert (stored("loss"), stored("validation_loss")) == ({0: 5.0, 1: 5.0}, {1: 0.81})


def test_stats_are_given_back(pub):
    records = records_of(tw.DistributedStats)
    for record in records * 2:
        pub.publish(record)
    pub.close()
    assert tw.load("job").stats == records[-1]


@pytest.mark.parametrize(
    "lists",
    [[[1.0, math.nan], [1.0, math.nan, 3.0, 4.0]], [[1.0], [math.nan, 3.0], [4.0]]],
    ids=["growing", "fresh"],
)
def test_each_entry_of_stats_is_one_step(pub, lists):
    for values in lists:
        pub.publish(tw.DistributedStats(computation_time_ms=values))
    pub.close()
    assert stored("computation_time_ms") == pytest.approx({0: 1, 1: math.nan, 2: 3, 3: 4}, nan_ok=True)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"loss": 1.0}, "not one of the four records"),
        (replace(records_of(tw.TrainingMetrics)[0], loss="high"), "high"),
        (replace(records_of(tw.TrainingMetrics)[0], batch=-1), "does not fit"),
        (replace(records_of(tw.NodeMetricsUpdate)[0], rank=-1), "out of range"),
    ],
)
def test_a_bad_record_warns_and_the_job_goes_on(pub, bad, cause):
    with pytest.warns(tw.TorshWidgetWarning, match=cause):
        pub.publish(bad)
    pub.log(loss=1.0)
    pub.close()
    assert stored("loss") == {0: 1.0}
