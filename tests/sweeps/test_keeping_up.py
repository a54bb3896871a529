"""A set's rows stay true as jobs start, end and start again, and cost little meanwhile."""

import shutil
import subprocess
import sys
import threading
from contextlib import closing

import pandas as pd
import psutil
import pytest

import torsh_widget as tw
from torsh_widget.history.cache import folder as cache_folder
from torsh_widget.run.sweep import members
from torsh_widget.run.sweep.run_set import RunSet
from torsh_widget.sources.relay import questions

from ..relays import serving_relay
from ..streams import Script
from ..waiting import wait_until
from .jobs import count_readings, train

LISTINGS = pytest.mark.parametrize("listing", [tw.compare, tw.runs])


def await_rows(runs, expected):
    def shown():
        runs.poll()
        return [(row.name, row.status, row.last.get("loss")) for row in runs.rows()]

    wait_until(lambda: shown() == expected, what=lambda: f"{expected}, not {shown()}")


def store(root, count):
    for number in range(count):
        Script(name=f"r{number}").rows([0], loss=float(number)).goodbye().write(root / f"r{number}")


def test_a_pattern_follows_its_runs_without_reading_them_again(runs_dir, monkeypatch):
    readings = count_readings(monkeypatch)
    with closing(RunSet(["s/*"])) as runs:
        assert (runs.poll(), runs.rows(), runs.problem) == (False, [], "")
        with tw.Publisher("s/a") as pub:
            for loss in (3.0, 2.0):
                pub.log(loss=loss)
                await_rows(runs, [("s/a", "running", loss)])
        await_rows(runs, [("s/a", "finished", 2)])
        assert not runs.poll()
        assert readings == ["s/a"]
        with tw.Publisher("s/a") as pub:
            pub.log(loss=1.0, step=2)
            await_rows(runs, [("s/a", "running", 1)])
        train("s/b")
        await_rows(runs, [("s/a", "finished", 1), ("s/b", "finished", 2)])
        tw.load("s/b").tags = ["best"]
        assert runs.poll()
        assert runs.rows()[1].tags == ("best",)
        shutil.rmtree(runs_dir / "s%2Fa")
        await_rows(runs, [("s/b", "finished", 2)])


def test_a_name_waits_for_its_run():
    with closing(RunSet(["later"])) as runs:
        await_rows(runs, [("later", "waiting", None)])
        with runs.open(key := runs.rows()[0].key) as run:
            train("later")
            assert run.wait(30)
        await_rows(runs, [("later", "finished", 2)])
        assert runs.rows()[0].key == key


@pytest.mark.slow
def test_a_given_run_stays_open_and_a_skipped_one_keeps_its_row():
    with tw.Publisher("a") as pub, tw.attach("a") as given, closing(RunSet(["a"])) as by_name:
        pub.log(loss=2.0)
        await_rows(by_name, [("a", "running", 2)])
        with closing(RunSet([given])) as runs:
            await_rows(runs, [("a", "running", 2)])
            runs.open(key := runs.rows()[0].key).close()
            assert runs.given(key) is given
        pub.log(loss=1.0)
        wait_until(lambda: len(given.series("loss")) == 2 and len(tw.load("a").series("loss")) == 2)
        assert not by_name.poll(skip={key})
        await_rows(by_name, [("a", "running", 1)])


def test_finished_runs_hold_nothing_and_are_seldom_looked_at(runs_dir, monkeypatch):
    store(runs_dir, 60)
    monkeypatch.setattr(members, "_COARSEST_CLOCK", 0.0)
    monkeypatch.setattr("torsh_widget.run.sweep.run_set._CHECKING", 0.0)
    threads, files, looks = set(threading.enumerate()), psutil.Process().num_fds(), []
    with closing(RunSet([])) as runs:
        runs.poll(seconds=0)
        assert (len(runs.rows()), runs.unread) == (1, 59)
        runs.poll()
        opened = [runs.open(row.key) for row in runs.rows()]
        assert [run.name for run in opened] == [f"r{number}" for number in range(60)]
        assert set(threading.enumerate()) <= threads
        assert psutil.Process().num_fds() <= files
        stamp = members.folder_stamp
        monkeypatch.setattr(members, "folder_stamp", lambda folder: looks.append(folder) or stamp(folder))
        assert not runs.poll()
        assert len(looks) == 8
        Script(name="r7").rows([0], loss=-1.0).goodbye().write(runs_dir / "r7")  # in the same file
        wait_until(lambda: runs.poll())
        assert runs.rows()[7].last["loss"] == -1


def test_a_relays_runs_are_followed_through_an_outage(tmp_path, monkeypatch):
    with (
        serving_relay("tcp://127.0.0.1:0", tmp_path / "served") as relay,
        closing(RunSet([relay.address])) as runs,
    ):
        train("a", relay=relay.address)
        with tw.Publisher("b", relay=relay.address) as pub:
            pub.log(loss=5.0)
            await_rows(runs, [("a", "finished", 2), ("b", "running", 5)])
            train("a", [0.5], first=3, relay=relay.address)
            await_rows(runs, [("a", "finished", 0.5), ("b", "running", 5)])
            threads = set(threading.enumerate())
            assert list(runs.open(runs.rows()[0].key).series("loss")) == [3, 1, 2, 0.5]
            assert set(threading.enumerate()) <= threads
        relay.close()
        monkeypatch.setattr(questions, "PATIENCE", 0.2)
        assert runs.poll()
        assert [row.condition for row in runs.rows()] == ["finished", "disconnected"]
        assert relay.address in runs.problem


@LISTINGS
def test_the_second_listing_reads_only_what_has_changed(runs_dir, monkeypatch, listing):
    store(runs_dir, 3)
    first, readings = listing(), count_readings(monkeypatch)
    pd.testing.assert_frame_equal(listing(), first)
    assert readings == []
    Script(attempt=1, name="r1").rows([1], loss=9.0).goodbye("Error").write(runs_dir / "r1")
    (runs_dir / "r2").rename(runs_dir / "new")
    assert dict(listing()[["name", "status"]].to_numpy()) == {
        "r0": "finished",
        "r1": "failed",
        "new": "finished",
    }
    assert sorted(readings) == ["new", "r1"]
    monkeypatch.setattr(cache_folder, "_code_version", lambda: b"another release")
    listing()
    assert len(readings) == 5


@LISTINGS
def test_the_cache_may_be_damaged_deleted_off_or_out_of_reach(runs_dir, tmp_path, monkeypatch, listing):
    store(runs_dir, 2)
    before, first = sorted(runs_dir.rglob("*")), listing()
    (index,) = (tmp_path / "cache").glob("*/index")
    index.write_bytes(index.read_bytes().replace(b"finished", b"diverged"))
    pd.testing.assert_frame_equal(listing(), first)
    shutil.rmtree(tmp_path / "cache")
    with monkeypatch.context() as patch:
        patch.setenv("TORSH_WIDGET_CACHE_MB", "0")
        pd.testing.assert_frame_equal(listing(), first)
    (tmp_path / "cache").write_text("a file in the place of the folder")
    pd.testing.assert_frame_equal(listing(), first)
    assert sorted(runs_dir.rglob("*")) == before


@pytest.mark.slow
def test_running_does_not_outlive_a_job_that_is_killed():
    code = "import torsh_widget as tw; pub = tw.Publisher('job'); pub.log(loss=1.0); input()"
    with (
        subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE) as job,
        closing(RunSet([])) as runs,
    ):
        await_rows(runs, [("job", "running", 1)])
        assert list(tw.compare()["status"]) == list(tw.runs()["status"]) == ["running"]
        job.kill()
        job.wait()
        assert list(tw.compare()["status"]) == list(tw.runs()["status"]) == ["lost"]
        await_rows(runs, [("job", "lost", 1)])
