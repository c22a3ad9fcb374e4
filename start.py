"""Set up Paceline in .venv beside this file, then run it.

python3 start.py train --example ball    any paceline command
python3 start.py test                    the tests; further words go to pytest
"""

import importlib.util
import os
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def succeeds(*command: object) -> bool:
    return subprocess.run([str(word) for word in command], capture_output=True).returncode == 0


def pip() -> list[str]:
    """The command of a pip that installs into .venv, which is made if need be."""
    if not PYTHON.exists() and not succeeds(sys.executable, "-m", "venv", "--without-pip", VENV):
        sys.exit(f"Cannot make {VENV}. Use a clone that you can write to.")
    if succeeds(PYTHON, "-m", "pip", "--version") or succeeds(PYTHON, "-m", "ensurepip", "--default-pip"):
        return [str(PYTHON), "-m", "pip"]
    if importlib.util.find_spec("pip"):  # Debian and Ubuntu ship ensurepip apart from Python
        return [sys.executable, "-m", "pip", "--python", str(PYTHON)]
    sys.exit("This Python has no pip. On Debian or Ubuntu: sudo apt install python3-venv")


def install(*extras: str) -> None:
    """Once for each state of pyproject.toml. What is installed with more extras serves for fewer."""
    stamps = [VENV / "installed", *(VENV / f"installed[{extra}]" for extra in extras)]
    wanted, project = (ROOT / "pyproject.toml").read_bytes(), f".[{','.join(extras)}]" if extras else "."
    if all(stamp.exists() and stamp.read_bytes() == wanted for stamp in stamps):
        return
    print(f"Installing Paceline into {VENV}. The first time takes some minutes.", flush=True)
    if subprocess.run([*pip(), "install", "--quiet", "--editable", project], cwd=ROOT).returncode:
        sys.exit("The installation failed; pip's reason is above.")
    for stamp in stamps:
        stamp.write_bytes(wanted)


def main(words: list[str]) -> int:
    if sys.version_info < (3, 10):  # noqa: UP036 - nothing else has checked yet
        sys.exit(f"Paceline needs Python 3.10 or later, and this is {sys.version.split()[0]}.")
    testing = words[:1] == ["test"]
    install(*["test"] * testing)
    if testing:
        os.chdir(ROOT)
    tool = ["pytest", "--numprocesses=auto", "--maxprocesses=4", *words[1:]] if testing else ["paceline", *words]
    command = [str(PYTHON), "-m", *tool]
    if os.name != "nt":
        os.execv(PYTHON, command)
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C reaches the child too, which saves before it ends
    return subprocess.run(command).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
