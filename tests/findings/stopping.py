"""Real gloo jobs that stop. An argument is a run's name: `style-fault-ending`, such as `watch-sleep-timeout`.

Given several, each rank forks once for each, so that they run side by side and PyTorch is imported once. The
parent then does what a launcher does. A comment marks each line that a test looks for.
"""

import multiprocessing
import os
import signal
import sys
import time
from datetime import timedelta
from pathlib import Path

import torch
import torch._dynamo  # an optimizer imports it, which takes seconds
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

import torsh_widget as tw
import torsh_widget.integrations.pytorch.watcher  # so that no fork has to

RANK, WORLD = int(os.getenv("RANK", "0")), int(os.getenv("WORLD_SIZE", "1"))
FOLDER = Path(os.getenv("TORSH_WIDGET_DIR", "runs")).parent
FAULTY, MIDWAY, STEPS, TIMEOUT = 1, 8, 12, 6


def block():
    time.sleep(600)  # line: block


def download():
    with (FOLDER / f"download{os.getpid()}").open("wb", buffering=0) as file:
        while file.write(bytes(100_000)) and not time.sleep(0.1) and not file.seek(0):
            pass


def meet(group):
    dist.barrier(group)  # line: meet


class Samples:
    def __init__(self, fault):
        self.fault = fault if RANK == FAULTY else ""

    def __getitem__(self, index):
        if (self.fault, index) in (("worker", MIDWAY), ("first", 0)):
            block()
        return torch.randn(4)


def train(name, **rendezvous):
    style, fault, ending = name.split("-")
    is_faulty, patience = RANK == FAULTY, timedelta(seconds=TIMEOUT if ending == "timeout" else 600)
    if is_faulty and fault == "absent":
        block()
    if style == "zero" and RANK:
        os.environ["TORSH_WIDGET_DISABLED"] = "1"
    pub = tw.Publisher(name)
    dist.init_process_group("gloo", **rendezvous)  # line: init
    set_timeout = getattr(dist.distributed_c10d, "_set_pg_timeout", None)  # PyTorch 2.2 lacks it
    group, other = dist.new_group(**{} if set_timeout else {"timeout": patience}), dist.new_group()
    if is_faulty and fault == "download":
        download()
    model = DistributedDataParallel(nn.Linear(4, 1), process_group=group)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    if style != "plain":
        tw.watch(pub, model, optimizer)
    samples = Samples(fault)
    order = range(10**6 if fault == "none" else STEPS + (is_faulty and fault == "more"))
    loader = DataLoader(samples, sampler=order, num_workers=int(is_faulty and fault == "worker"))
    for step, inputs in enumerate(loader):  # line: loop
        strikes = step == MIDWAY
        if step == MIDWAY - 1 and set_timeout:  # a busy machine may be slow to get here
            set_timeout(patience, group)
        if strikes and is_faulty and fault in ("sleep", "kill", "raise"):
            if fault == "sleep":
                block()
            time.sleep(4)
            if fault == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            raise ValueError("a bad batch")  # line: raise
        if strikes and fault == "barrier" and RANK == 0:
            dist.barrier()  # line: barrier
        if strikes and fault == "skip" and not is_faulty:
            dist.all_reduce(torch.ones(1))  # line: all_reduce
        if strikes and fault == "handle" and not is_faulty:
            dist.all_reduce(torch.ones(1), async_op=True).wait()  # line: handle
        if strikes and fault == "lines":
            if is_faulty:
                meet(other)  # line: one caller
            meet(None)  # line: other caller
        loss = model(inputs).square().mean()
        loss.backward()  # line: backward
        optimizer.step()
        optimizer.zero_grad()
        pub.log(loss=loss)
        time.sleep(0.02 + 0.08 * (fault == "none"))
    dist.barrier()  # line: end


def _child(name):
    os.setsid()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, (lambda *_: sys.exit(1)) if name.startswith("handling") else signal.SIG_DFL)
    train(name, init_method=f"file://{FOLDER / name}.store", rank=RANK, world_size=WORLD)


def wait_for_the_other_ranks():
    """A rank that began its jobs long before the others would rightly be seen to wait for them."""
    (FOLDER / f"{RANK}.ready").touch()
    while len(list(FOLDER.glob("*.ready"))) < WORLD:
        time.sleep(0.05)


def launch(names):
    """A file `NAME.stop` holds the signal that ends that job. A test writes it, or a rank that fails."""
    wait_for_the_other_ranks()
    jobs = {name: multiprocessing.get_context("fork").Process(target=_child, args=(name,)) for name in names}
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    for job in jobs.values():
        job.start()
    try:
        waiting = dict(jobs)
        while waiting:
            time.sleep(0.2)
            for name, job in list(waiting.items()):
                stop = FOLDER / f"{name}.stop"
                if not job.is_alive():
                    del waiting[name]
                    if not stop.exists():
                        time.sleep(0.5)
                        stop.write_text("SIGTERM")
                elif stop.exists() and stop.read_text():
                    del waiting[name]  # not reaped yet, so that its neighbours can see how it ended
                    os.killpg(job.pid, signal.Signals[stop.read_text()])
        for job in jobs.values():
            job.join()
    finally:
        for job in jobs.values():
            if job.is_alive():
                os.killpg(job.pid, signal.SIGKILL)


if __name__ == "__main__":
    torch.set_num_threads(1)
    launch(sys.argv[1:]) if len(sys.argv) > 2 else train(sys.argv[1])
