"""What the processes of one `torsh-widget run` share: the run's name, and who has trained under it."""

import hashlib
import itertools
import os
from contextlib import suppress
from pathlib import Path

import psutil

from ..protocol import folders
from ..worker import launcher
from ..worker.naming import generated_name
from .boot.sitecustomize import LEDGER, say

NAME = "_TORSH_RUN_NAME"
IS_MADE_UP = "_TORSH_RUN_MADE_UP"  # so the launch on another host has another

# A script may clear its environment later.
_ledger, _name, _is_made_up = (os.environ.get(variable, "") for variable in (LEDGER, NAME, IS_MADE_UP))


def notebook_line(name: str) -> str:
    root = folders.runs_root(None)
    place = "" if root == folders.default_root() else f", dir={str(root)!r}"
    return f"to watch, run in a notebook: import torsh_widget as tw; tw.Monitor({name!r}{place})"


def spans_hosts(world: int) -> bool:
    """Whether other hosts may have launched their part of the job by themselves."""
    local = os.environ.get("LOCAL_WORLD_SIZE") or os.environ.get("LOCAL_SIZE")
    return world > 1 and local is not None and local != str(world)


def claim_name(rank: int, world: int) -> str:
    """The name for a training that begins here. The launch's later ones are NAME/2, NAME/3 and so on."""
    number = _claim_number(rank, world)
    if not _name or (_is_made_up and spans_hosts(world)):
        name = generated_name(folders.runs_root(None), rank, world)
    else:
        name = _name if number == 1 else f"{_name}/{number}"
    if name != _name and rank == 0:
        say(f"this training is the run {name!r}; {notebook_line(name)}")
    return name


def _claim_number(rank: int, world: int) -> int:
    """The ranks of a job arrive at the same number, and so does the job after torchrun has restarted it."""
    is_job = world > 1 or launcher.is_elastic()
    job = hashlib.sha256(os.fsencode(launcher.job_identity())).hexdigest() if is_job else "alone"
    restarts = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
    for number in itertools.count(1):
        if _mark(str(number), job) in (None, job) and _mark(f"{number}.{rank}.{restarts}", job) is None:
            break
    return number


def _mark(key: str, text: str) -> str | None:
    """Gives the text that came first, if another did. A link is made whole or not at all."""
    path = Path(_ledger, key)
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.symlink_to(text)
    except FileExistsError:
        return os.readlink(path)
    except OSError:  # the trainings of this process can still be told apart
        if key in _ledger_if_unwritable:
            return _ledger_if_unwritable[key]
        _ledger_if_unwritable[key] = text
    return None


_ledger_if_unwritable: dict[str, str] = {}


def note_own_publisher() -> None:
    _mark(f"own.{os.getpid()}", str(os.getpid()))


def has_peer_with_own_publisher() -> bool:
    """A script may make its Publisher on one rank only, and the others must not make a second run."""
    with suppress(OSError):
        return any(psutil.pid_exists(int(path.suffix[1:])) for path in Path(_ledger).glob("own.*"))
    return False
