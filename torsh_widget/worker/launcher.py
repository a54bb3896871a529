"""What the launcher says of this process: its rank, its world and its job."""

import hashlib
import os
import socket
import sys
from contextlib import suppress
from pathlib import Path
from types import FrameType

import psutil

from ..protocol.endpoint import PARENT, Marks

# The innermost launcher comes first: torchrun is often started by srun or mpirun.
_CHILD_ENTRY = "multiprocessing.process", "_bootstrap"
_RANK_VARIABLES = (
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
)
_MPI_JOB_VARIABLES = ("PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "I_MPI_HYDRA_UUID", "PALS_APID")
_JOB_VARIABLES = ("TORCHELASTIC_RUN_ID", "SLURM_JOB_ID", *_MPI_JOB_VARIABLES)
_FIRST_SPECIAL_STEP = 0xFFFFFFF0  # SLURM's numbers for a batch script and for salloc's shell are higher
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def rank_and_world() -> tuple[int, int]:
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    stated = (_place_in(*variables) for variables in _RANK_VARIABLES)
    return _jax_place() or next(filter(None, stated), None) or _slurm_place() or (0, 1)


def _place_in(rank_variable: str, world_variable: str) -> tuple[int, int] | None:
    rank, world = os.environ.get(rank_variable, "").strip(), os.environ.get(world_variable, "").strip()
    is_sound = rank.isdecimal() and world.isdecimal() and int(rank) < int(world)
    return (int(rank), int(world)) if is_sound else None


def _jax_state() -> object:
    return getattr(sys.modules.get("jax._src.distributed"), "global_state", None)


def _jax_place() -> tuple[int, int] | None:
    """`jax.process_index()` starts the backend, so it is only called once the job has done that itself."""
    bridge, state = sys.modules.get("jax._src.xla_bridge"), _jax_state()
    if bridge is not None and getattr(bridge, "_default_backend", None) is not None:
        rank, world = bridge.process_index(), bridge.process_count()
    else:
        rank, world = getattr(state, "process_id", 0), getattr(state, "num_processes", None) or 1
    return (rank, world) if world > 1 else None


def _slurm_step() -> str | None:
    """The step that `srun` started. A batch script and the shell of `salloc` are in none."""
    step = os.environ.get("SLURM_STEP_ID") or os.environ.get("SLURM_STEPID") or ""
    return step if step.isdecimal() and int(step) < _FIRST_SPECIAL_STEP else None


def _slurm_place() -> tuple[int, int] | None:
    """Outside a step there is one process, though the variables count every task of the allocation."""
    in_allocation = os.environ.get("SLURM_JOB_ID") or os.environ.get("ENVIRONMENT") == "BATCH"
    if _slurm_step() is None and (in_allocation or "SLURM_STEP_ID" in os.environ):
        return None
    if "SLURM_PTY_PORT" in os.environ and _is_under_bare_shell():  # as after `srun --pty bash`
        return None
    return _place_in("SLURM_PROCID", "SLURM_STEP_NUM_TASKS") or _place_in("SLURM_PROCID", "SLURM_NTASKS")


def _is_under_bare_shell() -> bool:
    """Whether SLURM's task is a shell with no script, in which only the first task has a user."""
    with suppress(psutil.Error, OSError, ValueError, KeyError):
        program, *arguments = psutil.Process(int(os.environ["SLURM_TASK_PID"])).cmdline()
        return program.endswith("sh") and all(word.startswith("-") for word in arguments)
    return False


def is_disabled() -> bool:
    return is_set("TORSH_WIDGET_DISABLED")


def is_set(switch: str) -> bool:
    return os.environ.get(switch, "").strip().lower() not in ("", "0", "false", "no", "off")


def is_on(switch: str) -> bool:
    """For one that is on unless it is turned off."""
    return is_set(switch) or not os.environ.get(switch, "").strip()


def default_node_id(rank: int) -> str:
    return f"{socket.gethostname()}:{rank}"


def is_elastic() -> bool:
    """Whether the launcher starts this job's workers again after a failure."""
    return "TORCHELASTIC_RUN_ID" in os.environ


def has_restarted() -> bool:
    return os.environ.get("TORCHELASTIC_RESTART_COUNT", "0") != "0"


def is_requeued() -> bool:
    return os.environ.get("SLURM_RESTART_COUNT", "0") != "0"


def job_identity() -> str:
    """What every rank of this job arrives at, also after a restart. A later job may have it too."""
    variable = os.environ.get
    mpi_job, run_id = _mpi_job(), variable("TORCHELASTIC_RUN_ID")
    marks = [variable("SLURM_JOB_ID"), mpi_job]
    if run_id is not None:
        marks.append(None if run_id == "none" else run_id)
        if variable("GROUP_WORLD_SIZE") == "1" and (agent := _torchrun_agent()):
            marks.append(agent)
        elif variable("SLURM_STEP_NUM_NODES", "1") != "1" and not mpi_job:
            marks.append(_slurm_step())
    else:
        # Under mpirun, only the ranks on other hosts are in a SLURM step.
        marks.append(None if mpi_job else _slurm_step())
        if variable("CROSS_SIZE") == "1" and (deepspeed := _deepspeed_launcher()):
            return _process_mark(deepspeed)
        if not any(marks[1:]):  # an allocation can hold any number of launches
            return _meeting_point(marks[0])
    return repr(marks) if any(marks) else _meeting_point(None)


def _meeting_point(allocation: str | None) -> str:
    """The identity of a job whose launcher gives it no id."""
    address, port = os.environ.get("MASTER_ADDR"), os.environ.get("MASTER_PORT")
    # The ranks that one process spawned on one host have a better mark than a port that is always the same.
    is_spawned_here = is_multiprocessing_child() and address in _LOOPBACK
    if address and not is_spawned_here:
        hosts = _argument(_deepspeed_launcher(), "--world_info")
        return f"{address}:{port} {allocation} {hosts}"
    if shared := getattr(_jax_state(), "coordinator_address", None) or allocation:
        return f"{shared} {allocation} {port}"
    # Lightning takes a new port for each Trainer that one kernel starts.
    return f"{_parent_mark()} {port}"


def launch_mark() -> str:
    """What the ranks that were started together share, and a restart changes. Empty with no launcher."""
    variable = os.environ.get
    if not any(map(variable, _JOB_VARIABLES)):
        return ""
    return _digest((job_identity(), variable("TORCHELASTIC_RESTART_COUNT"), variable("SLURM_RESTART_COUNT")))


def launch_marks(world: int) -> Marks:
    """Facts on which no two ranks of one launch differ. Each is left out where that is not certain."""
    launched_world = rank_and_world()[1]
    if launched_world not in (1, world):  # the user has put several launches together
        return {}
    variable = os.environ.get
    address = variable("MASTER_ADDR")
    facts = {PARENT: _parent_mark(), "port": variable("MASTER_PORT"), "run": variable("TORCHELASTIC_RUN_ID")}
    # The first host may call itself localhost, while the others use its name.
    facts |= {"local master": socket.gethostname()} if address in _LOOPBACK else {"master": address}
    if launched_world == world:
        facts["coordinator"] = getattr(_jax_state(), "coordinator_address", None)
        facts[agent_key()] = _torchrun_agent()
        if (deepspeed := _deepspeed_launcher()) is not None:
            facts[f"deepspeed {variable('CROSS_RANK')}"] = _process_mark(deepspeed)
        # An outer launcher may have been called once for each host, so it counts only if it made every rank.
        if world in (_world_in("OMPI_COMM_WORLD_SIZE"), _world_in("PMI_SIZE")):
            facts["mpi"] = _mpi_job()
        if (place := _slurm_place()) is not None and place[1] == world and not _mpi_job():
            facts["step"] = f"{variable('SLURM_JOB_ID')}.{_slurm_step()}"
    return {key[:32]: _digest(fact) for key, fact in facts.items() if fact}


def agent_key() -> str:
    """Where `launch_marks` has the torchrun that started this process."""
    return f"torchrun {os.environ.get('GROUP_RANK', '0')}"


def _world_in(variable: str) -> int | None:
    world = os.environ.get(variable, "").strip()
    return int(world) if world.isdecimal() else None


def _torchrun_agent() -> str | None:
    """One torchrun has one folder of logs, also across its restarts."""
    error_file = Path(os.environ.get("TORCHELASTIC_ERROR_FILE", ""))
    return str(error_file.parents[2]) if len(error_file.parents) > 2 else None


def _mpi_job() -> str | None:
    if stated := next(filter(None, map(os.environ.get, _MPI_JOB_VARIABLES)), None):
        return stated
    # MPICH sets no id, but the proxy on each host is told where the one mpiexec listens.
    return _argument(_launcher_that_sets("PMI_RANK"), "--control-port")


def _deepspeed_launcher() -> psutil.Process | None:
    return _launcher_that_sets("CROSS_RANK")


def _launcher_that_sets(variable: str) -> psutil.Process | None:
    """The nearest ancestor without this process's variable. Wrapper scripts may lie between the two."""
    if variable in os.environ:
        with suppress(psutil.Error, OSError):
            return next((p for p in psutil.Process().parents() if variable not in p.environ()), None)
    return None


def _argument(process: psutil.Process | None, option: str) -> str | None:
    with suppress(psutil.Error, OSError):
        words = [part for word in (process.cmdline() if process else []) for part in word.split("=", 1)]
        return words[words.index(option) + 1] if option in words[:-1] else None
    return None


def _process_mark(process: psutil.Process) -> str:
    started = 0.0
    with suppress(psutil.Error, OSError):
        started = process.create_time() - psutil.boot_time()  # setting the clock does not change this
    return f"{socket.gethostname()} {process.pid} {started:.1f}"


def _parent_mark() -> str:
    with suppress(psutil.Error, OSError):
        return _process_mark(psutil.Process(os.getppid()))
    return str(os.getppid())


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def child_process_frame() -> FrameType | None:
    """The frame of `multiprocessing` that runs this child's target and then works out its `exitcode`."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and (frame.f_globals.get("__name__"), frame.f_code.co_name) != _CHILD_ENTRY:
        frame = frame.f_back
    return frame


def is_multiprocessing_child() -> bool:
    multiprocessing = sys.modules.get("multiprocessing")
    return multiprocessing is not None and multiprocessing.parent_process() is not None
