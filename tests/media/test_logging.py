"""The way from `log` to the file: nothing raises or waits, and what is lost is told."""

import errno
import shutil
import signal
import threading
from io import FileIO

import numpy as np
import pandas as pd
import PIL.Image
import pytest
from matplotlib.figure import Figure

import torsh_widget as tw
from torsh_widget.worker.media.text import TakenText
from torsh_widget.worker.sending import media_file, media_writer, sender
from torsh_widget.worker.values import media

from ..waiting import wait_until
from ..worker.conftest import execute, start  # noqa: F401
from .round_trip import loaded, logged, warnings_told

# ruff: noqa: F811


def texts(name="job"):
    run = loaded(name)
    return run.media("x")["value"].tolist() if run.media_names else []


@pytest.fixture
def gate(monkeypatch):
    """Text is not encoded until it is set."""
    gate, encode = threading.Event(), TakenText.encode
    monkeypatch.setattr(TakenText, "encode", lambda *arguments: gate.wait() and encode(*arguments))
    yield gate
    gate.set()


def test_a_warning_names_the_users_line_and_stays_in_the_run():
    with pytest.warns(tw.TorshWidgetWarning) as caught, tw.Publisher("job") as pub:
        pub.log(bad=tw.Image(None), odd=tw.Image(np.eye(8) * -9), x=[tw.Text("a"), "b"], loss=0.5)
    assert len(caught) == 3
    assert {(one.filename, one.lineno) for one in caught} == {(__file__, caught[0].lineno)}
    assert texts() == ["a"]
    with pytest.warns(tw.TorshWidgetWarning, match="(?s)'x'.*'bad'.*'odd'"):
        tw.load("job")


@pytest.mark.parametrize(
    ("value", "wrapper"),
    [
        ("a", "tw.Text"),
        (PIL.Image.new("L", (2, 2)), "tw.Image"),
        (Figure(), "tw.Image"),
        (np.eye(2), "tw.Image"),
        (np.ones(2), "tw.Histogram"),
        (pd.DataFrame({"a": [1, 2]}), "tw.Table"),
    ],
)
def test_a_bare_value_is_told_what_to_be_wrapped_in(value, wrapper):
    values, (told,) = logged(value)
    assert (values, f"Wrap it in {wrapper}(" in told) == ([], True)


def test_the_summary_and_the_config_point_to_log():
    with warnings_told() as told, tw.Publisher("job", config={"a": tw.Text("a"), "lr": 1}) as pub:
        pub.summary["b"] = tw.Text("b")
    assert ["pub.log()" in one for one in told] == [True, True]
    assert loaded().config == {"lr": 1}


def test_numbers_pass_a_full_queue_which_drops_items_and_recovers(gate, monkeypatch):
    monkeypatch.setattr(media, "MOST_QUEUED_BYTES", 25_000)
    with warnings_told() as told, tw.Publisher("job") as pub:
        for text in "abcd":
            pub.log(loss=0.5, x=tw.Text(text * 10_000))
        wait_until(lambda: len(loaded().series("loss")) == 4)
        assert texts() == []
        gate.set()
        pub.flush()
        pub.log(x=tw.Text("e" * 10_000))
    assert [text[0] for text in texts()] == ["a", "b", "e"]
    assert ["faster than they can be stored" in one for one in told] == [True]


def test_flush_and_close_give_up_and_say_what_is_lost(gate, monkeypatch):
    monkeypatch.setattr(sender, "_NAMING_WAIT", 4.9)
    monkeypatch.setattr(sender, "_MEDIA_SILENCE", 0.1)
    with warnings_told() as told, tw.Publisher("job") as pub:
        pub.log(loss=0.5, x=[tw.Text("a"), tw.Text("b")], step=3)
        pub.flush()
    assert "flush() stopped waiting" in told[0]
    assert "2 items of media, so the run lacks 'x' of step 3" in told[1]
    assert loaded().status == "finished"


def test_names_and_bytes_have_limits(monkeypatch):
    monkeypatch.setattr(media_writer, "MAX_MEDIA_NAMES", 2)
    monkeypatch.setattr(media_writer, "MAX_ITEM_BYTES", 100)
    with warnings_told() as told, tw.Publisher("job") as pub:
        pub.log({"n" * 5000: tw.Text("a"), "x": tw.Text("a"), "y": tw.Text("é" * 60), "z": tw.Text("a")})
    assert (loaded().media_names, len(told)) == (["x"], 3)


def test_a_full_disk_is_told_once_and_leaves_no_wrong_offset(monkeypatch):
    class Small(FileIO):
        room = 50

        def write(self, data):
            if (left := Small.room - self.tell()) <= 0:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data[:left])

    monkeypatch.setattr(media_file, "FileIO", Small)
    with warnings_told() as told, tw.Publisher("job") as pub:
        for text in "abc":
            pub.log(x=tw.Text(text * 9))
            pub.flush()
        assert texts() == ["a" * 9]
        Small.room = 1000
    assert texts() == ["a" * 9, "b" * 9, "c" * 9]
    assert ["No space left" in one for one in told] == [True]


@pytest.mark.parametrize("earlier", [[], ["a"]])
@pytest.mark.parametrize("is_moved", [False, True])
def test_a_folder_that_is_gone_is_written_again(runs_dir, earlier, is_moved):
    with warnings_told() as told, tw.Publisher("job") as pub:
        for text in earlier:
            pub.log(x=tw.Text(text))
        pub.flush()
        (runs_dir / "job").rename(runs_dir / "other") if is_moved else shutil.rmtree(runs_dir / "job")
        pub.log(x=tw.Text("b"))
    assert texts() == [*earlier, "b"]
    assert ["written again in full" in one for one in told] == [True] * (1 + len(earlier))


@pytest.mark.parametrize("refused", ["torsh_widget media", "torsh_widget"])
def test_media_are_stored_where_no_thread_can_start(monkeypatch, refused):
    def start_unless_refused(thread, start=threading.Thread.start):
        if thread.name.startswith(refused):
            raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", start_unless_refused)
    with warnings_told(), tw.Publisher("job") as pub:
        pub.log(x=tw.Text("a"))
        wait_until(lambda: texts() == ["a"])
        pub.log(x=tw.Text("b"))
    assert texts() == ["a", "b"]


def test_nothing_is_copied_while_publishing_is_disabled(monkeypatch, runs_dir):
    reads = []
    source = type("Source", (), {"__array__": lambda *_, **__: reads.append(1)})()
    monkeypatch.setenv("TORSH_WIDGET_DISABLED", "1")
    with tw.Publisher("job") as pub:
        pub.log(x=tw.Image(source))
    assert (reads, runs_dir.exists()) == ([], False)


@pytest.mark.slow
def test_a_job_of_numbers_imports_nothing_for_media_and_a_fork_leaves_them_alone(execute, runs_dir):
    execute(
        """
        import threading
        pub = tw.Publisher("job")
        pub.log(loss=1, nested={"a": 2})
        pub.flush()
        assert not {"PIL", "numpy", "torsh_widget.worker.media"} & sys.modules.keys()
        assert not [thread for thread in threading.enumerate() if "media" in thread.name]
        assert not [name for name in os.listdir(os.environ["TORSH_WIDGET_DIR"] + "/job") if "media" in name]
        pub.log(x=[tw.Text(str(index)) for index in range(2000)])
        assert "numpy" not in sys.modules
        if not (pid := os.fork()):
            pub.log(x=tw.Text("the child's"))
            tw.Publisher("child").log(x=tw.Text("its own"))
            sys.exit()
        assert os.waitpid(pid, 0)[1] == 0
        pub.log(x=tw.Text("at the exit"))
        """
    )
    assert texts() == [*map(str, range(2000)), "at the exit"]
    assert texts("child") == ["its own"]


@pytest.mark.slow
def test_items_survive_a_kill(start):
    job = start('pub = tw.Publisher("job"); pub.log(x=tw.Text("a")); print(); input()')
    job.stdout.readline()
    wait_until(lambda: texts() == ["a"])
    job.send_signal(signal.SIGKILL)
    job.wait()
    assert texts() == ["a"]
