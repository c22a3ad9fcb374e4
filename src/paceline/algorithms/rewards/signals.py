"""The game's own reward, and the one place that builds a behavior's reward signals."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

from paceline.algorithms.base import Optimizer, RewardSignal
from paceline.algorithms.common.batch import to_device
from paceline.algorithms.common.device_memory import DeviceMemory
from paceline.algorithms.common.metrics import Metrics
from paceline.config.behavior import BehaviorSettings, CuriositySettings, GAILSettings, RNDSettings, SignalSettings
from paceline.core.spec import Spec
from paceline.core.steps import ASKING, Array
from paceline.experience.tape import Tape


@dataclass
class Extrinsic:
    gamma: float
    strength: float
    with_mates: bool  # POCA adds the groupmates' individual rewards
    device: torch.device
    name: str = "extrinsic"
    ignores_done: bool = False
    modules: dict[str, nn.Module] = field(default_factory=dict)
    optimizers: dict[str, Optimizer] = field(default_factory=dict)

    def add(self, chunk: Tape) -> None:
        """It has no normaliser."""

    def rewards(self, tape: Tape, steps: Array) -> Tensor:
        after = tape.next[steps]
        rewards: Array = tape.rewards[after] + tape.group_rewards[after]
        if self.with_mates:
            rewards += tape.mate_rewards[after]
        return to_device(rewards * np.float32(self.strength), self.device)

    def update(self, tape: Tape, steps: Array, metrics: Metrics) -> None:
        """It does not learn."""


def make_signals(
    settings: BehaviorSettings, spec: Spec, device_memory: DeviceMemory, rng: np.random.Generator
) -> list[RewardSignal]:
    return [_signal(options, settings, spec, device_memory, rng) for options in settings.reward_signals.values()]


def _signal(
    options: SignalSettings,
    settings: BehaviorSettings,
    spec: Spec,
    device_memory: DeviceMemory,
    rng: np.random.Generator,
) -> RewardSignal:
    if isinstance(options, CuriositySettings):
        from paceline.algorithms.rewards.curiosity import Curiosity

        return Curiosity(options, spec, device_memory)
    if isinstance(options, RNDSettings):
        from paceline.algorithms.rewards.rnd import RND

        return RND(options, spec, device_memory)
    if isinstance(options, GAILSettings):
        from paceline.algorithms.rewards.gail import GAIL

        return GAIL(options, spec, settings.policy.squash, device_memory, rng)
    return Extrinsic(options.gamma, options.strength, with_mates=settings.group_credit, device=device_memory.device)


class EpisodeSums:
    """Reports each signal's reward per episode, without telling the episodes apart: only the mean is shown."""

    def __init__(self) -> None:
        self._unreported: dict[str, float] = defaultdict(float)

    def add(self, name: str, chunk: Tape, step_rewards: Array, metrics: Metrics) -> None:
        self._unreported[name] += float(step_rewards.sum(dtype=np.float64))
        ended = int(np.count_nonzero(chunk.endings[chunk.next[chunk.steps]] != ASKING))
        if ended:
            metrics.stats[f"Policy/{name.capitalize()} Reward"] += [self._unreported.pop(name) / ended] * ended
