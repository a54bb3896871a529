"""Why does an address accept connections and give no answer?

ZeroMQ reports a wrong key, a foreign server, a frozen worker and an empty tunnel alike.
"""

import socket
import time

from ..errors import KeyRefusedError, TorshWidgetError

# How a ZMTP 3 greeting opens. With no mechanism of ours to object to, the other side names its own.
_OPENING = b"\xff" + bytes(8) + b"\x7f\x03"
_CURVE = b"CURVE".ljust(20, b"\0")
_MECHANISM = slice(12, 32)
_FAILURES_TO_BE_SURE = 3  # one failure can be a worker that is closing
_PROMPTLY = 2.0  # a refusal comes at once, and a timeout does not


class Handshakes:
    """The attempts to greet one address."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._began: float | None = None
        self._failures = 0
        self._had_connected = False

    def begin(self) -> None:
        self._began, self._had_connected = time.monotonic(), True

    def could_not_connect(self) -> bool:
        """ZeroMQ is about to dial again, which it also does after a connection that it had made."""
        had_connected, self._had_connected = self._had_connected, False
        return not had_connected

    def succeed(self) -> None:
        self._began, self._failures = None, 0

    def hang_up(self) -> TorshWidgetError | str | None:
        """The connection closed. Gives an error, or a trouble that may pass, once the cause is known."""
        began, self._began = self._began, None
        if began is None or time.monotonic() - began > _PROMPTLY:
            return None
        self._failures += 1
        # ZeroMQ does not call a foreign server twice, so the first failure is looked into too.
        is_sure = self._failures % _FAILURES_TO_BE_SURE == 0
        if not is_sure and self._failures > 1:
            return None
        greeting = _greeting_of(self._address)
        if not greeting:
            return (
                f"{self._address} closes each connection at once. If it is a tunnel, no worker listens at "
                "its other end."
            )
        if greeting[0] != _OPENING[0] or not _CURVE.startswith(greeting[_MECHANISM]):
            return TorshWidgetError(
                f"What listens at {self._address} is not a torsh_widget worker. Check the port against the "
                "worker's pub.address."
            )
        if not is_sure or len(greeting) < _MECHANISM.stop:
            return None
        return KeyRefusedError(
            f"The worker at {self._address} refused this key. Give both sides the same secret, in "
            "TORSH_WIDGET_KEY or as key=."
        )


def _greeting_of(address: str) -> bytes:
    greeting = b""
    try:
        with socket.create_connection(_host_and_port(address), timeout=_PROMPTLY) as connection:
            connection.sendall(_OPENING)
            while len(greeting) < _MECHANISM.stop and (more := connection.recv(64)):
                greeting += more
                if greeting[0] != _OPENING[0]:
                    break
    except OSError:
        pass
    return greeting


def spellings(address: str) -> set[str]:
    """The ways in which ZeroMQ's events name an address: as given at first, and then by number."""
    host, port = _host_and_port(address)
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return {address}
    hosts = (f"[{info[4][0]}]" if info[0] == socket.AF_INET6 else info[4][0] for info in found)
    return {address, *(f"tcp://{host}:{port}" for host in hosts)}


def _host_and_port(address: str) -> tuple[str, int]:
    host, _, port = address.removeprefix("tcp://").rpartition(":")
    return host.strip("[]"), int(port)
