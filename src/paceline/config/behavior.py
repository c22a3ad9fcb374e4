"""The settings of one behavior: its trainer, networks and reward signals. Keys are in upstream's order."""

from typing import Annotated, Any, Literal

from pydantic import Field, SerializeAsAny, ValidationInfo, field_validator, model_validator

from paceline.config.fields import (
    Count,
    FilePath,
    Fraction,
    KeyProblem,
    Lower,
    Model,
    Natural,
    NonNegative,
    Positive,
    Real,
    Whole,
    lower,
    suggest,
)

Schedule = Annotated[Literal["linear", "constant"], Lower]
Encoder = Annotated[Literal["simple", "nature_cnn", "resnet", "match3", "fully_connected"], Lower]


class PPOSettings(Model):
    """Also MA-POCA's."""

    home = "under hyperparameters"

    batch_size: Count = 1024
    buffer_size: Count = 10240
    learning_rate: NonNegative = 3e-4
    beta: NonNegative = 5e-3
    epsilon: NonNegative = 0.2
    lambd: Fraction = 0.95
    num_epoch: Count = 3
    shared_critic: bool = False
    learning_rate_schedule: Schedule = "linear"
    beta_schedule: Schedule = "linear"
    epsilon_schedule: Schedule = "linear"

    @classmethod
    def derive(cls, section: dict[str, Any]) -> dict[str, Any]:
        schedule = section.get("learning_rate_schedule", "linear")
        return {"beta_schedule": schedule, "epsilon_schedule": schedule, **section}

    @classmethod
    def hint(cls, key: str) -> str:
        return "It is for trainer_type sac." if key in SACSettings.model_fields else super().hint(key)


class SACSettings(Model):
    home = "under hyperparameters"

    learning_rate: NonNegative = 3e-4
    learning_rate_schedule: Schedule = "constant"
    batch_size: Count = 128
    buffer_size: Count = 50000
    buffer_init_steps: Natural = 0
    tau: Fraction = 0.005
    steps_per_update: Positive = 1.0
    save_replay_buffer: bool = False
    init_entcoef: Positive = 1.0
    reward_signal_steps_per_update: Positive = 1.0

    @classmethod
    def derive(cls, section: dict[str, Any]) -> dict[str, Any]:
        return {"reward_signal_steps_per_update": section.get("steps_per_update", 1.0), **section}

    @classmethod
    def hint(cls, key: str) -> str:
        return "It is for trainer_type ppo or poca." if key in PPOSettings.model_fields else super().hint(key)


class MemorySettings(Model):
    home = "under network_settings.memory"
    ignores_unknown_keys = True

    sequence_length: Count = 64
    memory_size: Count = Field(default=128, multiple_of=2)


class NetworkSettings(Model):
    home = "under network_settings"
    ignores_unknown_keys = True

    normalize: bool = False
    hidden_units: Count = 128
    num_layers: Natural = 2
    vis_encode_type: Encoder = "simple"
    memory: MemorySettings | None = None
    goal_conditioning_type: Annotated[Literal["hyper", "none"], Lower] = "hyper"
    deterministic: bool = False

    @property
    def sequence_length(self) -> int:
        """The steps that are learned from in a row."""
        return self.memory.sequence_length if self.memory else 1


class SignalSettings(Model):
    """The extrinsic signal, and what the others share."""

    home = "under a signal of reward_signals"

    gamma: Fraction = 0.99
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


TRAINERS: dict[str, type[PPOSettings | SACSettings]] = {"ppo": PPOSettings, "sac": SACSettings, "poca": PPOSettings}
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

    trainer_type: Literal["ppo", "sac", "poca"] = "ppo"
    hyperparameters: PPOSettings | SACSettings = Field(default_factory=PPOSettings)
    checkpoint_interval: Count = 500000
    network_settings: NetworkSettings = Field(default_factory=NetworkSettings)
    reward_signals: dict[str, SerializeAsAny[SignalSettings]] = Field(
        default_factory=lambda: {"extrinsic": SignalSettings()}
    )
    init_path: FilePath | None = None
    keep_checkpoints: Whole = 5  # 0 or less keeps all
    even_checkpoints: bool = False
    max_steps: Natural = 500000
    time_horizon: Count = 64
    summary_freq: Count = 50000
    threaded: bool = False
    self_play: SelfPlaySettings | None = None
    behavioral_cloning: CloningSettings | None = None

    @classmethod
    def derive(cls, section: dict[str, Any]) -> dict[str, Any]:
        trainer = lower(section.get("trainer_type", "ppo"))
        if not isinstance(trainer, str) or trainer not in TRAINERS:
            raise KeyProblem("trainer_type", _no_such_trainer(section["trainer_type"]))
        return {"hyperparameters": {}, **section, "trainer_type": trainer}

    @field_validator("hyperparameters", mode="before")
    @classmethod
    def _for_trainer(cls, given: Any, info: ValidationInfo) -> Model:
        return TRAINERS[info.data["trainer_type"]].model_validate(given, context=info.context)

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
        numbers, memory = self.hyperparameters, self.network_settings.memory
        if memory and memory.sequence_length > numbers.batch_size:
            raise KeyProblem(
                ("network_settings", "memory", "sequence_length"),
                f"{memory.sequence_length} is more than batch_size, {numbers.batch_size}. Lower it or raise batch_size",
            )
        if self.trainer_type == "poca" and isinstance(numbers, PPOSettings) and numbers.shared_critic:
            raise KeyProblem(("hyperparameters", "shared_critic"), "only ppo can share its critic")
        if self.trainer_type == "sac" and numbers.buffer_size < numbers.batch_size:
            raise KeyProblem(("hyperparameters", "buffer_size"), f"it must hold a batch of {numbers.batch_size}")
        if self.even_checkpoints:
            if self.keep_checkpoints < 1:
                raise KeyProblem("even_checkpoints", "it needs keep_checkpoints of 1 or more")
            vars(self)["checkpoint_interval"] = max(1, self.max_steps // self.keep_checkpoints)
        return self


def _no_such_trainer(name: object) -> str:
    if not isinstance(name, str):
        return f"expected one of {', '.join(TRAINERS)}"
    if name in ("offline_bc", "online_bc", "imitation"):
        return f"ML-Agents removed the {name} trainer. Use ppo with behavioral_cloning and a recorded demo_path"
    return (
        f"{name} is not a trainer that Paceline has. {suggest(name, TRAINERS)} "
        "A trainer plugin (mlagents.trainer_type) cannot be used, because it subclasses upstream's internals"
    )
