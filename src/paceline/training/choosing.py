"""Lets an algorithm such as `auto` choose a behavior's settings from the scene, and records what it has chosen."""

import dataclasses
import logging
import pkgutil
from collections.abc import Collection
from pathlib import Path

from paceline.algorithms.base import Scene
from paceline.config.algorithms import BUILT_IN
from paceline.config.dump import as_yaml
from paceline.config.settings import BehaviorSettings
from paceline.core.errors import ConfigError
from paceline.core.files import write_whole
from paceline.core.spec import Spec
from paceline.results.checkpoints.checkpoint_file import Checkpoint, trainer_type_of

logger = logging.getLogger(__name__)

CHOICES = "choices.yaml"  # in the behavior's folder


def chosen(settings: BehaviorSettings, spec: Spec, scene: Scene) -> BehaviorSettings:
    """The settings with their `auto` keys filled in."""
    if choose := settings.algorithm.choose:
        settings = pkgutil.resolve_name(choose)(settings, spec, scene)
    return settings


def with_history(scene: Scene, settings: BehaviorSettings, state: Checkpoint, path: Path, resuming: bool) -> Scene:
    """Add what an earlier run of the same trainer had found, if it chose its own settings too."""
    trainer = trainer_type_of(state)
    if resuming and trainer != settings.trainer_type and trainer in BUILT_IN and BUILT_IN[trainer].choose:
        raise ConfigError(
            f"{path} was trained by {trainer}, and this run's trainer is {settings.trainer_type}. Add --trainer "
            f"{trainer}, or start another run from it with --initialize-from."
        )
    if not settings.algorithm.choose or trainer != settings.trainer_type:
        return scene
    stored = state["paceline"]["settings"]
    # Only these keys are read, since a later release may have others.
    keys = {key: stored[key] for key in ("trainer_type", "network_settings", "self_play") if key in stored}
    earlier = BehaviorSettings.model_validate(keys)
    scene = dataclasses.replace(
        scene,
        grouped=stored["hyperparameters"].get("group_credit") is True,
        needs_memory=earlier.network_settings.memory is not None,
    )
    if not resuming:
        return scene
    return dataclasses.replace(
        scene,
        network=earlier.network_settings,
        competitive=scene.competitive or earlier.self_play is not None,
        unrewarded="rnd" in stored["reward_signals"],
    )


def with_findings(scene: Scene, grouped: bool, codes: Collection[str]) -> Scene:
    return dataclasses.replace(
        scene,
        grouped=scene.grouped or grouped,
        needs_memory=scene.needs_memory or "needs-memory" in codes,
        unrewarded=scene.unrewarded or "no-reward" in codes,
    )


def announce(name: str, settings: BehaviorSettings, scene: Scene, folder: Path) -> None:
    """Log the choices, and save them in the layout of a behavior's section of a config."""
    folder.mkdir(parents=True, exist_ok=True)
    write_whole(folder / CHOICES, as_yaml(settings).encode())
    network = settings.network_settings
    memory = f", with a memory of {network.memory.memory_size}" if network.memory else ""
    lines = [
        f"Network: {network.num_layers} layers of {network.hidden_units} units{memory}.",
        f"Data: {scene.agents} agent(s), trajectories of {settings.time_horizon} steps.",
        *["Groups: each agent is credited with its part in its group's reward."] * settings.group_credit,
        *["Teams: self-play, with one team learning at a time."] * bool(settings.self_play),
        *settings.hyperparameters.describe_choices(),
        f"These are saved in {folder / CHOICES}, and a config can fix any of them.",
    ]
    logger.info("%s", "\n  ".join([f"{name}: {settings.trainer_type} has chosen its settings.", *lines]))
