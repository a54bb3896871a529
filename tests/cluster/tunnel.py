"""As `ssh -L`: forwards what comes to an inherited socket, from the namespace in which this runs."""

import socket
import sys
from contextlib import suppress
from threading import Thread


def copy(source, sink):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
    for end in (source, sink):
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)


def forward(near, target):
    with near, suppress(OSError), socket.create_connection(target) as far:
        back = Thread(target=copy, args=[far, near], daemon=True)
        back.start()
        copy(near, far)
        back.join()


def accept(entrance, target):
    while True:
        Thread(target=forward, args=[entrance.accept()[0], target], daemon=True).start()


if __name__ == "__main__":
    descriptor, host, port = sys.argv[1:]
    Thread(
        target=accept, args=[socket.socket(fileno=int(descriptor)), (host, int(port))], daemon=True
    ).start()
    sys.stdin.read()
