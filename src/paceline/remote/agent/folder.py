"""A store in a folder of an SSH host. Run as a program, it serves that store over its standard streams."""

import json
import os
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

GREETING = b"paceline store\n"


def write(path: Path, data: bytes | Iterable[bytes]) -> None:
    """Whole or not at all. The agent runs before Paceline is installed, so it cannot use `core.files`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            file.writelines([data] if isinstance(data, bytes) else data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


class Folder:
    def __init__(self, home: Path, run: str) -> None:
        self._home, self._run = home, run

    def path(self, name: str) -> Path:
        """All of a host's runs share the pieces."""
        return self._home / name if name.startswith("pieces/") else self._home / "runs" / self._run / "store" / name

    def get(self, name: str) -> bytes | None:
        try:
            return self.path(name).read_bytes()
        except FileNotFoundError:
            return None

    def put(self, name: str, data: bytes) -> None:
        write(self.path(name), data)

    def delete(self, name: str) -> None:
        self.path(name).unlink(missing_ok=True)


def answer(folder: Folder, verb: str, name: str, data: bytes) -> bytes | None:
    if verb == "get":
        return folder.get(name)
    if verb == "run":
        done = subprocess.run(["sh"], input=data, capture_output=True)
        if done.returncode:
            raise OSError(done.stderr.decode(errors="replace").strip())
        return done.stdout
    if verb == "put":
        folder.put(name, data)
    else:
        folder.delete(name)
    return None


def serve(folder: Folder) -> None:
    """Each request and each reply is a line of JSON, and then as many bytes as it says."""
    requests, replies = sys.stdin.buffer, sys.stdout.buffer
    replies.write(b"\n" + GREETING)
    replies.flush()
    while (line := requests.readline()).endswith(b"\n"):
        verb, name, size = json.loads(line)
        if len(data := requests.read(size)) < size:
            return
        try:
            reply, fault = answer(folder, verb, name, data), None
        except OSError as error:
            reply, fault = None, str(error)
        replies.write(json.dumps([fault, -1 if reply is None else len(reply)]).encode() + b"\n" + (reply or b""))
        replies.flush()


if __name__ == "__main__":
    os.umask(0o077)
    serve(Folder(Path.home() / ".paceline", sys.argv[1]))
