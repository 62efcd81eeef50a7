"""Hosts in network namespaces, joined by a switch. It takes root and iproute2."""

import ctypes
import os
import secrets
import subprocess
from contextlib import contextmanager

CLONE_NEWNET = 0x40000000
SWITCH_ADDRESS = "10.77.0.1"


def _ip(*words):
    done = subprocess.run(["ip", *words], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, f"`ip {' '.join(words)}` failed, and needs root: {done.stderr}"


def _enter(descriptor):
    if ctypes.CDLL(None, use_errno=True).setns(descriptor, CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "setns")


@contextmanager
def _inside(descriptor):
    """Moves this thread, and with it the threads and processes that it starts meanwhile."""
    before = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
    try:
        _enter(descriptor)
        yield
    finally:
        _enter(before)
        os.close(before)


@contextmanager
def _namespace():
    """It keeps no name, so the kernel removes it with its last process, even if the test is killed."""
    name = f"changeover-{secrets.token_hex(4)}"
    _ip("netns", "add", name)
    try:
        descriptor = os.open(f"/run/netns/{name}", os.O_RDONLY)
    finally:
        _ip("netns", "delete", name)
    try:
        with _inside(descriptor):
            _ip("link", "set", "lo", "up")
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def switch():
    """Inside, the test is on the switch, at SWITCH_ADDRESS. The machine's own network is not touched."""
    with _namespace() as descriptor, _inside(descriptor):
        # A bridge would otherwise change its hardware address with its ports.
        _ip("link", "add", "switch", "address", "02:00:00:00:00:01", "type", "bridge")
        _ip("address", "add", f"{SWITCH_ADDRESS}/24", "dev", "switch")
        _ip("link", "set", "switch", "up")
        yield


class Port:
    """One host's namespace and its cable."""

    def __init__(self, number, descriptor):
        self.address, self._cable, self._descriptor = f"10.77.0.{10 + number}", f"port{number}", descriptor

    def inside(self):
        return _inside(self._descriptor)

    @contextmanager
    def cut(self):
        """Packets are lost in both directions, and neither side is told."""
        _ip("link", "set", self._cable, "nomaster")
        try:
            yield
        finally:
            _ip("link", "set", self._cable, "master", "switch")


@contextmanager
def port(number):
    with _namespace() as descriptor:
        made, cable, far_end = (
            Port(number, descriptor),
            f"port{number}",
            f"/proc/{os.getpid()}/fd/{descriptor}",
        )
        _ip("link", "add", cable, "type", "veth", "peer", "name", "eth0", "netns", far_end)
        _ip("link", "set", cable, "master", "switch", "up")
        with made.inside():
            _ip("address", "add", f"{made.address}/24", "dev", "eth0")
            _ip("link", "set", "eth0", "up")
        yield made
