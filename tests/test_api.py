import math
import os
import threading

import pandas as pd
import psutil
import pytest

import torsh_widget as tw

from .streams import EPOCH, Script


def finish(name, steps=1, **options):
    with tw.Publisher(name, **options) as pub:
        for step in range(steps):
            pub.log(loss=float(step))


def test_a_run_loads_by_name_or_by_folder_with_no_thread_or_socket(runs_dir, tmp_path, monkeypatch):
    finish("job", 3)
    monkeypatch.setenv("TORSH_WIDGET_DIR", str(tmp_path / "empty"))
    monkeypatch.chdir(tmp_path)
    before = set(threading.enumerate()), psutil.Process().num_fds()
    loaded = [
        tw.load("job", dir=runs_dir),
        *map(tw.load, [runs_dir / "job", str(runs_dir / "job"), "runs/job"]),
    ]
    assert set(threading.enumerate()) <= before[0]
    assert psutil.Process().num_fds() <= before[1]
    for run in loaded:
        assert (run.name, list(run.series("loss")), run.wait()) == ("job", [0, 1, 2], True)


@pytest.mark.parametrize("name", ["a/b", "..", " x ", "<b>&", "données ✓", "n" * 400, "%2F", "a\nb", "\0"])
def test_any_name_comes_back_as_typed(name):
    finish(name)
    with tw.attach(name) as run:
        assert run.name == tw.load(name).name == tw.runs().name[0] == name


def test_a_running_job_loads_as_a_snapshot():
    with tw.Publisher("job") as pub:
        pub.log(loss=1.0)
        pub.flush()
        run = tw.load("job")
        pub.log(loss=2.0)
    assert (run.status, run.wait(), list(run.series("loss"))) == ("running", False, [1.0])


def test_an_unknown_name_gets_the_place_and_a_hint(runs_dir):
    with pytest.raises(tw.RunNotFoundError, match=f"no run named 'resnet' in {runs_dir}. There are no runs"):
        tw.load("resnet")
    finish("resnet")
    with pytest.raises(tw.RunNotFoundError, match="Did you mean 'resnet'"):
        tw.load("resnte")
    with pytest.raises(tw.RunNotFoundError, match=r"newest there: 'resnet'.*TORSH_WIDGET_DIR"):
        tw.load("xyz")
    with pytest.raises(tw.RunNotFoundError, match="There is no run in"):
        tw.load(runs_dir)


@pytest.mark.parametrize("open_run", [tw.load, tw.attach])
def test_a_file_is_not_a_run(runs_dir, open_run):
    journal = Script().write(runs_dir / "job")
    for target in (journal, str(journal)):
        with pytest.raises(tw.RunNotFoundError, match="is a file"):
            open_run(target)


def test_a_folder_with_no_run_is_not_taken_for_a_misspelt_name(tmp_path):
    with pytest.raises(tw.RunNotFoundError, match="a run's folder holds"):
        tw.load(str(tmp_path))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: tw.attach(""), "given by its name"),
        (lambda: tw.attach(7), "given by its name"),
        (lambda: tw.load(None), "given by its name"),
        (lambda: tw.attach([]), "list of addresses is empty"),
        (lambda: tw.attach(["one", "two"]), "'one' is not an address"),
        (lambda: tw.attach("tcp://127.0.0.1"), "HOST:PORT"),
        (lambda: tw.attach("tcp://127.0.0.1:70000"), "HOST:PORT"),
        (lambda: tw.attach("tcp://*:1"), "HOST:PORT"),
        (lambda: tw.attach("job", key=b"secret"), "key must be a string"),
        (lambda: tw.attach("job", format="xml"), "format='xml'"),
        (lambda: tw.load("tcp://127.0.0.1:1"), "use attach"),
        (lambda: tw.load("job", dir=7), "dir must be"),
        (lambda: tw.runs(7), "dir must be"),
    ],
)
def test_a_bad_argument_is_explained(call, cause):
    with pytest.raises(tw.TorshWidgetError, match=cause):
        call()


def test_an_address_without_its_scheme_gets_a_hint():
    with tw.attach("127.0.0.1:1") as run:
        assert "An address starts with tcp://" in repr(run)


def test_no_target_is_the_newest_run_or_the_first_to_come(runs_dir):
    with tw.attach() as first:
        assert first.status == "waiting"
        finish("old")
        assert first.wait(60)
    os.utime(runs_dir / "old", (0, 0))
    finish("new")
    with tw.attach() as newest:
        assert (first.name, newest.name) == ("old", "new")


def test_runs_lists_the_newest_first_and_skips_what_is_no_run(runs_dir):
    empty = tw.runs()
    Script(name="b", total_steps=9).rows([0, 1], loss=[1, math.inf]).goodbye("Oops").write(runs_dir / "b")
    Script(name="a", started=EPOCH + 1).goodbye().write(runs_dir / "a")
    (runs_dir / "folder").mkdir()
    (runs_dir / "notes.txt").touch()
    table = tw.runs()
    assert table[["name", "status"]].to_numpy().tolist() == [["a", "finished"], ["b", "failed"]]
    assert table.loc[1, ["steps", "total_steps", "loss", "ranks"]].tolist() == [2, 9, math.inf, 1]
    assert table.started[1] == pd.Timestamp(EPOCH, unit="s", tz="UTC")
    assert table.loc[0, ["steps", "loss"]].isna().all()
    assert empty.empty
    assert list(empty) == list(table)
