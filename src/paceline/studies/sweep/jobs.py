"""Training runs as processes of their own, as many at once as the machine allows."""

import contextlib
import os
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from paceline.config.dump import as_yaml
from paceline.config.settings import RunSettings
from paceline.core import system
from paceline.core.children import Child
from paceline.core.errors import ConfigError, ResultsError
from paceline.core.files import writing
from paceline.studies.sweep.scores import final_score

TRAINER = (sys.executable, "-m", "paceline", "train")
LOOK_SECONDS = 0.25
SAVE_SECONDS = 60.0  # that a run may take to save itself, once it is asked to stop
FIRST_GUESS = 1 << 30  # bytes of a run, until one has been measured to its end


@dataclass(eq=False)
class Job:
    folder: Path  # the run's
    console: Path
    slot: int
    child: Child
    asked: float | None = None  # when it was asked to stop

    def ask_to_stop(self) -> None:
        if self.asked is None:
            self.asked = time.monotonic()
            self.child.ask_to_stop()

    def score(self, metric: str | None) -> float:
        """Once it has ended. Raises its error, if it failed."""
        if code := self.child.exit_code():
            errors = re.findall(r"^\[ERROR\] (.+)", self.console.read_text("utf-8", "replace"), re.MULTILINE)
            raise ResultsError(f"{errors[-1] if errors else f'It ended with status {code}.'} See {self.console}")
        return final_score(self.folder, metric)


class Jobs:
    """Get one from `open_jobs`."""

    def __init__(self, configs: Path, example: str | None, slots: int) -> None:
        self.running: list[Job] = []
        self.slots = slots
        self._configs, self._example = configs, example
        self._need = FIRST_GUESS
        self._peak = 0

    def has_room(self) -> bool:
        """Runs that have just started are counted at the size to which they will grow."""
        if not self.running or len(self.running) >= self.slots:
            return not self.running
        need = max(self._need, self._peak)
        return system.memory_available() > need + sum(max(need - job.child.memory(), 0) for job in self.running)

    def start(self, settings: RunSettings, run_id: str, seed: int, *flags: str) -> Job:
        slot = min(set(range(self.slots)) - {job.slot for job in self.running})
        folder = Path(settings.checkpoint_settings.results_dir, run_id)
        config, console = self._configs / f"{slot}.yaml", folder.with_name(f"{folder.name}.log")
        config.write_text(as_yaml(settings), encoding="utf-8")
        words = [str(config), f"--run-id={run_id}", f"--seed={seed}", *flags]
        words.append(f"--num-envs={settings.env_settings.num_envs}")  # `auto` would be timed beside the other runs
        if self._example:
            words.append(f"--example={self._example}")
        if (port := settings.env_settings.chosen_port) is not None:
            words.append(f"--base-port={port + slot * settings.env_settings.num_envs}")
        environment = os.environ | {system.CORES_VARIABLE: str(system.cores() // self.slots), "PYTHONUTF8": "1"}
        with writing(console):
            console.parent.mkdir(parents=True, exist_ok=True)
            output = console.open("wb")
        with output:
            child = Child([*TRAINER, *words], environment, output)
        self.running.append(Job(folder, console, slot, child))
        return self.running[-1]

    def wait(self) -> list[Job]:
        """Sleep for a moment, and return the jobs that have ended."""
        time.sleep(LOOK_SECONDS)
        for job in self.running:
            self._peak = max(self._peak, job.child.memory())
            if job.asked is not None and time.monotonic() > job.asked + SAVE_SECONDS:
                job.child.stop()
        ended = [job for job in self.running if job.child.exit_code() is not None]
        self.running = [job for job in self.running if job not in ended]
        if any(job.child.exit_code() == 0 for job in ended):
            self._need = self._peak
        return ended

    def stop(self) -> None:
        """Let every run save itself and end."""
        for job in self.running:
            job.ask_to_stop()
        while self.running:
            self.wait()


@contextlib.contextmanager
def open_jobs(settings: RunSettings, example: str | None, runs: int, parallel: int | None) -> Iterator[Jobs]:
    """A trainer and its one player take turns, so a run keeps about a core busy for each of its players."""
    if not (example or settings.env_settings.env_path):
        raise ConfigError("Several runs need a build, since the Editor plays one at a time. Give --env BUILD.")
    slots = min(parallel or max(system.cores() // settings.env_settings.num_envs, 1), runs)
    with tempfile.TemporaryDirectory(prefix="paceline-configs-") as configs:
        jobs = Jobs(Path(configs), example, slots)
        try:
            yield jobs
        finally:
            jobs.stop()
