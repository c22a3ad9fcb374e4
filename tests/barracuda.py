"""Runs models in Unity's own importer, Barracuda in package 2.0.1."""

import subprocess
import sys

VERSION = "2.0.1"


def assert_runs_in_barracuda(shared, peer, folder, models):
    for index, data in enumerate(models):
        (folder / f"{index}.onnx").write_bytes(data)
    words = [sys.executable, shared / "unity-peer/compare-model", peer(VERSION).with_name("run-model")]
    done = subprocess.run([*words, *sorted(folder.glob("*.onnx"))], capture_output=True, text=True, check=False)
    assert [line[:2] for line in done.stdout.splitlines()] == ["ok"] * len(models), done.stdout + done.stderr
