"""DDP with a slow loader on rank 1, and TensorBoard on rank 0. With `die`, torchrun has to restart it."""

import os
import sys
import time

import torch
import torch.distributed as dist
from common import data, error_of, keep, network, seed, state
from torch.utils.data import DataLoader, DistributedSampler, default_collate
from torch.utils.tensorboard import SummaryWriter


def slowly(samples):
    time.sleep(0.05 if "slow" in sys.argv else 0)
    return default_collate(samples)


def main():
    restarts = os.environ["TORCHELASTIC_RESTART_COUNT"]
    rank, world = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    dist.init_process_group("gloo", f"file://{os.getcwd()}/group{restarts}", rank=rank, world_size=world)
    seed()
    inner, samples = network(), data(240)
    optimizer = torch.optim.SGD(inner.parameters(), lr=0.01, momentum=0.9)
    model = torch.nn.parallel.DistributedDataParallel(inner)
    sampler = DistributedSampler(samples)
    batches = DataLoader(samples, 4, sampler=sampler, collate_fn=slowly if rank == 1 else None)
    writer, losses, first = SummaryWriter("board") if rank == 0 else None, [], 0
    if os.path.exists(f"last{rank}.pt"):
        saved = torch.load(f"last{rank}.pt")
        inner.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        losses, first = saved["losses"], saved["epoch"] + 1
    for epoch in range(first, 2):
        sampler.set_epoch(epoch)
        torch.manual_seed(epoch)
        for batch in batches:
            optimizer.zero_grad()
            loss = error_of(model, batch)
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
            dist.all_reduce(loss.detach())
            if writer:
                writer.add_scalar("loss", loss / world, len(losses))
            if "die" in sys.argv and restarts == "0" and len(losses) == 33:
                raise RuntimeError("The host is gone.")
        saved = {"model": inner.state_dict(), "optimizer": optimizer.state_dict()}
        torch.save(saved | {"losses": losses, "epoch": epoch}, f"last{rank}.pt")
    keep(f"rank{rank}", loss=losses, state=state(inner))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
