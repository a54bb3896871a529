"""Running a framework's jobs in another process, offline and on loopback, and reading what they left."""

import atexit
import json
import os
import subprocess
import sys
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from tempfile import TemporaryDirectory

import pytest
from packaging.version import Version

import torsh_widget as tw
from torsh_widget.analysis.progress import progress

from ..conftest import LAUNCHER_PREFIXES
from .warm_python import WarmPython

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
# For the tests that use `warm_python`, so that one of pytest's workers pays for its imports.
beside_warm_python = pytest.mark.xdist_group("warm python")


def is_warm(adapter):
    return adapter in ("lightning", "huggingface", "accelerate", "keras_torch")


def beside(adapter):
    """The mark that brings a test to the worker that has an adapter's scenarios."""
    return beside_warm_python if is_warm(adapter) else pytest.mark.xdist_group(adapter)


def case_of(adapter, value):
    """A parameter for the tests of an adapter's scenarios."""
    return pytest.param(value, marks=[beside(adapter), *[needs_tensorflow] * ("tensorflow" in adapter)])


def _environment():
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(LAUNCHER_PREFIXES)}
    return inherited | _ENVIRONMENT


@cache
def warm_python():
    home = TemporaryDirectory()
    python = WarmPython(_environment() | {"HF_HOME": home.name})
    atexit.register(home.cleanup)
    atexit.register(python.close)
    return python


class Launch:
    """Runs `python -m MODULE ARGUMENTS FOLDER` to its end. A bare name is one of this package.

    A `warm` job starts with Lightning and the Trainer imported.
    """

    def __init__(self, folder, module, *arguments, launcher=(), warm=False, **variables):
        self.folder = folder
        own = {"TORSH_WIDGET_DIR": str(folder / "runs"), "HF_HOME": str(folder / "hf")}
        environment = _environment() | own | variables
        words = [*launcher, "-m", module if "." in module else f"{__package__}.{module}", *arguments, folder]
        output = folder / "output"  # not a pipe, which a rank that outlived the launcher would hold open
        if warm:
            self.code = warm_python().run(words, folder, environment, output)
        else:
            with output.open("w") as file:
                options = {"cwd": folder, "env": environment, "stdout": file, "stderr": file}
                self.code = subprocess.call([sys.executable, *words], timeout=500, **options)
        self.output = output.read_text()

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
