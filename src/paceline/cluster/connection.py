"""Connects to a Ray cluster. Ray reads some environment variables on import, so it is imported after they are set."""

import contextlib
import importlib.util
import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator

import psutil

from paceline.cluster.errors import INSTALL, ClusterError
from paceline.cluster.local_cluster import LOCAL_RESOURCE, VARIABLES, local_cluster, user_home_variables

logger = logging.getLogger(__name__)

CONNECT_SECONDS = 5.0
DRIVER_VARIABLES = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1"}
# Otherwise Ray kills the watchdog of a `Child` before that has ended the child's processes.
WORKER_VARIABLES = {"RAY_kill_child_processes_on_worker_exit": "0"}

_CONNECTION = threading.Lock()


def has_ray() -> bool:
    return importlib.util.find_spec("ray") is not None


def require_ray() -> None:
    if not has_ray():
        raise ClusterError(f"--ray needs Ray, which is not installed. In Paceline's clone, run: {INSTALL}")


@contextlib.contextmanager
def connected(address: str) -> Iterator[None]:
    """`address` is HOST:PORT, "auto", or "local" for a cluster on this machine that ends with the block."""
    require_ray()
    with _only_connection(), _joined(address):
        yield


@contextlib.contextmanager
def _only_connection() -> Iterator[None]:
    """Ray keeps one connection for a whole process, and a script may have its own, or train in several threads."""
    in_use = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    if in_use or not _CONNECTION.acquire(blocking=False):
        raise ClusterError(
            "This process is connected to Ray already, and can have only one connection. "
            "Call ray.shutdown() first, or train in a process of its own."
        )
    try:
        yield
    finally:
        _CONNECTION.release()


@contextlib.contextmanager
def _joined(address: str) -> Iterator[None]:
    if address == "local":
        with local_cluster() as cluster, _variables(VARIABLES):
            _import_ray()  # while the cluster starts
            with _as_driver(cluster.address(), user_home_variables()):
                yield
        return
    _check_address(address)
    with _as_driver(address, {}):
        from paceline.cluster import versions

        versions.checked.clear()
        versions.check_nodes()
        yield


def is_local_cluster() -> bool:
    """Whether this process is connected to a cluster that `--ray local` started."""
    import ray

    return LOCAL_RESOURCE in ray.cluster_resources()


def _import_ray() -> None:
    """Ray prints events such as a node's death at any log level. Send those lines to the debug log instead."""
    with _variables(DRIVER_VARIABLES):
        from ray._private import worker

    worker.print_to_stdstream = lambda data, **_: logger.debug("Ray: %s", " ".join(data["lines"]))


@contextlib.contextmanager
def _as_driver(address: str, worker_variables: dict[str, str]) -> Iterator[None]:
    _import_ray()
    import ray

    # The script may have imported Ray, or joined another cluster, before the token's variables were set.
    ray._raylet.Config.initialize("")
    ray._raylet.AuthenticationTokenLoader.instance().reset_cache()
    try:
        with _variables(DRIVER_VARIABLES), _keeping_handler(signal.SIGTERM):
            ray.init(
                address,
                log_to_driver=False,
                logging_level=logging.INFO if logger.isEnabledFor(logging.DEBUG) else logging.CRITICAL,
                runtime_env={"env_vars": WORKER_VARIABLES | worker_variables},
            )
    except ray.exceptions.AuthenticationError as error:
        raise ClusterError(
            f"--ray {address}: the cluster's token is missing here, or wrong. "
            "Copy ~/.ray/auth_token from the head, or set RAY_AUTH_TOKEN."
        ) from error
    except (ConnectionError, RuntimeError) as error:
        reason = " ".join(str(error).split())[:400]
        raise ClusterError(
            f"--ray {address}: cannot join the cluster ({reason}). Use the Python that started Ray on this machine."
        ) from error
    try:
        yield
    finally:
        ray.shutdown()


def _check_address(address: str) -> None:
    """Report a wrong address at once. Ray itself would retry for minutes."""
    heads = _heads_of_this_machine()
    if address == "auto":
        if not heads:
            raise ClusterError(
                "--ray auto: no Ray node runs on this machine. Run the command on the head, or give --ray local."
            )
        return
    host, _, port = address.rpartition(":")
    known = f" This machine is a node of {' and '.join(sorted(heads))}." if heads else ""
    try:
        socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise ClusterError(
            f"--ray {address}: nothing answers there ({getattr(error, 'strerror', None) or error}). "
            f"Give the address that `ray start --head` printed, or auto.{known}"
        ) from error
    if not any(head.endswith(f":{port}") for head in heads):
        raise ClusterError(
            f"--ray {address}: this machine has not joined a cluster at that address. Run the command on the head, "
            f"or first join with `ray start --address {address} --num-cpus 0`.{known}"
        )


def _heads_of_this_machine() -> set[str]:
    """The addresses of the clusters that this machine has joined, from the command lines of its raylet processes."""
    nodes = [
        one.info["cmdline"] for one in psutil.process_iter(["name", "cmdline"]) if "raylet" in str(one.info["name"])
    ]
    return {word.partition("=")[2] for words in nodes for word in words or () if word.startswith("--gcs-address=")}


@contextlib.contextmanager
def _variables(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(before)


@contextlib.contextmanager
def _keeping_handler(number: signal.Signals) -> Iterator[None]:
    handler = signal.getsignal(number)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(number, handler)
