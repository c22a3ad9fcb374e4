"""Fills in the settings that are `auto` and must be known before the first step. `rules` adapts the others."""

from typing import Any, TypeVar

from paceline.algorithms.base import Scene
from paceline.config.auto import SELF_PLAY, AutoSettings
from paceline.config.behavior import BehaviorSettings, RNDSettings, SelfPlaySettings
from paceline.config.fields import Auto, Model, is_auto
from paceline.config.network import SMALLEST_SIDE, MemorySettings, NetworkSettings
from paceline.core.spec import Spec

Section = TypeVar("Section", bound=Model)

WIDTH, WIDE, MANY_ACTIONS = 64, 128, 12
HORIZON, SHORT_HORIZON, MANY_AGENTS = 16, 8, 256
MEMORY = MemorySettings(sequence_length=16, memory_size=128)
CURIOSITY = RNDSettings(
    gamma=0.9, strength=0.01, learning_rate=1e-3, network_settings=NetworkSettings(hidden_units=64, normalize=True)
)


def choose(settings: BehaviorSettings, spec: Spec, scene: Scene) -> BehaviorSettings:
    options = settings.hyperparameters
    assert isinstance(options, AutoSettings)
    network = _filled(settings.network_settings, **(dict(scene.network) if scene.network else _network(spec)))
    if scene.needs_memory and options.add_memory and not network.memory:
        network = network.model_copy(update={"memory": (scene.network and scene.network.memory) or MEMORY})
    horizon = SHORT_HORIZON if scene.agents > MANY_AGENTS else HORIZON
    settings = _filled(settings, time_horizon=network.sequence_length if network.memory else horizon)
    options = _filled(options, group_credit=scene.grouped)
    # An update waits for about one trajectory of each agent, so that few policies have a part in a trajectory.
    options = _filled(options, buffer_size=Auto(scene.agents * min(settings.time_horizon, HORIZON)))
    changes: dict[str, Any] = {"network_settings": network, "hyperparameters": options}
    if scene.unrewarded and options.add_curiosity and list(settings.reward_signals) == ["extrinsic"]:
        changes["reward_signals"] = settings.reward_signals | {"rnd": CURIOSITY}
    if scene.competitive and options.add_self_play and not settings.self_play:
        changes["self_play"] = SelfPlaySettings.model_validate(SELF_PLAY)
    return settings.model_copy(update=changes)


def _network(spec: Spec) -> dict[str, Any]:
    side = min((min(sensor.shape[1:]) for sensor in spec.sensors if len(sensor.shape) == 3), default=100)
    return {
        "hidden_units": WIDE if spec.continuous + len(spec.branches) > MANY_ACTIONS else WIDTH,
        "num_layers": 2,
        "vis_encode_type": "simple" if side >= SMALLEST_SIDE["simple"] else "fully_connected",
    }


def _filled(section: Section, **values: Any) -> Section:
    """A copy in which the values replace those that are `auto`."""
    return section.model_copy(update={key: value for key, value in values.items() if is_auto(getattr(section, key))})
