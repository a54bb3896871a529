"""What the launcher says of this process: its rank, its world and its job."""

import hashlib
import os
import secrets
import socket
import sys
import time
from pathlib import Path
from types import FrameType

import psutil

# The innermost launcher comes first: torchrun is often started by srun or mpirun.
_RANK_VARIABLES = (
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("SLURM_PROCID", "SLURM_NTASKS"),
)
_JOB_VARIABLES = ("TORCHELASTIC_RUN_ID", "SLURM_JOB_ID", "PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid")


def rank_and_world() -> tuple[int, int]:
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    for rank_variable, world_variable in _RANK_VARIABLES:
        if rank_variable == "SLURM_PROCID" and _is_batch_script():
            continue
        rank, world = os.environ.get(rank_variable, "").strip(), os.environ.get(world_variable, "").strip()
        if rank.isdecimal() and world.isdecimal() and int(rank) < int(world):
            return int(rank), int(world)
    return 0, 1


def _is_batch_script() -> bool:
    """`sbatch` runs its script once, though the variables there count every task of the allocation."""
    return os.environ.get("ENVIRONMENT") == "BATCH" and "SLURM_STEP_ID" not in os.environ


def is_disabled() -> bool:
    return os.environ.get("TORSH_WIDGET_DISABLED", "").strip().lower() not in ("", "0", "false", "no", "off")


def default_node_id(rank: int) -> str:
    return f"{socket.gethostname()}:{rank}"


def generated_name(world: int) -> str:
    """A name that every rank of this job arrives at, and that other jobs do not."""
    script = Path(sys.argv[0] if sys.argv else "").stem
    if not script or script.startswith(("-", "__", "ipykernel")):
        script = "run"
    if world == 1:
        return f"{script}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
    return f"{script}-{hashlib.sha256(os.fsencode(_job_identity())).hexdigest()[:8]}"


def _job_identity() -> str:
    variable = os.environ.get
    mpi_job = variable("PMIX_NAMESPACE") or variable("OMPI_MCA_ess_base_jobid")
    marks = [variable("SLURM_JOB_ID"), mpi_job]
    run_id = variable("TORCHELASTIC_RUN_ID")
    if run_id is None:
        # Under mpirun, only the ranks on other hosts are in a SLURM step.
        marks.append(None if mpi_job else variable("SLURM_STEP_ID"))
    else:
        marks.append(None if run_id == "none" else run_id)
        error_file = Path(variable("TORCHELASTIC_ERROR_FILE", ""))
        if variable("GROUP_WORLD_SIZE") == "1" and len(error_file.parents) > 2:
            # One torchrun has one folder of logs, also across its restarts.
            marks.append(str(error_file.parents[2]))
    if any(marks):
        return repr(marks)
    # The ranks that one process spawned on one host have a better mark than a port that is always the same.
    is_spawned_here = is_multiprocessing_child() and variable("MASTER_ADDR") in ("localhost", "127.0.0.1")
    if variable("MASTER_ADDR") and not is_spawned_here:
        return f"{variable('MASTER_ADDR')}:{variable('MASTER_PORT')}"
    parent = psutil.Process().parent() or psutil.Process()
    # Lightning takes a new port for each Trainer that one kernel starts.
    return f"{parent.pid} {parent.create_time():.0f} {variable('MASTER_PORT')}"


def launch_mark() -> str:
    """What the ranks that were started together share, and a restart changes. Empty with no launcher."""
    variable = os.environ.get
    if not any(map(variable, _JOB_VARIABLES)):
        return ""
    marks = _job_identity(), variable("TORCHELASTIC_RESTART_COUNT"), variable("SLURM_RESTART_COUNT")
    return hashlib.sha256(ascii(marks).encode()).hexdigest()[:16]


def child_process_frame() -> FrameType | None:
    """The frame of `multiprocessing` that runs this child's target and then works out its `exitcode`."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_qualname != "BaseProcess._bootstrap":
        frame = frame.f_back
    return frame


def is_multiprocessing_child() -> bool:
    multiprocessing = sys.modules.get("multiprocessing")
    return multiprocessing is not None and multiprocessing.parent_process() is not None
