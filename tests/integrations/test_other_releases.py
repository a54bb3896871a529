"""What happens on a PyTorch that lacks a name, or has it elsewhere."""

import ast
import json
from importlib import import_module
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh

import torsh_widget as tw
from torsh_widget.errors import ignoring
from torsh_widget.integrations.pytorch import optimizer_hooks
from torsh_widget.integrations.pytorch.models import parallelism_of

from ..frameworks.launching import Launch, beside_warm_python
from ..versions import needs_torch
from .lacking_names import LACKING, RENAMED, STEPS

# Public, and in every release from 2.0.
ALWAYS_THERE = {"Tensor", "nn", "Module", "Parameter", "Optimizer", "DistributedDataParallel"}
ALWAYS_THERE |= {"Size", "Dataset", "DataLoader", "DistributedSampler", "dataloader", "RemovableHandle"}
ALWAYS_THERE |= {"register_module_forward_hook", "register_module_forward_pre_hook"}


@pytest.mark.slow
def test_no_import_can_fail_for_want_of_a_name():
    """Any other is looked up in `torch_names`."""
    imported = {
        alias.name
        for path in Path(tw.__file__).parent.rglob("*.py")
        for node in ast.parse(path.read_text(encoding="utf-8")).body
        if isinstance(node, ast.ImportFrom) and not node.level and node.module.split(".")[0] == "torch"
        for alias in node.names
    }
    assert imported <= ALWAYS_THERE


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    launch = Launch(tmp_path_factory.mktemp("lacking"), "tests.integrations.lacking_jobs", warm=True)
    assert launch.code == 0, launch.output
    return launch


@pytest.mark.slow
@beside_warm_python
@pytest.mark.parametrize("loop", ["by_hand", "with_lightning"])
@pytest.mark.parametrize("case", RENAMED | LACKING)
def test_a_missing_name_costs_one_warning_and_no_step(jobs, case, loop):
    warnings = json.loads((jobs.folder / f"{case} {loop}.json").read_text())
    if case in RENAMED:
        assert warnings == []
    else:
        (warning,) = warnings
        assert f"lacks {LACKING[case][0].replace(':', '.')}, so " in warning
    with ignoring(tw.TorshWidgetWarning):
        table = jobs.run(f"{case} {loop}").history()
    assert table.step.tolist() == list(range(STEPS))
    assert (table[["loss", "forward_time_ms", "backward_time_ms", "optimizer_time_ms"]] > 0).all(axis=None)
    assert table.gradient_norm_before[0] > 0


@pytest.mark.slow
@needs_torch("2.4", "FSDP2")
def test_fsdp2_is_recognised_where_its_first_releases_have_it(monkeypatch):
    fully_shard = import_module("torch.distributed._composable.fsdp").fully_shard
    import_module("torch.testing._internal.distributed.fake_pg")
    dist.init_process_group("fake", rank=0, world_size=2, store=dist.HashStore())
    try:
        model = fully_shard(torch.nn.Linear(4, 4), mesh=init_device_mesh("cpu", (2,)))
        monkeypatch.delattr("torch.distributed.fsdp.FSDPModule", raising=False)
        found = parallelism_of(model, 2)
    finally:
        dist.destroy_process_group()
    assert (found.fsdp, found.data_parallel) == (True, (0, 1))


@pytest.mark.parametrize("scheduled", ["never", "before", "after"])
def test_steps_are_seen_where_compiling_drops_an_optimizers_hooks(monkeypatch, scheduled):
    class Unhooked(torch.optim.SGD):
        def step(self):
            for parameter in self.param_groups[0]["params"]:
                parameter.data -= 1

        step.hooked = True  # as PyTorch 2.2's compiler leaves it

    monkeypatch.setattr(optimizer_hooks, "_COMPILING_DROPS_HOOKS", True)
    model = torch.nn.Linear(2, 1)
    torch.nn.init.zeros_(model.bias)
    optimizer = Unhooked(model.parameters(), 0.1)
    schedulers = [torch.optim.lr_scheduler.StepLR(optimizer, 1)] if scheduled == "before" else []
    own = vars(optimizer).get("step")
    with tw.Publisher("run") as pub:
        tw.watch(pub, model, optimizer)
        schedulers += [torch.optim.lr_scheduler.StepLR(optimizer, 1)] if scheduled == "after" else []
        for _ in range(STEPS):
            optimizer.zero_grad()
            model(torch.ones(3, 2)).sum().backward()
            optimizer.step()
            for scheduler in schedulers:
                scheduler.step()
    optimizer.step()
    assert model.bias.item() == -STEPS - 1
    assert tw.load("run").series("samples").to_dict() == dict.fromkeys(range(STEPS), 3)
    assert scheduled == "after" or vars(optimizer).get("step") is own
