"""Loops of many shapes, one after another. Each is a run, and notes the total that it has at each update."""

import gc
import itertools
import math
import sys
import weakref
from argparse import Namespace
from itertools import cycle, islice

import torch
from common import error_of, keep, loader, network, seed
from torch.optim import SGD
from torch.utils.data import DataLoader
from tqdm import tqdm

SCENARIOS = []
ARGS = Namespace(epochs=2.0, dry_run=False, most=None, amp=False)
FOUR, THREE, TWO, SIX = loader(16), loader(12), loader(8), loader(24)


def scenario(function):
    SCENARIOS.append(function)
    return function


class Job:
    def __init__(self):
        self.model, self.totals, self.reasons = network(), [], []
        self.renew()

    def renew(self):
        self.optimizer = SGD(self.model.parameters(), lr=0.01)

    def update(self, batch=None, scaler=None, overflows=False):
        self.optimizer.zero_grad()
        loss = error_of(self.model, batch)
        if scaler is None:
            loss.backward()
            self.optimizer.step()
        else:
            scaler.scale(loss * (math.inf if overflows else 1)).backward()
            scaler.step(self.optimizer)
            scaler.update()
        if not overflows:
            plan = sys.modules["torsh_widget.autorun.process"].process.latest().worker.schedule.plan()
            self.totals.append(plan.total_steps)
            self.reasons.append(plan.why_no_total)

    def fit(self, epochs, batches=FOUR):
        for _ in range(epochs):
            for batch in batches:
                self.update(batch)


def forever(batches):
    while True:
        yield from batches


def log_every(batches):
    for batch in batches:
        yield batch
        sys.stdout.flush()


def every_other(batches):
    for index, batch in enumerate(batches):
        if index % 2:
            yield batch


def zipped(first, second):
    def train(job):
        for _ in range(3):
            for batch, _ in zip(first, second, strict=False):
                job.update(batch)

    return train


for name, pair in {
    "zip_of_equals": (FOUR, loader(16)),
    "zip_with_shorter": (SIX, FOUR),
    "zip_with_longer": (FOUR, SIX),
}.items():
    scenario(zipped(*pair)).__name__ = name


@scenario
def zip_with_cycle(job):
    for _ in range(3):
        for batch, _ in zip(FOUR, cycle(THREE)):
            job.update(batch)


@scenario
def zip_after_cycle(job):
    for _ in range(3):
        for _, batch in zip(cycle(THREE), FOUR):
            job.update(batch)


@scenario
def zip_with_generator(job):
    others = forever(TWO)
    for _ in range(3):
        for batch, _ in zip(FOUR, others, strict=False):
            job.update(batch)


@scenario
def zip_after_generator(job):
    others = forever(THREE)
    for _ in range(3):
        for _, batch in zip(others, FOUR, strict=False):
            job.update(batch)


@scenario
def second_loader_by_hand(job):
    others = iter(TWO)
    for _ in range(3):
        for batch in FOUR:
            if next(others, None) is None:
                next(others := iter(TWO))
            job.update(batch)


@scenario
def looked_at_another(job):
    others = iter(SIX)
    next(others)
    job.fit(3)


@scenario
def converted(job):
    for _ in range(int(ARGS.epochs) + math.ceil(len(FOUR) / 5)):
        bar = tqdm(enumerate(FOUR), total=4)
        for _, batch in bar:
            job.update(batch)


@scenario
def phases(job):
    loaders = {"train": FOUR, "val": TWO}
    for _epoch in range(3):
        for phase in ["train", "val"]:
            for batch in loaders[phase]:
                if phase == "train":
                    job.update(batch)


@scenario
def logged(job):
    for _ in range(3):
        for batch in log_every(FOUR):
            job.update(batch)


@scenario
def sliced(job):
    for _ in range(3):
        for batch in islice(SIX, 4):
            job.update(batch)


@scenario
def settings_rule_out_the_exits(job):
    for epoch in range(3):
        for batch in FOUR:
            job.update(batch)
            if ARGS.dry_run or (ARGS.most is not None and epoch > ARGS.most):
                break


def some_steps(job, samples, epoch):
    with tqdm(range(0, samples, 4), disable=True) as bar:
        for _ in bar:
            if not ARGS.amp:
                job.update()


@scenario
def nested_ranges(job):
    for _ in range(2):
        for epoch in range(3):
            some_steps(job, 8, epoch)


@scenario
def slice_of_endless(job):
    for batch in islice(forever(FOUR), 12):
        job.update(batch)


@scenario
def growing(job):
    for epoch in range(1, 3):
        some_steps(job, 16 * epoch, epoch)


@scenario
def filtered(job):
    for _ in range(4):
        for batch in every_other(SIX):
            job.update(batch)


@scenario
def cut_beforehand(job):
    for batches in [itertools.takewhile(bool, SIX) for _ in range(2)]:
        for batch in batches:
            job.update(batch)


@scenario
def listed(job):
    for _ in range(3):
        [job.update() for _ in range(4)]


class Settings:
    asked, stop = 0, False

    @property
    def epochs(self):
        self.asked += 1
        return 3


@scenario
def from_a_property(job):
    settings = Settings()
    for _ in range(settings.epochs):
        for batch in FOUR:
            job.update(batch)
    assert settings.asked == 1


@scenario
def stopped_by_a_flag(job):
    stopper = Settings()
    for _ in range(12):
        job.update()
        if stopper.stop:
            break


@scenario
def stopped_by_a_variable(job):
    is_done = False
    for step in range(99):
        job.update()
        if step == 11:
            is_done = True
        if is_done:
            break


@scenario
def told_when_to_update(job):
    def take(is_due):
        if is_due:
            job.update()

    turns = cycle([True, False])
    for _ in range(24):
        take(next(turns))


@scenario
def shards(job):
    for shard in (TWO, FOUR, SIX):
        for batch in shard:
            job.update(batch)


class Growing(torch.utils.data.Dataset):
    size = 8

    def grow(self, epoch):
        self.size = 8 * (epoch + 1)

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        return SIX.dataset[index]


@scenario
def grown_by_a_method(job):
    growing = DataLoader(Growing(), batch_size=4)
    for epoch in range(3):
        growing.dataset.grow(epoch)
        for batch in growing:
            job.update(batch)


@scenario
def grown_unseen(job):
    growing = DataLoader(Growing(), batch_size=4)
    grow = growing.dataset.grow
    for epoch in range(3):
        grow(epoch)
        for batch in growing:
            job.update(batch)


@scenario
def remade_with_other_batches(job):
    for epoch in range(2):
        remade = DataLoader(FOUR.dataset, batch_size=2 + 2 * epoch)
        for batch in remade:
            job.update(batch)


@scenario
def remade_alike(job):
    for _ in range(3):
        remade = DataLoader(FOUR.dataset, batch_size=4)
        for batch in remade:
            job.update(batch)


REPEATS = {"now": 1}


def repeat_more():
    REPEATS["now"] += 1


@scenario
def count_set_from_afar(job):
    for _ in range(3):
        for _ in range(2 * REPEATS["now"]):
            job.update()
        repeat_more()


@scenario
def chained(job):
    for _epoch in range(2):
        for batch in itertools.chain(TWO, FOUR):
            job.update(batch)


@scenario
def tasks_in_an_epoch(job):
    for _epoch in range(2):
        for task in {"a": TWO, "b": FOUR}.values():
            for batch in task:
                job.update(batch)


@scenario
def epochs_of_a_set_length(job):
    batches = forever(FOUR)
    for _epoch in range(2):
        for _ in range(6):
            job.update(next(batches))


@scenario
def drawn_by_hand(job):
    batches = forever(FOUR)
    for _epoch in range(3):
        for _ in range(len(FOUR)):
            job.update(next(batches))


class Endless:
    def __init__(self):
        self.iterator = iter(DataLoader(FOUR.dataset, batch_sampler=cycle([[0, 1, 2, 3]])))

    def __iter__(self):
        for _ in range(4):
            yield next(self.iterator)


@scenario
def parts_of_one_pass(job):
    job.fit(3, Endless())


@scenario
def stages_that_visit_layers(job):
    model = job.model
    for _ in range(3):
        for layer in model.children():
            layer.zero_grad()
        job.renew()
        job.fit(1)


@scenario
def followed_by_no_training(job):
    def train():
        job.fit(3)

    train()
    job.model.train()
    if ARGS.dry_run:
        train()
    job = None
    if job:
        train()


@scenario
def one_of_a_list_of_trials(job):
    def trial():
        job.renew()
        job.fit(3)

    return [trial() for _ in range(1)]


@scenario
def skips_last_batches(job):
    for _ in range(3):
        for index, batch in enumerate(SIX):
            if index > 3:
                continue
            job.update(batch)


if hasattr(torch.amp, "GradScaler"):  # the CPU has one from PyTorch 2.3

    @scenario
    def overflows_in_epochs(job):
        scaler = torch.amp.GradScaler("cpu")
        for epoch in range(3):
            for index, batch in enumerate(SIX):
                job.update(batch, scaler, overflows=(epoch, index < 3) in ((0, True), (2, False)))

    @scenario
    def overflows_in_steps(job):
        scaler = torch.amp.GradScaler("cpu")
        for step in range(16):
            job.update(None, scaler, overflows=step in (0, 1, 7, 15))


@scenario
def two_stages(job):
    job.fit(2, THREE)
    job.renew()
    job.fit(3, TWO)


@scenario
def stages_in_a_loop(job):
    for batches in (THREE, TWO):
        job.renew()
        job.fit(6 // len(batches), batches)


@scenario
def unforeseen_stage(job):
    job.fit(2, THREE)
    getattr(job, "fit")(3, TWO)  # noqa: B009


@scenario
def resumed(job, start=3):
    for _ in range(start, 6):
        for batch in FOUR:
            job.update(batch)


@scenario
def resumed_from_one(job, start=2, epochs=4):
    for _ in range(start, epochs + 1):
        for batch in FOUR:
            job.update(batch)


@scenario
def interrupted(job):
    def stop_at(step):
        if len(job.totals) == step:
            raise KeyboardInterrupt

    try:
        for _ in range(3):
            for batch in SIX:
                stop_at(14)
                job.update(batch)
    except KeyboardInterrupt:
        pass


@scenario
def lets_go_of_its_variables(job):
    def train():
        big = torch.zeros(1)
        job.fit(3)
        return weakref.ref(big)

    gc.disable()
    assert train()() is None
    gc.enable()


def follow(train):
    job = Job()
    train(job)
    return {"totals": job.totals, "reasons": job.reasons}


if __name__ == "__main__":
    seed()
    facts = {}
    for one in SCENARIOS:
        facts[one.__name__] = follow(one)
    keep("lengths", **facts)
