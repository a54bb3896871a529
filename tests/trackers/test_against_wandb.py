"""The same script goes through the real wandb, offline, and through the stand-in."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import torsh_widget as tw
from torsh_widget.integrations import wandb

from . import wandb_script

pytestmark = pytest.mark.slow

SAME = ["loss", "acc", "score_a", "hidden", "nested/x", "nested/y/z", "tokens", "val/loss", "is_best"]
SAME += ["step", "global_step", "epoch"]


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wandb")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for name in ("TORSH_WIDGET_DIR", "XDG_CONFIG_HOME"):
            patch.setenv(name, str(folder / name))
        offline = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
        offline |= {f"WANDB_{kind}_DIR": str(folder) for kind in ("CONFIG", "CACHE", "DATA")}
        environment = os.environ | offline | {"PYTHONPATH": str(Path(tw.__file__).parents[1])}
        subprocess.run([sys.executable, wandb_script.__file__], env=environment, check=True)
        seen = wandb_script.train(wandb)
        with pytest.warns(tw.TorshWidgetWarning):
            read = json.dumps(wandb_script.read_back(wandb)), Path("read.json").read_text()
        real = json.loads(Path("real.json").read_text())
        history = {name: {int(s): v for s, v in row.items()} for name, row in real["history"].items()}
        runs = {"stand-in": tw.load("p/n"), "tap": tw.load("tapped")}
    return SimpleNamespace(seen=seen, real_seen=real["seen"], history=history, runs=runs, read=read)


@pytest.fixture(params=["stand-in", "tap"])
def run(both, request):
    return both.runs[request.param]


def test_the_script_reads_back_the_same(both):
    assert Path(both.seen["dir"]).is_dir()
    assert both.seen | {"dir": None} == both.real_seen | {"dir": None}


def test_settings_and_results_come_back_as_plain_as_from_wandb(both):
    ours, theirs = map(json.loads, both.read)
    assert ours == theirs


def test_every_number_is_at_the_step_where_wandb_has_it(both):
    run = both.runs["stand-in"]
    assert {name: run.series(name).to_dict() for name in SAME} == {name: both.history[name] for name in SAME}
    assert not [name for name in run.metrics if name.startswith("_") or name == "nothing"]


def test_a_tap_records_what_wandb_stored(both):
    given = [name for name in SAME if name != "tokens"]  # wandb repeats that one by itself
    run = both.runs["tap"]
    assert {name: run.series(name).to_dict() for name in given} == {
        name: both.history[name] for name in given
    }


def test_a_name_twice_in_a_step_is_averaged_and_a_late_value_is_kept(both, run):
    assert (both.history["twice"], run.series("twice").to_dict()) == ({13: 2.0}, {13: 1.5})
    assert ("late" in both.history, run.series("late").to_dict()) == (False, {2: 1.0})


def test_media_are_what_wandb_stored(both, run):
    ((step, counts),) = both.history["spread/values"].items()
    items = {name: run.media(name) for name in ("picture", "spread", "table", "page", "text")}
    assert {tuple(item.step) for item in items.values()} == {(step,)}
    assert np.array_equal(items["picture"].value[0], wandb_script.PICTURE)
    assert [list(part) for part in items["spread"].value[0]] == [counts, both.history["spread/bins"][step]]
    assert items["table"].value[0].to_dict("list") == {"label": [7, 3], "guess": ["one", "three"]}
    assert (items["page"].value[0], items["text"].value[0]) == ("<b>bold</b>", "plain")


def test_watch_takes_gradients_at_the_steps_of_wandbs(both):
    gradients = both.runs["stand-in"].media("gradients/weight")
    assert list(gradients.step) == list(both.history["gradients/weight/values"]) == [16, 18]
    counts, edges = gradients.value[0]
    assert (sum(counts), edges[0], edges[-1]) == (2, 1, 3)


def test_the_run_has_the_settings_and_the_summary(both, run):
    assert {k: v for k, v in run.config.items() if k != "wandb_group"} == both.real_seen["config"]
    assert (run.status, run.summary["test_acc"]) == ("finished", 0.95)


def test_the_stand_in_stores_the_labels_and_the_summaries_that_were_asked_for(both):
    run, real = both.runs["stand-in"], both.real_seen["summary"]
    asked = {f"{name}/{kind}": value for name in ("acc", "score_a") for kind, value in real[name].items()}
    assert run.summary == asked | {"test_acc": 0.95}
    assert (list(run.tags), run.note, run.config["wandb_group"]) == (["a", "b"], "why", "g")
