"""What a heartbeat says of a training thread that stands still."""

import sys
import threading
import time

import pytest
import torch

import torsh_widget as tw
from torsh_widget.worker.health import heartbeat
from torsh_widget.worker.sending import bodies

from ..waiting import wait_until
from ..worker.reading import frames_in, journal_of

IDLE = 0.3


@pytest.fixture(autouse=True)
def quick_pulses(monkeypatch):
    monkeypatch.setattr(bodies, "HEARTBEAT_INTERVAL", 0.05)
    monkeypatch.setattr(heartbeat, "_IDLE_FOR_STACK", IDLE)


def pulses():
    return [pulse for frame in frames_in(journal_of("run")) if (pulse := frame.body().pulse)]


def pulse_while(train):
    """The first heartbeat with a stack, while `train(stuck)` runs on a thread of its own."""
    stopped, released = threading.Event(), threading.Event()

    def stuck(*_):
        stopped.set()
        released.wait()

    thread = threading.Thread(target=train, args=[stuck])
    thread.start()
    try:
        assert stopped.wait(60)
        since = time.time() + IDLE
        return wait_until(lambda: next((p for p in pulses() if p.stack and p.time > since), None))
    finally:
        released.set()
        thread.join()


def test_the_stack_of_a_job_that_only_logs():
    lines = []

    def train(stuck):
        with tw.Publisher("run") as pub:
            pub.log(loss=1.0)
            lines.append(sys._getframe().f_lineno + 1)
            stuck()

    pulse = pulse_while(train)
    assert pulse.stack[0] == f"{__file__}:{lines[0]} in train"
    assert pulse.stack[1].endswith(" in stuck")
    assert (len(pulse.stack), pulse.step, pulse.phase) == (2, 0, None)
    assert all(bool(pulse.stack) == (pulse.idle > IDLE) for pulse in pulses())


def test_the_stack_of_a_watched_job_leaves_pytorch_out():
    model = torch.nn.Sequential(torch.nn.Linear(2, 2))
    with tw.Publisher("run") as pub:
        tw.watch(pub, model, torch.optim.SGD(model.parameters()))

        def train(stuck):
            model[0].register_forward_hook(stuck)
            model(torch.ones(1, 2))

        pulse = pulse_while(train)
    assert [line.rpartition(" in ")[2] for line in pulse.stack] == ["train", "stuck"]
    assert pulse.phase == "forward"


@pytest.mark.slow
@pytest.mark.parametrize("compiled", [False, True])
def test_evaluation_is_progress(compiled):
    inner = torch.nn.Linear(2, 2)
    model = torch.compile(inner, backend="eager") if compiled else inner
    with tw.Publisher("run") as pub, torch.no_grad():
        tw.watch(pub, model, torch.optim.SGD(model.parameters()))
        wait_until(lambda: pulses()[-1].stack)

        def evaluate():
            inner(torch.ones(1, 2))
            return not pulses()[-1].stack

        assert wait_until(evaluate)
        assert pulses()[-1].step is None


@pytest.mark.skipif(torch.cuda.is_available(), reason="another test may have used the GPU")
def test_no_gpu_figures_without_a_gpu():
    tw.Publisher("run").close()
    figures = {name for pulse in pulses() for name in pulse.system}
    assert "memory_mb" in figures
    assert not any(name.startswith("gpu") for name in figures)
