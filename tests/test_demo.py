import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import psutil
import pytest

import torsh_widget as tw
from torsh_widget.cli import main
from torsh_widget.demo.model import Perceptron

from .waiting import wait_until

pytestmark = pytest.mark.slow


def test_the_gradient_is_the_slope_of_the_loss():
    random, model = np.random.default_rng(0), Perceptron([4, 5, 3])
    model.parameters = model.parameters.astype(np.float64)
    inputs, labels = random.normal(size=(6, 4)), random.integers(3, size=6)
    loss, _ = model.forward(inputs, labels)
    for index, slope in enumerate(model.backward(labels)):
        model.parameters[index] += 1e-7
        assert (model.forward(inputs, labels)[0] - loss) / 1e-7 == pytest.approx(slope, abs=1e-5)
        model.parameters[index] -= 1e-7


def test_the_demo_learns_with_averaged_gradients_and_one_busier_worker(capfd):
    assert main(["demo", "--name=-trial", "--workers", "2", "--steps", "130"]) == 0
    output = capfd.readouterr()
    assert ("finished" in output.out, output.err) == (True, "")
    run = tw.load("-trial")
    table = run.history().pivot(index="step", columns="rank")
    assert list(table.index) == list(range(130))
    assert run.series("loss").tail(10).mean() < 0.85 * run.series("loss").head(10).mean()
    assert list(run.series("val_loss").index) == [99, 129]
    assert table.gradient_norm_after[0].equals(table.gradient_norm_after[1])
    assert (table.gradient_norm_after[0] < table.gradient_norm_before.mean(axis=1)).all()
    assert table.data_time_ms[1].min() > table.data_time_ms[0].min()
    for phase in ("forward", "backward", "communication", "optimizer"):
        assert (table[f"{phase}_time_ms"] > 0).all(axis=None)
    progress = run.progress
    assert (progress.epoch, progress.total_epochs) == (1, 2)
    assert progress.samples_processed == 2 * 130 * run.config["batch_size"]


@contextmanager
def demo_under_way():
    command = [sys.executable, "-m", "torsh_widget", "demo", "--workers", "2", "--steps", "1000000"]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    # A test run in the background passes an ignored SIGINT on, but not a handled one.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, **options) as demo, tw.attach("demo") as run:
        signal.signal(signal.SIGINT, handler)
        try:
            wait_until(lambda: len(run.series("loss")) > 3)
            yield demo, psutil.Process(demo.pid).children(), run
        finally:
            demo.kill()


@pytest.mark.parametrize(
    ("ending", "code", "message"),
    [
        ("Ctrl-C", 130, "Stopped.\n"),
        ("launcher killed", -signal.SIGKILL, ""),
        ("worker killed", 1, "torsh-widget: A worker of the demo ended early, so the others were stopped.\n"),
    ],
)
def test_no_worker_outlives_the_demo(ending, code, message):
    with demo_under_way() as (demo, workers, run):
        assert [worker.environ()["OPENBLAS_NUM_THREADS"] for worker in workers] == ["1", "1"]
        if ending == "Ctrl-C":
            os.killpg(demo.pid, signal.SIGINT)
        else:
            (demo if ending == "launcher killed" else workers[0]).kill()
        errors = demo.communicate(timeout=60)[1]  # the workers hold this pipe until they have ended
        assert (demo.returncode, errors) == (code, message)
        assert run.wait(60)
        assert run.status == "failed"
        assert "stopped before its last step" in run.error
