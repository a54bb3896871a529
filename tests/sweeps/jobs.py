"""Small runs for the tests of sets."""

import itertools

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.summary.writer.record_writer import RecordWriter

import torsh_widget as tw
from torsh_widget.sources.folder.reader import FolderReader

_suffixes = itertools.count()


def train(name, losses=(3.0, 1.0, 2.0), first=0, **options):
    with tw.Publisher(name, **options) as pub:
        for step, loss in enumerate(losses, first):
            pub.log(loss=loss, step=step)


def write_events(folder, hparams=None, **curves):
    folder.mkdir(parents=True, exist_ok=True)
    summaries = [] if hparams is None else [(0, hparams_pb(hparams))]
    for tag, values in curves.items():
        summaries += [
            (step, Summary(value=[{"tag": tag, "simple_value": v}])) for step, v in enumerate(values)
        ]
    with (folder / f"events.out.tfevents.{next(_suffixes)}").open("wb") as file:
        for step, summary in summaries:
            event = Event(wall_time=1.7e9 + step, step=step, summary=summary)
            RecordWriter(file).write(event.SerializeToString())


def count_readings(monkeypatch):
    """A list that gets the name of each run whose journals are read from their start."""
    names, begin = [], FolderReader.begin

    def noting(reader):
        names.append(reader.sink.report.label)
        begin(reader)

    monkeypatch.setattr(FolderReader, "begin", noting)
    return names


def names(*targets, **options):
    return list(tw.compare(*targets, **options)["name"])
