"""Two ranks that use the stand-ins in each of the usual ways, with neither real library to be had."""

import multiprocessing
import sys

sys.modules.update(wandb=None, tensorboard=None)

import torch.distributed as dist  # noqa: E402

from torsh_widget.integrations import wandb  # noqa: E402
from torsh_widget.integrations.tensorboard import SummaryWriter  # noqa: E402


def train(log, *, logs):
    for step in range(5):
        dist.barrier()
        if logs:
            log(4 - step + dist.get_rank(), step)
    dist.barrier()


def to_wandb(loss, step):
    wandb.log({"loss": loss})


def in_child(writer):
    writer.add_scalar("loss", 99, 0)
    wandb.log({"loss": 99})
    wandb.finish()


dist.init_process_group("gloo")
is_first = dist.get_rank() == 0
if is_first:
    wandb.init(project="p", name="first inits")
train(to_wandb, logs=is_first)
wandb.init(project="p", name="first logs")
train(to_wandb, logs=is_first)
for _ in range(2):
    wandb.init(project="p", name="all")
    train(to_wandb, logs=True)
wandb.init(project="unnamed")
train(to_wandb, logs=True)
for is_resumed in (False, True):
    wandb.finish()
    dist.barrier()
    assert wandb.init(project="p", id="resumed", resume="allow").resumed == is_resumed
    train(to_wandb, logs=True)
first, every = SummaryWriter("first"), SummaryWriter("every")
train(lambda loss, step: first.add_scalar("loss", loss, step), logs=is_first)
train(lambda loss, step: every.add_scalar("loss", loss, step), logs=True)
child = multiprocessing.get_context("fork").Process(target=in_child, args=[every])
child.start()
child.join()
dist.destroy_process_group()
sys.exit(child.exitcode)
