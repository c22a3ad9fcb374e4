"""A body with a value head for each reward signal: PPO's V, and SAC's V and Q."""

from collections.abc import Sequence

from torch import Tensor, nn

from paceline.config.settings import NetworkSettings
from paceline.core.spec import Sensor
from paceline.nets.body import Body
from paceline.nets.layers import xavier_layer
from paceline.nets.policy import Policy
from paceline.nets.stored import Parts, value_heads


class Critic(nn.Module):
    """It takes `actions` continuous actions beside the observations, and gives `outputs` values for each signal."""

    def __init__(
        self,
        sensors: Sequence[Sensor],
        network: NetworkSettings,
        signals: list[str],
        actions: int = 0,
        outputs: int = 1,
        trunk: str = "swish",
        any_scale: bool = False,
    ) -> None:
        super().__init__()
        self.signals, self.outputs = signals, outputs
        self.body = Body(sensors, network, actions, trunk, any_scale)
        self.head = xavier_layer(self.body.width, outputs, blocks=len(signals))

    def forward(
        self,
        observations: Sequence[Tensor],
        actions: Tensor | None = None,
        memory: Tensor | None = None,
        length: int = 1,
    ) -> tuple[Tensor, Tensor | None]:
        """Values [N, signals, outputs], and the memory after each sequence's last step."""
        encoding, memory = self.body(observations, actions, memory, length)
        return self.head(encoding).unflatten(1, (len(self.signals), self.outputs)), memory

    def stored(self) -> Parts:
        return {"network_body": self.body} | value_heads(self.head, self.signals)


def shared_critic(policy: Policy) -> Critic:
    """A policy's own body and value heads as a `Critic`. The two share their weights."""
    assert policy.value_head is not None
    critic = Critic(policy.spec.sensors, policy.network, list(policy.config.value_heads))
    critic.body, critic.head = policy.body, policy.value_head
    return critic
