"""However a real process ends, its data is kept and its status is true."""

import signal
import sys
import weakref
from contextlib import suppress

import pytest

import torsh_widget as tw

from ..versions import connections
from ..waiting import wait_until
from .reading import journal_of, stored

pytestmark = pytest.mark.slow

PLAIN = "pub = tw.Publisher('job')\npub.log(loss=1.0)\n{}"
LOCAL = "def main():\n    pub = tw.Publisher('job')\n    pub.log(loss=1.0)\n    {}\nmain()"
WITH = "with tw.Publisher('job') as pub:\n    pub.log(loss=1.0)\n    {}"
FINALLY = "pub = tw.Publisher('job')\ntry:\n    pub.log(loss=1.0)\n    {}\nfinally:\n    pub.close()"
CHILD = """
import multiprocessing
def main():
    with tw.Publisher('job') as pub:
        pub.log(loss=1.0)
        {}
if __name__ == '__main__':
    child = multiprocessing.get_context('spawn').Process(target=main)
    child.start()
    child.join()
    sys.exit(child.exitcode)
"""
every_form = pytest.mark.parametrize(
    "form", [PLAIN, LOCAL, WITH, FINALLY, CHILD], ids=["plain", "local", "with", "finally", "child"]
)


@every_form
def test_a_job_that_just_ends_is_finished(execute, form):
    assert execute(form.format("sys.exit(0)")) == ("", "")
    assert (tw.load("job").status, stored("loss")) == ("finished", {0: 1.0})


@every_form
def test_an_uncaught_exception_fails_the_run_with_its_message(execute, form):
    _, errors = execute(form.format("raise ValueError('bad batch')"), code=1)
    run = tw.load("job")
    assert errors.endswith("ValueError: bad batch\n")
    assert (run.status, run.error, stored("loss")) == ("failed", "ValueError: bad batch", {0: 1.0})


def test_a_retry_within_an_except_is_not_failed_by_that_exception():
    try:
        raise MemoryError
    except MemoryError:
        tw.Publisher("job").close()
    assert tw.load("job").status == "finished"


def test_the_stored_error_holds_no_credentials():
    def connect(url, **_):
        raise ConnectionError(f"cannot reach {url}")

    with pytest.raises(ConnectionError), tw.Publisher("job"):
        connect("postgresql://me:hunter2@db/optuna", api_key="hunter2")
    assert tw.load("job").error == "ConnectionError: cannot reach postgresql://me:…@db/optuna"
    assert b"hunter2" not in journal_of().read_bytes()


def test_an_earlier_cells_error_is_not_kept_alive(monkeypatch):
    """Its frames hold the tensors that ran out of memory."""
    monkeypatch.setattr(sys, "ps1", "In : ", raising=False)
    monkeypatch.setattr(sys, "last_value", type("OutOfMemory", (Exception,), {})(), raising=False)
    error = weakref.ref(sys.last_value)
    with tw.Publisher("job"):
        sys.last_value = None
        assert error() is None


@every_form
def test_an_exit_code_fails_the_run(execute, form):
    execute(form.format("sys.exit(3)"), code=3)
    assert tw.load("job").error == "SystemExit: 3"
    assert b"sys.exit(3)" in journal_of().read_bytes()


@pytest.mark.parametrize("then", ["", "sys.exit(0)"])
def test_an_exit_that_was_caught_fails_nothing(execute, then):
    execute(PLAIN.format(f"try: sys.exit(3)\nexcept SystemExit as stop: kept = stop\n{then}"))
    assert tw.load("job").status == "finished"


MAIN = "def main():\n    pub = tw.Publisher('job')\n    pub.log(loss=1.0)\n    {}\n"


@pytest.mark.parametrize(
    ("script", "code", "error"),
    [
        (PLAIN.format("raise SystemExit('No data.')"), 1, "SystemExit: No data."),
        (LOCAL.format("raise SystemExit(2)"), 2, "SystemExit: 2"),
        (MAIN.format("return 3") + "raise SystemExit(main())", 3, "SystemExit: 3"),
        (MAIN.format("return 4") + "sys.exit(main())", 4, "SystemExit: 4"),
        (MAIN.format("return 5") + "code = main()\nsys.exit(code)", 5, "SystemExit: 5"),
        (MAIN.format("return 0") + "raise SystemExit(main())", 0, None),
        (PLAIN.format("try: sys.exit(3)\nfinally: raise SystemExit(256)"), 0, None),
    ],
    ids=["message", "local", "raised", "returned", "later", "zero", "replaced"],
)
def test_the_run_ends_as_the_exit_code_says(execute, script, code, error):
    _, errors = execute(script, code=code)
    run = tw.load("job")
    assert (run.status, run.error, stored("loss")) == ("failed" if code else "finished", error, {0: 1.0})
    assert list(run.attempts["status"]) == [run.status]
    assert "first step" not in repr(run)
    assert "torsh_widget" not in errors


def test_a_failing_exit_leaves_the_trials_of_a_sweep_finished(execute):
    trial = "def trial(name):\n    pub = tw.Publisher(name)\n    pub.log(loss=1.0)\n"
    execute(trial + "for name in 'ab':\n    trial(name)\nraise SystemExit(1)", code=1)
    assert [tw.load(name).status for name in "ab"] == ["finished"] * 2


def test_an_exit_that_was_caught_keeps_nothing_alive():
    def trial():
        model = type("Model", (), {})()
        models.add(model)
        sys.exit(1)

    models = weakref.WeakSet()
    with tw.Publisher("job"), suppress(SystemExit):
        trial()
    assert not models


def test_an_exception_that_was_handled_fails_nothing(execute):
    execute(PLAIN.format("try: 1 / 0\nexcept ZeroDivisionError: pass"))
    assert tw.load("job").status == "finished"


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.parametrize(
    ("ending", "status"), [("sys.kept = pub", "finished"), ("1 / 0", "failed"), ("sys.exit(1)", "failed")]
)
def test_a_multiprocessing_child_needs_no_close(execute, method, ending, status):
    execute(
        f"""
        import multiprocessing
        def main():
            pub = tw.Publisher("job")
            pub.log(loss=1.0)
            {ending}
        if __name__ == "__main__":
            multiprocessing.get_context({method!r}).Process(target=main).start()
        """
    )
    assert (tw.load("job").status, stored("loss")) == (status, {0: 1.0})


@pytest.mark.parametrize("fatal", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_job_is_lost_and_its_journal_opens(start, fatal):
    job = start(
        """
        import itertools, time
        pub = tw.Publisher("job")
        print()
        for step in itertools.count():
            pub.log(loss=float(step))
            time.sleep(0.001)
        """
    )
    job.stdout.readline()
    seen = wait_until(lambda: len(stored("loss")))  # stored with no call of flush()
    job.send_signal(fatal)
    assert job.wait() == -fatal
    losses = stored("loss")
    assert len(losses) >= seen
    assert losses == {step: step for step in range(len(losses))}
    assert tw.load("job").status == "lost"


def test_forked_children_warn_and_leave_the_parents_run_alone(execute):
    _, errors = execute(
        """
        import time
        with tw.Publisher("job") as pub:
            for step in range(2000):
                pub.log(loss=float(step))
                if step % 400 == 1:
                    if (child := os.fork()) == 0:
                        pub.log(loss=-1.0)
                        pub.log(loss=-1.0)
                        pub.flush()
                        with tw.Publisher(f"child{step}") as own:
                            own.log(loss=7.0)
                        sys.exit(5)
                    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 5
            with tw.attach(pub.address) as run:
                while len(run.series("loss")) < 2000:
                    time.sleep(0.01)
        """
    )
    assert errors.count("a forked process cannot use") == 5
    assert (tw.load("job").status, stored("loss")) == ("finished", {step: step for step in range(2000)})
    assert stored("loss", "child401") == {0: 7.0}


def test_the_ports_are_on_loopback_and_a_forked_child_does_not_hold_them(start):
    job = start(
        """
        pub = tw.Publisher("job")
        if os.fork() == 0:
            print(os.getpid())
        sys.stdin.read()
        """
    )

    def ports(pid):
        return [port for port in connections(pid, "tcp") if port.status == "LISTEN"]

    assert ports(int(job.stdout.readline())) == []
    assert [port.laddr.ip for port in ports(job.pid)] == ["127.0.0.1"] * 2


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_loader_workers_may_hold_the_publisher(execute, method):
    _, errors = execute(
        f"""
        import torch
        class Data(list):
            def __getitem__(self, index):
                self.pub.log(from_worker=1.0)
                return index
        if __name__ == "__main__":
            data = Data(range(6))
            data.pub = pub = tw.Publisher("job")
            loader = torch.utils.data.DataLoader(data, 2, num_workers=1, multiprocessing_context={method!r})
            for batch in pub.batches(loader):
                pub.log(loss=batch.sum())
        """
    )
    assert errors.count("its values are not recorded") == 1
    assert (tw.load("job").status, stored("loss")) == ("finished", {0: 1, 1: 5, 2: 9})
