"""A job and a notebook that share a folder, each a real process on a host of its own."""

import json
import sys
from contextlib import ExitStack

import pytest

import torsh_widget as tw

from ..cluster.cluster import Process
from ..cluster.hosts import Namespaces, may_make_namespaces
from ..waiting import wait_until
from .network import Worker, has_steps, unused_address

pytestmark = pytest.mark.slow

WORKER = """
import sys, torsh_widget as tw
with tw.Publisher(sys.argv[1]) as pub:
    for line in sys.stdin:
        pub.log(loss=float(line))
        pub.flush()
        print(flush=True)
"""
VIEWER = """
import sys, torsh_widget as tw
runs = {name: tw.attach(name) for name in sys.argv[1:]}
for name in map(str.strip, sys.stdin):
    print(runs[name].route, runs[name].status, *runs[name].series("loss"), flush=True)
"""


def test_journals_need_no_settings_and_a_bind_gives_a_subscription():
    if not may_make_namespaces():
        pytest.skip("this user may not make network namespaces, or iproute2 is missing")
    with Namespaces() as hosts, ExitStack() as stack:

        def start(host, source, *names, **variables):
            command = [*hosts.prefix(host), sys.executable, "-c", source, *names]
            process = stack.enter_context(Process(command, TORSH_WIDGET_KEY="", **variables))
            stack.callback(process.die)
            return process

        def sees(**expected):
            def seen():
                return {name: viewer.ask(name) for name in expected}

            wait_until(lambda: seen() == expected, what=seen)

        # The hosts share their name and key, so only the stream's id tells `shadow` from `shaded`.
        workers = {
            "plain": start("a", WORKER, "plain"),
            "bound": start("a", WORKER, "bound", TORSH_WIDGET_BIND="tcp://192.0.2.2"),
            "shaded": start("b", WORKER, "shaded", TORSH_WIDGET_BIND="tcp://127.0.0.1:7001"),
            "shadow": start("laptop", WORKER, "shadow", TORSH_WIDGET_BIND="tcp://127.0.0.1:7001"),
        }
        viewer = start("laptop", VIEWER, *workers)
        for loss, worker in enumerate(workers.values()):
            worker.ask(loss)
        sees(
            plain="journal running 0.0",
            bound="zeromq running 1.0",
            shaded="journal running 2.0",
            shadow="zeromq running 3.0",
        )
        hosts.cut("a")
        for name in ("plain", "bound", "shadow"):
            workers[name].ask(9)
        sees(plain="journal running 0.0 9.0", bound="journal running 1.0 9.0", shaded="journal running 2.0")


@pytest.mark.parametrize("successor", ["another run", "a run of the same name in another folder"])
def test_a_dead_jobs_port_that_is_taken_over_mixes_nothing_in(runs_dir, tmp_path, successor):
    with unused_address() as address:
        with Worker(bind=address) as killed:
            killed.log(0, 3)
        # As on another host, the viewer cannot see that the process is gone, so it calls the port.
        (endpoint,) = (runs_dir / "job").glob("*.endpoint")
        endpoint.write_text(json.dumps(json.loads(endpoint.read_text()) | {"machine": "another"}))
        options = (
            {"name": "other"} if successor == "another run" else {"name": "job", "dir": tmp_path / "other"}
        )
        with tw.Publisher(bind=address, **options) as pub, tw.attach("job") as run:
            run.thresholds = tw.Thresholds(lost_seconds=1)
            with tw.attach(address) as other:
                for _ in range(5):
                    pub.log(loss=9.0, foreign=1.0)
                wait_until(lambda: len(other.series("loss")) == 5)
            assert run.wait(60)
            assert (run.status, has_steps(run, 3), "foreign" in run.metrics) == ("lost", True, False)
