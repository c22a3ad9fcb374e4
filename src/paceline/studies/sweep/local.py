"""This machine as the host of several runs, which share its cores and its memory."""

import contextlib
import os
import sys
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path

from paceline.config.dump import as_yaml
from paceline.config.settings import RunSettings
from paceline.core import limits
from paceline.core.children import Child

FIRST_GUESS = 1 << 30  # bytes of a run, until one has been measured to its end


class ThisMachine:
    def __init__(self, configs: Path) -> None:
        self._configs = configs
        self._children: list[Child] = []
        self._need = FIRST_GUESS
        self._peak = 0

    def capacity(self, players: int) -> int:
        """A trainer and its one player take turns, so a run keeps about a core busy for each of its players."""
        return limits.cores() // players

    def has_room(self) -> bool:
        """Runs that have just started are counted at the size to which they will grow."""
        self.watch()
        need = max(self._need, self._peak)
        return limits.memory_available() > need + sum(max(need - child.memory(), 0) for child in self._children)

    def launch(
        self, settings: RunSettings, trainer: Sequence[str], flags: Sequence[str], console: Path, slots: int
    ) -> Child:
        config = self._configs / f"{uuid.uuid4().hex}.yaml"
        config.write_text(as_yaml(settings), encoding="utf-8")
        environment = os.environ | {limits.CORES_VARIABLE: str(limits.cores() // slots), "PYTHONUTF8": "1"}
        with console.open("ab") as output:
            self._children.append(Child([sys.executable, *trainer, str(config), *flags], environment, output))
        return self._children[-1]

    def watch(self) -> None:
        self._peak = max([self._peak, *(child.memory() for child in self._children)])
        codes = {child: child.exit_code() for child in self._children}
        self._children = [child for child, code in codes.items() if code is None]
        if 0 in codes.values():
            self._need = self._peak


@contextlib.contextmanager
def open_machine() -> Iterator[ThisMachine]:
    with tempfile.TemporaryDirectory(prefix="paceline-configs-") as configs:
        yield ThisMachine(Path(configs))
