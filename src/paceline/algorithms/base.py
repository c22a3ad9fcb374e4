"""The interface between the training loop and an algorithm, and between an algorithm and its reward signals."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from paceline.algorithms.common.device_memory import DeviceMemory
from paceline.algorithms.common.metrics import Metrics
from paceline.config.behavior import BehaviorSettings
from paceline.config.network import NetworkSettings
from paceline.core.spec import Spec
from paceline.core.steps import Array
from paceline.core.timeline import Timeline
from paceline.experience.tape import Tape
from paceline.nets.policy import Policy


class Optimizer(Protocol):
    """Paceline's `Adam`, or any optimiser of `torch.optim`."""

    def state_dict(self) -> dict[str, Any]: ...
    def load_state_dict(self, state: dict[str, Any], /) -> None: ...


class Trainable(Protocol):
    """An object whose networks and optimisers are saved in checkpoints."""

    modules: dict[str, nn.Module]  # by checkpoint key, which is upstream's where upstream has the same network
    optimizers: dict[str, Optimizer]


@dataclass(frozen=True)
class DataSchedule:
    """When a learner gets its data. All counts are steps."""

    horizon: int  # a trajectory is closed at this length
    chunk_steps: int  # `add` is called once closed trajectories hold this many steps
    update_steps: int  # `update` is called once more than this many steps were added
    cut_steps: int  # open trajectories are closed early once they alone hold this many steps
    # With 0, the players wait for each update. With 1, they play on while it runs in a thread, and get its policy
    # when the next update starts. Either way a seed repeats a run.
    max_lag: int = 0


class BackgroundWork(Protocol):
    """Work that goes on after `add` or `update` has returned. It must not change the policy.

    It is `busy` until it has been waited for. An optional property `running` says whether it still uses a core.
    """

    @property
    def busy(self) -> bool: ...
    def wait(self, metrics: Metrics) -> None: ...
    def cancel(self) -> None: ...


class Learner(Trainable, Protocol):
    """A subclass inherits the methods that have a default."""

    policy: Policy
    schedule: DataSchedule
    background: BackgroundWork | None = None
    fused: bool = False  # its gradient steps run through the fused kernels, and not through PyTorch

    def add(self, chunk: Tape, metrics: Metrics) -> None:
        """Take closed trajectories. The learner may keep the chunk, but must not write to it."""
        raise NotImplementedError

    def update(self, step: int, metrics: Metrics, stop: Event) -> None:
        """Learn from the added data. Return within a second once `stop` is set. `step` drives schedules."""
        raise NotImplementedError

    def discard(self) -> None:
        """Called after weights that were not finite have been rolled back: drop whatever was computed with them."""
        return

    def take_over(self, counters: dict[str, Any]) -> None:
        """Called before training if the policy comes from another agent, network or trainer, and is skilled already.

        `counters` are the old run's if it used this algorithm, and otherwise empty.
        """
        return

    def start_new_critic(self) -> None:
        """Called after `take_over` if no critic came with the policy."""
        return

    def start_from_values(self, values: Array) -> None:
        """Called in place of `start_new_critic`, once another kind of critic has been distilled into the learner's.

        Each `Critic` of state values and each `GroupCritic` in `modules` now predicts returns in the units of the
        rewards. `values` [steps, signals] are those that it was fitted to.
        """
        return

    def counters(self) -> dict[str, Any]:
        """The plain values, beside networks and optimisers, that a resumed run needs."""
        return {}

    def save(self, folder: Path) -> None:
        """Write large data, such as a replay buffer. Called once the checkpoint is safe on disk."""
        return

    def load(self, folder: Path | None, counters: dict[str, Any], step: int) -> None:
        """Resume at `step`. Upstream's checkpoints have no counters, and an inference run gives no folder."""
        return


class RewardSignal(Trainable, Protocol):
    name: str  # as in configs: "extrinsic", "curiosity", "gail" or "rnd"
    gamma: float
    ignores_done: bool  # its returns bootstrap past the end of an episode

    def add(self, chunk: Tape) -> None:
        """Update the signal's observation normaliser. Called once for each chunk."""

    def rewards(self, tape: Tape, steps: Array) -> Tensor:
        """The rewards of these steps, times `strength`: float32 [steps], on the learner's device."""

    def update(self, tape: Tape, steps: Array, metrics: Metrics) -> None:
        """Take one gradient step on these steps, if the signal learns."""


class Imitation(Trainable, Protocol):
    def update(self, step: int, metrics: Metrics, stop: Event) -> None:
        """Train the policy on the demonstrations. Called after each of the algorithm's own updates."""


@dataclass(frozen=True)
class Scene:
    """What a run has found out about a behavior, for an algorithm that chooses its own settings."""

    agents: int = 1  # that ask for an action at once, in all players
    grouped: bool = False
    competitive: bool = False  # other teams play against it
    needs_memory: bool = False
    unrewarded: bool = False
    network: NetworkSettings | None = None  # that of the checkpoint from which the run resumes


@dataclass(frozen=True)
class LearnerContext:
    """What an algorithm's learner is built from."""

    spec: Spec
    settings: BehaviorSettings
    device_memory: DeviceMemory
    rng: np.random.Generator
    cores: int  # that an update may use
    stop: Event | None  # the run's stop flag. With None, the learner must not start background work
    make_rewards: Callable[[], list[RewardSignal]]
    make_cloning: Callable[[Policy], Imitation | None]  # None unless the config has `behavioral_cloning`
    players: int = 1  # on this machine
    run_timeline: Timeline | None = None

    @property
    def timeline(self) -> Timeline:
        """For schedules. Unlike `settings.max_steps`, it follows `paceline control RUN extend`."""
        return self.run_timeline or Timeline(self.settings.max_steps)

    @property
    def device(self) -> torch.device:
        return self.device_memory.device

    @property
    def spare_cores(self) -> int:
        """The cores for work that goes on while the players play: those that they leave free, but at least one."""
        return max(1, self.cores - self.players)

    def make_policy(self) -> Policy:
        return Policy(self.spec, self.settings.policy).to(self.device)


def register(learner: Trainable, *parts: Trainable | None) -> None:
    """Add the networks and optimisers of reward signals or cloning to the learner's, so that checkpoints hold them."""
    for part in filter(None, parts):
        learner.modules |= part.modules
        learner.optimizers |= part.optimizers
