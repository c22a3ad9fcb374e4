"""The interfaces between the training loop and the collectors, which may be in its process or on Ray."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np

from paceline.config.network import PolicyConfig
from paceline.config.settings import RunSettings
from paceline.core.clips import Clip
from paceline.core.spec import Behavior, Spec
from paceline.experience.tape import Tape
from paceline.players.memory_meter import PlayerMemory
from paceline.wire.handshake import Hello

if TYPE_CHECKING:  # the players are launched before PyTorch and the kernels are imported
    from paceline.experience.recorder import Episodes
    from paceline.inference.actor import Snapshot


@dataclass(slots=True)
class Served:
    """The result of one call to `Collectors.serve`."""

    players: list[int] = field(default_factory=list)  # that were answered
    teams: list[str] = field(default_factory=list)  # the wire keys of the teams that have new records
    side: list[tuple[int, bytes]] = field(default_factory=list)  # side-channel data, by player
    editor_stopped: bool = False
    # Teams that wait for `add_team`, each with its number of agents in one player.
    new_teams: dict[Behavior, int] = field(default_factory=dict)


@dataclass(frozen=True)
class TeamSetup:
    """What a collector needs to act for a team and to record its steps."""

    spec: Spec
    policy: PolicyConfig
    horizon: int
    device: str  # to act on
    rng: np.random.Generator
    number: int  # differs between all recorders that feed one learner, so that their episode ids do
    bfloat16: bool = False  # act in the precision in which the learner computes


class TeamTrainer(Protocol):
    """A behavior's trainer, as collectors see it."""

    snapshot: Snapshot

    @property
    def version(self) -> int:
        """How many updates `snapshot` has had in this process."""

    @property
    def wants_chunks(self) -> bool:
        """False if trajectories need only be counted."""

    def team_setup(self) -> TeamSetup: ...

    def steps_per_round(self) -> float:
        """How many decisions one learning team may make before remote collectors must deliver."""

    def record_lag(self, updates: int) -> None:
        """Log that a collector has delivered steps from a snapshot that is `updates` versions old."""


class TrajectoryStore(Protocol):
    """Trajectories that no learner has taken yet: a `Recorder`, or the chunks from several remote ones."""

    grouped: bool

    @property
    def closed_steps(self) -> int: ...
    @property
    def padded_steps(self) -> int: ...
    @property
    def open_steps(self) -> int: ...
    def active_agents(self) -> int: ...
    def cut(self) -> None: ...
    def take(self) -> Tape: ...
    def peek(self) -> Tape | None: ...
    def discard(self) -> None: ...


class TeamSource(Protocol):
    """One team of one behavior, as its trainer sees it."""

    behavior: Behavior
    learning: bool  # false for an opponent in self-play
    entropy: float  # summed over `decisions`; the trainer clears both at each summary
    decisions: int
    episodes: Episodes | None  # that ended in the latest `serve`

    @property
    def recorder(self) -> TrajectoryStore: ...
    def load(self, snapshot: Snapshot) -> None: ...


class Collectors(Protocol):
    """All of a run's players: served by a `Collector` in this process, or by several on Ray."""

    decisions: int
    exchanges: int
    game_seconds: float
    acting_seconds: float

    @property
    def hello(self) -> Hello | None:
        """A player's handshake, once one has connected."""

    def serve(self) -> Served: ...

    def add_team(self, behavior: Behavior, trainer: TeamTrainer) -> TeamSource:
        """Start to act for a team. For a team that is known, this replaces its policy and drops its trajectories."""

    def set_greeting(self, data: bytes) -> None:
        """Set the side-channel data that each player gets before its first reset."""

    def send(self, data: bytes) -> None:
        """Send side-channel data to every player."""

    def reset(self) -> None: ...

    def spare_a_core(self, needed: Callable[[], bool]) -> None:
        """`needed` tells whether a learner is working in the background. Waiting must then not take its core."""

    def measure_memory(self) -> list[PlayerMemory]:
        """The players that have been measured since the last call. Call it often: it decides when that is due."""

    def record_clip(self, behavior: str) -> None:
        """Start to follow one agent of the behavior with this name."""

    def take_clip(self) -> Clip | None:
        """The clip that was asked for, once it is complete."""

    def usage(self) -> tuple[float, int]:
        """The CPU seconds of the players and of any remote collectors, and the players' memory in bytes."""


# From the settings, the folder for the players' logs, and the command that stands in for a build.
OpenCollectors = Callable[[RunSettings, Path, list[str] | None], AbstractContextManager[Collectors]]
