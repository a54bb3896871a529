"""`torsh-widget run`. It becomes the command, which so keeps its signals, terminal and exit code."""

import errno
import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from ..protocol import folders
from .messages import complain

_CANNOT_RUN, _NOT_FOUND = 126, 127  # as a shell has them
_ISOLATING_FLAGS = re.compile(r"-[bBdiOPqRsuvx]*[EIS][bBdEiIOPqRsSuvx]*")
_HAS_HOOK = "import os, sys; os._exit(not any(hasattr(f, 'is_torsh_widgets') for f in sys.meta_path))"


def run(options: Namespace) -> int:
    from ..worker.launcher import is_disabled

    words: list[str] = options.words
    try:
        if os.sep not in words[0] and shutil.which(words[0]) is None:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
        return _become(words, dict(os.environ) if is_disabled() else _prepare(options))
    except OSError as error:
        is_script = words[0].endswith(".py")
        remedy = f" To run a script, name its interpreter: -- python {words[0]}" if is_script else ""
        complain(f"cannot run {words[0]!r}: {error.strerror}.{remedy}")
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_RUN


def _prepare(options: Namespace) -> dict[str, str]:
    """Tells the user where the run will be, and gives the command's environment."""
    from ..autorun import launch
    from ..autorun.boot import sitecustomize as boot
    from ..worker.launcher import rank_and_world

    root = folders.checked_root(options.dir)
    if options.dir or os.environ.get("TORSH_WIDGET_DIR"):  # the job may change its working folder
        os.environ["TORSH_WIDGET_DIR"] = str(root)
    rank, world = rank_and_world()
    # Where each rank has a launch of its own, only the ranks can agree on a name.
    name = options.name or (_new_name(options.words) if world == 1 else "")
    paths = filter(None, [boot.FOLDER, os.environ.get("PYTHONPATH")])
    environment = {key: value for key, value in os.environ.items() if key != boot.NESTED} | {
        "PYTHONPATH": os.pathsep.join(paths),
        boot.LEDGER: os.path.join(tempfile.gettempdir(), f"torsh-widget-run-{secrets.token_hex(12)}"),
        boot.ROOT: str(os.getpid()),
        launch.NAME: name,
        launch.IS_MADE_UP: "" if options.name else "1",
    }
    if flags := _flags_that_shut_us_out(options.words, environment):
        complain(f"nothing will be recorded, since Python ignores this command's hook under {flags}.")
    elif name and rank == 0:
        complain(launch.notebook_line(name))
        with suppress(OSError):  # the job reports a folder that cannot be used
            if folders.journals_in(folders.run_folder(root, name)):
                complain(
                    f"the run {name!r} exists, so this launch is its next attempt. It goes on from a "
                    "checkpoint's step, or else replaces the steps from the start. To keep both in view, "
                    "use another --name."
                )
    return environment


def _new_name(words: list[str]) -> str:
    scripts = [Path(word).stem for word in words if re.fullmatch(r"[^\s=]+\.(py|sh)", word)]
    modules = [word for flag, word in pairwise(words) if flag == "-m"]
    stem = next(iter(scripts or modules[-1:]), "run")
    return f"{stem}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"


def _flags_that_shut_us_out(words: list[str], environment: dict[str, str]) -> str | None:
    """Whether they do depends on how the package is installed, so the interpreter is asked."""
    if not Path(words[0]).name.startswith("python"):
        return None
    own = words[1 : next((n for n, word in enumerate(words) if n and word[:1] != "-"), len(words))]
    if not (flags := list(filter(_ISOLATING_FLAGS.fullmatch, own))):
        return None
    with suppress(OSError):
        probe = [words[0], *flags, "-c", _HAS_HOOK]
        if subprocess.run(probe, env=environment, stdin=subprocess.DEVNULL, capture_output=True).returncode:
            return " ".join(flags)
    return None


def _become(words: list[str], environment: dict[str, str]) -> int:
    sys.stdout.flush()
    if os.name != "posix":  # where `exec` starts another process, and returns to the shell at once
        signal.signal(signal.SIGINT, lambda *_: None)
        return subprocess.call(words, env=environment)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the command would too
        signal.signal(number, signal.SIG_DFL)
    try:
        return os.execvpe(words[0], words, environment)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
        return os.execve("/bin/sh", ["sh", "-c", 'exec "$0" "$@"', *words], environment)  # it has no #! line
