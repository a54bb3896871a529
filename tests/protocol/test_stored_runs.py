"""Runs that earlier releases stored must open forever. Add to them; never write them again."""

import math
import shutil
from pathlib import Path

import numpy as np

import torsh_widget as tw
from torsh_widget.run.run import state_of

STORED = Path(__file__).parent / "stored"


def test_a_run_in_format_version_1_opens_whole():
    """Two ranks. Rank 1 failed after step 3, and the job was resumed from that step."""
    run = tw.load("version 1", dir=STORED)
    assert (run.name, run.status) == ("version 1", "finished")
    assert run.config == {"lr": 0.001, "layers": [2, 3], "attempt": 1}
    assert run.series("loss", rank=0).to_dict() == {0: 5.0, 1: 4.0, 2: 3.0, 3: 2.125, 4: 1.125}
    assert run.series("loss", rank=1).to_dict() == {0: 5.25, 1: 4.25, 2: 3.25, 3: 2.375, 4: 1.375}
    late = run.series("val/損失")
    assert (list(late.index), math.isnan(late[1]), late[4]) == ([1, 4], True, math.inf)
    replaced = run.history("loss", superseded=True).query("superseded")
    assert replaced[["step", "rank", "loss"]].to_numpy().tolist() == [[3, 0, 2.0], [3, 1, 2.25]]
    assert run.series("samples").tolist() == [32] * 5
    assert (run.history(["batch_time_ms", "data_time_ms"]).iloc[:, 3:] > 0).all(axis=None)
    progress = run.progress
    assert (progress.total_epochs, list(progress.node_statistics)) == (1, ["host:0", "host:1"])
    assert progress.node_statistics["host:0"].memory_usage > 0


def test_a_run_in_format_version_2_opens_whole():
    """Two ranks. Rank 1 failed after step 29, and the job was resumed from step 25 and did 700."""
    run = tw.load("version 2", dir=STORED)
    assert (run.name, run.status) == ("version 2", "finished")
    assert run.config == {"lr": 0.001, "layers": [2, 3], "attempt": 1}
    for rank in range(2):
        losses = {step: 1000 - step + rank / 4 + (step >= 25) / 8 for step in range(700)}
        assert run.series("loss", rank=rank).to_dict() == losses
        assert run.series("third", rank=rank).tolist() == [step / 3 for step in range(700)]
    late = run.series("val/損失")
    assert (list(late.index), math.isnan(late[1]), late[699]) == ([1, 699], True, math.inf)
    replaced = run.history("loss", ranks=0, superseded=True).query("superseded")
    assert replaced[["step", "loss"]].to_numpy().tolist() == [[step, 1000 - step] for step in range(25, 30)]
    assert run.series("samples").tolist() == [32] * 700
    assert tw.load("version 2", dir=STORED, attempt=0).error == "RuntimeError: planted"
    assert run.progress.node_statistics["host:0"].memory_usage > 0


def test_a_run_of_version_1_is_resumed_in_version_2(runs_dir):
    shutil.copytree(STORED / "version 1", runs_dir / "version 1")
    for rank in range(2):
        with tw.Publisher("version 1", rank=rank, world_size=2, start_step=4) as pub:
            for _ in range(20):
                pub.log(loss=0.5)
                pub.flush()
    versions = {path.name[:8]: path.read_bytes()[4] for path in runs_dir.glob("*/*.journal")}
    assert versions == {"attempt0": 1, "attempt1": 1, "attempt2": 2}
    assert tw.load("version 1").series("loss", rank=0).tolist() == [5.0, 4.0, 3.0, 2.125, *[0.5] * 20]


def test_a_watched_run_keeps_its_layers_and_what_was_checked():
    """It never cleared its gradients, its head was in no optimizer, and a block made a NaN at step 27."""
    run = tw.load("watched", dir=STORED)
    assert {(one.kind, one.first_step, one.last_step, one.where) for one in run.findings} == {
        ("untrained_parameters", 0, 29, "head"),
        ("stale_gradients", 1, 29, None),
        ("non_finite", 27, 29, "blocks.0"),
    }
    layers = run.layers()
    assert layers.groupby("step").size().to_dict() == dict.fromkeys([0, 10, 20, 27, 28, 29], 5)
    assert layers.iloc[0].tolist() == [
        0,
        0,
        "stem",
        1.7116036415100098,
        2.444749355316162,
        0.000700111954012411,
    ]


def test_a_sampled_run_keeps_its_lines_and_where_its_time_went():
    """Rank 1 slept for 50 ms in its dataset, and both ranks ended with a phase of half a second."""
    run = tw.load("sampled", dir=STORED)
    assert [(one.kind, one.ranks, one.where) for one in run.findings] == [
        ("straggler", (1,), "train.py:6 in __getitem__")
    ]
    assert run.profile(ranks=1)["ms_per_step"].round(2).tolist() == [51.34, 2.87]
    assert run.time_spent[["waiting for data", "export"]].round(2).tolist() == [1.28, 0.5]


def test_a_described_run_keeps_its_summary_settings_definitions_and_origin():
    """It removed a figure and a setting after they were stored, and had an uncommitted change."""
    run = tw.load("described", dir=STORED)
    assert run.summary == {"test/acc": 0.1 + 0.2, "epochs": 3}
    assert (run.config, run.tags) == ({"lr": 0.2, "parameters": 12}, ["base", "größe"])
    assert (state_of(run).x_metric("val/score"), state_of(run).best_end("val/score")) == ("tokens", "min")
    info = run.info
    assert "-rate = 0.1\n+rate = 0.2\n" in info["git_diff"]
    assert [info[key] for key in ("command", "git_commit", "git_branch", "git_untracked", "job_id")] == [
        "python train.py --api-key '…'",
        "704c239b9ec25144edaf8c9b90e748a74019adba",
        "main",
        ["notes.txt"],
        "7",
    ]


def test_a_run_with_media_keeps_every_kind():
    """It logged steps 0 to 2, and was resumed from step 2."""
    run = tw.load("media", dir=STORED)
    assert run.media_names == ["picture", "sample", "table", "weights"]
    assert run.media("sample").value.tolist() == ["größe 0", "größe 1", "resumed"]
    (picture,), (bins,), (table,) = (run.media(name).value for name in ("picture", "weights", "table"))
    assert np.asarray(picture).tolist() == np.arange(30).reshape(2, 5, 3).tolist()
    assert picture.caption == "a ramp"
    assert (bins[0].sum(), bins[1][0], bins[1][-1], bins.nan, bins.above) == (3, 1, 4, 1, 1)
    assert table.to_dict() == {"score": {"a": 0.5, "b": 0.25}}
    assert (table.index.name, table.score.dtype) == ("word", np.float32)


def test_a_run_from_before_that_was_recorded_has_no_origin():
    run = tw.load("version 2", dir=STORED)
    assert (run.info, run.summary) == ({"command": None, "cwd": None, "git_commit": None}, {})
