"""Loopback servers and a worker process, for tests of what lies between a viewer and a job."""

import socket
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

_WORKER = """
import sys, torsh_widget as tw
with tw.Publisher("job", **{options!r}) as pub:
    print(pub.address, flush=True)
    for line in sys.stdin:
        for step in range(*map(int, line.split())):
            pub.log(loss=step / 7, step=step)
        pub.flush()
        print(flush=True)
"""


def port_of(address):
    return int(address.rpartition(":")[2])


@contextmanager
def unused_address():
    """Bound and not listening, so that nothing else can answer there."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield f"tcp://127.0.0.1:{holder.getsockname()[1]}"


class Worker:
    """A process that logs `loss = step / 7` when told to."""

    def __init__(self, **options):
        command = [sys.executable, "-c", _WORKER.format(options=options)]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.address = self.process.stdout.readline().strip()

    def log(self, first, stop):
        print(first, stop, file=self.process.stdin, flush=True)
        self.process.stdout.readline()

    def finish(self):
        self.process.stdin.close()
        assert self.process.wait() == 0

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.__exit__(*exception)


class Listener:
    """Gives each connection to `serve`, on its own thread."""

    def __init__(self, serve, host="127.0.0.1", port=0):
        self._serve = serve
        self._socket = socket.create_server((host, port))
        self.address = f"tcp://{host}:{self._socket.getsockname()[1]}"
        self.connections = []
        self._thread = threading.Thread(target=self._accept, daemon=True)
        self._thread.start()

    def _accept(self):
        with suppress(OSError):
            while True:
                connection = self._socket.accept()[0]
                self.connections.append(connection)
                threading.Thread(target=self._handle, args=[connection], daemon=True).start()

    def _handle(self, connection):
        with connection, suppress(OSError):
            self._serve(connection)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        hang_up(self._socket)
        self._thread.join()
        self._socket.close()
        hang_up(*self.connections)


def hang_up(*connections):
    for connection in connections:
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)


class Proxy(Listener):
    """Forwards one port, as `ssh -L` does, and cuts off once `budget` bytes have come from the worker."""

    def __init__(self, target_port, budget=float("inf"), host="127.0.0.2", port=0):
        self._target = ("127.0.0.1", target_port)
        self.budget = budget
        super().__init__(self._forward, host, port)

    def cut(self):
        self.budget = 0
        hang_up(*self.connections)

    def mend(self):
        self.budget = float("inf")

    def _forward(self, viewer):
        if self.budget <= 0:
            return
        with socket.create_connection(self._target) as worker:
            upstream = threading.Thread(target=_copy, args=[viewer, worker], daemon=True)
            upstream.start()
            with suppress(OSError):
                while self.budget > 0 and (data := worker.recv(1 << 14)):
                    self.budget -= len(data)
                    viewer.sendall(data)
            hang_up(viewer, worker)
            upstream.join()


def _copy(source, sink):
    with suppress(OSError):
        while data := source.recv(1 << 14):
            sink.sendall(data)
    hang_up(source, sink)


def has_steps(run, count):
    return run.series("loss").to_dict() == {step: step / 7 for step in range(count)}
