"""The settings beside a Lightning CSVLogger's table."""

from argparse import Namespace
from pathlib import PurePosixPath

import numpy as np
import pytest
import yaml

import torsh_widget as tw

from .test_following import follower


class Backbone:
    def __init__(self):
        self.depth, self._cache = 50, [1]


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "lightning_logs" / "version_0"
    folder.mkdir(parents=True)
    (folder / "metrics.csv").write_text("step,loss\n0,1.0\n1,0.5\n")
    return folder


def config_of(folder, text):
    (folder / "hparams.yaml").write_text(text)
    return tw.load(folder).config


def test_they_are_read_however_the_log_is_named(folder):
    text = "lr: 1e-3\ntag: '1e-3'\nopt:\n  betas:\n  - 0.9\n  - 0.99\napi_key: hunter2\n"
    expected = {"lr": 0.001, "tag": "1e-3", "opt": {"betas": [0.9, 0.99]}}
    assert config_of(folder, text) == expected
    assert tw.load(folder / "metrics.csv").config == tw.load(folder.parent).config == expected
    assert config_of(folder, "{}\n") == config_of(folder, "") == {}


def test_python_objects_become_plain_data(folder):
    rates = {"lr": np.float64(0.002), "decay": np.float64(0.1), "seed": np.int64(7)}
    others = {"size": (3, 4), "data": PurePosixPath("/a/b"), "args": Namespace(n=1), "net": Backbone()}
    assert config_of(folder, yaml.dump(rates | others | {"kind": Backbone})) == {
        "lr": 0.002,
        "decay": 0.1,
        "seed": 7,
        "size": [3, 4],
        "data": "/a/b",
        "args": {"n": 1},
        "net": {"class": f"{__name__}.Backbone", "depth": 50},
        "kind": f"{__name__}.Backbone",
    }


def test_nothing_that_the_file_names_is_run(folder):
    made = folder / "made"
    text = f"lr: 0.1\nx: !!python/object/apply:os.mkdir ['{made}']\ny: !own 3\n"
    config = config_of(folder, text + "z: &z !!python/object:a.B\n  me: *z\n")
    assert (config["lr"], config["x"], config["y"]) == (0.1, {"os.mkdir": [str(made)]}, "3")
    assert not made.exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [("a: 1\nb: [1\n", "line 3 is not valid YAML"), ("- 1\n", "it has no names with values")],
)
def test_a_bad_file_is_told_of_and_costs_no_metric(folder, text, cause):
    (folder / "hparams.yaml").write_text(text)
    with pytest.warns(tw.TorshWidgetWarning, match=f"hparams.yaml cannot be read: {cause}"):
        run = tw.load(folder)
    assert run.config == {}
    assert list(run.series("loss")) == [1.0, 0.5]
    assert cause in tw.compare(folder)["problem"][0]


def test_a_file_that_comes_later_is_read(folder):
    run, look = follower(folder)
    look()
    (folder / "hparams.yaml").write_text("lr: 0.5\n")
    look()
    assert run.config == {"lr": 0.5}
