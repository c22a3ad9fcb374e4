"""Race the yardstick's cases, and print each one's distance from its floor.

    ../shared/loopback-only python benchmarks/floor.py [CASE...] [--upstream short|whole] [--seed N] [--more N]

A case's floor is the game's time plus the time of its updates' matrix products, at the peak rate of all cores. The
game's time is that of a trainer that learns nothing. The peak is the best rate of NumPy's, PyTorch's and Paceline's own
product, with one running on each core at once. Acting, activations and Adam count as distance from the floor.

`--upstream whole` also runs upstream on each case. `--upstream short` takes a fifth of that time: it compares the rates
of both trainers over the first few updates. It needs an idle Linux machine, and ../shared with its baseline installed.
"""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np
import torch
from race import BASELINE, SHARED
from updates import CASES, rounds

from paceline.algorithms.common.fused_network import FusedNetwork
from paceline.algorithms.common.threads import library_threads
from paceline.core.limits import cores
from paceline.fused.bfloat16 import product as rounded
from paceline.fused.bfloat16.support import has_bfloat16
from paceline.fused.product import aligned, pack, product
from paceline.nets.critic import Critic
from paceline.nets.flat import Adam
from paceline.nets.group_critic import GroupCritic
from paceline.nets.policy import Policy

YARDSTICK = SHARED / "yardstick"
PACELINE, UPSTREAM = [sys.executable, "-m", "paceline", "train"], [BASELINE / "bin/mlagents-learn"]
IDLE, IDLE_STEPS = [BASELINE / "bin/python", YARDSTICK / "idle-trainer"], 30_000
SHORT_STEPS = {  # a little past an update, so that each decision pays for its learning
    "ball": 38_000,
    "walker": 44_500,
    "ball-sac": 10_000,
    "duel": 10_500,
    "hallway": 8_000,
    "dungeon": 8_400,
    "grid": 3_200,
}
SIDE, PRODUCTS = 384, 200
IN_BFLOAT16 = "walker", "grid"  # where the processor has it


def peak_rate(threads):
    """Operations a second in float32, where a multiplication and its addition are two."""

    def work(library):
        left, right, packed, out = (aligned(SIDE * SIDE).reshape(SIDE, SIDE) for _ in range(4))
        left[:] = right[:] = np.random.default_rng(0).random(left.shape)
        pack(right, packed.reshape(-1))
        tensors = [torch.from_numpy(each) for each in (left, right, out)]
        torch.set_num_threads(1)
        for _ in range(PRODUCTS):
            if library == "numpy":
                np.matmul(left, right, out=out)
            elif library == "torch":
                torch.mm(*tensors[:2], out=tensors[2])
            else:
                product(left, packed.reshape(-1), out)

    return best_rate(work, ["numpy", "torch", "paceline"], threads)


def bfloat16_peak_rate(threads):
    """The same on the matrix unit, for Paceline's product and PyTorch's."""

    def work(library):
        left, out = (aligned(SIDE * SIDE).reshape(SIDE, SIDE) for _ in range(2))
        left[:], packed, spare = np.random.default_rng(0).random(left.shape), aligned(left.size), aligned(left.size)
        rounded.pack(left, packed)
        tensor = torch.from_numpy(left).bfloat16()
        torch.set_num_threads(1)
        for _ in range(PRODUCTS):
            torch.mm(tensor, tensor) if library == "torch" else rounded.product(left, packed, out, spare)

    return best_rate(work, ["torch", "paceline"], threads)


def best_rate(work, libraries, threads):
    seconds = []
    with library_threads(1), ThreadPoolExecutor(threads) as pool:
        for library in 3 * libraries:
            began = time.perf_counter()
            list(pool.map(work, threads * [library]))
            seconds.append(time.perf_counter() - began)
    return threads * PRODUCTS * 2 * SIDE**3 / min(seconds)


def multiplications(module, sensor):
    """For one row: forward, and forward with backward. The first layer needs no gradient for its inputs."""
    forward = FusedNetwork(module, Adam(module.parameters())).cost
    first = next(part for part in module.modules() if isinstance(part, torch.nn.Linear | torch.nn.Conv2d))
    pixels = first(torch.zeros(sensor.shape))[0].numel() if isinstance(first, torch.nn.Conv2d) else 1
    return forward, 3 * forward - pixels * first.weight.numel()


def operations(case, samples):
    """For each decision, if `samples` rows of minibatches are learned from for each. Groups count as whole."""
    settings, spec = case.settings, case.spec
    forward, both = multiplications(Policy(spec, settings.policy), spec.sensors[0])
    if case.trainer == "sac":  # four networks of about the policy's size learn, and four more passes serve them
        return 2 * samples * (4 * both + 4 * forward)
    kind, seen = (GroupCritic, spec) if case.trainer == "poca" else (Critic, spec.sensors)
    estimating, learning = multiplications(kind(seen, settings.network_settings, ["extrinsic"]), spec.sensors[0])
    return 2 * (samples * (both + learning) + estimating * min(1, samples / settings.hyperparameters.num_epoch))


def race(trainer, name, seed, *options):
    command = [YARDSTICK / "race", shlex.join(map(str, trainer)), name, "--seed", seed, *options]
    return json.loads(subprocess.check_output(list(map(str, command))))


def gradient_steps(node):
    children = node.get("children", {})
    return sum(child["count"] if name == "gradient_step" else gradient_steps(child) for name, child in children.items())


def measure(name, peak, seed, upstream, more):
    next(rounds(CASES[name], cores(), "cpu"))  # so that the run compiles nothing on first use
    with tempfile.TemporaryDirectory() as folder:
        ours = race(PACELINE, name, seed, "--keep", folder)
        timers = json.loads(Path(folder, "results/race/run_logs/timers.json").read_text())
    work = operations(CASES[name], int(timers["metadata"]["gradient_samples"]) / int(timers["metadata"]["decisions"]))
    game = 1 / race(IDLE, name, seed, "--steps", IDLE_STEPS)["decisions_per_s"]
    rates = [ours["decisions_per_s"], *(race(PACELINE, name, seed)["decisions_per_s"] for _ in range(more))]
    theirs = race(UPSTREAM, name, seed) if upstream == "whole" else None
    rates += [race(PACELINE, name, seed)["decisions_per_s"] for _ in range(more)]
    floor, rate = game + work / peak, median(rates)
    row = {
        "Case": f"`{name}`",
        "Decisions a second": f"{rate:,}",
        "Score": f"{ours['score']:.3g}",
        "Gradient steps": f"{gradient_steps(timers):,}",
        "Game, µs": f"{1e6 * game:.0f}",
        "Products, µs": f"{1e6 * work / peak:.1f}",
        "Times the floor": f"{1 / (rate * floor):.2f}",
    }
    if more:
        row["Each run's rate"] = " · ".join(f"{each:,}" for each in rates)
    if theirs:
        row["Upstream's score"] = f"{theirs['score']:.3g}"
    elif upstream == "short":
        short, theirs = (race(each, name, seed, "--steps", SHORT_STEPS[name]) for each in (PACELINE, UPSTREAM))
        rate = short["decisions_per_s"]
        row["Short run's rate"] = f"{rate:,}"
    if upstream:
        base = theirs["decisions_per_s"]
        row |= {
            "Upstream's rate": f"{base:,}",
            "Times": f"{rate / base:.1f}",
            "At the floor": f"{1 / (floor * base):.1f}",
        }
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)} (all)")
    parser.add_argument("--upstream", choices=["short", "whole"])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--more", type=int, default=0, help="runs to add before and after upstream's, for a median")
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"there is no case {unknown.pop()}")
    if not UPSTREAM[0].exists():
        parser.error(f"the yardstick's baseline is not installed: run {YARDSTICK / 'install-baseline'}")
    peak = peak_rate(cores())
    print(f"Peak: {peak_rate(1) / 1e9:.0f} GFLOP/s on one core, and {peak / 1e9:.0f} on all {cores()}.")
    peaks = dict.fromkeys(CASES, peak)
    if has_bfloat16():
        peaks |= dict.fromkeys(IN_BFLOAT16, bfloat16_peak_rate(cores()))
        print(f"In bfloat16, for {' and '.join(IN_BFLOAT16)}: {peaks[IN_BFLOAT16[0]] / 1e9:.0f} GFLOP/s on all.")
    print()
    for number, name in enumerate(args.cases or CASES):
        row = measure(name, peaks[name], args.seed, args.upstream, args.more)
        if not number:
            print("|", " | ".join(row), "|\n" + "|---" * len(row) + "|")
        print("|", " | ".join(row.values()), "|", flush=True)


if __name__ == "__main__":
    main()
