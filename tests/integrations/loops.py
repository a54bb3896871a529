"""A real model and optimizer, whose phases take a known time on a clock that the test moves."""

import time

import torch

import torsh_widget as tw

DATA, FORWARD, BACKWARD, OPTIMIZER = 2.0, 3.0, 5.0, 7.0  # ms
WORK = FORWARD + BACKWARD + OPTIMIZER


class Clock:
    def __init__(self):
        self._now = time.perf_counter()

    def read(self):
        self._now += 1e-9
        return self._now

    def spend(self, milliseconds):
        self._now += milliseconds / 1000


class Model(torch.nn.Linear):
    def __init__(self, clock):
        super().__init__(3, 1)
        self.clock = clock

    def forward(self, x):
        self.clock.spend(FORWARD)
        y = super().forward(x)
        if y.requires_grad:
            y.register_hook(lambda _: self.clock.spend(BACKWARD))
        return y


class Optimizer(torch.optim.Optimizer):
    def __init__(self, parameters, clock):
        super().__init__(parameters, {"lr": 0.5})
        self.clock = clock
        self.error = None

    def step(self, closure=None):
        if self.error is not None:
            raise self.error
        self.clock.spend(OPTIMIZER)


class Batches(torch.utils.data.Dataset):
    def __init__(self, clock, count, size=4):
        self.clock, self.count, self.size = clock, count, size

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        if index >= self.count:
            raise IndexError(index)
        self.clock.spend(DATA)
        return torch.ones(self.size, 3)


class Loop:
    def __init__(self, clock, norms_every=20, **options):
        self.clock = clock
        self.model = Model(clock)
        self.optimizer = Optimizer(self.model.parameters(), clock)
        self.pub = tw.Publisher("run", **options)
        self.watch = tw.watch(self.pub, self.model, self.optimizer, norms_every=norms_every)

    def batches(self, how, count, size=4):
        """`how` is "wrapped" in pub.batches, a "DataLoader", "both", or "bare"."""
        batches = Batches(self.clock, count, size)
        if how in ("DataLoader", "both"):
            batches = torch.utils.data.DataLoader(batches, batch_size=None)
        return self.pub.batches(batches) if how in ("wrapped", "both") else batches

    def learn(self, x):
        self.model(x).sum().backward()

    def train(self, x):
        self.learn(x)
        self.optimizer.step()
        self.optimizer.zero_grad()

    def validate(self, batches):
        with torch.no_grad():
            for x in batches:
                self.model(x)
                self.clock.spend(100)

    def run(self):
        self.pub.close()
        return tw.load("run")

    def columns(self):
        """Each metric's values by step, rounded past the clock's own ticks. None where there is none."""
        table = self.run().history().drop(columns="timestamp").round(3)
        return table.astype(object).where(table.notna(), None).to_dict("list")
