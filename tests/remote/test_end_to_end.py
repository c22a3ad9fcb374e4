"""From the command to a downloaded model with all four providers, with a real install and the real trainer."""

import contextlib
import json
import shutil
import signal
import subprocess
import sys
import urllib.request
import zipfile
from pathlib import Path
from random import Random

import cloud_mocks as mocks
import pytest
from cloud_machines import USER, until
from support import ROOT, copy_compiled_kernels, lacking

from paceline.examples.catalog import EXAMPLES
from paceline.remote.lookup import open_run
from paceline.remote.record import CloudError, local_records
from paceline.results.export.model_file import read_model

WHEELS = ROOT / "build/wheels"
PLAYER = '#!/bin/sh\nexec python -m paceline.examples.player ball "$@"\n'
SHORT = ("--set", "behaviors.Ball.max_steps=2500", "--set", "behaviors.Ball.summary_freq=500")
ENDLESS = ("--set", "behaviors.Ball.max_steps=1000000", "--env-args", "--sleep-us", "5000")


@contextlib.contextmanager
def launcher(*words):
    """The command in a process of its own, which is killed without warning at the end."""
    with Path("launcher.log").open("w") as log:
        process = subprocess.Popen([sys.executable, mocks.__file__, "cloud", *map(str, words)], stdout=log, stderr=log)

    def reaches(condition, seconds=400):
        until(lambda: condition() or process.poll() is not None, seconds)
        assert process.poll() is None, Path("launcher.log").read_text()

    try:
        yield reaches
    finally:
        process.send_signal(signal.SIGKILL)
        process.wait()


def printed(text):
    return lambda: text in Path("launcher.log").read_text()


def curves():
    url = "http://127.0.0.1:6006/data/plugin/scalars/tags"
    with contextlib.suppress(OSError), urllib.request.urlopen(url, timeout=5) as reply:
        return "Environment/Cumulative Reward" in reply.read().decode()
    return False


@pytest.mark.timeout(900)
def test_each_provider_trains_a_model_while_the_launcher_is_dead(cloud, machine, ssh, aws, azure, aci):
    """One test, since the providers share the one slow install."""
    if not any(WHEELS.glob("torch-*")):
        lacking("build/wheels, which .ci/run downloads")
    shutil.copytree(WHEELS, machine.root / "wheels")
    machine.hand_over()
    with zipfile.ZipFile("Game.zip", "w") as build:
        build.writestr("Game/ball.x86_64", PLAYER)
        build.writestr("Game/assets", Random(0).randbytes(2_000_000))

    def train(place, name, *more):
        return ("train", EXAMPLES["ball"].config, "--env", "Game.zip", "--run-id", name, "--yes", *place.words, *more)

    def check_downloaded(place, name):
        assert read_model(Path("results", name, "Ball.onnx"))
        status = json.loads(Path("results", name, "run_logs/training_status.json").read_text())
        assert status["Ball"]["final_checkpoint"]["steps"] >= 500
        assert "Behavior Ball" in Path("results", name, "run_logs/cloud.log").read_text(), "doctor came first"
        assert (place.left(), local_records()) == ([], [])

    assert not list(machine.home.iterdir())
    ssh.relay.cut_after = 1_000_000
    with launcher(*train(ssh, "ssh", *SHORT)) as reaches:
        reaches(lambda: any(machine.home.glob(".paceline/code/*/ready")))
        (code,) = machine.home.glob(".paceline/code/*")
        copy_compiled_kernels(code)  # while the libraries are installed
        subprocess.run(["chown", "-R", str(USER), code], check=True)
        reaches(printed("The machine is training"))
        assert ssh.relay.cut_after is None, "the upload was cut"
        before = ssh.relay.connections
        ssh.relay.cut()
        reaches(lambda: ssh.relay.connections > before)
    until(lambda: ssh.ended(machine), 400)
    cloud("attach", "ssh")
    check_downloaded(ssh, "ssh")

    machine.mark("home/.paceline/set-up")  # `paceline setup` must not run on this computer
    for place, name, trainer in ((azure, "azure", ()), (aci, "aci", ("--trainer", "auto"))):
        with launcher(*train(place, name, "--num-envs", 1, *trainer, *SHORT)) as reaches:
            reaches(printed("The run no longer needs this computer"))
            place.boot(machine)
            reaches(printed("The machine is training"))
        until(lambda place=place: place.ended(machine), 200)
        cloud("attach", name)
        check_downloaded(place, name)
        assert Path("results", name, "Ball/choices.yaml").exists() == bool(trainer)

    with launcher(*train(aws, "aws", "--num-envs", 1, *SHORT, *ENDLESS)) as reaches:
        reaches(printed("The run no longer needs this computer"))
        aws.boot(machine)
        reaches(printed("Step: 1000."))
    assert aws.instances()[0]["PublicIpAddress"] == "127.0.0.1"
    run = open_run(*local_records())
    machine.allow(run.record.public_key)
    impostor = run.provider.login([run.record.public_key])
    assert b"Host key verification failed" in subprocess.run([*impostor.command(), "true"], capture_output=True).stderr
    for way in (["--tunnel"], []):
        with launcher("board", *way) as reaches:
            reaches(curves, 100)
        until(lambda: not curves())
    cloud("pull")
    assert Path("results/aws/metrics.csv").exists()
    assert not Path("results/aws/Ball.onnx").exists()
    assert "stopped, and saved" in cloud("stop")
    check_downloaded(aws, "aws")
    with pytest.raises(CloudError, match="NoSuchBucket"):
        run.store.pieces()
