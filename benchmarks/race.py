"""Race Paceline, upstream and Stable-Baselines3 to a score on the yardstick's `ball`, and plot it.

    python benchmarks/race.py paceline sb3 upstream --seeds 1 2 3
    python benchmarks/race.py --plot docs/images/race.png            from the stored runs alone

A run's curve is stored as soon as it ends, and replaces that of the same trainer and seed. The table and the plot hold
all that are stored. The score is the mean of the last 20 episodes, as the player logs them. Times count from the
trainer's launch, and the rate from the first action. A run is killed one buffer after it reaches the score, so its
config and schedules are those of a whole run.

It needs an idle Linux machine, matplotlib, and the folder ../shared with its baseline installed.
"""

import argparse
import json
import os
import shlex
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np

from paceline.core.children import Child
from paceline.core.files import write_whole

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
BASELINE = Path(os.environ.get("YARDSTICK_BASELINE", Path.home() / ".cache/mlagents-baseline"))
WINDOW = 20  # episodes
BEYOND = 12_000  # decisions


@dataclass(frozen=True)
class Trainer:
    title: str
    colour: str
    command: tuple[object, ...]


TRAINERS = {
    "paceline": Trainer("Paceline", "#0072b2", (sys.executable, "-m", "paceline", "train")),
    "sb3": Trainer("Stable-Baselines3", "#d55e00", (sys.executable, ROOT / "benchmarks/sb3_ppo.py")),
    "upstream": Trainer("mlagents-learn", "#666666", (BASELINE / "bin/mlagents-learn",)),
}


@dataclass(frozen=True)
class Curve:
    rows: np.ndarray  # [lines, 3]: seconds since the launch, decisions so far, and an episode's score or NaN
    window: int = WINDOW

    @property
    def scores(self):
        """The rows at which episodes ended, each with the mean of the last `window`."""
        ended = self.rows[~np.isnan(self.rows[:, 2])]
        sums, count = np.cumsum([0, *ended[:, 2]]), self.window
        return np.column_stack([ended[count - 1 :, :2], (sums[count:] - sums[:-count]) / count])

    @property
    def rate(self):
        seconds, decisions, _ = self.rows[-1] - self.rows[0]
        return decisions / seconds

    def reaches(self, goal):
        """The seconds and the decisions that it took, or infinities."""
        return next(((seconds, decisions) for seconds, decisions, score in self.scores if score >= goal), (np.inf,) * 2)


def read_curve(folder):
    """What the player has logged so far. The yardstick writes the build just before it launches the trainer."""
    lines = [line for log in folder.glob("scores/*.log") for line in log.read_text().split("\n")[:-1]]
    rows = np.array([line.split() for line in lines], float).reshape(-1, 3)
    if lines:
        rows[:, 0] -= (folder / "Player.x86_64").stat().st_mtime
    return Curve(rows)


def race(name, seed, goal):
    """With no goal, the run goes on to max_steps."""
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as console:
        folder, trainer = Path(scratch), shlex.join(map(str, TRAINERS[name].command))
        command = [SHARED / "loopback-only", SHARED / "yardstick/race", trainer, "ball", "--seed", seed]
        home = {"HOME": scratch} if name == "upstream" else {}
        environment = os.environ | home | {"YARDSTICK_BASELINE": str(BASELINE)}
        child = Child([*map(str, command), "--keep", scratch], environment, console)
        try:
            while (code := child.exit_code()) is None:
                time.sleep(1)
                curve = read_curve(folder)
                if goal is not None and (curve.rows[-1:, 1] >= curve.reaches(goal)[1] + BEYOND).any():
                    return curve
        finally:
            child.stop()
        if code:
            console.seek(0)
            sys.exit(console.read().decode(errors="replace"))
        return read_curve(folder)


def stored(folder):
    """By trainer and then by seed."""
    curves = {
        name: {int(path.stem): Curve(np.array(json.loads(path.read_text()))) for path in folder.glob(f"{name}/*.json")}
        for name in TRAINERS
    }
    return {name: dict(sorted(own.items())) for name, own in curves.items() if own}


def shown(value, digits=0):
    return f"{value:,.{digits}f}" if np.isfinite(value) else "not reached"


def print_table(curves, goal):
    print(f"| Trainer | Seeds | Decisions a second | Seconds to {goal:g} | Each seed's | Decisions to {goal:g} |")
    print("|---|---|---|---|---|---|")
    for name, own in curves.items():
        seconds, decisions = zip(*(curve.reaches(goal) for curve in own.values()), strict=True)
        rate, each = median(curve.rate for curve in own.values()), " · ".join(shown(one, 1) for one in seconds)
        cells = [", ".join(map(str, own)), shown(rate), shown(median(seconds), 1), each, shown(median(decisions))]
        print("|", " | ".join([TRAINERS[name].title, *cells]), "|")
    print("\nRates, seconds and decisions are medians over the seeds.")


def plot(curves, goal, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 3), dpi=120, layout="constrained")
    axes = figure.subplots()
    axes.axhline(goal, color="#bbbbbb", linewidth=0.8, linestyle="--")
    for name, own in curves.items():
        trainer, seconds = TRAINERS[name], median(curve.reaches(goal)[0] for curve in own.values())
        label = f"{trainer.title}: {seconds:.0f} s" if np.isfinite(seconds) else f"{trainer.title}: not reached"
        for curve in own.values():
            axes.plot(*curve.scores[:, ::2].T, color=trainer.colour, linewidth=1.2, alpha=0.85, label=label)
            label = None
    axes.set(xlabel="Seconds since launch", ylabel=f"Score, mean of {WINDOW} episodes", ylim=(0, 103))
    axes.set_xlim(left=0)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(curves), frameon=False, title=f"Median time to {goal:g}")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("trainers", nargs="*", metavar="TRAINER", help=", ".join(TRAINERS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3], metavar="N", help="(1 2 3)")
    parser.add_argument("--score", type=float, default=90, help="of at most 100 (90)")
    parser.add_argument("--whole", action="store_true", help="let each run go on to max_steps")
    parser.add_argument("--store", type=Path, default=ROOT / "build/race", metavar="FOLDER", help="(build/race)")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw the stored curves")
    args = parser.parse_args()
    if unknown := set(args.trainers) - set(TRAINERS):
        parser.error(f"no such trainer: {', '.join(unknown)}")
    if args.trainers and not (SHARED.is_dir() and BASELINE.is_dir()):
        sys.exit(f"The race needs {SHARED}, and {BASELINE}, which its yardstick/install-baseline makes.")
    for seed in args.seeds:
        for name in args.trainers:
            curve = race(name, seed, None if args.whole else args.score)
            write_whole(args.store / name / f"{seed}.json", json.dumps(curve.rows.round(3).tolist()).encode())
            seconds = shown(curve.reaches(args.score)[0], 1)
            print(f"{name}, seed {seed}: {curve.rate:,.0f} a second; seconds to the score: {seconds}", flush=True)
    if not (curves := stored(args.store)):
        sys.exit(f"{args.store} holds no run. Name a trainer to race.")
    print_table(curves, args.score)
    if args.plot:
        plot(curves, args.score, args.plot)


if __name__ == "__main__":
    main()
