"""Writes the config of `paceline init`, from the behaviors seen while a game was played at random."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence

from paceline.config.auto import SELF_PLAY
from paceline.config.network import SMALLEST_SIDE
from paceline.core.spec import Spec
from paceline.core.teams import is_competitive
from paceline.machine.game_check import describe_actions, describe_sensor
from paceline.players.survey import BehaviorSummary

Line = tuple[str, str]  # the YAML, and its comment

ENCODERS = "simple", "match3", "fully_connected"  # the first that accepts the images is chosen
LARGE_INPUT = 100  # values
STEPS_PER_AGENT = 32  # with fewer in an update, the returns would depend too much on the critic
COMMENT_COLUMN = 38


def starter_config(summaries: Sequence[BehaviorSummary], auto: bool = False) -> str:
    describe = _auto_behavior if auto else _behavior
    by_name = defaultdict(list)
    for seen in summaries:
        by_name[seen.behavior.name].append(seen)
    behaviors = [seen.behavior for seen in summaries]
    lines = ["# Written by `paceline init`. `paceline config FILE` prints every setting with its value.", "behaviors:"]
    for name, teams in by_name.items():
        spec, agents = teams[0].behavior.spec, sum(seen.agents for seen in teams)
        lines.append(f"  # {agents} agent(s). Sensors: {'; '.join(map(describe_sensor, spec.sensors))}.")
        lines.append(f"  # Actions: {describe_actions(spec)}.")
        lines.append(f"  {_key(name)}:")
        for text, comment in describe(teams, is_competitive(name, behaviors)):
            lines.append(f"{'    ' + text:{COMMENT_COLUMN}}  # {comment}" if comment else f"    {text}")
    return "\n".join(lines) + "\n"


def _auto_behavior(teams: list[BehaviorSummary], competitive: bool) -> list[Line]:
    return [
        ("trainer_type: auto", "it chooses every setting that is not given here"),
        ("max_steps: auto", "until the score stops rising; or give a number"),
        ("hyperparameters:", ""),
        ("  effort: normal", "high for the Editor and slow games, low for very fast ones"),
        *(_self_play(SELF_PLAY) if competitive else []),
    ]


def _behavior(teams: list[BehaviorSummary], competitive: bool) -> list[Line]:
    spec, grouped = teams[0].behavior.spec, any(seen.grouped for seen in teams)
    large = sum(sensor.size for sensor in spec.sensors if len(sensor.shape) < 3) > LARGE_INPUT or spec.continuous > 8
    batch = 1024 if large else 256 if grouped or competitive else 128
    buffer = max(batch * 16, -(-max(seen.agents for seen in teams) * STEPS_PER_AGENT // batch) * batch)
    steps = max(5_000_000 if large or competitive else 500_000, buffer * 100)
    return [
        ("trainer_type: poca", "its agents play in groups") if grouped else ("trainer_type: ppo", ""),
        (f"max_steps: {steps}", "raise it if the reward still climbs at the end"),
        (f"time_horizon: {256 if competitive else 64}", "decisions before the critic estimates the rest"),
        (f"summary_freq: {steps // 50}", "steps between two lines of progress"),
        ("hyperparameters:", ""),
        (f"  batch_size: {batch}", ""),
        (f"  buffer_size: {buffer}", "steps between two updates; more is more stable"),
        ("  learning_rate: 3.0e-4", "lower it if the reward collapses"),
        ("  beta: 5.0e-3", "raise it if agents stop exploring too soon"),
        *([("  learning_rate_schedule: constant", "opponents keep changing")] if competitive else []),
        *_network(spec, large),
        ("reward_signals:", ""),
        ("  extrinsic:", ""),
        ("    gamma: 0.99", "looks about 100 decisions ahead"),
        *([] if any(seen.rewarded for seen in teams) else _CURIOSITY),
        *(_self_play(_PPO_SELF_PLAY) if competitive else []),
    ]


def _network(spec: Spec, large: bool) -> list[Line]:
    lines = [("network_settings:", ""), (f"  hidden_units: {256 if large else 128}", ""), ("  num_layers: 2", "")]
    if any(len(sensor.shape) == 1 for sensor in spec.sensors):
        lines.append(("  normalize: true", "brings vector observations to one scale"))
    if sides := [min(sensor.shape[1:]) for sensor in spec.sensors if len(sensor.shape) == 3]:
        encoder = next(name for name in ENCODERS if min(sides) >= SMALLEST_SIDE[name])
        lines.append((f"  vis_encode_type: {encoder}", f"suits images of {min(sides)} pixels a side"))
    return lines


_CURIOSITY = [("  # curiosity:", "random play got no reward: try these two lines"), ("  #   strength: 0.02", "")]
_SELF_PLAY_KEYS = {
    "save_steps": "steps between two snapshots of the policy",
    "swap_steps": "steps against one opponent",
    "team_change": "steps before the other team learns",
}
_PPO_SELF_PLAY = {"save_steps": 20000, "swap_steps": 10000, "team_change": 100000}


def _self_play(values: dict[str, int]) -> list[Line]:
    heading = "self_play:", "it has several teams; delete this if they do not compete"
    return [heading, *((f"  {key}: {values[key]}", comment) for key, comment in _SELF_PLAY_KEYS.items())]


def _key(name: str) -> str:
    plain = re.fullmatch(r"(?a)\d*[A-Z][a-z]\w*", name) and name.lower() not in ("true", "false", "null", "yes", "no")
    return name if plain else json.dumps(name, ensure_ascii=False)
