"""What a decision costs in the collector, the learner and the network, and at how many players each is the limit.

    python benchmarks/costs.py [--speed DECISIONS_A_SECOND] [--gbit LINK]

The costs are measured, and the limits are a model made from them:

    players = 1 / (speed * seconds a decision), for one collector, for the learner and for the learner's link
    the link's seconds = 8 * (bytes of chunk + collectors * bytes of weights / buffer_size) / bits a second

A collector's cost is its CPU time with a given number of real players ready at once, and the learner's comes from the
timers of a real run. The model takes the largest batch, since players queue for a busy collector, adds pickling to the
collector and unpickling to the learner, and has as many collectors as the players fill. It leaves out Ray's own cost
for a message. The camera's pictures are noise, which PNG cannot shorten. It needs an idle Linux machine.
"""

import argparse
import json
import math
import os
import pickle
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import numpy as np

import paceline
from paceline.algorithms.common.threads import library_threads
from paceline.algorithms.on_policy.critic_scheduler import fused_plan
from paceline.config.load import load_settings
from paceline.core.limits import CORES_VARIABLE, cores
from paceline.examples.catalog import write_build
from paceline.experience.recorder import Recorder
from paceline.inference.actor import Actor, snapshot_of
from paceline.players.pool import Pool
from paceline.players.process.launch import open_launcher
from paceline.results.checkpoints.policies import load_policy

AGENTS = 12  # in a player
BATCHES = (1, 4, 16)  # players that are ready at once
PARTS = ("Receive and decode", "Act", "Reply", "Record")
WAVES, SECONDS = 7, 1.0  # the least for one batch size
EPOCHS = 3
MAX_PLAYERS = 1000


@dataclass(frozen=True)
class Game:
    """A scene of the built-in `shapes`, with PPO's settings for the Unity example of its size."""

    scene: dict
    units: int
    layers: int
    batch: int
    buffer: int
    horizon: int
    updates: int  # to time

    def build(self, folder):
        return write_build(folder, "shapes", "--scene", json.dumps({"agents": AGENTS, "length": 200, **self.scene}))

    def config(self, updates):
        behavior = {
            "hyperparameters": {"batch_size": self.batch, "buffer_size": self.buffer, "num_epoch": EPOCHS},
            "network_settings": {"hidden_units": self.units, "num_layers": self.layers, "normalize": True},
            "time_horizon": self.horizon,
            "max_steps": int((updates + 0.5) * self.buffer),
        }
        return {"behaviors": {"Shapes": behavior}}


GAMES = {
    "Like 3DBall": Game({"sensors": [[8]], "continuous": 2}, 128, 2, 64, 12000, 1000, 4),
    "Like Walker": Game({"sensors": [[243]], "continuous": 39}, 256, 3, 2048, 20480, 1000, 2),
    "Like GridWorld": Game({"sensors": [{"shape": [3, 64, 84], "png": True}], "branches": [5]}, 128, 1, 32, 256, 5, 6),
}


@dataclass(frozen=True)
class Costs:
    """Seconds and bytes for each decision, but for the weights."""

    collecting: dict[int, np.ndarray]  # by batch: the PARTS
    learning: float
    chunk_bytes: float
    pickling: float
    unpickling: float
    weight_bytes: int


def timer_total(node, name):
    return sum(
        child["total"] if key == name else timer_total(child, name) for key, child in node.get("children", {}).items()
    )


def synchronous_plan(actor, critic, cores, _spare, few_rows):
    """The timers would not count an asynchronous critic."""
    return fused_plan(actor, critic, cores, 0, few_rows)


@patch("paceline.algorithms.on_policy.learner.fused_plan", synchronous_plan)
def learn(game, build, folder):
    """The learner's seconds for each decision, and the policy. The first run loads the kernels."""
    for updates in (1, game.updates):
        options = {"results_dir": folder, "seed": 1, "no_graphics": True, "force": True, "quiet": True}
        outcome = paceline.train(game.config(updates), build, overrides={"torch_settings.device": "cpu"}, **options)
    timers = json.loads((outcome.folder / "run_logs/timers.json").read_text())
    adding = timer_total(timers, "process_trajectory") / outcome.behaviors["Shapes"].steps
    updating = timer_total(timers, "_update_policy") / (int(timers["metadata"]["gradient_samples"]) / EPOCHS)
    return adding + updating, load_policy(outcome.folder / "Shapes")[0]


def serve(pool, actor, recorder):
    """One round, in the collector's order. Returns how many agents asked, and the CPU seconds of the PARTS."""
    marks = [time.thread_time()]
    steps = next(iter(pool.poll().steps), None)
    marks.append(time.thread_time())
    decisions = actor.decide(steps, None) if steps is not None and steps.asking else None
    marks.append(time.thread_time())
    pool.answer({steps.behavior: decisions.actions} if decisions else {})
    marks.append(time.thread_time())
    if steps is not None:
        recorder.record(steps, decisions)
    marks.append(time.thread_time())
    return steps.asking if decisions else 0, np.diff(marks)


def wave(pool, actor, recorder, players):
    """The PARTS for each decision, over a step of every player. Large requests come in over several rounds."""
    asked, spent = 0, 0
    while asked < players * AGENTS:
        asking, seconds = serve(pool, actor, recorder)
        asked, spent = asked + asking, spent + seconds
    return spent / asked


def collect(game, build, policy, players, folder):
    """The median seconds of the PARTS for each decision, and a recorder that holds what was played."""
    settings = load_settings({"env_settings": {"env_path": str(build), "num_envs": players}})
    actor, recorder = Actor(policy, np.random.default_rng(1)), Recorder(policy.spec, players, game.horizon)
    one_core = patch.dict(os.environ, {CORES_VARIABLE: "1"})  # with one to spare, the pool would spin while it waits
    with one_core, library_threads(1), open_launcher(settings, folder) as launcher, Pool(settings, launcher, 1) as pool:
        pool.start()
        started = set()
        while len(started) < players:
            started.update(pool.poll().players)
            pool.answer({})
        began = time.monotonic()
        for _ in range(WAVES):
            wave(pool, actor, recorder, players)
        pause, waves, end = 2 * (time.monotonic() - began) / WAVES, [], time.monotonic() + SECONDS
        while len(waves) < WAVES or time.monotonic() < end:
            ready = time.monotonic() + pause
            while time.monotonic() < ready:  # until all have stepped; a sleep would let the core go cold
                pass
            waves.append(wave(pool, actor, recorder, players))
    return np.median(waves, axis=0), recorder


def least_seconds(work):
    def once():
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    return min(once() for _ in range(5))


def measure(game, folder):
    build, collecting = game.build(folder), {}
    learning, policy = learn(game, build, folder)
    for players in sorted(BATCHES, reverse=True):  # the last leaves the longest trajectories
        collecting[players], recorder = collect(game, build, policy, players, folder)
    recorder.cut()
    chunk = recorder.take()
    data, decisions = pickle.dumps(chunk, 5), len(chunk.steps)
    return Costs(
        collecting,
        learning,
        len(data) / decisions,
        least_seconds(lambda: pickle.dumps(chunk, 5)) / decisions,
        least_seconds(lambda: pickle.loads(data)) / decisions,
        len(pickle.dumps(snapshot_of(policy), 5)),
    )


def micros(seconds):
    return f"{1e6 * seconds:,.{2 if seconds < 1e-6 else 1 if seconds < 1e-4 else 0}f}"


def measured(costs):
    rows = {
        f"Collector, µs, with {players} ready: {', '.join(PARTS).lower()}": (
            f"{micros(parts.sum())} ({' + '.join(map(micros, parts))})"
        )
        for players, parts in sorted(costs.collecting.items())
    }
    return rows | {
        "Learner, µs": micros(costs.learning),
        "Chunk, bytes": f"{costs.chunk_bytes:,.0f}",
        "To pickle and to unpickle it, µs": f"{micros(costs.pickling)}, {micros(costs.unpickling)}",
        "Weights, KB an update": f"{costs.weight_bytes / 1e3:,.0f}",
    }


def modelled(game, costs, speed, bits):
    def shown(players):
        return f"over {MAX_PLAYERS:,}" if players > MAX_PLAYERS else f"{players:.{1 if players < 10 else 0}f}"

    def link_is_full(players):
        weights = math.ceil(players / each) * costs.weight_bytes / game.buffer
        return 8 * players * speed * (costs.chunk_bytes + weights) >= bits

    each = 1 / (speed * (costs.collecting[max(BATCHES)].sum() + costs.pickling))
    return {
        "Players that fill one collector": shown(each),
        "Players that fill the learner": shown(1 / (speed * (costs.learning + costs.unpickling))),
        "Players that fill the link": shown(next(filter(link_is_full, np.arange(0, MAX_PLAYERS, 0.1)), math.inf)),
        f"Collectors for {MAX_PLAYERS:,} players": str(math.ceil(MAX_PLAYERS / each)),
    }


def print_table(title, columns):
    print("\n|", " | ".join([title, *columns]), "|\n" + "|---" * (1 + len(columns)) + "|")
    for label in next(iter(columns.values())):
        print("|", " | ".join([label, *(column[label] for column in columns.values())]), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--speed", type=float, default=1000, help="a player's decisions a second (1000)")
    parser.add_argument("--gbit", type=float, default=10, help="the link to the learner, in Gbit/s (10)")
    args = parser.parse_args()
    if not (args.speed > 0 and args.gbit > 0):
        parser.error("--speed and --gbit must be above 0")
    with tempfile.TemporaryDirectory() as scratch:
        costs = {name: measure(game, Path(scratch, name)) for name, game in GAMES.items()}
    print(f"A player has {AGENTS} agents. A collector has one core, and the learner has {cores()}.")
    print_table("Measured, for each decision", {name: measured(own) for name, own in costs.items()})
    limits = {name: modelled(GAMES[name], own, args.speed, 1e9 * args.gbit) for name, own in costs.items()}
    print_table(f"Model: {args.speed:,g} decisions a second for each player, {args.gbit:g} Gbit/s", limits)


if __name__ == "__main__":
    main()
