import json
import math
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies as st

import torsh_widget as tw

FILES = {
    tw.TrainingMetrics: "training_metrics",
    tw.NodeMetricsUpdate: "node_metrics_update",
    tw.DistributedTrainingProgress: "distributed_training_progress",
    tw.DistributedStats: "distributed_stats",
}
every_record = pytest.mark.parametrize("kind", FILES)


def lines_of(kind):
    return (Path(__file__).parent / "rust_records" / f"{FILES[kind]}.jsonl").read_text().splitlines()


def records_of(kind):
    return [kind.from_json(line) for line in lines_of(kind)]


def edited(kind, **changes):
    return json.dumps(json.loads(lines_of(kind)[-1]) | changes)


@every_record
def test_rusts_lines_are_written_back_byte_for_byte(kind):
    assert [record.to_json() for record in records_of(kind)] == lines_of(kind)


@every_record
def test_spelling_and_unknown_fields_change_nothing(kind):
    line = lines_of(kind)[-1]
    pretty = json.dumps(json.loads(line), indent=2, sort_keys=True).replace("\n", "\r\n")
    for text in (
        pretty,
        "\ufeff" + line,
        line.encode("utf-8-sig"),
        line.encode("utf-16"),
        edited(kind, new=[1]),
    ):
        assert kind.from_json(text) == kind.from_json(line)


def test_null_is_nan_where_a_float_is_required_and_none_where_it_is_optional():
    kind = tw.DistributedTrainingProgress
    record = kind.from_json(edited(kind, training_loss=None, validation_loss=None))
    assert math.isnan(record.training_loss)
    assert record.validation_loss is None


def test_what_is_written_is_what_rust_accepts():
    record = tw.TrainingMetrics(np.int64(1), 2, math.inf, np.float32(0.5), 1e39, 640, 50.0, 0, 2**64 - 1)
    assert record.to_json() == (
        '{"epoch":1,"batch":2,"loss":null,"learning_rate":0.5,"gradient_norm":null,'
        '"throughput_samples_per_sec":640.0,"batch_time_ms":50,"batch_memory_mb":0,'
        '"timestamp_ms":18446744073709551615}'
    )


def test_times_are_aware_and_keep_their_instant():
    record = records_of(tw.DistributedTrainingProgress)[0]
    assert record.start_time == datetime(2026, 9, 21, 14, 13, 20, 123456, timezone.utc)
    moved = replace(record, start_time=datetime(1970, 1, 1, 2, 0, 1, 5, timezone(timedelta(hours=2))))
    assert json.loads(moved.to_json())["start_time"] == {"secs_since_epoch": 1, "nanos_since_epoch": 5000}


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("epoch", -1),
        ("epoch", 2**32),
        ("epoch", 1.5),
        ("epoch", True),
        ("epoch", None),
        ("training_loss", "0.5"),
        ("start_time", datetime(2026, 1, 1)),
        ("start_time", {"secs_since_epoch": 1}),
        ("active_nodes", "node-0"),
        ("active_nodes", [1]),
        ("node_statistics", {"node-0": {}}),
    ],
)
def test_a_bad_field_is_named_in_both_directions(field, value):
    kind = tw.DistributedTrainingProgress
    with pytest.raises(tw.FormatError, match=field):
        replace(records_of(kind)[-1], **{field: value}).to_json()
    with pytest.raises(tw.FormatError, match=field):
        kind.from_json(edited(kind, **{field: str(value) if isinstance(value, datetime) else value}))


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "not valid JSON"), (b"\xff", "not valid JSON"), ("[1]", "JSON object"), ("{}", "no field 'epoch'")],
)
def test_what_is_not_a_record_says_why(text, cause):
    with pytest.raises(tw.FormatError, match=cause):
        tw.TrainingMetrics.from_json(text)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False)))
def test_floats_survive_exactly(values):
    record = tw.DistributedStats(gradient_norms_before=values)
    assert tw.DistributedStats.from_json(record.to_json()) == record
