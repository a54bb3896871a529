"""Runs that earlier releases stored must open forever. Add to them; never write them again."""

import math
from pathlib import Path

import torsh_widget as tw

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
