"""Sets up what one team of a behavior needs, when its first agent shows up."""

from paceline.algorithms.routes import make_actor
from paceline.config.settings import BehaviorSettings
from paceline.core.errors import ConfigError
from paceline.core.spec import Behavior, Spec
from paceline.experience.recorder import Recorder
from paceline.players.cameras import CameraWatch
from paceline.training.collector import Lane
from paceline.training.roles import Role, describe


def open_lane(behavior: Behavior, role: Role, players: int) -> Lane:
    trainer = role.trainer
    policy = trainer.learner.policy
    if behavior.spec != policy.spec and describe(behavior.spec) != describe(policy.spec):
        raise ConfigError(
            f"The teams of {behavior.name} differ: team {behavior.team} has {describe(behavior.spec)}, but another "
            f"has {describe(policy.spec)}. Give them different Behavior Names in Unity."
        )
    trainer.settle()
    recorder = _recorder(policy.spec, trainer.settings, players, len(trainer.lanes))
    lane = Lane(
        behavior,
        make_actor(policy, role.rng.spawn(1)[0], role.acting),
        recorder,
        CameraWatch(behavior),
        bool(policy.body.memory_size),
    )
    trainer.lanes.append(lane)
    return lane


def _recorder(spec: Spec, settings: BehaviorSettings, players: int, number: int) -> Recorder:
    memory = settings.network_settings.memory
    size, length = (memory.memory_size, memory.sequence_length) if memory else (0, 1)
    return Recorder(spec, players, settings.time_horizon, size, length, number)
