"""A relay, workers and viewers, each a real process on one of the hosts."""

import os
import subprocess
import sys
from contextlib import ExitStack
from threading import Thread

import torsh_widget as tw

from ..waiting import wait_until

KEY = "the cluster's secret"

_WORKER = """
import sys, time
true_time = time.time
time.time = lambda: true_time() + {skew}
import torsh_widget as tw
with tw.Publisher("job", **{options!r}) as pub:
    print(flush=True)
    for line in sys.stdin:
        first, stop, mark = map(int, line.split())
        for step in range(first, stop):
            pub.log(loss=step / 7 + mark, step=step)
            if step % 500 == 499:
                pub.flush()
        pub.flush()
        print(flush=True)
"""
_VIEWER = """
import sys, torsh_widget as tw
run = tw.attach(sys.argv[1])
for line in sys.stdin:
    print(repr(eval(line)), flush=True)
"""


def logged(first, stop, ranks=(0,), mark=0):
    """What workers that were told `log(first, stop, mark)` have logged, by step and rank."""
    return {(step, rank): step / 7 + mark for step in range(first, stop) for rank in ranks}


def losses(run):
    rows = run.history("loss").dropna() if "loss" in run.metrics else None
    return (
        {} if rows is None else dict(zip(zip(rows.step, rows["rank"], strict=True), rows.loss, strict=True))
    )


def shows(run, expected):
    wait_until(lambda: losses(run) == expected, what=lambda: f"{len(expected)} rows in {run}")


def train(name="job", first=0, stop=10, mark=0, **options):
    """A whole job in this process."""
    with tw.Publisher(name, **options) as pub:
        for step in range(first, stop):
            pub.log(loss=step / 7 + mark, step=step)


def ended(target):
    with tw.attach(target) as run:
        assert run.wait(60)
    return run


class Process(subprocess.Popen):
    def __init__(self, command, **variables):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        variables = os.environ | {"TORSH_WIDGET_KEY": KEY, "OMP_NUM_THREADS": "1"} | variables
        super().__init__(list(map(str, command)), env=variables, text=True, **pipes)
        self.errors = ""
        self._listener = Thread(target=self._listen, daemon=True)
        self._listener.start()

    def _listen(self):
        for line in self.stderr:
            self.errors += line

    def ask(self, *words):
        print(*words, file=self.stdin, flush=True)
        return self.line()

    def line(self):
        line = self.stdout.readline()
        assert line, self.ended()
        return line.strip()

    def log(self, first, stop, mark=0):
        self.ask(first, stop, mark)

    def finish(self):
        """Let it end in its own way, and give what it wrote to its error output."""
        self.stdin.close()
        errors = self.ended()
        assert self.returncode == 0, errors
        return errors

    def ended(self):
        self.wait(120)
        self._listener.join(10)
        return self.errors

    def die(self):
        self.kill()
        self.ended()


class Cluster(ExitStack):
    """No two hosts share a folder."""

    def __init__(self, hosts, folder):
        super().__init__()
        self.hosts, self.folder = hosts, folder
        self.stored = folder / "relay"
        self.address = hosts.relay_address("laptop")

    def start(self, host, *command, **variables):
        variables.setdefault("TORSH_WIDGET_DIR", str(self.folder / host))
        return self._own(Process([*self.hosts.prefix(host), *command], **variables))

    def relay(self, *prefix):
        options = ["--bind", self.hosts.relay_bind, "--dir", self.folder / "relay"]
        relay = self.start("relay", *prefix, sys.executable, "-m", "torsh_widget", "relay", *options)
        relay.line()
        return relay

    def workers(self, hosts, skews=(0,), **options):
        """A rank on each of these hosts. `skews` are the seconds by which their clocks are off."""
        started = []
        for rank, host in enumerate(hosts):
            own = {"rank": rank, "world_size": len(hosts)} | options
            source = _WORKER.format(options=own, skew=skews[rank % len(skews)])
            relay = self.hosts.relay_address(host)
            started.append(self.start(host, sys.executable, "-c", source, TORSH_WIDGET_RELAY=relay))
        for worker in started:
            worker.line()
        return started

    def viewer(self):
        """A notebook's kernel, which answers expressions about its `run`."""
        return self._own(Process([sys.executable, "-c", _VIEWER, self.address]))

    def _own(self, process):
        self.callback(self.enter_context(process).die)
        return process

    def attach(self, name=""):
        return self.enter_context(tw.attach(f"{self.address}/{name}", key=KEY))

    def check(self, run, expected, status="finished"):
        """The job ends, the viewer has what was logged, and the relay's folder loads as the same."""
        shows(run, expected)
        assert run.wait(60)
        stored = tw.load("job", dir=self.stored)
        assert (run.status, stored.status) == (status, status)
        assert run.history(superseded=True).equals(stored.history(superseded=True))
        assert losses(run) == expected


def log(workers, first, stop, mark=0):
    for worker in workers:
        worker.log(first, stop, mark)


def finish(workers):
    """What they warned of."""
    for worker in workers:
        worker.stdin.close()
    return "".join(worker.finish() for worker in workers)
