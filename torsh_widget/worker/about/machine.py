"""The packages, devices and job of this process. Nothing is imported or started to learn them."""

import os
import platform
import re
import sys
from collections import Counter
from contextlib import suppress
from functools import cache
from types import ModuleType

_MAIN_PACKAGES = """
    accelerate bitsandbytes cupy datasets deepspeed diffusers flash-attn flax gymnasium jax jaxlib keras
    lightgbm lightning megatron-core mlx numpy optax pandas peft pytorch-lightning ray scikit-learn scipy
    stable-baselines3 tensorflow timm tokenizers torch torchaudio torchvision torsh-widget transformer-engine
    transformers triton trl vllm xformers xgboost
"""
_INSTALLED = re.compile(r"(?P<name>[^-]+)-(?P<version>[^-]+)(-.*)?\.(dist|egg)-info")
# A scheduler's id comes first, since that is the one by which a job's logs are found.
_JOB_VARIABLES = {
    "SLURM_JOB_ID": "SLURM",
    "PBS_JOBID": "PBS",
    "LSB_JOBID": "LSF",
    "FLUX_JOB_ID": "Flux",
    "AWS_BATCH_JOB_ID": "AWS Batch",
    "TRAINING_JOB_NAME": "SageMaker",
    "CLOUD_ML_JOB_ID": "Vertex AI",
    "AZUREML_RUN_ID": "Azure ML",
    "SKYPILOT_TASK_ID": "SkyPilot",
    "RAY_JOB_ID": "Ray",
    "TORCHELASTIC_RUN_ID": "torchrun",
}


def job() -> tuple[str, str] | tuple[None, None]:
    """The launcher, and its id for this job."""
    for variable, launcher in _JOB_VARIABLES.items():
        if (stated := os.environ.get(variable, "").strip()) not in ("", "none"):  # torchrun's default
            return launcher, stated
    return (
        ("Grid Engine", os.environ["JOB_ID"]) if {"SGE_ROOT", "JOB_ID"} <= os.environ.keys() else (None, None)
    )


def packages() -> dict[str, str]:
    """The usual ones for training, and those that the script imports itself."""
    in_script = list(getattr(sys.modules.get("__main__"), "__dict__", {}).values())
    imported = {
        vars(one).get("__name__", "").partition(".")[0] for one in in_script if type(one) is ModuleType
    }
    wanted = {*_MAIN_PACKAGES.split(), *map(_normalised, imported - sys.stdlib_module_names)}
    versions = {name: version for name, version in _installed().items() if name in wanted}
    for name in wanted:  # what is loaded may be a checkout, or older than what is now installed
        loaded = getattr(sys.modules.get(name.replace("-", "_")), "__dict__", {}).get("__version__")
        if isinstance(loaded, str):
            versions[name] = str(loaded)[:100]
    return dict(sorted(versions.items()))


def _installed() -> dict[str, str]:
    """From the names of folders. `importlib.metadata` would hold the GIL to parse a file for each."""
    versions: dict[str, str] = {}
    for folder in list(sys.path):
        with suppress(OSError, TypeError, ValueError):
            for found in filter(None, map(_INSTALLED.fullmatch, os.listdir(folder))):
                versions.setdefault(_normalised(found["name"]), found["version"])
    return versions


def _normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


@cache
def processor() -> str:
    model = platform.machine()
    with suppress(OSError), open("/proc/cpuinfo", errors="replace") as file:
        if named := re.search(r"^model name\s*: (.+)\n", file.read(1024), re.MULTILINE):
            model = named[1]
    return f"CPU: {model}" + (f", {cores} logical cores" if (cores := os.cpu_count()) else "")


def accelerators() -> list[str]:
    """Those that the process can use, once the job itself has started their driver."""
    cuda, jax = sys.modules.get("torch.cuda"), sys.modules.get("jax._src.xla_bridge")
    kinds = []
    if cuda is not None and getattr(cuda, "_initialized", False):
        kinds = [cuda.get_device_name(index) for index in range(cuda.device_count())]
    elif (backend := getattr(jax, "_default_backend", None)) is not None and backend.platform != "cpu":
        kinds = [device.device_kind for device in backend.local_devices()]
    return [kind if count == 1 else f"{count} × {kind}" for kind, count in Counter(kinds).items()]
