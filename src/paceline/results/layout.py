"""Where things lie in a results folder."""

import re
from pathlib import Path, PureWindowsPath

from paceline.core.errors import ConfigError
from paceline.core.files import PARTIAL

# Inside a run's folder.
CONFIGURATION = "configuration.yaml"
INFERENCE_EVENTS = ".inference"  # ends the name of an event file that --inference wrote
METRICS = "metrics.csv"
LOGS = "run_logs"
STATUS = f"{LOGS}/training_status.json"
TIMERS = f"{LOGS}/timers.json"
IDENTITY = f"{LOGS}/identity"  # random text that tells this run from another with the same id

# Inside a behavior's folder.
NEWEST = "checkpoint.pt"
NUMBERED = re.compile(r".*-(\d+)\.(pt|onnx)")

# Beside the runs.
LOCKS = ".locks"
REPLACED = ".replaced"


def run_name(run_id: str) -> str:
    """The run's path below the results folder. It may have several levels, as in "walker/seed-1"."""
    path = PureWindowsPath(run_id)  # splits at both kinds of slash, and knows drives
    if path.anchor or not path.parts or any(part.startswith(".") or not part.isprintable() for part in path.parts):
        raise ConfigError(
            f"The run id {run_id!r} is not a plain folder name. Give one such as 'first' or 'walker/seed-1', "
            "with no part that starts with a dot; --results-dir chooses where it goes."
        )
    return path.as_posix()


def is_blank(run: Path) -> bool:
    """Whether the folder is absent, or holds no more than a start that trained nothing leaves."""
    return not any(path.is_file() and is_trained(path.relative_to(run).as_posix()) for path in run.rglob("*"))


def is_trained(name: str) -> bool:
    """Whether a file, named by its path inside a run, is more than every start writes."""
    return name.partition("/")[0] not in (LOGS, CONFIGURATION) and not name.endswith(PARTIAL)


def stays_inside(name: str) -> bool:
    path = PureWindowsPath(name)
    return not path.anchor and ".." not in path.parts


def identity(run: Path) -> bytes:
    """Empty for a run that upstream began."""
    return (run / IDENTITY).read_bytes() if (run / IDENTITY).exists() else b""


def checkpoints_in(folder: Path) -> list[Path]:
    """A behavior's checkpoint files, newest first."""
    numbered = [(int(found[1]), path) for path in folder.glob("*.pt") if (found := NUMBERED.fullmatch(path.name))]
    newest = [folder / NEWEST] if (folder / NEWEST).exists() else []
    return newest + [path for _, path in sorted(numbered, reverse=True)]


def hidden_name(name: str) -> str:
    """TensorBoard reads each file with "tfevents" in its name, in hidden folders too."""
    return name.replace("events.out.tfevents.", "events.out.replaced.")


def shown_name(name: str) -> str:
    return name.replace("events.out.replaced.", "events.out.tfevents.")
