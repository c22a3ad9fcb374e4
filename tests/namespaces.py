"""A network namespace that has only loopback, for tests of what would otherwise reach outside."""

import contextlib
import ctypes
import functools
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from support import lacking

NEW_NETWORK = 0x40000000
HERE = Path("/proc/thread-self/ns/net")


@contextlib.contextmanager
def loopback_only():
    """Gives the way in: within each `with` of that, this thread and what it starts can reach nothing outside."""
    if sys.platform != "linux" or os.geteuid() or not shutil.which("ip"):
        lacking("root on Linux and iproute2, for a network namespace")
    with HERE.open() as outside:
        if ctypes.CDLL(None).unshare(NEW_NETWORK):
            lacking("the right to make a network namespace")
        with HERE.open() as inside:
            _move_to(outside)
            with _within(inside):
                subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            yield functools.partial(_within, inside)


@contextlib.contextmanager
def _within(namespace):
    with HERE.open() as before:
        _move_to(namespace)
        try:
            assert [name for _, name in socket.if_nameindex()] == ["lo"]
            yield
        finally:
            _move_to(before)


def _move_to(namespace):
    assert ctypes.CDLL(None).setns(namespace.fileno(), NEW_NETWORK) == 0
