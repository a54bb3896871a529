import os
import subprocess
import sys
from pathlib import Path

import pytest

import torsh_widget as tw
from torsh_widget.cli import main


@pytest.mark.slow
def test_any_ranks_may_log_and_nothing_need_be_closed(capsys):
    job = Path(__file__).with_name("ranks_job.py")
    launch = [
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    ]
    environment = os.environ | {"PYTHONPATH": str(Path(tw.__file__).parents[1]), "GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run([sys.executable, "-m", "torch.distributed.run", *launch, job], env=environment, check=True)
    runs = {name: tw.load(name) for name in tw.runs().name}
    (unnamed,) = (name for name in runs if name.startswith("unnamed/"))
    alone, mean = [4, 3, 2, 1, 0], [4.5, 3.5, 2.5, 1.5, 0.5]
    expected = dict.fromkeys(["p/first inits", "p/first logs", "first"], alone) | {"p/resumed": mean * 2}
    expected |= dict.fromkeys(["p/all", "p/all-2", unnamed, "every"], mean)
    assert {name: run.series("loss").to_dict() for name, run in runs.items()} == {
        name: dict(enumerate(losses)) for name, losses in expected.items()
    }
    assert {name: (run.status, list(run.findings)) for name, run in runs.items()} == dict.fromkeys(
        runs, ("finished", [])
    )
    main(["status", "p/first logs"])
    shown = capsys.readouterr().out
    assert "Only rank 0 logs to this run" in shown
    assert "logged by rank 0 only" in shown
    assert "appeared" not in shown
    assert "ranks seen" not in shown
