"""Applies `--trainer` to a config: each behavior keeps what describes the game, and loses another trainer's tuning."""

import copy
from typing import Any

from paceline.config.algorithms import DEFAULT, Algorithm, find_algorithm
from paceline.config.fields import Key, lower
from paceline.core.errors import ConfigError

Section = dict[str, Any]

TUNING = ("hyperparameters", "time_horizon", "threaded")
NETWORK_TUNING = ("normalize", "hidden_units", "num_layers", "vis_encode_type")


def switch_trainer(document: Section, trainer: Any, warnings: list[str]) -> None:
    """Give every behavior this trainer. Sections that are malformed are left for validation to report."""
    trainer, default, listed = lower(trainer), document.get("default_settings"), document.get("behaviors")
    listed = listed if isinstance(listed, dict) else {}
    try:
        algorithm = find_algorithm(str(trainer))
    except ConfigError:
        algorithm = DEFAULT  # validation reports the name, with its place
    if default is None and not listed:
        default = document["default_settings"] = {"trainer_type": trainer, **copy.deepcopy(algorithm.without_config)}
    inherited = default.get("trainer_type", DEFAULT.name) if isinstance(default, dict) else DEFAULT.name
    listed |= {name: {} for name, section in listed.items() if section is None}
    for name, section in (("default_settings", default), *listed.items()):
        if not isinstance(section, dict):
            continue
        if lower(section.pop("trainer_type", inherited)) != trainer and (removed := _set_aside(section, algorithm)):
            warnings.append(f"--trainer {trainer} sets aside these settings of {name}: {', '.join(removed)}.")
        section[Key("trainer_type", "--trainer")] = trainer


def _set_aside(section: Section, algorithm: Algorithm) -> list[str]:
    """Remove the other trainer's keys, and return their names."""
    keys = TUNING if algorithm.choose else TUNING[:1]
    removed = [key for key in keys if section.pop(key, None) is not None]
    if algorithm.choose and isinstance(network := section.get("network_settings"), dict):
        removed += [key for key in NETWORK_TUNING if network.pop(key, None) is not None]
    return removed
