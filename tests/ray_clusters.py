"""Real Ray clusters that can reach nothing outside. Run as a program, this file is one node.

Ray never loads into pytest's own process: a driver is a script or a command, in a process of its own.
"""

import contextlib
import importlib.util
import os
import secrets
import subprocess
import sys
import tempfile
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

OFFLINE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_AUTH_MODE": "token",
}
# A node that has been silent for about six seconds is dead.
QUICK_DEATH = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 1000, "health_check_failure_threshold": 3}


@contextlib.contextmanager
def offline_ray(monkeypatch):
    """Only loopback, a scratch HOME and Ray's offline settings. Gives a folder whose path is short enough for Ray."""
    from namespaces import loopback_only  # with pytest, which a node can do without
    from support import lacking

    if not importlib.util.find_spec("ray"):
        lacking("Ray, which has no wheel for every Python")
    with (
        loopback_only() as entered,
        entered(),
        tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as scratch,
    ):
        for name in [name for name in os.environ if name.startswith("RAY_") or "proxy" in name.lower()]:
            monkeypatch.delenv(name)
        (home := Path(scratch, "home")).mkdir()
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        own = {"HOME": str(home), "RAY_TMPDIR": scratch, "TMPDIR": scratch, "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        for name, value in (OFFLINE | own).items():
            monkeypatch.setenv(name, value)
        yield Path(scratch)


def script(text, *words, check=True, **options):
    """Run Python text in a process of its own. Its stderr is joined to its stdout."""
    command = [sys.executable, "-c", textwrap.dedent(text), *map(str, words)]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    assert not check or done.returncode == 0, done.stdout
    return done


@dataclass
class Node:
    process: object  # a `Child`
    folder: Path

    @property
    def cache(self):
        return self.folder / "cache"

    def started(self):
        """Wait for it, and give the cluster's address."""
        while not (self.folder / "address").exists():
            assert self.process.wait(0.02) is None, (self.folder / "console").read_text()
        return (self.folder / "address").read_text()

    def kill(self):
        """As a power cut does: Ray, its workers and their players end at once."""
        self.process.stop()


class Cluster:
    """Make it inside `offline_ray`. The first node is the head, which a driver on this machine attaches to."""

    def __init__(self, scratch):
        self.nodes, self._scratch = [], scratch

    @property
    def address(self):
        return self.nodes[0].started()

    def add_node(self, cpus=1, hidden=None, wait=True, **variables):
        """It has a cache of its own. To it, the folder `hidden` is empty, as if it lay on another machine."""
        from paceline.core.children import Child

        (folder := self._scratch / f"node-{len(self.nodes)}").mkdir()
        command = [sys.executable, __file__, str(folder), str(cpus), *([self.address] if self.nodes else [])]
        if hidden:
            command = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', str(hidden), *command]
        environment = os.environ | {"PACELINE_CACHE": str(folder / "cache")} | variables
        with (folder / "console").open("wb") as console:
            self.nodes.append(Node(Child(command, environment, console), folder))
        if wait:
            self.nodes[-1].started()
        return self.nodes[-1]

    def close(self):
        for node in reversed(self.nodes):
            node.kill()


def _serve(folder, cpus, address=None):
    """`ray start` would look for an outward address, or refuse a second node."""
    os.chdir(folder)
    from ray._private import node, parameter

    options = parameter.RayParams(
        node_ip_address="127.0.0.1",
        gcs_address=address,
        num_cpus=int(cpus),
        num_gpus=0,
        resources={"TPU": 0},
        object_store_memory=150 << 20,
        include_dashboard=False,
        include_log_monitor=False,
        no_monitor=True,
        _system_config=None if address else QUICK_DEATH,
    )
    started = node.Node(options, head=not address)
    Path("address.new").write_text(started.gcs_address)
    Path("address.new").rename("address")
    time.sleep(3600)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
