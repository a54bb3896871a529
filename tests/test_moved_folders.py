"""A run's folder that was renamed, moved or copied by hand."""

import shutil

import pytest

import torsh_widget as tw
from torsh_widget.run.catalogue import runs_in

from .protocol.test_stored_runs import STORED
from .relays import serving_relay


def train(name, loss=1.0, **options):
    with tw.Publisher(name, **options) as pub:
        pub.log(loss=loss)


@pytest.mark.parametrize(
    ("folder", "name"),
    [
        ("new", "new"),
        ("sweep%2Fa copy", "sweep/a copy"),
        ("lr 50%", "lr 50%"),
        ("sweep%2Flr: 1e-3?", "sweep/lr: 1e-3?"),
        (".hidden.", ".hidden."),
        ("%41", "%41"),
        ("x" * 250, "x" * 250),
    ],
)
def test_it_is_listed_under_the_name_that_opens_it(runs_dir, folder, name):
    train("old")
    (runs_dir / "old").rename(runs_dir / folder)
    assert tw.runs()["name"].tolist() == [name] == [run.name for run in runs_in(runs_dir).values()]
    with tw.attach(name) as named, tw.attach() as newest:
        for run in (named, newest, tw.load(name), tw.load(runs_dir / folder), tw.load(name, attempt=0)):
            assert (run.name, run.series("loss").tolist()) == (name, [1.0])
    with pytest.raises(tw.RunNotFoundError):
        tw.load("old")


def test_a_name_too_long_for_its_folder_is_the_jobs(runs_dir):
    train(name := "long/" * 80)
    assert tw.runs()["name"].tolist() == [name] == [tw.load(name).name]


@pytest.mark.parametrize("stored", ["version 1", "version 2"])
def test_copies_of_a_released_run_are_runs_of_their_own(runs_dir, stored):
    for name in ("one", "two"):
        shutil.copytree(STORED / stored, runs_dir / name)
    tw.load("one").tags.append("first")
    assert sorted(tw.runs()["name"]) == ["one", "two"]
    assert (tw.load("one").tags, tw.load("two").tags) == (["first"], [])
    monitor = tw.Monitor("two")
    try:
        assert repr(monitor).startswith("two")
    finally:
        monitor.close()


@pytest.mark.parametrize("name", ["new", "lr 50%"])
def test_a_relay_serves_it_under_its_new_name(runs_dir, name):
    train("old")
    (runs_dir / "old").rename(runs_dir / name)
    with serving_relay("tcp://127.0.0.1:*", runs_dir) as relay:
        listed = tw.runs(relay.address)
        assert listed[["name", "folder"]].to_numpy().tolist() == [[name, f"{relay.address}/{name}"]]
        with tw.attach(listed["folder"][0]) as run:
            assert run.wait(60)
            run.note = "found"
            assert (run.name, tw.load(name).note) == (name, "found")
