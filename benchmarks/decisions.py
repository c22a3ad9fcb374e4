"""Compare `auto` with other recipes on the yardstick's public games: decisions and seconds to each game's mark.

    ../shared/yardstick/learn "paceline train" auto --curves build/curves
    ../shared/yardstick/learn "paceline train" ppo --seeds 1 --curves build/curves       and `starter` or `sac`
    python benchmarks/decisions.py build/curves --plot docs/images/decisions.png

This only reads the runs that the folder holds. A run that misses the mark counts with all that it took. The plot needs
matplotlib.
"""

import argparse
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
from race import SHARED, Curve, read_curve

EPISODES = 32  # that must average the mark
RECIPES = {  # each with its label and its colour
    "auto": ("auto", "#0072b2"),
    "ppo": ("Unity's PPO config", "#666666"),
    "starter": ("paceline init's PPO config", "#d55e00"),
    "sac": ("Unity's SAC config", "#009e73"),
}


def read_games():
    """By name: the mark, the budget and the target."""
    rows = (line.split() for line in (SHARED / "yardstick/games.tsv").read_text().splitlines()[1:])
    return {name: (float(mark), int(budget), int(target)) for name, mark, budget, _, target in rows}


def read_runs(folder):
    """By game and then by recipe, in the order of the seeds."""
    runs = defaultdict(lambda: defaultdict(list))
    for path in sorted(folder.iterdir()):
        game, recipe, _ = path.name.split("-")
        runs[game][recipe].append(Curve(read_curve(path).rows, EPISODES))
    return runs


def cost(curve, mark):
    """The seconds and the decisions to the mark, or of the whole run."""
    return np.minimum(curve.reaches(mark), curve.rows[-1, :2])


def cell(curves, mark):
    def one(curve):
        if np.isfinite(decisions := curve.reaches(mark)[1]):
            return f"{decisions / 1000:,.0f}"
        return f"missed: {curve.scores[:, 2].max():,.4g} in {curve.rows[-1, 1] / 1000:,.0f}"

    return " · ".join(map(one, curves))


def print_marks(games, runs):
    print("| Game | Mark | `auto` | Median / target | `ppo` | `starter` | `sac` | `auto`, s | `ppo`, s |")
    print("|---" * 9 + "|")
    shares, times = [], []
    for name, (mark, _, target) in games.items():
        if own := runs[name]["auto"]:
            seconds, decisions = map(median, zip(*(cost(curve, mark) for curve in own), strict=True))
            theirs = [cost(curve, mark)[0] for curve in runs[name]["ppo"][:1]]
            shares.append(decisions / target)
            times += [seconds / each for each in theirs]
            first, *others = (cell(runs[name][recipe], mark) for recipe in RECIPES)
            clocks = f"{seconds:.0f}", "".join(f"{each:.0f}" for each in theirs)
            print("|", " | ".join([f"`{name}`", f"{mark:,g}", first, f"{shares[-1]:.2f}", *others, *clocks]), "|")
    print(f"\nDecisions are in thousands. The geometric mean of median / target is {geometric_mean(shares):.2f}.")
    if times:
        print(f"That of `auto`'s seconds / `ppo`'s is {geometric_mean(times):.2f}, over {len(times)} games.")


def tenths(curve):
    """The mean score of the episodes that ended in each tenth of a run."""
    _, decisions, scores = curve.rows[~np.isnan(curve.rows[:, 2])].T
    parts = np.minimum(10 * decisions // curve.rows[-1, 1], 9)
    return [scores[parts == part].mean() for part in range(10)]


def print_endings(games, runs):
    print("\n| Game | Recipe | Last tenth | Best tenth |\n|---|---|---|---|")
    for name, (_, budget, _) in games.items():
        for recipe, curves in runs[name].items():
            for means in (tenths(curve) for curve in curves if curve.rows[-1, 1] >= 0.99 * budget):
                print(f"| `{name}` | `{recipe}` | {means[-1]:,.4g} | {max(means):,.4g} |")


def plot(games, runs, path):
    from matplotlib.figure import Figure

    names = [name for name in games if runs[name]["auto"]]
    figure, lines = Figure(figsize=(8, 2.1 * -(-len(names) // 3) + 0.6), dpi=110, layout="constrained"), {}
    for axes, name in zip(figure.subplots(-(-len(names) // 3), 3).flat, names, strict=False):
        axes.axhline(games[name][0], color="#bbbbbb", linewidth=0.8, linestyle="--")
        for recipe, (label, colour) in RECIPES.items():
            for curve in runs[name][recipe]:
                _, decisions, scores = curve.scores.T
                (lines[label],) = axes.plot(decisions / 1000, scores, color=colour, linewidth=0.9)
        axes.set(title=name, xlim=(0, games[name][1] / 1000))
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("Thousands of decisions")
    figure.supylabel(f"Score, mean of {EPISODES} episodes")
    figure.legend(lines.values(), lines.keys(), loc="outside upper center", ncols=len(lines), frameon=False)
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("curves", type=Path, help="the folder that `learn --curves` wrote")
    parser.add_argument("--plot", type=Path, metavar="FILE")
    args = parser.parse_args()
    games, runs = read_games(), read_runs(args.curves)
    print_marks(games, runs)
    print_endings(games, runs)
    if args.plot:
        plot(games, runs, args.plot)


if __name__ == "__main__":
    main()
