import json
from pathlib import Path

import pytest

import torsh_widget as tw

from .reading import logged, values_in

RUST = Path(__file__).parent.parent / "rust_records"
RECORDS = [
    {"step": 10, "loss": 0.1 + 0.2, "grad": {"norm": float("nan")}, "note": "first", "val_loss": None},
    {"step": 20, "loss": 0.25},
    {"step": 20, "val_loss": 2},
]
VALUES = {"loss": {10: 0.1 + 0.2, 20: 0.25}, "grad/norm": {10: "nan"}, "val_loss": {20: 2}}
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
STATE = {"global_step": 20, "log_history": RECORDS, "max_steps": 20, "num_train_epochs": 3}
INDENTED = json.dumps(STATE, indent=2)

SAVED = {
    "lines": LINES,
    "lines in utf-16": LINES.replace("\n", "\r\n\r\n").encode("utf-16"),
    "lines under a comment": f"\ufeff# run 3\n{LINES}",
    "lines run together": LINES.replace("\n", ""),
    "an evaluation with no step": LINES.replace('"step": 20, "val', '"val'),
    "quoted numbers": LINES.replace("0.25", '"0.25"'),
    "list": json.dumps(RECORDS),
    "indented records": "\n".join(json.dumps(record, indent=1) for record in RECORDS),
    "trainer state": INDENTED,
    "trainer state on one line": json.dumps(STATE),
    "trainer state with cr": INDENTED.replace("\n", "\r"),
    "trainer state in a fence": f"```json\n{INDENTED}\n```\n",
}


@pytest.mark.parametrize("how", SAVED)
def test_json_as_people_save_it_gives_the_clean_values(save, how):
    assert values_in(save(SAVED[how])) == VALUES


def test_a_trainer_state_gives_its_plan_and_its_end(save):
    with tw.attach(save(INDENTED)) as run:
        assert run.wait(10)
        assert (run.config["max_steps"], run.progress.total_epochs) == (20, 3)


def test_a_keras_history(save):
    text = json.dumps({"loss": [2, 1], "val_loss": [3, 2.5]})
    assert values_in(save(text)) == {"loss": {0: 2, 1: 1}, "val_loss": {0: 3, 1: 2.5}}


def test_bad_lines_are_counted(save):
    message = r"1 line of malformed JSON \(line 4: 'Killed'\); 1 line left half-written at the end \(line 5"
    with pytest.warns(tw.TorshWidgetWarning, match=message):
        assert values_in(save(LINES + 'Killed\n{"step": 30, "loss": 0.')) == VALUES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (INDENTED[:70], r"line \d: the JSON is malformed or half-written"),
        (LINES + '{"a":' * 200 + "1" + "}" * 200 + "\n", "line 4: it is nested more than 100 deep"),
        ("[" * 100_000, "nested more than 100 deep"),
        ('{"name": "resnet"}', "no metrics"),
        ('{"loss": [1, 2], "val_loss": [1]}', "differ in length"),
    ],
    ids=["cut", "deep", "very deep", "text", "ragged"],
)
def test_what_cannot_be_read_is_refused_with_its_cause(save, text, message):
    with pytest.raises(tw.FormatError, match=f"log.out.*{message}"):
        tw.load(save(text))


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("training_metrics", tw.TrainingMetrics),
        ("node_metrics_update", tw.NodeMetricsUpdate),
        ("distributed_training_progress", tw.DistributedTrainingProgress),
        ("distributed_stats", tw.DistributedStats),
    ],
)
def test_a_file_of_rust_records_equals_publishing_them(name, kind):
    path = RUST / f"{name}.jsonl"
    with tw.Publisher("published") as pub:
        for line in path.read_text().splitlines():
            pub.publish(kind.from_json(line))
    published, read = tw.load("published"), tw.load(path)
    assert logged(read) == {metric: logged(published)[metric] for metric in read.metrics}
    assert set(published.metrics) - set(read.metrics) <= {"batch_time_ms"}
    assert read.stats.memory_usage_mb == published.stats.memory_usage_mb or name != "distributed_stats"
    assert read.progress.total_epochs == published.progress.total_epochs


def test_node_metrics(save):
    batch = json.loads((RUST / "training_metrics.jsonl").read_text().splitlines()[1]) | {"loss": None}
    node = {"node_id": "gpu-7", "rank": 1, "world_size": 2, "training_metrics": batch}
    run = tw.load(save(json.dumps(node | {"custom_metrics": {"accuracy": 0.5}}) + "\n"))
    assert (logged(run)["loss"], run.series("accuracy", rank=1).to_dict()) == ({1: "nan"}, {1: 0.5})
    assert list(run.progress.node_statistics) == ["gpu-7"]
