"""Jobs of several ranks with planted mistakes, and their innocent look-alikes. One launch runs them all."""

import json
import sys
import warnings
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

import torsh_widget as tw

from ..checkout import without_git
from ..versions import SHARDS_ON_CPU
from .small import BadGradient, Net, batch

if SHARDS_ON_CPU:
    from torch.distributed.fsdp import fully_shard

DATA = TensorDataset(*batch(0, 320))
NAN_AT = 7
facts = {}


def ddp(**options):
    return DistributedDataParallel(Net(dropout=0), **options)


def fsdp(mesh=None, units=(1,)):
    """The root shards the blocks that are not among the `units`. Each unit costs three collectives a step."""
    model = Net(dropout=0)
    for module in (*(model.blocks[unit] for unit in units), model):
        fully_shard(module, mesh=mesh or init_device_mesh("cpu", (dist.get_world_size(),)))
    return model


def split_by_tensors(mesh):
    model = Net(dropout=0)
    parallelize_module(model.blocks[1], mesh, {"up": ColwiseParallel(), "down": RowwiseParallel()})
    return model


def sampled(epochs=3, sets_epoch=True, **options):
    sampler = DistributedSampler(DATA, **options)
    loader = DataLoader(DATA, 8, sampler=sampler)
    validation = DataLoader(DATA, 32, sampler=DistributedSampler(DATA))

    def batches(model):
        next(iter(loader))
        for epoch in range(epochs):
            if sets_epoch:
                sampler.set_epoch(epoch)
            yield from loader
            with torch.no_grad():
                for x, _ in validation:
                    model(x)

    return batches


def shared(_):
    return (batch(step) for step in range(30))


def whole(tensor):
    return tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor.detach().clone()


def train(name, model, batches, before=None, clears=True, is_watched=True):
    optimizer = torch.optim.SGD(model.parameters(), 0.01, foreach=False)
    own = dict(getattr(model, "module", model).blocks[1].up.named_parameters())
    with tw.Publisher(name) as pub:
        if is_watched:
            tw.watch(pub, model, optimizer, norms_every=5)
        for step, (x, y) in enumerate(batches(model)):
            if before:
                before(step, getattr(model, "module", model), x)
            if clears:
                optimizer.zero_grad()
            (loss := nn.functional.mse_loss(model(x), y)).backward()
            if step == 5:
                gradient = torch.cat([whole(one.grad).ravel() for one in own.values()]).norm()
                weights = torch.cat([whole(one).ravel() for one in own.values()]).norm()
                facts[name] = [gradient.item(), weights.item(), 0.01 * (gradient / weights).item()]
            optimizer.step()
            if dist.get_rank() == 0:
                pub.log(loss=loss)
    return [whole(one) for one in model.parameters()]


def spoiling(spoil):
    def before(step, model, x):
        if step == NAN_AT and dist.get_rank() == 1:
            if spoil is None:
                x.fill_(torch.nan)
            model.blocks[1].spoil = spoil

    return before


def main():
    rank, size = dist.get_rank(), dist.get_world_size()
    grid = init_device_mesh("cpu", (2, 2), mesh_dim_names=("data", "tensor"))
    wrappers = {"ddp": ddp, "fsdp": fsdp} if SHARDS_ON_CPU else {"ddp": ddp}
    sharded = {"fsdp": lambda: fsdp(units=range(3)), "hsdp": lambda: fsdp(grid)} if SHARDS_ON_CPU else {}
    for name, make in (wrappers | sharded).items():
        watched = train(name, make(), sampled())
        bare = train(f"{name} bare", make(), sampled(), is_watched=False)
        facts[f"{name} is identical"] = all(map(torch.equal, watched, bare))
    for name, make in wrappers.items():
        train(f"{name} no sampler", make(), shared)
        train(f"{name} no set_epoch", make(), sampled(sets_epoch=False))
        train(f"{name} no zero_grad", make(), sampled(epochs=1), clears=False)
        for kind, spoil in {"forward": torch.log, "backward": BadGradient.apply, "data": None}.items():
            train(f"{name} nan in {kind}", make(), sampled(epochs=1), spoiling(spoil))
    train("local rank", ddp(), sampled(num_replicas=2, rank=rank % 2))
    train("no shuffle", ddp(), sampled(sets_epoch=False, shuffle=False))
    train("one batch", ddp(), lambda _: [batch(0)] * 30)
    train("own models", Net(), shared)
    by_data = sampled(num_replicas=2, rank=grid.get_local_rank("data"))
    train("subgroups", ddp(process_group=grid.get_group("data")), by_data)
    if not SHARDS_ON_CPU:
        return
    train("tensor parallel", split_by_tensors(init_device_mesh("cpu", (size,))), shared)
    train("two dimensions", fully_shard(split_by_tensors(grid["tensor"]), mesh=grid["data"]), by_data)
    train("one shard", fsdp(), sampled(epochs=1), is_watched=rank == 0)


if __name__ == "__main__":
    warnings.filterwarnings("error", ".*failed", tw.TorshWidgetWarning)
    dist.init_process_group("gloo")
    with without_git():
        main()
    if dist.get_rank() == 0:
        Path(sys.argv[1], "facts.json").write_text(json.dumps(facts))
    dist.barrier()
    dist.destroy_process_group()
