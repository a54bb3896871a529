"""A large log is followed a part at a time, with the result that one reading gives."""

import json
import os

import pandas as pd
import pytest
from tensorboard.compat.proto.event_pb2 import Event

import torsh_widget as tw
from torsh_widget.run.run import Run
from torsh_widget.run.state import RunState
from torsh_widget.sources.files import columnar, console, events, json_readers
from torsh_widget.sources.files.follower import LogFollower
from torsh_widget.sources.files.log import Log
from torsh_widget.sources.files.tail import Tail
from torsh_widget.sources.sink import Sink

from .test_events import START, scalar, write
from .test_following import append

# The job is restarted, and its validation loss first comes late.
ROWS = [
    {"step": step, "loss": place + 0.5} | ({"val_loss": 0.25} if place > 250 and step % 20 == 0 else {})
    for place, step in enumerate([*range(200), *range(150, 300)])
]


def as_console(path):
    lines = (" ".join(f"{name} {value}" for name, value in row.items()) for row in ROWS)
    path.write_text("".join(f"{line}\n" for line in lines))


def as_events(path):
    for name, first, rows in ("a", 0, ROWS[:200]), ("b", 200, ROWS[200:]):
        written = (scalar(row["step"], row["loss"], at=at) for at, row in enumerate(rows, first))
        write(path / f"events.out.tfevents.{name}", *written)


WRITERS = {
    "csv": lambda path: pd.DataFrame(ROWS).to_csv(path, index=False),
    "parquet": lambda path: pd.DataFrame(ROWS).to_parquet(path),
    "json lines": lambda path: path.write_text("".join(json.dumps(row) + "\n" for row in ROWS)),
    "trainer state": lambda path: path.write_text(
        json.dumps({"global_step": 299, "max_steps": 299, "log_history": ROWS}, indent=1)
    ),
    "console": as_console,
    "events": as_events,
}


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    chunks = Tail.chunks
    monkeypatch.setattr(Tail, "chunks", lambda tail, size=None: chunks(tail, 400))
    monkeypatch.setattr(events, "_EVENTS_A_GROUP", 40)
    monkeypatch.setattr(json_readers, "_RECORDS_A_GROUP", 40)
    monkeypatch.setattr(columnar, "_rows_a_group", lambda columns: 40)


class Hurried:
    """Follows a log that has long been still, and is told to stop whenever it asks."""

    def __init__(self, path):
        for file in [path, *path.glob("*")]:
            os.utime(file, (1, 1))
        self.sink = Sink("log")
        self.run = Run(RunState(self.sink), None)
        self.follower = LogFollower(self.sink, lambda: Log(path))

    def look(self):
        self.follower.follow(lambda: True)
        return self.sink.report.loading

    def catch_up(self):
        shares = []
        while (share := self.look()) is not None:
            assert self.run.status != "finished"
            assert not self.sink.liveness().has_ended
            shares.append(share)
            assert len(shares) < 1000
        return shares

    def has_all_of(self, path):
        return self.run.history(superseded=True).equals(tw.load(path).history(superseded=True))


@pytest.mark.parametrize("kind", WRITERS)
def test_each_call_goes_on_where_the_last_one_stopped(kind, tmp_path):
    WRITERS[kind](path := tmp_path / "log")
    hurried = Hurried(path)
    shares = hurried.catch_up()
    assert len(shares) > 5
    assert shares == sorted(shares)
    assert 0 < shares[0] < 0.2
    assert 0.8 < shares[-1] < 1
    assert hurried.run.status == "finished"
    assert hurried.has_all_of(path)
    assert hurried.look() is None


@pytest.mark.parametrize(
    ("start", "filler"), [("step,loss\n0,2\n", "# a comment\n"), ("step 0 loss 2\n", "compiling\n")]
)
def test_a_stretch_with_no_rows_is_read_in_parts_too(start, filler, save):
    assert len(Hurried(save(start + filler * 500)).catch_up()) > 5


def test_console_output_pauses_within_a_batch_of_lines(save, monkeypatch):
    monkeypatch.setattr(console, "_LINES_A_PAUSE", 5)
    hurried = Hurried(path := save("".join(f"step {step} loss 2\n" for step in range(10, 30))))
    assert hurried.catch_up() == [0.25, 0.5, 0.75]
    assert hurried.has_all_of(path)


def test_events_that_are_no_scalars_are_read_in_parts_too(tmp_path):
    texts = [Event(wall_time=START, file_version="x" * 100)] * 50
    assert len(Hurried(write(tmp_path / "log", scalar(0, 2), *texts)).catch_up()) > 5


def table(steps):
    return "".join(f"{step},{step + 0.5}\n" for step in steps)


@pytest.mark.parametrize("change", ["grown", "rewritten", "of another format"])
def test_a_log_that_changes_between_calls_is_read_as_it_ends_up(change, save):
    hurried = Hurried(path := save("step,loss\n" + table(range(300))))
    assert hurried.look()
    if change == "grown":
        append(path, table(range(300, 400)))
    elif change == "rewritten":
        save("step,train_loss\n" + table(range(5, 200)))
    else:
        WRITERS["json lines"](path)
    hurried.catch_up()
    assert hurried.run.status == "running"
    assert hurried.has_all_of(path)


def test_a_log_that_grows_before_every_call_is_caught_up_with(save):
    hurried = Hurried(path := save("step,loss\n" + table(range(300))))
    for step in range(300, 320):
        append(path, table([step]))
        share = hurried.look()
    assert share is None
    assert hurried.has_all_of(path)


def test_a_fault_beyond_the_first_part_is_raised_as_one_within_it_is(save):
    hurried = Hurried(save("step,loss\n" + table(range(300)) + '300,"1,234"\n'))
    assert hurried.look()
    with pytest.raises(tw.FormatError, match="line 302"):
        hurried.catch_up()


def test_a_log_that_is_deleted_is_no_longer_loading(save):
    hurried = Hurried(path := save("step,loss\n" + table(range(300))))
    assert hurried.look()
    path.unlink()
    assert hurried.look() is None


def test_a_log_that_is_dropped_is_no_longer_loading(save):
    hurried = Hurried(save("step,loss\n" + table(range(300))))
    assert hurried.look()
    hurried.follower.drop()
    assert hurried.sink.report.loading is None
