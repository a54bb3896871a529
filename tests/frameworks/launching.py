"""Running a framework's jobs in another process, offline and on loopback, and reading what they left."""

import json
import os
import subprocess
import sys
from importlib.metadata import version
from importlib.util import find_spec

import pytest
from packaging.version import Version

import torsh_widget as tw
from torsh_widget.analysis.progress import progress

from ..conftest import LAUNCHER_PREFIXES

TORCHRUN = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
TORCHRUN += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
_ENVIRONMENT = {
    "TORSH_WIDGET_KEY": "test",
    "OMP_NUM_THREADS": "1",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1",  # or older Trainers cannot read their own checkpoints
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}

needs_fsdp2 = pytest.mark.skipif(Version(version("torch")) < Version("2.6"), reason="needs FSDP2")
needs_tensorflow = pytest.mark.skipif(find_spec("tensorflow") is None, reason="needs tensorflow")


class Launch:
    """Runs `python -m MODULE ARGUMENTS FOLDER` to its end. A bare name is one of this package."""

    def __init__(self, folder, module, *arguments, launcher=(), **variables):
        self.folder = folder
        inherited = {
            name: value for name, value in os.environ.items() if not name.startswith(LAUNCHER_PREFIXES)
        }
        own = {"TORSH_WIDGET_DIR": str(folder / "runs"), "HF_HOME": str(folder / "hf")}
        command = [
            sys.executable,
            *launcher,
            "-m",
            module if "." in module else f"{__package__}.{module}",
            *arguments,
            folder,
        ]
        # A file, not a pipe, which a rank that outlived the launcher would hold open.
        with (folder / "output").open("w") as output:
            environment = inherited | _ENVIRONMENT | own | variables
            done = subprocess.run(
                command, cwd=folder, env=environment, stdout=output, stderr=output, timeout=500
            )
        self.code, self.output = done.returncode, (folder / "output").read_text()

    def run(self, name):
        return tw.load(name, dir=self.folder / "runs")

    def _facts(self, scenario):
        assert self.code == 0, self.output
        facts = json.loads((self.folder / "facts.json").read_text())[scenario]
        if "left_out" in facts:
            pytest.skip(facts["left_out"])
        assert "raised" not in facts, facts["raised"]
        return facts

    def warnings(self, scenario):
        return self._facts(scenario)["warnings"]

    def scenarios_that_warned(self):
        facts = json.loads((self.folder / "facts.json").read_text())
        return {
            scenario for scenario in facts if "left_out" not in facts[scenario] and self.warnings(scenario)
        }

    def result(self, scenario, *, warns=False):
        assert warns or self.warnings(scenario) == []
        return self._facts(scenario)["result"]


def progress_of(run):
    """The figures of the widget's header, for a `Run` or a name."""
    state = (tw.load(run) if isinstance(run, str) else run)._state
    return progress(state.history, state.liveness())
