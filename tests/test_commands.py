"""The ways in which the program is installed and started."""

import os
import subprocess
import sys
import zipfile

import pytest
from support import PACELINE, ROOT, copy_compiled_kernels, paceline

from paceline import __version__


@pytest.mark.parametrize(
    "words",
    [
        ["paceline", "--version"],
        ["paceline", "--help"],
        ["paceline", "train", "--help"],
        ["mlagents.trainers.learn", "-h"],
    ],
)
def test_help_and_version_load_nothing_heavy(words):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", *words], capture_output=True, text=True, check=True
    )
    assert (__version__ if "--version" in words else "paceline train --example ball") in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "paceline.cli.main" in imported
    assert not imported & {"torch", "numba", "onnx"}


def test_a_mistake_gets_a_message_and_a_failing_status(tmp_path):
    done = paceline("train", "--env", "Nowhere", cwd=tmp_path, check=False)
    assert done.returncode == 1
    assert "Nowhere" in done.stdout


def test_the_wheel_trains_the_example_through_upstreams_main(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    (wheel,) = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    copy_compiled_kernels(tmp_path / "site", without=["adam"])
    script = "import paceline; from mlagents.trainers.learn import main; main(); print(paceline.__file__)"
    words = ["--example", "ball", "--set", "behaviors.Ball.max_steps=3000"]
    done = subprocess.run(
        [sys.executable, "-c", script, *words], cwd=tmp_path / "site", capture_output=True, text=True, check=True
    )
    assert (tmp_path / "site/results/ball/Ball.onnx").exists()
    assert "Compiling for this machine" in done.stdout
    assert "Compiling limited the rate" not in done.stdout  # all was compiled in advance
    assert str(tmp_path) in done.stdout.splitlines()[-1]


def test_a_reader_that_has_left_causes_no_complaint(monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*PACELINE, "config"], stdout=writer, stderr=subprocess.PIPE, text=True, check=False)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, "")


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("inspect ~no-such-user.pt", "There is no file at ~no-such-user.pt"),
        ("export ~no-such-user.pt", "~no-such-user.pt"),
        ("train --env ~no-such-user", "There is no build at"),
        ("inspect empty.pt", "is not a checkpoint. Copy it again"),
        ("doctor --editor --editor-port 99999", "--editor-port: "),
        ("train --env Game --num-envs 100000", "past the limit of 1024"),
        # From Python 3.14 on, `Path.exists` answers False where it raised an error.
        (
            f"inspect {'x' * 300}",
            "no file at" if sys.version_info >= (3, 14) else "too long. Fix that, or give another path",
        ),
    ],
    ids=range(7),
)
def test_mistakes_are_named(command, tmp_path, words, expected):
    (tmp_path / "empty.pt").touch()
    assert expected in command(*words.split(), fails=True)


@pytest.mark.parametrize("key", ["hyperparameters.buffer_size", "network_settings.hidden_units"])
def test_memory_that_is_refused_names_the_settings(command, key):
    assert "Memory ran out" in command("train", "--example", "ball", "--set", f"behaviors.Ball.{key}=1e14", fails=True)
