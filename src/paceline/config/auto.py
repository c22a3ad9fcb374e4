"""The settings of `trainer_type: auto`. Each key is `auto` unless the config fixes it."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from typing_extensions import Self

from paceline.config.fields import Auto, AutoReal, Count, Fraction, Lower, NonNegative, is_auto, or_auto
from paceline.config.hyperparameters import Hyperparameters
from paceline.config.network import NetworkSettings, PolicyConfig

SPARE_SHARE = 0.4  # a learner that works for less of the time can take the next effort without delaying the game
USEFUL_UPDATE = 4096  # steps, which is a trajectory from each of 256 agents
EFFORTS = "low", "normal", "high"

DEFAULTS: dict[str, Any] = {
    "network_settings": {"normalize": True, "hidden_units": "auto", "num_layers": "auto", "vis_encode_type": "auto"},
    "max_steps": "auto",
    "time_horizon": "auto",
    "summary_freq": 10000,
}
WITHOUT_CONFIG = {"hyperparameters": {"add_self_play": True}}
SELF_PLAY = {"save_steps": 5000, "swap_steps": 2000, "team_change": 25000}

Switch = Annotated[bool, or_auto(Auto(0))]


class AutoSettings(Hyperparameters):
    batch_size: Annotated[Count, or_auto(Auto(128))] = Auto(128)
    buffer_size: Annotated[Count, or_auto(Auto(256))] = Auto(256)  # new steps in each update
    learning_rate: Annotated[NonNegative, or_auto(AutoReal(3e-4))] = AutoReal(3e-4)
    beta: Annotated[NonNegative, or_auto(AutoReal(0.01))] = AutoReal(0.01)
    lambd: Annotated[Fraction, or_auto(AutoReal(0.95))] = AutoReal(0.95)
    num_epoch: Annotated[Count, or_auto(Auto(8))] = Auto(8)  # how often each step is learned from, on average
    effort: Annotated[Literal["low", "normal", "high"], Lower] = "normal"
    group_credit: Switch = Auto(0)  # type: ignore[assignment]
    add_memory: bool = True  # when the diagnostics find that the agent needs it
    add_curiosity: bool = True  # when the diagnostics find no reward
    add_self_play: bool = False  # when the game has several teams

    def check(self, network: NetworkSettings) -> None:
        """A minibatch holds at least one sequence, whatever `batch_size` is."""

    def policy(self, network: NetworkSettings, signals: Sequence[str]) -> PolicyConfig:
        return PolicyConfig(network=network, trunk="layer_norm", any_scale=network.normalize)

    def handled_findings(self) -> Mapping[str, str]:
        handled = {"reward-scale": "auto rescales rewards.", "observation-scale": "auto normalizes observations."}
        handled |= {"needs-memory": "auto adds a memory, and keeps what it has learned."} if self.add_memory else {}
        return handled | ({"no-reward": "auto tries curiosity."} if self.add_curiosity else {})

    def credits_groups(self) -> bool:
        return bool(self.group_credit)

    def describe_choices(self) -> list[str]:
        return [
            f"Effort: {self.effort}.",
            "The discount, the learning rate and exploration follow the data: see Policy/ in TensorBoard.",
        ]

    def speed_advice(self, limit: str | None, working: float) -> str | None:
        level = EFFORTS.index(self.effort)
        if limit and not level:
            return f"{limit}, even at `effort: low`: it takes more cores, or fewer hidden_units, to go faster."
        if limit:
            lower = EFFORTS[level - 1]
            return f"{limit}: try `effort: {lower}` under hyperparameters, which needs more decisions but less time."
        if self.effort != EFFORTS[-1] and working < SPARE_SHARE:
            return (
                f"The learner worked for only {working:.0%} of the time: try "
                f"`effort: {EFFORTS[level + 1]}` under hyperparameters, which needs fewer decisions."
            )
        return None

    def rollout_steps(self) -> int:
        """The updates grow with the agents, but past this size each decision teaches clearly less."""
        return USEFUL_UPDATE if is_auto(self.buffer_size) else self.buffer_size

    def for_one_step(self, rows: int) -> Self:
        return super().for_one_step(rows).model_copy(update={"num_epoch": 1})

    def for_short_run(self, steps: int, max_steps: int) -> Self:
        return self
