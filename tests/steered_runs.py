"""A slow, endless run with a curriculum, for tests that watch and steer it."""

import json
import subprocess
import time
from pathlib import Path

from runs import SMALL, shapes, until
from support import PACELINE

from paceline.core.clips import read_clip
from paceline.results.control.client import FolderChannel
from paceline.results.control.commands import Command
from paceline.results.control.live import read_live
from paceline.results.stats.curves import read_curves

NEVER = {"behavior": "Shapes", "threshold": 99}
LESSONS = [{"name": "low", "value": 1, "completion_criteria": NEVER}, {"name": "high", "value": 5}]
CONFIG = {
    "behaviors": {"Shapes": SMALL | {"max_steps": 100_000, "summary_freq": 200}},
    "environment_parameters": {"wall": {"curriculum": LESSONS}, "gravity": 9.8},
}


def slow_build(folder, *scenes):
    """About 1,000 decisions a second, so that the run costs little while a test waits."""
    return shapes(folder / "build", *scenes, options=["--sleep-us", "1000"])


def step_of(run):
    live = read_live(run)
    return live.behaviors[0].step if live and live.behaviors and live.state in ("training", "paused") else 0


def changes_of(run):
    return [change["text"] for change in json.loads((run / "run_logs/changes.json").read_text())["log"]]


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


def steer(command, process, run, players):
    channel = FolderChannel(run)
    until(process, lambda: step_of(run) and len(read_live(run).players) == players)
    channel.post(Command(verb="clip", name="Shapes"))
    clip = read_clip(eventually(channel.clip))
    assert clip.observations[0].shape == (len(clip.discrete), 4)
    command("control", run, "pause")
    step = step_of(run)
    time.sleep(1.5)
    assert f"saved at step {step:,}" in command("control", run, "save")
    assert "to 101,000" in command("control", run, "extend", 1000)
    command("control", run, "set", "gravity=2")
    command("control", run, "resume")
    until(process, lambda: (curve := read_curves(run / "Shapes").get("Parameters/gravity")) and curve.values[-1] == 2)
    assert "The run has stopped" in command("control", run, "stop")
    assert process.wait() == 0
    assert (run / "Shapes.onnx").exists()
    assert "is not alive" in command("control", run, "status", fails=True)


def steer_a_trial(command, folder, config, *flags):
    Path("c.yaml").write_text(json.dumps(config | {"env_settings": {"num_envs": 2}}))
    search = {"behaviors.*.hyperparameters.learning_rate": [0.001]}
    plan = {"config": "c.yaml", "env": str(slow_build(folder)), "search": search, "method": "grid", "confirm": 0}
    Path("a.yaml").write_text(json.dumps(plan))
    with Path("console").open("w") as console:
        words = ["sweep", "a.yaml", "--no-graphics", *flags]
        sweep = subprocess.Popen([*PACELINE, *words], stdout=console, stderr=console)
    sweep.said = Path("console").read_text
    try:
        steer(command, sweep, Path("results/a/trial-001/seed-1"), players=2)
    finally:
        sweep.kill()
        sweep.wait()
