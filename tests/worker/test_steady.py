"""A steady pass leaves its work to the sender, and gives what the training thread would have given."""

import random
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import pytest

import torsh_widget as tw
from torsh_widget.worker.interface import WorkerHandle
from torsh_widget.worker.options import Options
from torsh_widget.worker.outbox import clock
from torsh_widget.worker.steps import loader
from torsh_widget.worker.steps.assigner import MOST_QUEUED
from torsh_widget.worker.steps.resume import EarlierAttempts

from ..waiting import wait_until
from .reading import stored

BATCH = np.zeros((4, 2)), np.zeros(4)
OTHER_BATCHES = (np.zeros((3, 2)), np.zeros(3)), {"x": np.zeros((5, 2))}, "text"


class Job:
    """A random loop, on a clock of its own. It has no sender, and looks at the worker as one would."""

    def __init__(self, seed):
        self.random, self.now = random.Random(seed), 0.0
        self.seen, self.steady_turns = [], 0

    def run(self, *, may_be_steady):
        self.pub = pub = tw.Publisher.__new__(tw.Publisher)
        start_step = self.random.choice([0, 0, 25])
        self.session = session = pub._open(Options("job", total_epochs=4, start_step=start_step))
        session.outbox.unix_offset = 0.0
        if self.random.random() < 0.3:
            session.schedule.earlier = EarlierAttempts(0, {"loss"}, 0, 20.0)
        self.early_step, self.early_phase = pub.step(), pub.phase("wait")
        if not may_be_steady:
            session.assigner.never_queue()
        self.oddness, self.log_every = self.random.choice([0.0, 0.03, 0.3]), self.random.choice([1, 1, 3])
        with warnings.catch_warnings():
            warnings.simplefilter("always")
            warnings.showwarning = lambda message, _, file, line, *__: self.seen.append(
                (self.now, str(message), file, line)
            )
            for _ in range(4):
                self.epoch()
            session.begin_timing().finish()
            self.look()
        return self.seen

    def epoch(self):
        length = self.random.choice([20, 20, 3, 100])
        batches = self.pub.batches(Loader(self, length))
        if self.random.random() < 0.1:
            batches = zip(batches, self.pub.batches(Loader(self, 15)), strict=False)
        stop, name = self.random.randrange(length * 3), self.random.choice(["loss"] * 4 + ["val_loss"])
        try:
            for index, _ in enumerate(batches):
                self.steady_turns += self.session.assigner.steady_pass is not None
                if index == stop:
                    break
                self.go_on()
                if index % self.log_every == 0:
                    self.pub.log({name: self.random.random()}, lr=0.1)
                self.go_on()
        except OSError:
            self.seen.append("the loader failed")
        del batches
        self.go_on(oddness=0.5)

    def go_on(self, oddness=None):
        self.now += self.random.choice([1e-6, 0.01, 0.02])
        if self.random.random() < 0.05:
            self.look()
        if self.random.random() < (oddness or self.oddness):
            self.do_something_odd()

    def do_something_odd(self):
        pub, number = self.pub, self.random.randrange(100)
        self.random.choice(
            [
                lambda: pub.log(loss=1.0),
                lambda: pub.log(loss=np.float32(2), samples=number),
                lambda: pub.log(loss=1.0, val_acc=0.5),
                lambda: pub.log(val_acc=0.5),
                lambda: pub.log(loss=1.0, step=number),
                lambda: pub.log({"loss": 1.0, "global_step": float(number)}),
                lambda: pub.log(loss=1.0, epoch=number % 4),
                lambda: pub.log({"loss": 1.0, "epoch": float(number % 4)}),
                lambda: pub.log(step_time_ms=5.0),
                lambda: pub.log(note="text"),
                lambda: self.spend_time_in(pub.phase("forward")),
                lambda: self.spend_time_in(self.early_phase),
                lambda: number < 10 and self.spend_time_in(self.early_step),
                lambda: [pub.log(val_loss=1.0) for _ in pub.batches([BATCH] * 3)],
                lambda: self.seen.append(WorkerHandle(pub).current_step()),
                pub.flush,
            ]
        )()

    def spend_time_in(self, scope):
        with scope:
            self.now += 0.005

    def look(self):
        session, activity = self.session, self.session.timer.activity
        warned = len(self.seen)
        session.assigner.assign_from_sender()
        session.assigner.assign_queued()
        assert len(self.seen) == warned, "a warning came from the sender"
        self.seen.append((session.timer.step, activity.phase, activity.last_progress))
        self.seen.append((list(session.outbox.take()), session.schedule.plan()))


class Loader:
    def __init__(self, job, length):
        self.job, self.length = job, length

    def __len__(self):
        return self.length

    def __iter__(self):
        for _ in range(self.length):
            self.job.go_on()
            if (chance := self.job.random.random()) < 0.003:
                raise OSError
            yield self.job.random.choice(OTHER_BATCHES) if chance < 0.1 else BATCH
        self.job.go_on()


@pytest.mark.slow
@pytest.mark.parametrize("try_every", [1, loader._TRY_EVERY])
def test_the_rows_plans_heartbeats_and_warnings_are_the_same(monkeypatch, try_every):
    monkeypatch.setattr(loader, "_TRY_EVERY", try_every)
    for name, module in list(sys.modules.items()):
        if name.startswith("torsh_widget.worker") and getattr(module, "clock", None) is clock:
            monkeypatch.setattr(module, "clock", lambda: job.now)
    steady_turns = 0
    for seed in range(150):
        job = Job(seed)
        direct = job.run(may_be_steady=False)
        assert job.steady_turns == 0
        job = Job(seed)
        assert job.run(may_be_steady=True) == direct, seed
        steady_turns += job.steady_turns
    assert steady_turns > 5_000


def steady_batches(pub, batches):
    batches = iter(pub.batches(batches))
    for _ in islice(batches, 20):
        pub.log(loss=1.0)
    assert pub._assigner.steady_pass is not None
    return batches


def test_the_sender_sees_a_loader_that_hangs_and_its_thread(pub):
    hangs, timer = threading.Event(), pub._session.timer

    def batches():
        yield from [BATCH] * 21
        hangs.wait(60)

    steady = steady_batches(pub, batches())
    with ThreadPoolExecutor(1) as pool:
        thread = pool.submit(threading.get_ident).result()
        pool.submit(list, steady)
        try:
            wait_until(lambda: (timer.step, timer.activity.phase) == (20, "data"))
            assert timer.activity.thread == thread
        finally:
            hangs.set()


def test_closing_in_a_steady_pass_keeps_every_step(pub):
    batches = steady_batches(pub, [BATCH] * 50)
    pub.close()
    assert stored("samples") == dict.fromkeys(range(20), 4)
    with pytest.warns(tw.TorshWidgetWarning, match="is closed"):
        list(batches)


def test_a_fast_loop_beside_the_sender_loses_nothing_and_queues_little(pub):
    for index, _ in enumerate(pub.batches([BATCH] * 20_000)):
        if index < 10_000:
            pub.log(loss=float(index))
        assert len(pub._assigner.queued) <= MOST_QUEUED
    pub.close()
    assert stored("loss") == {step: step for step in range(10_000)}
    assert stored("samples") == dict.fromkeys(range(20_000), 4)
