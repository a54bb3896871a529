"""Jobs with stalls planted in them. `python -m` runs those for two ranks."""

import gc
import os
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

import torsh_widget as tw


class SlowToSave:
    def __init__(self, seconds):
        self.seconds = seconds

    def __reduce__(self):
        time.sleep(self.seconds)
        return int, ()


class SlowGarbage:
    """Only the collector can free it, which then takes a known time however loaded the machine is."""

    def __init__(self, seconds):
        self.seconds, self.cycle = seconds, self

    def __del__(self):
        time.sleep(self.seconds)


@contextmanager
def watched(name, *, ddp=False, **options):
    model = torch.nn.Linear(4, 1)
    model = DistributedDataParallel(model) if ddp else model
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    with tw.Publisher(name, **options) as pub:
        tw.watch(pub, model, optimizer)

        def update(seconds=0.01, batch=None):
            loss = model(torch.randn(8, 4) if batch is None else batch).square().mean()
            time.sleep(seconds)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

        yield pub, model, update


def line_of(marker):
    """The place that a finding should name, which is the line that ends in this comment."""
    lines = Path(__file__).read_text().splitlines()
    return f"{__file__}:{1 + next(at for at, line in enumerate(lines) if line.endswith(f'# {marker}'))} in "


def collection(rank):
    with watched("collection", ddp=True) as (_, _, update):
        for step in range(110):
            update()
            if rank == 1 and step % 5 == 2:
                SlowGarbage(0.15)
                gc.collect()  # collects


def beside_a_straggler(rank):
    with watched("beside", ddp=True) as (_, _, update):
        for step in range(60):
            update(0.01 if rank else 0.07)
            if rank == 1 and step % 10 == 2:
                SlowGarbage(0.4)
                kept = [[] for _ in range(2000)]  # sets the collector off
                del kept


def checkpoints(rank):
    with watched("checkpoints", ddp=True) as (_, model, update):
        for step in range(100):
            update()
            if step % 5 == 4:
                if rank == 0:
                    torch.save([model.state_dict(), SlowToSave(0.15)], "model.pt")  # saves
                dist.barrier()


def staggered(rank):
    with watched("staggered", ddp=True) as (_, _, update):
        for step in range(40):
            update()
            if step % 10 == 2 + 5 * rank:
                SlowGarbage(0.3)
                gc.collect()


def alone(rank):
    """Rank 0 has work of its own after each epoch, and the other waits at a barrier or in the next step."""
    loader = DataLoader(torch.zeros(80, 4), 8)
    for name in ("upload", "validation"):
        with watched(name, ddp=True) as (pub, model, update):
            for _ in range(5):
                for batch in loader:
                    update(0.005, batch)
                if rank == 0 and name == "upload":
                    time.sleep(0.5)  # uploads
                elif rank == 0:
                    with torch.no_grad():
                        model.module(batch)
                    time.sleep(0.4)
                    pub.log(val_loss=1.0)
                if name == "upload":
                    dist.barrier()


if __name__ == "__main__":
    os.chdir(sys.argv[-1])
    dist.init_process_group("gloo")
    torch.manual_seed(dist.get_rank())
    with watched("warm-up", ddp=True) as (_, _, first):
        first()
    gc.collect()
    gc.freeze()  # so that collections take only the time that is planted
    gc.set_threshold(700)  # the usual one, which `beside_a_straggler` counts on
    for job in (collection, beside_a_straggler, checkpoints, staggered, alone):
        job(dist.get_rank())
    dist.destroy_process_group()
