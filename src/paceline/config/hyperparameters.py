"""The `hyperparameters` section: the base class that every algorithm extends, and upstream's three trainers."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field
from typing_extensions import Self

from paceline.config.fields import Count, Fraction, KeyProblem, Lower, Model, Natural, NonNegative, Positive
from paceline.config.network import NetworkSettings, PolicyConfig

Schedule = Annotated[Literal["linear", "constant"], Lower]


class Hyperparameters(Model):
    """Shared code reads only these three keys. The methods' defaults suit an on-policy algorithm with one critic."""

    home = "under hyperparameters"

    batch_size: Count = 1024
    buffer_size: Count = 10240
    learning_rate: NonNegative = 3e-4

    def check(self, network: NetworkSettings) -> None:
        """Raise `KeyProblem`, with the key's path below the behavior, if settings contradict each other."""
        if network.sequence_length > self.batch_size:
            raise KeyProblem(
                ("network_settings", "memory", "sequence_length"),
                f"{network.sequence_length} is more than batch_size, {self.batch_size}. Lower it or raise batch_size",
            )

    def policy(self, network: NetworkSettings, signals: Sequence[str]) -> PolicyConfig:
        """Describe the policy to build. `signals` names the behavior's reward signals."""
        return PolicyConfig(network=network)

    def rollout_steps(self) -> int | None:
        """How many new steps an update should have at most, or None if `buffer_size` does not set that."""
        return self.buffer_size

    def for_one_step(self, rows: int) -> Self:
        """Settings under which an update takes one gradient step on `rows` steps. They are used to time devices."""
        return self.model_copy(update={"batch_size": rows, "buffer_size": rows})

    def for_short_run(self, steps: int, max_steps: int) -> Self:
        """Settings for `tune`: the same cost per step as a run of `max_steps`, with an update about every `steps`."""
        batches = max(2, steps // self.batch_size)
        return self.model_copy(update={"buffer_size": min(self.buffer_size, batches * self.batch_size)})

    def network_passes(self) -> int:
        """How many networks a minibatch passes through in a gradient step. It is used to estimate GPU memory."""
        return 2

    def handled_findings(self) -> Mapping[str, str]:
        """The codes of findings that the algorithm deals with itself, each with a sentence that says how."""
        return {}

    def credits_groups(self) -> bool:
        """Whether these settings give each agent its groupmates' rewards, in an algorithm that does not always."""
        return False

    def describe_choices(self) -> list[str]:
        """Sentences for the log, once the algorithm has chosen its settings."""
        return []

    def speed_advice(self, limit: str | None, working: float) -> str | None:
        """A line that replaces the general advice on speed. The learners worked for the share `working` of the time.

        `limit` is the start of a sentence if learning limited the rate, and otherwise None.
        """
        return None

    @classmethod
    def hint(cls, key: str) -> str:
        owners = [each for each in (PPOSettings, SACSettings) if key in each.model_fields]
        return f"It is for trainer_type {owners[0].trainer_names}." if owners else super().hint(key)


class PPOSettings(Hyperparameters):
    trainer_names: ClassVar[str] = "ppo or poca"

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

    def policy(self, network: NetworkSettings, signals: Sequence[str]) -> PolicyConfig:
        return PolicyConfig(network=network, value_heads=tuple(signals) if self.shared_critic else ())

    def for_one_step(self, rows: int) -> Self:
        return super().for_one_step(rows).model_copy(update={"num_epoch": 1})

    def network_passes(self) -> int:
        return 1 if self.shared_critic else 2


class POCASettings(PPOSettings):
    shared_critic: bool = Field(default=False, exclude=True)  # upstream refuses the key, so it is never written

    def check(self, network: NetworkSettings) -> None:
        super().check(network)
        if self.shared_critic:
            raise KeyProblem(("hyperparameters", "shared_critic"), "only ppo can share its critic")

    def network_passes(self) -> int:
        return 3


class SACSettings(Hyperparameters):
    trainer_names: ClassVar[str] = "sac"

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

    def check(self, network: NetworkSettings) -> None:
        super().check(network)
        if self.buffer_size < self.batch_size:
            raise KeyProblem(("hyperparameters", "buffer_size"), f"it must hold a batch of {self.batch_size}")

    def policy(self, network: NetworkSettings, signals: Sequence[str]) -> PolicyConfig:
        return PolicyConfig(network=network, squash=True)

    def rollout_steps(self) -> None:
        return None

    def for_one_step(self, rows: int) -> Self:
        return super().for_one_step(rows).model_copy(update={"steps_per_update": 1, "buffer_init_steps": 0})

    def for_short_run(self, steps: int, max_steps: int) -> Self:
        replay_size = min(self.buffer_size, max(max_steps, 2 * self.batch_size))
        return self.model_copy(update={"buffer_init_steps": 0, "buffer_size": replay_size})

    def network_passes(self) -> int:
        return 6
