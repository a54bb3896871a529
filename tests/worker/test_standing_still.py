"""What a worker can tell of a thread that makes no progress, and of the signal that ends it."""

import signal
import subprocess
import sys
import threading
import time

import pytest

from torsh_widget.worker.health.blocking_calls import BlockingCall, blocking_call
from torsh_widget.worker.health.signs_of_work import SignsOfWork
from torsh_widget.worker.health.stacks import signal_behind

from ..waiting import wait_until


def test_a_wait_for_a_thread_is_no_collective():
    release = threading.Event()
    thread = threading.Thread(target=lambda: release.wait())
    thread.start()
    try:
        assert blocking_call(thread.ident) == BlockingCall("", awaits_workers=False)
    finally:
        release.set()
        thread.join()
    assert blocking_call(thread.ident) == BlockingCall()


@pytest.mark.slow
def test_a_busy_child_process_is_a_sign_of_work():
    """As a compiler is, or a loader's worker. This thread's own work does not count."""
    signs, began = SignsOfWork(), time.monotonic()

    def look():
        time.sleep(0.6)
        return signs.busy_until(began, time.monotonic())

    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as child:
        try:
            assert wait_until(look) > 3  # children are looked at only so often
        finally:
            child.kill()


def test_an_exit_from_a_handler_is_traced_to_its_signal():
    before = signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    try:
        with pytest.raises(SystemExit) as handled:
            signal.raise_signal(signal.SIGTERM)
        with pytest.raises(SystemExit) as own:
            sys.exit(1)
        assert (signal_behind(handled.value), signal_behind(own.value)) == (signal.SIGTERM, None)
    finally:
        signal.signal(signal.SIGTERM, before)
