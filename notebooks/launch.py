"""Starts `train_ddp.py` under torchrun, in the background, as a terminal would."""

import socket
import subprocess
import sys
from pathlib import Path
from typing import Any


def torchrun(*arguments: str, ranks: int = 2, **popen_options: Any) -> subprocess.Popen:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        free_port = probe.getsockname()[1]
    options = [f"--nproc-per-node={ranks}", "--master-addr=127.0.0.1", f"--master-port={free_port}"]
    script = Path(__file__).with_name("train_ddp.py")
    command = [sys.executable, "-m", "torch.distributed.run", *options, str(script), *arguments]
    return subprocess.Popen(command, **popen_options)
