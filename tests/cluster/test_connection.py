import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from launching import eventually, gone, write_tree
from ray_clusters import script

from paceline.cluster import connection
from paceline.cluster.errors import ClusterError

LOCAL_RUN = """
import os, sys, time
from paceline.cluster.connection import connected

try:
    with connected("local"):
        import ray
        from paceline.cluster import file_transfer

        build = file_transfer.share_build(sys.argv[1])
        task = ray.remote(lambda: (os.environ["HOME"], file_transfer.local_build_path(build)))
        print(*ray.get(task.remote()), flush=True)
        time.sleep(200)
except KeyboardInterrupt:
    print("ray" if ray.is_initialized() else "ended")
"""


def refusal(address):
    with pytest.raises(ClusterError) as raised, connection.connected(address):
        pass
    return str(raised.value)


def test_a_local_cluster_listens_on_loopback_and_leaves_nothing(offline_ray, tmp_path, monkeypatch):
    build = write_tree(tmp_path, {"game/a.x86_64": "#!/bin/sh\n"}) / "game/a.x86_64"
    build.chmod(0o755)
    monkeypatch.delenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER")
    home, before = Path(os.environ["HOME"]), set(offline_ray.rglob("*"))
    driver = subprocess.Popen(
        [sys.executable, "-c", LOCAL_RUN, build],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )
    try:
        assert driver.stdout.readline() == f"{home} {build}\n"
        family = psutil.Process(driver.pid).children(recursive=True)
        listening = subprocess.check_output(["ss", "-Hltunp"], text=True).splitlines()
        assert len(listening) > 3
        assert {line.split()[4].rpartition(":")[0] for line in listening} <= {"127.0.0.1", "[::ffff:127.0.0.1]"}
        os.killpg(driver.pid, signal.SIGINT)
        assert driver.stdout.read() == "ended\n"
    finally:
        driver.kill()
        driver.wait()
    eventually(lambda: all(gone(process.pid) for process in family))
    assert set(offline_ray.rglob("*")) == before


def test_a_script_that_has_imported_ray_can_start_a_local_cluster(offline_ray, monkeypatch):
    monkeypatch.delenv("RAY_AUTH_MODE")
    monkeypatch.delenv("RAY_AUTH_TOKEN")
    text = """
    import ray
    from paceline.cluster.connection import connected

    with connected("local"):
        print(ray.get(ray.remote(lambda: 6 * 7).remote()))
    """
    assert script(text).stdout.split()[-1] == "42"


def test_a_wrong_address_is_reported_at_once(offline_ray, monkeypatch):
    assert "nothing answers there (Connection refused)" in refusal("127.0.0.1:6379")
    with socket.create_server(("127.0.0.1", 8265)):
        assert "first join with `ray start --address 127.0.0.1:8265" in refusal("127.0.0.1:8265")
    monkeypatch.setattr(psutil, "process_iter", lambda _: [])  # other tests' nodes are on this machine too
    assert "no Ray node runs on this machine" in refusal("auto")


@pytest.mark.parametrize("address", ["ray://head:10001", "head", "head:0", "head:port"])
def test_a_malformed_address_is_refused(command, address):
    assert "--ray: paceline.ray: expected local, auto, or" in command("config", "--ray", address, fails=True)


def test_without_ray_the_install_line_is_given(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert refusal("local").endswith('pip install ".[ray]"')
