"""Hosts in network namespaces, joined by a bridge, between which packets can be lost.

The bridge and the clients are in a namespace too, which `run_isolated` makes and which needs no
privilege. No namespace has a name, so each is gone with its last process, however the test ends,
and the machine's own network never changes.
"""

import ctypes
import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from itertools import permutations

import psutil
import pytest

_UNSHARE = ["unshare", "--map-root-user", "--net"]
_CLONE_NEWNET = 0x40000000
_NOBODY = "02:00:00:00:00:ff"
#: `ip` is often not on an ordinary user's PATH.
_IP = shutil.which("ip") or shutil.which("ip", path="/usr/sbin:/sbin") or "ip"


def run_isolated(module, *arguments, seconds):
    """Run a module to its end in a network of its own, or skip the test if none can be made."""
    try:
        for kind in ("bridge", "veth"):
            probe = [*_UNSHARE, _IP, "link", "add", "type", kind]
            subprocess.run(probe, check=True, capture_output=True, text=True)
    except (OSError, subprocess.CalledProcessError) as error:
        reason = getattr(error, "stderr", error)
        pytest.skip(f"Network namespaces need Linux, unshare and iproute2: {reason}")
    command = [*_UNSHARE, sys.executable, "-m", module, *arguments]
    with subprocess.Popen(command, start_new_session=True) as process:
        try:
            assert process.wait(seconds) == 0
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def _call(function, *arguments):
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        raise OSError(ctypes.get_errno(), f"{function} failed")


def _namespace():
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


def _ip(*commands):
    subprocess.run([_IP, "-batch", "-"], input="\n".join(commands), text=True, check=True)


class Host:
    def __init__(self, number, hub):
        self.address = f"192.0.2.{number}"
        self._hub = hub
        _call("unshare", _CLONE_NEWNET)
        self._own = _namespace()
        with self.entered():
            _ip(
                f"link add eth0 type veth peer name host{number} netns /proc/{os.getpid()}/fd/{hub}",
                f"address add {self.address}/24 dev eth0",
                "link set eth0 up",
                "link set lo up",
            )
        _ip(f"link set host{number} master hub up")

    @contextmanager
    def entered(self):
        """The processes that this thread starts meanwhile are on this host."""
        _call("setns", self._own, _CLONE_NEWNET)
        try:
            yield
        finally:
            _call("setns", self._hub, _CLONE_NEWNET)

    def reaches(self, server):
        with self.entered(), socket.socket() as probe:
            probe.settimeout(0.3)
            return probe.connect_ex((server.host.address, server.port)) == 0


def make_hosts(count):
    assert not psutil.net_if_stats()["lo"].isup, "this network is in use: see `run_isolated`"
    _ip(
        "link set lo up",
        "link add hub address 02:00:00:00:00:01 type bridge",
        "address add 192.0.2.254/24 dev hub",
        "link set hub up",
    )
    hub = _namespace()
    return [Host(number, hub) for number in range(1, count + 1)]


@contextmanager
def partitioned(host, others):
    """Lose, in silence, every packet between a host and some others. Clients still reach all."""
    ways = [way for other in others for way in permutations((host, other))]
    for source, target in ways:
        with source.entered():
            _ip(f"neighbour replace {target.address} lladdr {_NOBODY} nud permanent dev eth0")
    yield
    for source, target in ways:
        with source.entered():
            _ip(f"neighbour delete {target.address} dev eth0")
