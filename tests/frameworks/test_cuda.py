"""On a GPU, a callback adds no wait for the device to those of its framework."""

import warnings

import pytest
import torch

import torsh_widget as tw

from ..integrations.devices import needs_cuda
from .adapters import STEPS

pytestmark = [*needs_cuda, pytest.mark.slow]


def lightning(watched, folder):
    from lightning.pytorch.plugins.environments import LightningEnvironment

    from torsh_widget.integrations.lightning import TorshCallback

    from .lightning_jobs import Model, loader, trainer

    options = {"accelerator": "cuda", "devices": 1, "plugins": LightningEnvironment()}  # or it may start MPI
    trainer([TorshCallback("job")] * watched, **options).fit(Model(), loader(), loader())


def huggingface(watched, folder):
    from torsh_widget.integrations.huggingface import TorshCallback

    from .huggingface_jobs import trainer

    trainer([TorshCallback("job")] * watched, folder, use_cpu=False, logging_steps=STEPS).train()


def synchronisations(train, *arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", ".*synchronizing")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            train(*arguments)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    return sum("synchronizing CUDA operation" in str(warning.message) for warning in caught)


@pytest.mark.parametrize("train", [lightning, huggingface])
def test_no_synchronisation_is_added(train, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    pytest.importorskip("transformers" if train is huggingface else "lightning")
    train(False, tmp_path)  # loads the kernels
    assert 0 < synchronisations(train, False, tmp_path) == synchronisations(train, True, tmp_path)
    assert (
        len(tw.load("job").history(["loss", "forward_time_ms"]).dropna())
        >= STEPS // torch.cuda.device_count()
    )
