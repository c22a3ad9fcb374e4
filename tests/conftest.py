"""Fixtures for the parts that not every machine has."""

import logging
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import ray_clusters
from filelock import FileLock
from hypothesis import settings
from support import ROOT, SHARED, lacking

from paceline.cli.main import main

settings.register_profile("quick", max_examples=60, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
# A shell makes its background jobs ignore Ctrl-C, and the programs that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
if sys.platform != "win32":  # and nohup does the same with SIGHUP
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
# Container images often set this. Each of the hundreds of processes here would then compile all that it imports.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="also run the long training runs")


def pytest_collection_modifyitems(items):
    for item in items:
        for fixture in {"shared", "peer"} & set(item.fixturenames):
            item.add_marker(fixture)


def pytest_runtest_setup(item):
    if item.get_closest_marker("long") and not item.config.getoption("--long"):
        pytest.skip("a long training run: give --long")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["PACELINE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs the command line here, in an empty folder. It returns what was printed, or the failure's message."""
    monkeypatch.chdir(tmp_path)

    def call(*words, fails=False):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, words)))
        printed = capsys.readouterr()
        assert bool(stop.value.code) == fails, stop.value.code
        return printed.err + str(stop.value.code) if fails else printed.out

    return call


@pytest.fixture(autouse=True)
def untouched_logger():
    """The command line sets the logger up, also when a test runs it in this process."""
    yield
    logger = logging.getLogger("paceline")
    logger.handlers, logger.propagate = [], True
    logger.setLevel(logging.NOTSET)


@pytest.fixture
def offline_ray(monkeypatch):
    """For `--ray local`. The test and the processes that it starts have only loopback, and a scratch HOME."""
    with ray_clusters.offline_ray(monkeypatch) as scratch:
        yield scratch


@pytest.fixture
def ray_cluster(offline_ray):
    """A cluster with no node yet."""
    cluster = ray_clusters.Cluster(offline_ray)
    yield cluster
    cluster.close()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium")):
        lacking("Chromium")
    offline = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=offline.split())


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        lacking("../shared, the folder of outside files")
    return SHARED


@pytest.fixture(scope="session")
def peer(shared):
    """`peer("4.0.0")` is the path of a player that runs that version of Unity's package."""
    if not shutil.which("mono"):
        lacking("Mono, to run Unity's C#")

    def build(version="4.0.0"):
        folder = Path(ROOT, "build", "peer", version)
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.parent / "lock"):  # for all versions, since a build may run apt-get
            if not (folder / "player.x86_64").exists():
                subprocess.run([shared / "unity-peer/build", folder, version], check=True)
        return folder / "player.x86_64"

    return build
