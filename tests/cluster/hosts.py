"""The hosts of a cluster, and links between them that can be cut.

There is a host "relay", two that train, "a" and "b", and a "laptop", whose tunnel ends in this process.
"""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from ..live.network import Proxy, port_of, unused_address

HOSTS = ("a", "b", "laptop")

_IP = shutil.which("ip", path=f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin") or "ip"
_OWN_NAMESPACES = ["unshare", "--user", "--map-root-user", "--net", "--mount"]
_RELAY_IP, _RELAY_PORT = "192.0.2.1", 7000  # these exist only inside the namespaces


class Loopback(ExitStack):
    """Each host reaches the relay through a proxy of its own. A cut link refuses connections."""

    def __init__(self):
        super().__init__()
        self.relay_bind = self.enter_context(unused_address())
        port = port_of(self.relay_bind)
        self._proxies = {host: self.enter_context(Proxy(port, host="127.0.0.1")) for host in HOSTS}

    def prefix(self, host):
        return []

    def relay_address(self, host):
        return self._proxies[host].address

    def cut(self, host):
        self._proxies[host].cut()

    def mend(self, host):
        self._proxies[host].mend()


class Namespaces(ExitStack):
    """Each host is a network namespace, with no way out. A cut link loses packets in silence."""

    relay_bind = f"tcp://*:{_RELAY_PORT}"

    def __init__(self):
        super().__init__()
        self._pids = {}
        self._hold("relay", _OWN_NAMESPACES)
        # With a port's hardware address, or with ports that answer ARP, a cut link would still work one way.
        wiring = ["link add name hub address 02:00:00:00:00:01 type bridge"]
        wiring += [f"address add {_RELAY_IP}/24 dev hub", "link set hub up"]
        for host in HOSTS:
            self._hold(host, [*self.prefix("relay"), "unshare", "--net"])
            wiring.append(f"link add name to-{host} type veth peer name wire netns {self._pids[host]}")
            wiring.append(f"link set to-{host} arp off master hub up")
        self._ip("relay", "link set lo up", *wiring)
        for number, host in enumerate(HOSTS, 2):
            self._ip(host, "link set lo up", f"address add 192.0.2.{number}/24 dev wire", "link set wire up")
        with socket.create_server(("127.0.0.1", 0)) as entrance:
            self._tunnel = f"tcp://127.0.0.1:{entrance.getsockname()[1]}"
            tunnel = [Path(__file__).with_name("tunnel.py"), entrance.fileno(), _RELAY_IP, _RELAY_PORT]
            command = [*self.prefix("laptop"), sys.executable, *map(str, tunnel)]
            self.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[entrance.fileno()]))

    def _hold(self, host, unshare):
        """The namespace lasts as long as a process that waits for this one."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holder = self.enter_context(subprocess.Popen([*unshare, "sh", "-c", "echo; exec cat"], **pipes))
        assert holder.stdout.readline()
        self._pids[host] = holder.pid

    def _ip(self, host, *commands):
        subprocess.run(
            [*self.prefix(host), _IP, "-batch", "-"], input="\n".join(commands).encode(), check=True
        )

    def prefix(self, host):
        """Put before a command, this runs it on the host."""
        target = f"--target={self._pids[host]}"
        return ["nsenter", target, "--user", "--preserve-credentials", "--net", "--mount"]

    def relay_address(self, host):
        return self._tunnel if host == "laptop" else f"tcp://{_RELAY_IP}:{_RELAY_PORT}"

    def cut(self, host):
        self._ip("relay", f"link set to-{host} nomaster")

    def mend(self, host):
        self._ip("relay", f"link set to-{host} master hub")

    def small_disk(self, folder, size):
        """Mount a disk on a folder of the relay's host, and give the path by which this process sees it."""
        folder.mkdir()
        mount = ["mount", "-t", "tmpfs", "-o", f"size={size}", "none", folder]
        subprocess.run([*self.prefix("relay"), *mount], check=True)
        return Path(f"/proc/{self._pids['relay']}/root", folder.relative_to("/"))


@cache
def may_make_namespaces():
    trial = f"{_IP} link add name hub type bridge && {_IP} link add name one type veth peer name two"
    if not (shutil.which("unshare") and shutil.which("nsenter")):
        return False
    return subprocess.run([*_OWN_NAMESPACES, "sh", "-c", trial], capture_output=True).returncode == 0
