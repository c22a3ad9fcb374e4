"""Compare `auto` with other recipes on the yardstick's public games: decisions and seconds to each game's mark.

    ../shared/yardstick/learn "paceline train" auto --curves build/curves
    ../shared/yardstick/learn "paceline train" ppo --seeds 1 --curves build/curves       and `starter` or `sac`
    python benchmarks/decisions.py build/curves --plot docs/images/decisions.png

All runs together take hours, so decisions.json keeps a summary of each. The folders' runs replace those of the same
game, recipe and seed, and the tables and the plot hold all that are kept. A run that misses the mark counts with all
that it took. The plot needs matplotlib.
"""

import argparse
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
from race import SHARED, Curve, read_curve

STORE = Path(__file__).with_suffix(".json")
EPISODES = 32  # that must average the mark
POINTS = 40  # kept of each curve
RECIPES = {  # each with its label and its colour
    "auto": ("auto", "#0072b2"),
    "ppo": ("Unity's PPO config", "#666666"),
    "starter": ("paceline init's PPO config", "#d55e00"),
    "sac": ("Unity's SAC config", "#009e73"),
}


@dataclass(frozen=True)
class Game:
    mark: float
    budget: int  # decisions
    target: int


@dataclass(frozen=True)
class Run:
    game: str
    recipe: str
    seed: int
    reached: bool
    seconds: float  # to the mark, or of the whole run
    decisions: int
    best: float
    tenths: list[float]  # the mean score in each tenth of the run, if it took the whole budget
    curve: list[list[float]]  # decisions, and scores


def read_games():
    rows = (line.split() for line in (SHARED / "yardstick/games.tsv").read_text().splitlines()[1:])
    return {name: Game(float(mark), int(budget), int(target)) for name, mark, budget, _, target in rows}


def read_run(folder, games):
    name, recipe, seed = folder.name.split("-")
    game, curve = games[name], Curve(read_curve(folder).rows, EPISODES)
    seconds, decisions = np.minimum(curve.reaches(game.mark), curve.rows[-1, :2])
    _, ended_at, scores = curve.rows[~np.isnan(curve.rows[:, 2])].T
    parts = np.minimum(10 * ended_at // game.budget, 9)
    tenths = [scores[parts == part].mean() for part in range(10)] if curve.rows[-1, 1] >= game.budget else []
    kept = curve.scores[np.unique(curve.scores[:, 1].searchsorted(np.linspace(0, ended_at[-1], POINTS), "right") - 1)]
    kept = kept[kept[:, 1].argsort(), 1:]
    best = curve.scores[:, 2].max()
    figures = round(seconds), round(decisions), round(best, 2), np.round(tenths, 2).tolist(), kept.T.round(2).tolist()
    return Run(name, recipe, int(seed), bool(best >= game.mark), *figures)


def store(new):
    """Add these runs to the stored ones, and return all."""
    old = [Run(**fields) for fields in json.loads(STORE.read_text())] if STORE.exists() else []
    runs = [run for _, run in sorted({(run.game, run.recipe, run.seed): run for run in old + new}.items())]
    STORE.write_text("[\n" + ",\n".join(json.dumps(asdict(run), separators=(",", ":")) for run in runs) + "\n]\n")
    return runs


def select(runs, game, recipe):
    return [run for run in runs if (run.game, run.recipe) == (game, recipe)]


def cell(runs, game):
    def one(run):
        count = f"{run.decisions / 1000:,.0f}"
        missed = f"best {run.best:,.4g}" + (f" in {count}" if run.decisions < game.budget else "")
        return count if run.reached else missed

    return " · ".join(map(one, runs)) or "-"


def print_marks(games, runs):
    print("| Game | Mark | `auto` | Median / target | `ppo` | `starter` | `sac` | `auto`, s | `ppo`, s |")
    print("|---" * 9 + "|")
    shares, times = [], []
    for name, game in games.items():
        if own := select(runs, name, "auto"):
            seconds, theirs = median(run.seconds for run in own), [run.seconds for run in select(runs, name, "ppo")]
            shares.append(median(run.decisions for run in own) / game.target)
            times += [seconds / median(theirs)] if theirs else []
            first, *others = (cell(select(runs, name, recipe), game) for recipe in RECIPES)
            clocks = f"{seconds:,.0f}", f"{median(theirs):,.0f}" if theirs else "-"
            print("|", " | ".join([f"`{name}`", f"{game.mark:,g}", first, f"{shares[-1]:.2f}", *others, *clocks]), "|")
    print(f"\nDecisions are in thousands. The geometric mean of median / target is {geometric_mean(shares):.2f}.")
    if times:
        print(f"That of `auto`'s seconds / `ppo`'s is {geometric_mean(times):.2f}, over {len(times)} games.")


def print_endings(runs):
    print("\n| Game | Recipe | Last tenth | Best tenth |\n|---|---|---|---|")
    for run in runs:
        if run.tenths:
            print(f"| `{run.game}` | `{run.recipe}` | {run.tenths[-1]:,.4g} | {max(run.tenths):,.4g} |")


def plot(games, runs, path):
    from matplotlib.figure import Figure

    names = [name for name in games if select(runs, name, "auto")]
    rows = -(-len(names) // 3)
    figure, lines = Figure(figsize=(8, 2.1 * rows + 0.6), dpi=110, layout="constrained"), {}
    for axes, name in zip(figure.subplots(rows, 3).flat, names, strict=False):
        axes.axhline(games[name].mark, color="#bbbbbb", linewidth=0.8, linestyle="--")
        for recipe, (label, colour) in RECIPES.items():
            for decisions, scores in (run.curve for run in select(runs, name, recipe)):
                (lines[label],) = axes.plot(np.divide(decisions, 1000), scores, color=colour, linewidth=1.1)
        axes.set(title=name, xlim=(0, games[name].budget / 1000))
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("Thousands of decisions")
    figure.supylabel(f"Score, mean of {EPISODES} episodes")
    figure.legend(lines.values(), lines.keys(), loc="outside upper center", ncols=len(lines), frameon=False)
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("curves", type=Path, nargs="*", help="folders that `learn --curves` wrote")
    parser.add_argument("--plot", type=Path, metavar="FILE")
    args = parser.parse_args()
    games = read_games()
    runs = store([read_run(path, games) for folder in args.curves for path in folder.iterdir()])
    print_marks(games, runs)
    print_endings(runs)
    if args.plot:
        plot(games, runs, args.plot)


if __name__ == "__main__":
    main()
