import sys

import numpy as np
import pytest
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorboard.util.tensor_util import make_tensor_proto

import torsh_widget as tw

from ..waiting import wait_until
from .reading import logged, values_in

START = 1_790_000_000


def scalar(step, value, tag="loss", at=None):
    return Event(
        wall_time=START + (step if at is None else at),
        step=step,
        summary={"value": [{"tag": tag, "simple_value": value}]},
    )


def tensor(step, value, tag, plugin):
    value = {
        "tag": tag,
        "tensor": make_tensor_proto(value),
        "metadata": {"plugin_data": {"plugin_name": plugin}},
    }
    return Event(wall_time=START + step, step=step, summary={"value": [value]})


def write(path, *events):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        for event in events:
            RecordWriter(file).write(event.SerializeToString())
    return path


def test_scalars_of_every_generation_and_nothing_else(tmp_path):
    path = write(
        tmp_path / "anything.bin",
        Event(wall_time=START, file_version="brain.Event:2"),
        scalar(1, 0.1),
        scalar(2, float("nan")),
        scalar(2, 7, "step"),
        tensor(1, np.float64(0.1), "accuracy", "scalars"),
        tensor(2, np.float32(0.5), "accuracy", ""),
        tensor(1, np.ones((3, 3)), "weights", "histograms"),
        tensor(1, "hello", "notes", "text"),
    )
    run = tw.load(path)
    loss = {1: float(np.float32(0.1)), 2: "nan"}
    assert logged(run) == {"loss": loss, "accuracy": {1: 0.1, 2: 0.5}, "step": {2: 7}}
    assert run.history()["timestamp"][0].timestamp() == START + 1


def test_a_folder_with_a_restart_and_a_validation_folder(tmp_path):
    for part, offset in (("train", 0), ("validation", 0.5)):
        first = [scalar(step, 9 + offset, "epoch_loss", step + offset) for step in range(4)]
        write(tmp_path / "fit" / part / "events.out.tfevents.1", *first)
        write(
            tmp_path / "fit" / part / "events.out.tfevents.2", scalar(1, 2 + offset, "epoch_loss", 9 + offset)
        )
    run = tw.load(tmp_path / "fit")
    assert logged(run) == {"train/epoch_loss": {0: 9, 1: 2}, "validation/epoch_loss": {0: 9.5, 1: 2.5}}
    assert (run.status, run.progress.training_loss, run.progress.validation_loss) == ("finished", 2, 2.5)


def test_files_written_side_by_side_are_no_restarts(tmp_path):
    for rank, lag in enumerate((0, 0.5)):
        events = [scalar(step, rank, at=step * (1 + lag) + lag) for step in range(9)]
        write(tmp_path / "fit" / f"events.out.tfevents.{rank}", *events)
    assert values_in(tmp_path / "fit") == {"loss": dict.fromkeys(range(9), 0.5)}


def test_damage_costs_only_its_records_and_is_counted(tmp_path):
    path = write(tmp_path / "events", *(scalar(step, 1) for step in range(1, 5)))
    data = bytearray(path.read_bytes())
    data[len(data) // 2 - 6] ^= 1
    path.write_bytes(data[:-3])
    with pytest.warns(tw.TorshWidgetWarning, match=r"wrong checksum in events \(record 2\).*half-written"):
        assert values_in(path) == {"loss": {1: 1, 3: 1}}


@pytest.mark.slow
def test_a_folder_is_followed_from_before_it_exists(tmp_path):
    with tw.attach(tmp_path / "fit") as run:
        assert run.status == "waiting"
        train = write(tmp_path / "fit/train/events.out.tfevents.1", scalar(0, 2))
        wait_until(lambda: run.metrics == ["loss"])
        write(train, scalar(1, 1))
        write(tmp_path / "fit/validation/events.out.tfevents.1", scalar(1, 3))
        wait_until(lambda: run.metrics == ["train/loss", "validation/loss"])
        assert logged(run) == {"train/loss": {0: 2, 1: 1}, "validation/loss": {1: 3}}


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "google_crc32c", None)
    with pytest.raises(tw.TorshWidgetError, match=r"pip install 'torsh-widget\[tensorboard\]'"):
        tw.load(write(tmp_path / "events", scalar(0, 1)))
