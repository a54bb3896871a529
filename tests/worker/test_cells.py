"""A Publisher that a real kernel's cells leave open."""

import pytest
from jupyter_client.manager import start_new_kernel

import torsh_widget as tw

from ..waiting import wait_until

pytestmark = pytest.mark.slow

IMPATIENT = tw.Thresholds(hang_seconds=0.5, hang_steps=1)
LOOP = "for step in range({}):\n    time.sleep(0.01)\n    pub.log(loss=1.0)\n"
WATCHED = """
import torch
class Model(torch.nn.Linear):
    stop_at, calls = 6, 0
    def forward(self, x):
        self.calls += 1
        if self.calls == self.stop_at:
            raise KeyboardInterrupt
        return super().forward(x)
model = Model(2, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
pub = tw.Publisher("job")
tw.watch(pub, model, optimizer)
def train():
    for x in pub.batches(torch.utils.data.DataLoader(torch.ones(40, 2), batch_size=4)):
        optimizer.zero_grad()
        (loss := model(x).sum()).backward()
        optimizer.step()
        pub.log(loss=loss)
train()
"""


class Kernel:
    def __init__(self):
        self.manager, self.client = start_new_kernel()
        self.run("import threading, time, torsh_widget as tw")

    def run(self, code):
        return self.client.execute(code, reply=True, timeout=120, stop_on_error=False)["content"]["status"]

    def interrupt(self):
        self.manager.interrupt_kernel()
        assert self.client.get_shell_msg(timeout=60)["content"]["ename"] == "KeyboardInterrupt"


@pytest.fixture
def kernel():
    started = Kernel()
    yield started
    started.client.stop_channels()
    if started.manager.has_kernel:
        started.manager.shutdown_kernel(now=True)


@pytest.fixture
def run():
    with tw.attach("job") as attached:
        attached.thresholds = IMPATIENT
        yield attached


def says(run, *texts):
    wait_until(lambda: all(text in repr(run) for text in texts), what=lambda: f"{texts} in {run!r}")


def rest_for(run, seconds):
    """Until the worker itself has been idle for this long."""
    wait_until(lambda: run._state.liveness().workers[0].stream.heartbeat.idle > seconds)


def test_it_pauses_between_cells_and_goes_on(kernel, run):
    kernel.run(f"pub = tw.Publisher('job', total_steps=60)\n{LOOP.format(30)}")
    says(run, ": paused", "step 30 / 60", "left open")
    kernel.run("time.sleep(1)")  # a cell that does not train
    rest_for(run, 4)
    assert (run.status, run.findings) == ("running", [])
    assert ": paused" in repr(run)
    assert "ETA" not in repr(run)

    kernel.run(LOOP.format(30))
    says(run, ": done", "step 60 / 60")
    rest_for(run, 0.5)
    assert run.series("batch_time_ms").max() < 3000
    kernel.manager.shutdown_kernel(now=True)
    assert run.wait(60)
    assert (run.status, run.findings) == ("finished", [])


def test_a_hang_in_a_cell_is_named_by_that_cell_and_ends_with_an_interrupt(kernel, run):
    kernel.client.execute(f"pub = tw.Publisher('job')\n{LOOP.format(30)}time.sleep(600)", stop_on_error=False)
    says(run, ": stalled", "at Cell In[2]:5 in <module>")
    kernel.interrupt()
    says(run, ": interrupted", "The cell was interrupted")
    assert not any(finding.active for finding in run.findings)
    kernel.run("pub.close()")
    assert run.wait(60)
    assert run.status == "finished"


def test_an_error_is_shown_and_ends_the_attempt_when_the_cell_is_run_again(kernel, run):
    assert kernel.run(f"pub = tw.Publisher('job')\n{LOOP.format(3)}1 / 0") == "error"
    says(run, ": interrupted", "The cell stopped on ZeroDivisionError: division by zero")
    kernel.run("pub = tw.Publisher('job', start_step=3)\npub.log(loss=1.0)\npub.close()")
    wait_until(lambda: list(run.attempts.status) == ["failed", "finished"])
    assert "start at Cell In[2]:5 in <module>" in run.findings[0].message


def test_a_killed_kernel_is_not_blamed_on_the_training(kernel, run):
    kernel.run(f"pub = tw.Publisher('job')\n{LOOP.format(3)}")
    says(run, ": paused")
    kernel.manager.shutdown_kernel(now=True)
    says(run, ": lost", "was not in use then")


def test_a_thread_trains_on_after_its_cell_and_can_hang(kernel, run):
    train = "def train():\n    while not stop.wait(0.01):\n        pub.log(loss=1.0)\n    end.wait()\n"
    kernel.run(f"pub, stop, end = tw.Publisher('job'), threading.Event(), threading.Event()\n{train}")
    kernel.run("threading.Thread(target=train).start()")
    says(run, ": running", "step ")
    kernel.run("stop.set()")
    says(run, ": stalled")
    kernel.run("end.set()")
    says(run, ": paused")


def test_a_watch_goes_on_after_an_interrupt_in_the_forward(kernel, run):
    assert kernel.run(WATCHED) == "error"
    says(run, ": interrupted")
    rest_for(run, 4)
    kernel.run("train()")
    says(run, ": paused", "step 15")
    assert list(run.series("loss").index) == list(range(15))
    assert run.series("batch_time_ms").iloc[1:].max() < 3000


def test_a_cell_that_goes_on_to_another_run_has_paused_the_first(kernel, run):
    second = "other = tw.Publisher('other')\nwhile True:\n    time.sleep(0.01)\n    other.log(loss=1.0)"
    kernel.client.execute(f"pub = tw.Publisher('job')\n{LOOP.format(30)}{second}", stop_on_error=False)
    says(run, ": paused", "Cell In[2]", "has not used it")
    kernel.interrupt()
    with tw.attach("other") as other:
        says(other, ": interrupted")
    assert ": paused" in repr(run)
    assert not any(finding.active for finding in run.findings)


def test_an_error_after_the_last_step_fails_no_attempt(kernel, run):
    kernel.run(f"pub = tw.Publisher('job', total_steps=3)\n{LOOP.format(3)}plt.plot()")
    says(run, ": done", "NameError")
    kernel.run("del pub; import gc; gc.collect()")
    wait_until(lambda: run.status == "finished")


@pytest.mark.parametrize(
    ("keep", "told"),
    [
        ("kept = model", ["no optimizer step in 10 backward passes"]),
        ("del model, optimizer, loss; gc.collect()", ["no longer exist", "epoch 2, step 20"]),
    ],
)
def test_a_model_that_was_made_anew_is_told(kernel, run, keep, told):
    kernel.run(WATCHED.replace("stop_at, calls = 6", "stop_at, calls = -1") + "import gc; loss = None")
    kernel.run(f"{keep}\nmodel = Model(2, 1)\noptimizer = torch.optim.SGD(model.parameters(), lr=0.1)")
    kernel.run("train()")
    says(run, *told)


def test_the_time_between_cells_is_neither_start_up_nor_training(kernel, run):
    kernel.run("pub = tw.Publisher('job')")
    says(run, "paused")
    rest_for(run, 2)
    for _ in range(2):
        kernel.run(LOOP.format(20))
        kernel.run("time.sleep(1)")
    kernel.run("pub.close()")
    assert run.wait(60)
    seconds = run.time_spent
    assert seconds["training"] >= 0.38
    assert seconds["paused"] >= 3.9
    assert seconds.get("start-up", 0) < 1.5
    assert seconds["other"] > 0
