"""A PyTorch loop whose step takes a set time, steadily enough to show a change of a tenth of a percent."""

import threading
import time
from collections.abc import Callable, Iterable
from itertools import cycle, islice
from typing import NamedTuple

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader

STEP_SECONDS = 0.05
WIDTH = 32


class Times(NamedTuple):
    """Seconds a step."""

    wall: float
    training: float  # CPU of the training thread, less the ballast
    background: float  # CPU of the other Python threads


class Ballast:
    """Matrix products that fill the step and flush the caches, as a large model's do.

    A CPU's speed drifts by more than what is measured here, so there they run for a set amount of this
    thread's CPU time. Whatever takes the core or the GIL away still makes the step longer.
    """

    def __init__(self, device: str) -> None:
        self._on_gpu = device == "cuda"
        self.amount = 50.0 if self._on_gpu else STEP_SECONDS  # products on a GPU, seconds on a CPU
        self.cpu_seconds = 0.0
        width = 4096 if self._on_gpu else 1024
        self._weights = cycle([torch.randn(width, width, device=device) for _ in range(16)])
        self._rows = torch.randn(1024 if self._on_gpu else 4, width, device=device)

    def run(self, share: float) -> None:
        if self._on_gpu:
            for _ in range(round(self.amount * share)):
                self._rows @ next(self._weights)
            return
        began = time.thread_time()
        while (left := self.amount * share - (time.thread_time() - began)) > 0:
            if left > 0.002:
                self._rows @ next(self._weights)
        self.cpu_seconds += time.thread_time() - began

    def in_forward(self, module: nn.Module, args: object, output: torch.Tensor) -> None:
        self.run(1 / 3)
        output.register_hook(lambda _: self.run(2 / 3))


class Training:
    """Under DDP if there is a process group."""

    def __init__(self, tensors: int, device: str = "cpu") -> None:
        self._device = device
        self._ballast = Ballast(device)
        layers = [nn.Linear(WIDTH, WIDTH) for _ in range(tensors // 2)]
        for layer in layers:  # or gradients vanish into slow subnormal numbers
            nn.init.orthogonal_(layer.weight)
        layers[len(layers) // 2].register_forward_hook(self._ballast.in_forward)
        self.model = nn.Sequential(*layers).to(device)
        if dist.is_initialized():
            self.model = nn.parallel.DistributedDataParallel(self.model)
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=1e-6)
        self.loader = DataLoader([torch.randn(8, WIDTH, device=device)] * 1000, batch_size=None)
        for _ in range(6):
            self._calibrate()

    def _calibrate(self) -> None:
        amount = self._ballast.amount * STEP_SECONDS / self.time(4).wall
        if dist.is_initialized():
            dist.broadcast(shared := torch.tensor(amount, device=self._device), 0)
            amount = shared.item()
        self._ballast.amount = amount

    def step(self, x: torch.Tensor) -> torch.Tensor:
        self.optimizer.zero_grad()
        loss = self.model(x).square().mean()
        loss.backward()
        self.optimizer.step()
        return loss.detach()

    def hurry(self, steps: int) -> None:
        """Take steps with no ballast."""
        amount, self._ballast.amount = self._ballast.amount, 0.0
        for x in islice(self.loader, steps):
            self.step(x)
        self._ballast.amount = amount

    def _clocks(self) -> Times:
        if self._device == "cuda":
            torch.cuda.synchronize()
        others = (thread for thread in threading.enumerate() if thread is not threading.current_thread())
        idents = [thread.ident for thread in others if thread.ident and not thread.name.startswith("Dummy")]
        background = sum(time.clock_gettime(time.pthread_getcpuclockid(ident)) for ident in idents)
        return Times(time.perf_counter(), time.thread_time() - self._ballast.cpu_seconds, background)

    def time(
        self,
        steps: int,
        step: Callable[[torch.Tensor], object] | None = None,
        loader: Iterable[torch.Tensor] | None = None,
        warm_up: int = 1,
    ) -> Times:
        """The warm-up is not timed. It also brings the ranks level."""
        step, batches = step or self.step, iter(loader or self.loader)
        for x in islice(batches, warm_up):
            step(x)
        before = self._clocks()
        for x in islice(batches, steps):
            step(x)
        return Times(*((now - then) / steps for now, then in zip(self._clocks(), before, strict=True)))
