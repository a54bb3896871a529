"""The step and the speed that the stand-ins take from a script's calls. The clock is the test's."""

import time

import pytest

import torsh_widget as tw
from torsh_widget.analysis.liveness import liveness
from torsh_widget.analysis.progress import progress
from torsh_widget.integrations import wandb
from torsh_widget.integrations.tensorboard import SummaryWriter
from torsh_widget.run.run import state_of
from torsh_widget.worker import publisher


@pytest.fixture
def work(monkeypatch):
    """Each call of a stand-in takes a microsecond. The sender's clock stays behind, so it hurries nothing."""
    now = [time.perf_counter() + 1000]

    def advance(seconds=1e-6):
        now[0] += seconds
        return now[0]

    monkeypatch.setattr(publisher, "clock", advance)
    return advance


def rollouts(log, work):
    for step in range(4, 3 * 128 + 1, 4):
        work(0.004)
        if step % 40 == 0:
            log("charts/episodic_return", step)
        if step % 128 == 0:
            work(0.256)
            log("losses/value_loss", step)
            log("losses/policy_loss", step)


def rollouts_that_end_before_an_update(log, work):
    rollouts(log, work)
    log("charts/episodic_return", 400)


def rollouts_and_an_evaluation(log, work):
    rollouts(log, work)
    for episode in range(4):
        log("eval/episodic_return", episode)


def by_samples_too(log, work, order=1):
    for step in range(1, 31):
        work(0.02)
        for tag in ("learning-rate", "lm loss"):
            for call in [(tag, step), (f"{tag} vs samples", 512 * step)][::order]:
                log(*call)


def by_samples_first(log, work):
    by_samples_too(log, work, -1)


def validation_by_samples(log, work):
    for step in range(30):
        work(0.02)
        log("train/loss", step)
        if step % 10 == 9:
            log("val/loss", 32 * (step + 1))


def loss_by_epoch_first(log, work):
    for step in range(30):
        if step % 10 == 0:
            log("loss", step // 10)
        work(0.02)
        log("batch_loss", step)


def bursts(log, work, epochs=3, step_seconds=0.04):
    for step in range(epochs * 10):
        if step % 10 == 0:
            work(10 * step_seconds)
        log("loss", step)


def one_burst(log, work):
    bursts(log, work, epochs=1)


def short_bursts(log, work):
    bursts(log, work, epochs=60, step_seconds=0.002)


def bursts_that_are_held_up(log, work):
    for step in range(90):
        work({0: 1.195, 15: 0.005}.get(step % 30, 0))
        log("loss", step)


def loss_that_ends(log, work):
    for step in range(40):
        work(0.02)
        log("loss" if step < 10 else "reward", step)


def seen(name):
    history = state_of(tw.load(name)).history
    found = progress(history, liveness(history, time.monotonic()))
    return found.steps_done, found.figures.step_ms


@pytest.mark.parametrize(
    ("script", "steps", "milliseconds"),
    [
        (rollouts, 384, 3),
        (rollouts_that_end_before_an_update, 400, 3),
        (rollouts_and_an_evaluation, 384, 3),
        (by_samples_too, 30, 20),
        (by_samples_first, 30, 20),
        (validation_by_samples, 30, 20),
        (loss_by_epoch_first, 30, 20),
        (bursts, 30, 40),
        (one_burst, 10, None),
        (short_bursts, 600, 2),
        (bursts_that_are_held_up, 90, 40),
        (loss_that_ends, 40, 20),
    ],
)
def test_a_writers_step_and_speed_are_the_trainings(work, script, steps, milliseconds):
    with SummaryWriter("job") as writer:
        script(lambda tag, step: writer.add_scalar(tag, 1.0, step), work)
    assert seen("job") == (steps, milliseconds and pytest.approx(milliseconds, rel=0.01))


@pytest.mark.parametrize(
    ("script", "states_steps", "steps", "milliseconds"), [(rollouts, True, 384, 3), (bursts, False, 30, 40)]
)
def test_so_are_those_of_wandb(work, script, states_steps, steps, milliseconds):
    with wandb.init(project="p", name="n") as run:
        script(lambda tag, step: run.log({tag: 1.0}, step=step if states_steps else None), work)
    assert seen("p/n") == (steps, milliseconds and pytest.approx(milliseconds, rel=0.01))


def test_each_step_of_a_plain_loop_keeps_its_own_time(work):
    milliseconds = [5, 7, 3000, 2, 4, 90, 1]
    with SummaryWriter("job") as writer:
        for step, taken in enumerate(milliseconds):
            work(taken / 1000)
            writer.add_scalar("loss", 1.0, step)
    assert list(tw.load("job").series("batch_time_ms")) == pytest.approx(milliseconds[1:], rel=0.01)


@pytest.mark.parametrize(
    ("script", "steps", "milliseconds"),
    [(bursts, 30, 40), (short_bursts, 600, 2), (bursts_that_are_held_up, 90, 40), (one_burst, 10, 0.001)],
)
def test_a_publishers_bursts_share_their_time(work, script, steps, milliseconds):
    with tw.Publisher("job") as pub:
        script(lambda tag, step: pub.log({tag: 1.0}, step=step, samples=32), work)
    assert seen("job") == (steps, pytest.approx(milliseconds, rel=0.01))
    run = tw.load("job")
    assert run.series("throughput_samples_per_sec").max() == pytest.approx(32_000 / milliseconds, rel=0.01)
    assert not run.findings
