"""The settings that describe a network."""

from typing import Annotated, Literal

from pydantic import Field

from paceline.config.fields import Auto, AutoText, Count, Lower, Model, Natural, or_auto

Encoder = Annotated[Literal["simple", "nature_cnn", "resnet", "match3", "fully_connected"], Lower]
SMALLEST_SIDE = {"simple": 20, "nature_cnn": 36, "resnet": 15, "match3": 5, "fully_connected": 1}  # pixels


class MemorySettings(Model):
    home = "under network_settings.memory"
    ignores_unknown_keys = True

    sequence_length: Count = 64
    memory_size: Count = Field(default=128, multiple_of=2)


class NetworkSettings(Model):
    home = "under network_settings"
    ignores_unknown_keys = True

    normalize: bool = False
    hidden_units: Annotated[Count, or_auto(Auto(128))] = 128
    num_layers: Annotated[Natural, or_auto(Auto(2))] = 2
    vis_encode_type: Annotated[Encoder, or_auto(AutoText("simple"))] = "simple"
    memory: MemorySettings | None = None
    goal_conditioning_type: Annotated[Literal["hyper", "none"], Lower] = "hyper"
    deterministic: bool = False

    @property
    def sequence_length(self) -> int:
        """How many consecutive steps form one training sequence."""
        return self.memory.sequence_length if self.memory else 1


class PolicyConfig(Model):
    """All that is needed, beside the `Spec`, to build a policy. Checkpoints store it."""

    network: NetworkSettings = Field(default_factory=NetworkSettings)
    trunk: str = "swish"  # a key of `nets.trunks.TRUNKS`
    any_scale: bool = False  # observations go through a `RangeNormalizer`
    squash: bool = False  # actions are tanh of the Gaussian's samples, and sigma depends on the observation
    value_heads: tuple[str, ...] = ()  # reward signals whose value is predicted from the policy's own body
    ignored_buffers: tuple[int, ...] = ()  # buffer sensors, by index, that an old policy must not see; never all
