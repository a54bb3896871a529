"""Unchanged scripts of each kind give the right steps, losses and straggler, and the same weights."""

import shutil
import socket
import sys
from statistics import fmean

import pytest

from ..frameworks.launching import TORCHRUN, progress_of
from .launching import SCRIPTS, Job, values

pytestmark = pytest.mark.slow

STEPS = 60


def with_and_without(folder, *command, more=()):
    job = Job(folder / "with", sys.executable, *command, "slow", *more)
    plain = Job(folder / "without", sys.executable, *command, options=None)
    assert job.code == plain.code == 0, job.errors
    assert job.facts("rank0") == plain.facts("rank0")
    assert "TorshWidgetWarning" not in job.errors
    assert "Training goes on" not in job.errors
    return job


def check_two_ranks(job, first=0):
    run = job.run()
    assert (run.name, run.status) == ("job", "finished")
    for rank in (0, 1):
        losses = job.facts(f"rank{rank}")["loss"]
        assert len(losses) == STEPS
        assert values(run, "loss", rank) == pytest.approx(dict(enumerate(losses, first)))
        assert values(run, "epoch", rank) == {first + step: step // 30 for step in range(STEPS)}
    assert {(one.ranks, one.phase) for one in run.findings if one.kind == "straggler"} == {((1,), "data")}
    assert progress_of(run).steps_done == progress_of(run).total_steps == STEPS
    return run


def test_ddp_under_torchrun_with_a_restart_and_a_summary_writer_on_rank_0(tmp_path):
    job = with_and_without(tmp_path, *TORCHRUN, "--max-restarts=1", SCRIPTS / "ddp.py", more=["die"])
    run = check_two_ranks(job)
    assert list(run.attempts["status"]) == ["failed", "finished"]
    means = map(fmean, zip(*(job.facts(f"rank{rank}")["loss"] for rank in (0, 1)), strict=True))
    tapped = dict(enumerate(means, 1))  # also that of step 30, at which the restart began
    assert values(run, "tensorboard/loss") == pytest.approx(tapped)
    assert "is 'tensorboard/loss'" in job.errors
    assert "line up" not in job.errors


def test_lightning_with_its_own_second_rank_and_logger(tmp_path):
    job = with_and_without(tmp_path, SCRIPTS / "trainers.py", "lightning")
    run = check_two_ranks(job)
    for name, factor in (("doubled", 2), ("direct", 3)):
        assert values(run, name) == pytest.approx(
            {s: factor * loss for s, loss in values(run, "loss").items()}
        )
    assert [name for name in run.metrics if "/" in name] == ["tensorboard/epoch"]  # that of the test
    assert list(values(run, "test_score").values()) == [0.5]


def test_the_trainer_under_torchrun_with_its_own_logger(tmp_path):
    run = check_two_ranks(with_and_without(tmp_path, *TORCHRUN, SCRIPTS / "trainers.py", "trainer"), first=1)
    assert [name for name in run.metrics if "/" in name] == []


def test_keras(tmp_path):
    job = with_and_without(tmp_path, SCRIPTS / "trainers.py", "keras")
    losses = values(job.run(), "loss")
    assert list(losses) == list(range(12))
    means = [fmean(losses[step] for step in range(first, first + 6)) for first in (0, 6)]
    assert means == pytest.approx(job.facts("rank0")["epochs"])


@pytest.mark.skipif(
    shutil.which("mpirun") is None, reason="Accelerate starts processes on the CPU with mpirun"
)
def test_accelerate_launch_with_two_processes_on_the_cpu(tmp_path):
    (tmp_path / "hosts").write_text("localhost\n")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["-m", "accelerate.commands.launch", "--cpu", "--num_processes=2", "--mpirun_hostfile=hosts"]
    command += [f"--main_process_port={port}", SCRIPTS / "trainers.py", "accelerate"]
    job = Job(tmp_path, sys.executable, *command, HYDRA_IFACE="lo")
    assert job.code == 0, job.errors
    run = job.run()
    assert (run.name, run.status, len(run.attempts)) == ("job", "finished", 1)
    for rank in (0, 1):
        assert values(run, "loss", rank) == pytest.approx(dict(enumerate(job.facts(f"rank{rank}")["loss"])))
        assert values(run, "epoch", rank) == {step: step // 3 for step in range(6)}
    assert progress_of(run).total_steps == 6
