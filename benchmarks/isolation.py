"""Keeping the peers off the network and out of the user's folders."""

import os
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

_QUIET = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_UPDATE_CHECK": "1",
    "HF_HUB_OFFLINE": "1",
    "OMP_NUM_THREADS": "1",
    "TORSH_WIDGET_KEY": os.urandom(16).hex(),
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_MODE": "offline",
    "WANDB_SILENT": "true",
}
_FOLDERS = """
    HF_HOME TMPDIR TORSH_WIDGET_CACHE_DIR TORSH_WIDGET_DIR TRACKIO_DIR
    WANDB_CACHE_DIR WANDB_CONFIG_DIR WANDB_DATA_DIR WANDB_DIR
"""
# A user's own settings could name a server, a webhook or an account.
_DROPPED = ("GRADIO_", "HF_", "SPACE_", "TORSH_WIDGET_", "TRACEML_", "TRACKIO_", "WANDB_")
_WITH_LOOPBACK = ["sh", "-c", 'PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && exec "$@"', "sh"]


def has_only_loopback() -> bool:
    """Tunnel drivers put a dead interface in every namespace, so this goes by addresses."""
    found = (address for addresses in psutil.net_if_addrs().values() for address in addresses)
    return all(one.address in ("127.0.0.1", "::1") for one in found if one.family != psutil.AF_LINK)


def leave_the_network() -> None:
    """Start this command again in a network namespace that has only loopback, where that is permitted."""
    if has_only_loopback():
        return
    for unshare in (["unshare", "--net"], ["unshare", "--net", "--map-root-user"]):
        with suppress(OSError, subprocess.CalledProcessError):
            subprocess.run([*unshare, *_WITH_LOOPBACK, "true"], check=True, capture_output=True)
            os.execvp("unshare", [*unshare, *_WITH_LOOPBACK, sys.executable, *sys.orig_argv[1:]])


def quieten(scratch: Path) -> None:
    """Set the environment that every later child inherits."""
    for name in list(os.environ):
        if name.startswith(_DROPPED) or name.lower().endswith("_proxy"):
            del os.environ[name]
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    os.environ.update(_QUIET, GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
    for index, name in enumerate(_FOLDERS.split()):
        (folder := scratch / str(index)).mkdir()  # short, since it may come to hold Unix sockets
        os.environ[name] = str(folder)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
