"""Scripts that log elsewhere, resume, have a Publisher, start processes or end badly."""

import argparse
import os
import signal
import sys
import time
from contextlib import suppress

import torch
import torch.distributed as dist
from common import each_in_a_process, error_of, keep, loader, network, state
from loops import setup, update
from torch.utils.tensorboard import SummaryWriter

SCENARIOS = []


def scenario(function):
    SCENARIOS.append(function)
    return function


@scenario
def summary_writer():
    (model, optimizer), losses = setup(), []
    with SummaryWriter("board") as writer:
        writer.add_text("note", "First try.")
        for epoch in range(2):
            for index, batch in enumerate(loader(12)):
                losses.append(update(model, optimizer, batch))
                writer.add_scalar("train/loss", losses[-1], len(losses) - 1)
                writer.add_scalar("by_batch", len(losses), index)
                writer.add_scalar("by_samples", len(losses), 4 * len(losses))
            writer.add_scalar("val/acc", 0.5 + epoch, epoch)
        writer.add_hparams({"width": 8}, {"best": 1.5})
    return {"loss": losses, "state": state(model)}


def by_epoch(validation):
    """An epoch has 20 steps, over which the loss falls. The script counts its epochs from 1."""
    model, optimizer = setup()
    with SummaryWriter("by_epoch") as writer:
        for epoch, result in enumerate(validation, 1):
            for index, batch in enumerate(loader(80)):
                optimizer.zero_grad()
                (0 * error_of(model, batch) + 2 * 0.99 ** (20 * epoch + index)).backward()
                optimizer.step()
            writer.add_scalar("val_loss", result, epoch)
    return {}


@scenario
def learns_by_epoch():
    return by_epoch([1.6, 1.3, 1.1, 0.9, 0.8, 0.7, 0.65, 0.6])


@scenario
def overfits_by_epoch():
    return by_epoch([1.6, 1.2, 0.9, 0.8, 0.95, 1.1, 1.25, 1.4])


@scenario
def sweep_in_wandb():
    import wandb

    each = []
    for width in (1, 2):
        run = wandb.init(project="sweep", config={"width": width})
        wandb.log({"baseline": width})
        (model, optimizer), losses = setup(), []
        wandb.watch(model, log=None, log_graph=True)
        for step in range(4):
            losses.append(update(model, optimizer))
            wandb.log({"loss": 2 * losses[-1], "epoch": 1})
            if step % 2:
                wandb.log({"val_acc": step})
        run.summary["test_acc"] = width / 4
        steps = run.step
        wandb.finish()
        each.append(losses)
    wandb.teardown()
    return {"each": each, "steps": steps, "state": state(model)}


@scenario
def with_arguments():
    parser = argparse.ArgumentParser()
    parser.add_argument("--rate", type=float)
    parser.add_argument("--api-key")
    settings = parser.parse_args(["--rate", "0.5", "--api-key", "not for the run"])
    update(*setup())
    return {"rate": settings.rate}


@scenario
def logs_from_compiled_code():
    (model, optimizer), writer = setup(), SummaryWriter("compiled")
    log = torch.compile(lambda loss, step: writer.add_scalar("doubled", 2 * loss, step), backend="eager")
    losses = []
    for step in range(3):
        losses.append(update(model, optimizer))
        log(torch.tensor(losses[-1]), step)
    writer.close()
    return {"loss": losses}


@scenario
def no_optimizer():
    with SummaryWriter("other") as writer:
        for step in range(5):
            writer.add_scalar("loss", 1 / (step + 1), 10 * step)
    return {}


@scenario
def loader_workers_that_train():
    def collate(_):
        return torch.tensor(update(*setup()))

    return {"loss": [float(one) for one in loader(8, num_workers=1, collate_fn=collate)]}


def with_publisher(after_steps):
    model, optimizer = setup()
    for _ in range(after_steps):
        update(model, optimizer)
    import torsh_widget as tw

    with tw.Publisher("mine") as pub:
        tw.watch(pub, model, optimizer)
        for step in range(4):
            update(model, optimizer)
            pub.log(loss=step)
    return {}


@scenario
def own_publisher():
    return with_publisher(after_steps=0)


@scenario
def own_publisher_after_a_step():
    return with_publisher(after_steps=1)


@scenario
def own_stand_in():
    model, optimizer = setup()
    from torsh_widget.integrations import wandb

    wandb.init(project="my", name="own")
    for step in range(4):
        update(model, optimizer)
        wandb.log({"loss": step})
    wandb.finish()
    return {}


def one_rank(rank, folder, has_publisher):
    dist.init_process_group("gloo", f"file://{folder}/group", rank=rank, world_size=2)
    model = torch.nn.parallel.DistributedDataParallel(network())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    if has_publisher and rank == 0:
        import torsh_widget as tw

        pub = tw.Publisher("mine")
        pub.log(loss=1.0)
    losses = []
    for _ in range(4):
        losses.append(update(model, optimizer))
    keep(f"{folder}/rank{rank}", loss=losses)
    dist.barrier()
    dist.destroy_process_group()


def start_two(folder, has_publisher=False):
    os.mkdir(folder)
    arguments = os.path.abspath(folder), has_publisher
    torch.multiprocessing.start_processes(one_rank, arguments, nprocs=2, start_method="fork")


@scenario
def two_jobs_of_two_processes():
    start_two("first")
    start_two("second")
    return {}


def fails_on_rank_1(rank, folder):
    one_rank(rank, folder, has_publisher=False)
    if rank == 1:
        raise ValueError("A bad shard.")
    signal.pause()


@scenario
def spawned():
    os.mkdir("spawn")
    with suppress(torch.multiprocessing.ProcessRaisedException):
        torch.multiprocessing.spawn(fails_on_rank_1, [os.path.abspath("spawn")], nprocs=2)
    return {}


@scenario
def publisher_on_rank_0():
    start_two("third", has_publisher=True)
    return {}


@scenario
def resumes_with_adam():
    model, optimizer = setup(torch.optim.Adam)
    optimizer.load_state_dict(optimizer.state_dict())
    for tensor in model.parameters():
        optimizer.state[tensor] = {
            "step": torch.tensor(40.0),
            **{name: torch.ones_like(tensor) for name in ("exp_avg", "exp_avg_sq")},
        }
    return {"loss": [update(model, optimizer) for _ in range(40, 43)]}


@scenario
def resumes_from_nobody_knows_where():
    model, optimizer = setup()
    optimizer.load_state_dict(optimizer.state_dict())
    return {"loss": [update(model, optimizer)]}


@scenario
def crash_in_backward():
    model, optimizer = setup()
    update(model, optimizer)
    loss = error_of(model)
    loss.backward()
    loss.backward()


@scenario
def crash_in_first_forward():
    model, _ = setup()
    model(torch.ones(5))


@scenario
def crash_before_training():
    _, optimizer = setup()
    raise FileNotFoundError(f"No data for {type(optimizer).__name__}.")


@scenario
def crash_as_exit_code():
    update(*setup())
    try:
        raise ValueError("A bad setting.")
    except ValueError:
        sys.exit(3)


@scenario
def crash_as_raised_exit():
    update(*setup())
    raise SystemExit("No disk.")


@scenario
def killed_after_one_update():
    update(*setup())
    import torsh_widget as tw

    while not any("loss" in tw.load(name).metrics for name in tw.runs()["name"]):
        time.sleep(0.01)
    signal.raise_signal(signal.SIGKILL)


@scenario
def exit_that_was_caught():
    update(*setup())
    try:
        sys.exit(3)
    except SystemExit:
        return {}


if __name__ == "__main__":
    each_in_a_process([one for one in SCENARIOS if one.__name__ in sys.argv[1:] or not sys.argv[1:]])
