import shutil
import socket
import subprocess
import sys

import psutil
import pytest

import torsh_widget as tw
from torsh_widget.integrations.recorder import Recorder
from torsh_widget.protocol import folders
from torsh_widget.worker import naming

from ..waiting import wait_until
from .reading import stored

SBATCH = {"ENVIRONMENT": "BATCH", "SLURM_JOB_ID": "7", "SLURM_PROCID": "0", "SLURM_NTASKS": "8"}
SRUN = {**SBATCH, "SLURM_STEP_ID": "0"}
MPIRUN = {"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "4", "PMIX_NAMESPACE": "a@1"}
BY_HAND = {"RANK": "0", "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "1"}
SALLOC = {"SLURM_JOB_ID": "7", "SLURM_PROCID": "0", "SLURM_NTASKS": "8"}
TORCHRUN = {**BY_HAND, "TORCHELASTIC_RUN_ID": "x"}


@pytest.fixture
def launch(runs_dir, monkeypatch):
    def launch(variables, **options):
        with monkeypatch.context() as patch:
            patch.setattr(naming, "_used", {})  # as in a new process
            for name, value in variables.items():
                patch.setenv(name, value)
            with tw.Publisher(**options) as pub:
                return pub.name, folders.journals_in(options.get("dir", runs_dir) / pub.name)[-1]

    return launch


@pytest.mark.parametrize(
    ("variables", "options", "place"),
    [
        ({}, {}, (0, 1)),
        ({**TORCHRUN, "RANK": "1"}, {}, (1, 2)),
        ({**SRUN, "SLURM_PROCID": "5"}, {}, (5, 8)),
        (SRUN, {}, (0, 8)),
        (SBATCH, {}, (0, 1)),
        (SALLOC, {}, (0, 1)),
        ({**SALLOC, "SLURM_STEP_ID": "4294967290"}, {}, (0, 1)),
        ({**SALLOC, "SLURM_STEP_ID": "2", "SLURM_STEP_NUM_TASKS": "3"}, {}, (0, 3)),
        ({**SRUN, "PMI_RANK": "2", "PMI_SIZE": "3"}, {}, (2, 3)),
        ({**SBATCH, **MPIRUN, "OMPI_COMM_WORLD_RANK": "3"}, {}, (3, 4)),
        ({**SRUN, **MPIRUN, **TORCHRUN, "RANK": "1"}, {}, (1, 2)),
        ({"RANK": "-1", "WORLD_SIZE": "many"}, {}, (0, 1)),
        (TORCHRUN, {"rank": 4, "world_size": 6}, (4, 6)),
    ],
)
def test_rank_and_world_come_from_the_innermost_launcher(launch, variables, options, place):
    _, journal = launch(variables, **options)
    assert (journal.rank, journal.world) == place


@pytest.mark.parametrize(
    ("job", "other_rank", "other_job"),
    [
        (SRUN, {"SLURM_PROCID": "1"}, {"SLURM_STEP_ID": "1"}),
        (SRUN, {"SLURM_PROCID": "1"}, {"SLURM_JOB_ID": "8"}),
        (
            {**SBATCH, **MPIRUN},
            {"OMPI_COMM_WORLD_RANK": "1", "SLURM_STEP_ID": "0"},
            {"PMIX_NAMESPACE": "a@2"},
        ),
        (TORCHRUN, {"RANK": "1"}, {"TORCHELASTIC_RUN_ID": "y"}),
        (BY_HAND, {"RANK": "1"}, {"MASTER_PORT": "2"}),
    ],
)
def test_ranks_agree_on_a_name_that_other_jobs_do_not_get(launch, job, other_rank, other_job):
    assert launch(job)[0] == launch(job | other_rank)[0] != launch(job | other_job)[0]


def torchrun_on_host(rank, launch):
    return {
        **SBATCH,
        **TORCHRUN,
        "GROUP_WORLD_SIZE": "2",
        "GROUP_RANK": str(rank),
        "TORCHELASTIC_ERROR_FILE": f"/logs/{launch}-{rank}/attempt_0/0/error.json",
    }


@pytest.mark.parametrize(
    "variables",
    [
        lambda rank, launch: BY_HAND,
        lambda rank, launch: {**SBATCH, **BY_HAND},
        lambda rank, launch: {**BY_HAND, "MASTER_ADDR": "node1", "CROSS_SIZE": "2", "CROSS_RANK": str(rank)},
        lambda rank, launch: {**SBATCH, **TORCHRUN},
        torchrun_on_host,
    ],
    ids=["by hand", "in sbatch", "deepspeed", "torchrun with no logs", "torchrun"],
)
@pytest.mark.parametrize("shares_folder", [True, False])
def test_launches_that_look_alike_get_names_of_their_own(launch, variables, shares_folder, tmp_path):
    def name(rank, number):
        folder = tmp_path / ("runs" if shares_folder else f"host{rank}")
        return launch(variables(rank, number) | {"RANK": str(rank)}, dir=folder)[0]

    names = [{name(rank, number) for rank in (number % 2, 1 - number % 2)} for number in range(3)]
    assert [len(of_launch) for of_launch in names] == [1, 1, 1]
    assert len(set.union(*names)) == 3


@pytest.mark.slow
@pytest.mark.parametrize(("task", "world"), [(["sh"], 1), (["sh", "-c", "read line"], 8)])
def test_python_typed_into_sruns_shell_is_alone(launch, task, world):
    with subprocess.Popen(task, stdin=subprocess.PIPE) as shell:
        wait_until(psutil.Process(shell.pid).cmdline)  # it is empty for a moment after the start
        _, journal = launch({**SRUN, "SLURM_PTY_PORT": "1", "SLURM_TASK_PID": str(shell.pid)})
    assert journal.world == world


def test_a_restarted_job_keeps_its_name(launch):
    job = torchrun_on_host(0, 0)
    assert launch(job)[0] == launch(job | {"TORCHELASTIC_RESTART_COUNT": "1", "MASTER_PORT": "9"})[0]
    assert launch(SRUN)[0] == launch(SRUN | {"SLURM_RESTART_COUNT": "1"})[0]


@pytest.mark.parametrize("job", [BY_HAND, TORCHRUN])
def test_each_fold_is_a_run_though_one_rank_is_far_ahead(monkeypatch, job):
    for name, value in job.items():
        monkeypatch.setenv(name, value)
    names = {}
    for rank in range(2):
        for fold in range(3):
            Recorder(None, {"rank": rank})  # a callback checks its options, and takes no name for that
            with tw.Publisher(rank=rank) as pub:
                pub.log(loss=fold)
            names[fold] = pub.name
    for fold, name in names.items():
        assert tw.load(name).history()[["rank", "loss"]].to_numpy().tolist() == [[0, fold], [1, fold]]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("mpiexec.mpich"), reason="needs MPICH")
def test_each_launch_by_mpich_is_one_run(tmp_path):
    script = tmp_path / "train.py"
    script.write_text("import os, torsh_widget as tw\ntw.Publisher().log(loss=int(os.environ['PMI_RANK']))\n")
    # Two names of loopback are two hosts to MPICH, so the ranks have different parents.
    hosts = ["-launcher", "fork", "-hosts", "127.0.0.1,127.0.0.2", "-localhost", "127.0.0.1"]
    jobs = [subprocess.Popen(["mpiexec.mpich", *hosts, "-n", "2", sys.executable, script]) for _ in range(2)]
    assert [job.wait(200) for job in jobs] == [0, 0]
    names = tw.runs()["name"].tolist()
    assert len(names) == 2
    for name in names:
        assert (stored("loss", name, rank=0), stored("loss", name, rank=1)) == ({0: 0}, {0: 1})


@pytest.mark.slow
def test_jax_gives_the_rank_and_its_backend_is_not_started(start):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    source = """
        os.environ["JAX_PLATFORMS"] = "cpu"
        sys.argv[0] = "train.py"
        import jax
        from jax._src import xla_bridge
        jax.distributed.initialize("{0}", 2, {1}, coordinator_bind_address="{0}")
        tw.Publisher().log(loss={1})
        assert not xla_bridge.backends_are_initialized()
        """
    jobs = [start(source.format(address, rank)) for rank in range(2)]
    assert [job.wait(200) for job in jobs] == [0, 0]
    (name,) = tw.runs()["name"]
    assert (stored("loss", name, rank=0), stored("loss", name, rank=1)) == ({0: 0}, {0: 1})


def test_single_processes_get_names_of_their_own(launch):
    assert launch(SBATCH)[0] != launch(SBATCH)[0]


@pytest.mark.slow
def test_each_torchrun_is_one_run(tmp_path):
    script = tmp_path / "train.py"
    script.write_text("import os, torsh_widget as tw\ntw.Publisher().log(loss=int(os.environ['RANK']))\n")
    for _ in range(2):
        options = ["--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
        command = [sys.executable, "-m", "torch.distributed.run", *options, "--local-addr=127.0.0.1", script]
        subprocess.run(command, check=True, capture_output=True, timeout=200)
    names = tw.runs()["name"].tolist()
    assert [name.partition("-")[0] for name in names] == ["train", "train"]
    for name in names:
        assert (stored("loss", name, rank=0), stored("loss", name, rank=1)) == ({0: 0}, {0: 1})


@pytest.mark.slow
def test_a_process_group_gives_the_rank_and_each_spawn_is_one_run(execute, tmp_path):
    for job in range(2):
        execute(
            f"""
            import torch.distributed as dist, torch.multiprocessing as mp
            os.environ.update(MASTER_ADDR="localhost", MASTER_PORT="29500", GLOO_SOCKET_IFNAME="lo")

            def work(rank, spawn):
                store = f"file://{tmp_path}/store{job}{{spawn}}"
                dist.init_process_group("gloo", store, rank=rank, world_size=2)
                tw.Publisher().log(loss=rank)
                dist.barrier()
                dist.destroy_process_group()

            sys.argv[0] = "train.py"
            for spawn in range(2):
                mp.start_processes(work, (spawn,), nprocs=2, start_method="fork")
            """
        )
    assert tw.runs()[["status", "ranks"]].to_numpy().tolist() == [["finished", 2]] * 4
