"""What the oldest dependencies that are tested cannot do themselves."""

import re
from importlib.metadata import version

import psutil
import pytest
from packaging.version import Version


def is_older(package, than):
    return Version(version(package)) < Version(than)


def jax_waits_to_donate():
    """On the CPU, an older JAX may wait for an array that is donated before it is ready."""
    return is_older("jax", "0.10")


def connections(pid, kind="inet"):
    process = psutil.Process(pid)
    return (process.net_connections if psutil.version_info >= (6,) else process.connections)(kind)


def needs_torch(release, what):
    return pytest.mark.skipif(is_older("torch", release), reason=f"PyTorch has {what} from {release}")


needs_cpu_scaler = needs_torch("2.3", "a scaler on the CPU")
needs_todays_dropout = pytest.mark.skipif(
    is_older("torch", "2.13"), reason="other random numbers, another curve"
)
SHARDS_ON_CPU = not is_older("torch", "2.6")  # with FSDP2. The tests' pipelines need that release too.


def skip_if_sharded(job):
    """For the name of a job that its launch leaves out where PyTorch cannot shard a model on the CPU."""
    if not SHARDS_ON_CPU and re.search("[fh]sdp|gather|shard|pipe|1f1b|tensor parallel|two dimensions", job):
        pytest.skip("PyTorch shards on the CPU from 2.6")


# An expression, for a notebook's kernel.
OPEN_WIDGETS = "__import__('ipywidgets')." + (
    "Widget.widgets" if is_older("ipywidgets", "8") else "widgets.widget._instances"
)
