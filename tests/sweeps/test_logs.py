"""A folder of other tools' logs is a set of runs."""

import os
from contextlib import closing

import pytest

import torsh_widget as tw
from torsh_widget.run.sweep.run_set import RunSet, is_several
from torsh_widget.sources.files import run_search

from ..logs.test_folders import FOLDERS, TABLE, fill
from .jobs import names, write_events


def age(folder):
    for path in folder.rglob("*"):
        os.utime(path, (1e9, 1e9))


def test_tensorboard_runs_have_their_own_settings_and_plain_names(tmp_path, runs_dir):
    top = tmp_path / "tb"
    for number in (10, 2):
        write_events(top / f"run{number}", {"lr": number}, loss=[3, number / 16, 1])
    age(top)
    table = tw.compare(top)
    assert table[["name", "status", "config.lr", "last.loss", "best.loss"]].to_numpy().tolist() == [
        ["run2", "finished", 2, 1, 0.125],
        ["run10", "finished", 10, 1, 0.625],
    ]
    assert names(table.tail(1)) == names(f"{top}/run1*") == names("*10", dir=top) == ["run10"]
    assert names(dir=top) == ["run2", "run10"]
    assert "run2/loss" in tw.load(top).metrics
    assert is_several(top, runs_dir)
    assert not is_several(top / "run2", runs_dir)


@pytest.mark.parametrize("logger", ["csv", "tensorboard"])
def test_lightning_runs(tmp_path, logger):
    for version in (0, 1):
        folder = fill(tmp_path / "logs" / f"version_{version}", {"hparams.yaml": f"opt:\n  lr: {version}\n"})
        fill(folder, {"metrics.csv": TABLE}) if logger == "csv" else write_events(folder, loss=[3, 2])
    table = tw.compare(tmp_path / "logs")
    assert table[["name", "config.opt.lr", "last.loss"]].to_numpy().tolist() == [
        ["version_0", 0, 2],
        ["version_1", 1, 2],
    ]
    (folder / "hparams.yaml").write_text("opt:\n  lr: 7\n")
    assert list(tw.compare(tmp_path / "logs")["config.opt.lr"]) == [0, 7]


def test_each_kind_of_folder_is_one_run(tmp_path):
    for kind, files in FOLDERS.items():
        fill(tmp_path / "all" / kind, files)
    table = tw.compare(tmp_path / "all")
    assert sorted(name.partition("/")[0] for name in table["name"]) == sorted(FOLDERS)
    assert set(table["last.loss"]) == {2}


def test_files_in_one_folder_are_runs(tmp_path):
    fill(tmp_path / "logs", {"a.csv": TABLE, "b.csv": TABLE, "labels.csv": "id,label\n1,0\n2,1\n"})
    assert names(tmp_path / "logs") == names(f"{tmp_path}/logs/*.csv") == ["a.csv", "b.csv"]


def test_parts_of_a_run_stay_with_it_and_runs_within_it_do_not(tmp_path):
    top = tmp_path / "tb"
    write_events(top, loss=[5])
    write_events(top / "acc_train", acc=[0.5])  # as `add_scalars` writes
    write_events(top / "inner", loss=[1])
    write_events(top / "keras" / "train", loss=[2])
    write_events(top / "keras" / "validation", loss=[3])
    age(top)
    with closing(RunSet([top])) as runs:
        runs.poll()
        assert {row.name: row.last for row in runs.rows()} == {
            "tb": {"loss": 5, "acc_train/acc": 0.5},
            "inner": {"loss": 1},
            "keras": {"train/loss": 2, "validation/loss": 3},
        }
        assert runs.open(runs.rows()[0].key).metrics == ["acc_train/acc", "loss"]


@pytest.mark.slow
def test_the_results_of_add_hparams_are_the_summary(tmp_path):
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(tmp_path / "search") as writer:
        for lr in (1, 2):
            writer.add_hparams({"lr": lr}, {"accuracy": lr / 4}, run_name=f"trial{lr}")
    with SummaryWriter(tmp_path / "search" / "whole") as writer:
        writer.add_scalar("loss", 0.5, 1)
        writer.add_hparams({"lr": 3}, {"accuracy": 0.75})
    table = tw.compare(tmp_path / "search")
    assert table[["name", "config.lr", "summary.accuracy"]].to_numpy().tolist() == [
        ["trial1", 1, 0.25],
        ["trial2", 2, 0.5],
        ["whole", 3, 0.75],
    ]
    assert tw.load(tmp_path / "search" / "whole").summary == {"accuracy": 0.75}


def test_a_folder_of_data_with_the_name_of_a_run_is_not_searched_through(tmp_path, runs_dir, monkeypatch):
    monkeypatch.chdir(fill(tmp_path, {f"train/{number}.txt": "0 0.5 0.5" for number in range(30)}))
    monkeypatch.setattr(run_search, "_MOST_GLIMPSED", 10)
    monkeypatch.setattr(run_search, "_MOST_ENTRIES", 20)
    assert not is_several("train", runs_dir)
    with pytest.raises(tw.RunNotFoundError):
        tw.compare("train")
    fill(tmp_path, {"train/a/metrics.csv": TABLE})
    with pytest.raises(tw.TorshWidgetError, match="over 20 files"):
        tw.compare("train")


def test_logs_are_followed_as_they_appear_and_grow(tmp_path):
    top = fill(tmp_path / "logs", {"a/metrics.csv": TABLE})
    age(top)
    with closing(RunSet([top])) as runs:
        runs.poll()
        assert [(row.name, row.condition) for row in runs.rows()] == [("a", "log ended")]
        fill(top, {"a/metrics.csv": TABLE + "3,1\n", "b/metrics.csv": TABLE})
        assert runs.poll()
        assert [(row.status, row.last["loss"]) for row in runs.rows()] == [("running", 1), ("running", 2)]
        with runs.open(runs.rows()[1].key) as run:
            assert (run.name, run.status) == ("b", "running")
