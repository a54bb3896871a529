"""What the callbacks share, with a plain loop in a framework's place."""

import queue
import subprocess
import sys
import threading
from collections import UserDict
from types import SimpleNamespace

import pytest

import torsh_widget as tw
from torsh_widget.integrations import loop_exit
from torsh_widget.integrations.interception import Interception
from torsh_widget.integrations.recorder import Recorder

from ..waiting import wait_until
from .launching import progress_of


def test_the_users_options_replace_the_frameworks():
    recorder = Recorder("job", {"total_steps": 50, "total_epochs": None, "config": {"lr": 1}})
    recorder.begin(total_steps=10, total_epochs=3, config={"lr": 2, "depth": 4})
    recorder.expect(20)
    recorder.end()
    now = progress_of("job")
    assert (now.total_steps, now.total_epochs, tw.load("job").config) == (50, 3, {"lr": 1, "depth": 4})


def test_the_users_start_step_moves_the_steps_and_the_total():
    recorder = Recorder("job", {"start_step": 101})
    recorder.begin(start_step=1, total_steps=10)
    recorder.log({"loss": 0.5}, 1)
    recorder.end()
    assert (tw.load("job").series("loss").to_dict(), progress_of("job").total_steps) == ({101: 0.5}, 110)


@pytest.mark.parametrize("stated_later", [False, True])
def test_a_total_that_means_for_ever_is_unknown_and_costs_no_values(stated_later):
    recorder = Recorder("job", {})
    if stated_later:
        recorder.begin()
        recorder.expect(sys.maxsize)
    else:
        recorder.begin(total_steps=sys.maxsize, total_epochs=sys.maxsize)
    recorder.log({"loss": 0.5}, 0)
    recorder.end()
    now = progress_of("job")
    assert (tw.load("job").series("loss").to_dict(), now.total_steps, now.total_epochs) == (
        {0: 0.5},
        None,
        None,
    )


def test_settings_that_cannot_be_read_cost_only_themselves():
    class Interpolated(UserDict):
        def __getitem__(self, name):
            raise ValueError("a missing value")

    recorder = Recorder("job", {"config": {"lr": 1}})
    with pytest.warns(tw.TorshWidgetWarning, match="a missing value"):
        recorder.begin(config=Interpolated(depth=4))
    recorder.end()
    assert (tw.load("job").status, tw.load("job").config) == ("finished", {"lr": 1})


def test_interceptions_can_be_removed_in_any_order():
    owner = SimpleNamespace(method=lambda: "own")
    first, second = (Interception(owner, "method", lambda call, n=n: f"{n} {call()}") for n in (1, 2))
    assert owner.method() == "2 1 own"
    first.remove()
    assert owner.method() == "2 own"
    second.remove()
    assert owner.method() == "own"


def fit(recorder):
    recorder.begin(loop=sys._getframe())
    raise ValueError("a bad batch")


@pytest.mark.slow
def test_an_exception_that_reached_the_prompt_is_the_runs_error(monkeypatch):
    with pytest.raises(ValueError, match="a bad batch") as raised:
        fit(Recorder("job", {}))
    monkeypatch.setattr(sys, "last_value", raised.value, raising=False)  # as IPython does
    assert wait_until(lambda: tw.load("job").error) == "ValueError: a bad batch"


def test_a_fit_that_follows_a_failed_one_at_once_leaves_it_failed():
    recorder = Recorder(None, {})
    with pytest.raises(ValueError, match="a bad batch"):
        fit(recorder)
    first, second = recorder.latest.name, recorder.begin().name
    recorder.end()
    assert (tw.load(first).status, tw.load(second).status) == ("failed", "finished")


@pytest.mark.slow
def test_a_script_that_swallows_the_exception_and_exits_has_failed():
    script = """
import contextlib, sys
from torsh_widget.integrations.recorder import Recorder

def fit():
    Recorder("job", {}).begin(loop=sys._getframe())
    raise ValueError

with contextlib.suppress(ValueError):
    fit()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert "fit was ended by an exception" in tw.load("job").error


def test_a_loop_in_its_generators_is_never_taken_to_have_ended(monkeypatch, request):
    """A generator's frame has no caller once it yields, which it may do while the stack is being read."""
    reading, failures = queue.SimpleQueue(), []

    def let_the_loop_run(frame, event, _):
        if frame.f_code.co_name != "_poll" and frame.f_globals is not vars(threading):
            reading.put(resumed := threading.Event())
            resumed.wait(0.05)

    def batches():
        while True:
            yield reading.get()

    monkeypatch.setattr(loop_exit, "_POLL_SECONDS", 0.001)
    threading.setprofile(let_the_loop_run)
    request.addfinalizer(lambda: threading.setprofile(None))
    watch = loop_exit.LoopExitWatch(sys._getframe(), failures.append)
    for _ in range(200):
        next(batches()).set()  # each generator is gone once it has given its item
        if failures:
            break
    watch.dismiss()
    assert not failures


_ENDS_AT_EXIT = """
import atexit, sys, threading, time
atexit.register(lambda: print(threading.active_count()))  # the first to be registered runs last
from torsh_widget.integrations.loop_exit import LoopExitWatch

class SlowToFree:
    def __del__(self):
        time.sleep(0.5)

def loop():
    model = SlowToFree()
    LoopExitWatch(sys._getframe(), print).dismiss()

loop()
"""


@pytest.mark.slow
def test_the_thread_that_frees_a_loops_model_ends_before_the_interpreter():
    done = subprocess.run([sys.executable, "-c", _ENDS_AT_EXIT], capture_output=True, text=True, check=True)
    assert done.stdout == "1\n"
