"""The settings of one behavior: its trainer, networks and reward signals. Keys are in upstream's order."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field, SerializeAsAny, ValidationInfo, field_validator, model_validator

from paceline.config.algorithms import BUILT_IN, DEFAULT, Algorithm, find_algorithm
from paceline.config.fields import (
    NO_STEP_LIMIT,
    Auto,
    AutoReal,
    Count,
    FilePath,
    Fraction,
    KeyProblem,
    Model,
    Natural,
    NonNegative,
    Real,
    Whole,
    is_auto,
    key_of,
    lower,
    or_auto,
)
from paceline.config.hyperparameters import Hyperparameters
from paceline.config.network import NetworkSettings, PolicyConfig
from paceline.core.errors import ConfigError


class SignalSettings(Model):
    """The extrinsic signal, and what the others share."""

    home = "under a signal of reward_signals"

    gamma: Annotated[Fraction, or_auto(AutoReal(0.99))] = 0.99
    strength: Real = 1.0
    network_settings: NetworkSettings = Field(default_factory=NetworkSettings)

    @classmethod
    def derive(cls, section: dict[str, Any]) -> dict[str, Any]:
        if section.get("encoding_size") is None or section.get("network_settings") is not None:
            return section
        return {**section, "network_settings": {"hidden_units": section["encoding_size"]}}


class CuriositySettings(SignalSettings):
    learning_rate: NonNegative = 3e-4
    encoding_size: Count | None = None  # kept as written: read network_settings.hidden_units


class RNDSettings(SignalSettings):
    learning_rate: NonNegative = 1e-4
    encoding_size: Count | None = None


class GAILSettings(SignalSettings):
    learning_rate: NonNegative = 3e-4
    encoding_size: Count | None = None
    use_actions: bool = False
    use_vail: bool = False
    demo_path: FilePath


class CloningSettings(Model):
    home = "under behavioral_cloning"
    ignores_unknown_keys = True

    demo_path: FilePath
    steps: Natural = 0
    strength: NonNegative = 1.0
    samples_per_update: Natural = 0
    num_epoch: Count | None = None  # None: 3
    batch_size: Count | None = None  # None: the trainer's


class SelfPlaySettings(Model):
    home = "under self_play"
    ignores_unknown_keys = True

    save_steps: Count = 20000
    team_change: Count = 100000
    swap_steps: Count = 2000
    window: Count = 10
    play_against_latest_model_ratio: Fraction = 0.5
    initial_elo: Real = 1200.0

    @model_validator(mode="after")
    def _derive_team_change(self) -> "SelfPlaySettings":
        if "team_change" not in self.model_fields_set:
            vars(self)["team_change"] = 5 * self.save_steps
        return self


REMOVED_TRAINERS = ("offline_bc", "online_bc", "imitation")
SIGNALS: dict[str, type[SignalSettings]] = {
    "extrinsic": SignalSettings,
    "gail": GAILSettings,
    "curiosity": CuriositySettings,
    "rnd": RNDSettings,
}


class Signals(Model):
    """Checks `reward_signals`, where a signal's name chooses its keys."""

    extrinsic: SignalSettings = Field(default_factory=SignalSettings)
    gail: GAILSettings | None = None
    curiosity: CuriositySettings | None = None
    rnd: RNDSettings | None = None

    @classmethod
    def derive(cls, section: dict[str, Any]) -> dict[str, Any]:
        return {name: {} if signal is None else signal for name, signal in section.items()}


class BehaviorSettings(Model):
    home = "directly under a behavior's name"

    trainer_type: str = DEFAULT.name
    hyperparameters: SerializeAsAny[Hyperparameters] = Field(default_factory=DEFAULT.hyperparameters)
    checkpoint_interval: Count = 500000
    network_settings: NetworkSettings = Field(default_factory=NetworkSettings)
    reward_signals: dict[str, SerializeAsAny[SignalSettings]] = Field(
        default_factory=lambda: {"extrinsic": SignalSettings()}
    )
    init_path: FilePath | None = None
    keep_checkpoints: Whole = 5  # 0 or less keeps all
    even_checkpoints: bool = False
    max_steps: Annotated[Natural, or_auto(Auto(NO_STEP_LIMIT))] = 500000
    time_horizon: Annotated[Count, or_auto(Auto(16))] = 64
    summary_freq: Count = 50000
    threaded: bool = False
    self_play: SelfPlaySettings | None = None
    behavioral_cloning: CloningSettings | None = None

    @property
    def algorithm(self) -> Algorithm:
        return find_algorithm(self.trainer_type)

    @property
    def group_credit(self) -> bool:
        return self.algorithm.group_credit or self.hyperparameters.credits_groups()

    @property
    def policy(self) -> PolicyConfig:
        return self.hyperparameters.policy(self.network_settings, list(self.reward_signals))

    @classmethod
    def derive(cls, section: dict[str, Any]) -> dict[str, Any]:
        name = lower(section.get("trainer_type", DEFAULT.name))
        algorithm = _named_algorithm(name)
        defaults = {"hyperparameters": {}, **algorithm.defaults}
        if algorithm.choose:
            section = _with_auto_discount(section)
        return {**merge_sections(defaults, section), "trainer_type": name}

    @field_validator("hyperparameters", mode="before")
    @classmethod
    def _for_trainer(cls, given: Any, info: ValidationInfo) -> Model:
        return find_algorithm(info.data["trainer_type"]).hyperparameters.model_validate(given, context=info.context)

    @field_validator("reward_signals", mode="before")
    @classmethod
    def _by_name(cls, given: Any, info: ValidationInfo) -> dict[str, SignalSettings]:
        section = Signals.as_section(given)
        wanted = {name: signal for name, signal in section.items() if lower(signal) not in (False, "false")}
        if not wanted:
            raise ValueError(f"a behavior needs at least one signal: {', '.join(SIGNALS)}")
        signals = Signals.model_validate(wanted, context=info.context)
        return {str(name): getattr(signals, name) for name in wanted}

    @model_validator(mode="after")
    def _check_together(self) -> "BehaviorSettings":
        self.hyperparameters.check(self.network_settings)
        for path in () if self.algorithm.choose else _auto_keys(self):
            raise KeyProblem(path, f"only trainer_type auto can choose this. Give {self.trainer_type} a value")
        if self.even_checkpoints:
            if is_auto(self.max_steps):
                raise KeyProblem("even_checkpoints", "it needs a number for max_steps")
            if self.keep_checkpoints < 1:
                raise KeyProblem("even_checkpoints", "it needs keep_checkpoints of 1 or more")
            vars(self)["checkpoint_interval"] = max(1, self.max_steps // self.keep_checkpoints)
        return self


def merge_sections(base: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """Merge nested sections, where `own` wins. Its keys keep their line numbers."""
    merged = {key_of(own, key): value for key, value in base.items()}
    for key, value in own.items():
        if isinstance(inherited := base.get(key), dict) and isinstance(value, dict):
            merged[key] = merge_sections(inherited, value)
        elif value is not None or key not in ("hyperparameters", "network_settings"):  # not a bare heading
            merged[key] = value
    return merged


def _with_auto_discount(section: dict[str, Any]) -> dict[str, Any]:
    """Make `auto` the default of the extrinsic signal's gamma, without adding that signal to a list that lacks it."""
    signals = section.get("reward_signals", {"extrinsic": None})
    if not (isinstance(signals, dict) and isinstance(signals.get("extrinsic", False), dict | None)):
        return section
    return section | {"reward_signals": signals | {"extrinsic": {"gamma": "auto"} | (signals["extrinsic"] or {})}}


def _auto_keys(section: Model | dict[str, Any], path: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    for key, value in dict(section).items():
        if is_auto(value):
            yield (*path, key)
        elif isinstance(value, Model | dict):
            yield from _auto_keys(value, (*path, key))


def _named_algorithm(name: object) -> Algorithm:
    if not isinstance(name, str):
        raise KeyProblem("trainer_type", f"expected one of {', '.join(BUILT_IN)}")
    try:
        return find_algorithm(name)
    except ConfigError as error:
        removed = f"ML-Agents removed the {name} trainer. Use ppo with behavioral_cloning and a recorded demo_path"
        raise KeyProblem("trainer_type", removed if name in REMOVED_TRAINERS else str(error)) from None
