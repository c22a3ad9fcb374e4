"""The critic of MA-POCA (Cohen et al., 2021): a group's value, and each member's counterfactual baseline."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from paceline.config.settings import NetworkSettings
from paceline.core.spec import Spec
from paceline.nets.attention import Attention, embedding_layer
from paceline.nets.layers import he_layers, through, xavier_layer
from paceline.nets.memory import Memory
from paceline.nets.observation_encoder import ObservationEncoder
from paceline.nets.stored import Parts, every_other, value_heads

LARGE_GROUP = 32  # from here on, members share their group's attention
MAX_DISTINCT_SHARE = 0.5  # of a batch's groups. With more, too few members have a group in common

Projected = tuple[Tensor, Tensor]  # as `Attention.project` returns it


class GroupCritic(nn.Module):
    """The value sees every member's observation. The baseline also sees the actions of all but the agent."""

    n_max: Tensor  # the largest group seen

    def __init__(self, spec: Spec, network: NetworkSettings, signals: list[str], any_scale: bool = False) -> None:
        super().__init__()
        units = network.hidden_units
        self.spec, self.signals = spec, signals
        self.encoder = ObservationEncoder(spec.sensors, network, any_scale)
        self.observing = embedding_layer(self.encoder.width, units)
        self.acting = embedding_layer(self.encoder.width + spec.continuous + spec.choices, units)
        self.attention = Attention(units)
        self.trunk = he_layers(units, units, max(network.num_layers, 1), math.sqrt(0.125 / units))
        self.memory = Memory(units, network.memory.memory_size) if network.memory else None
        self.memory_size = 2 * network.memory.memory_size if network.memory else 0  # the value's, then the baseline's
        self.width, self.sequence_length = self.memory.width if self.memory else units, network.sequence_length
        self.head = xavier_layer(self.width + 1, 1, blocks=len(signals))
        self.register_buffer("n_max", torch.tensor(1.0))

    def forward(
        self,
        observations: Sequence[Tensor],
        actions: Tensor,
        members: Tensor,
        memory: Tensor | None = None,
        length: int = 1,
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """Values and baselines, each [N, signals], and the memory after each sequence's last step.

        Observations and one-hot actions are of distinct rows. `members` is int64 [N, 1 + mates] into those rows: the
        agent comes first, and -1 pads.
        """
        valid = members >= 0
        encoding = through(self.trunk, self._attend(observations, actions, members))
        if self.memory is None:
            memory = None
        else:
            encoding, after = self.memory(encoding, None if memory is None else torch.cat(memory.chunk(2, 1)), length)
            memory = torch.cat(after.chunk(2), 1)
        count = valid.sum(1, keepdim=True).to(encoding.dtype)
        self.n_max.clamp_(min=count.max())
        values, baselines = self.head(torch.cat([encoding, (2 * count / self.n_max - 1).repeat(2, 1)], 1)).chunk(2)
        return values, baselines, memory

    def _attend(self, observations: Sequence[Tensor], actions: Tensor, members: Tensor) -> Tensor:
        """[2 x N, hidden_units]: the groups as the value sees them, then as the baseline does."""
        encoding, _ = self.encoder(observations)
        embedded = torch.cat([self.observing(encoding), self.acting(torch.cat([encoding, actions], 1))])
        projected = self.attention.project(functional.silu(embedded))  # the rows without actions, then with them
        if members.shape[1] >= LARGE_GROUP:
            groups, which = torch.unique(members.sort(1).values, dim=0, return_inverse=True)
            if len(groups) <= MAX_DISTINCT_SHARE * len(members):
                return self._attend_by_group(projected, members, groups, which)
        return self._pool(projected, torch.cat([members, _with_mates_actions(members, len(encoding))]))

    def _attend_by_group(self, projected: Projected, members: Tensor, groups: Tensor, which: Tensor) -> Tensor:
        """The same result, with one attention for all members of a group at one step, and not one for each member."""
        count, agents = len(projected[0]) // 2, members[:, 0]
        place = (groups[which] == agents[:, None]).byte().argmax(1)
        acting, observing = _picked(projected, groups.clamp(min=0) + count), _picked(projected, agents.clamp(min=0))
        baselines, exact = self.attention.pool_variants(acting, groups >= 0, which, place, observing)
        if len(inexact := (~exact | (agents < 0)).nonzero()[:, 0]):
            again = self._pool(projected, _with_mates_actions(members[inexact], count))
            baselines = baselines.index_copy(0, inexact, again)
        return torch.cat([self._pool(projected, groups).index_select(0, which), baselines])

    def _pool(self, projected: Projected, picks: Tensor) -> Tensor:
        return self.attention.pool(*_picked(projected, picks.clamp(min=0)), picks >= 0)

    def stored(self) -> Parts:
        body: Parts = {
            "_current_max_agents": self.n_max,
            "observation_encoder": self.encoder,
            "processors": self.encoder.processors,
            "obs_encoder.self_ent_encoder.seq_layers.0": self.observing,
            "obs_action_encoder.self_ent_encoder.seq_layers.0": self.acting,
            "self_attn": self.attention,
            **every_other("linear_encoder.seq_layers", self.trunk),
        }
        if self.memory is not None:
            body["lstm"] = self.memory
        return {f"network_body.{name}": part for name, part in body.items()} | value_heads(self.head, self.signals)


def _with_mates_actions(members: Tensor, offset: int) -> Tensor:
    """`members`, with each mate's index moved to its row with an action."""
    mates = members[:, 1:]
    return torch.cat([members[:, :1], torch.where(mates < 0, mates, mates + offset)], 1)


def _picked(projected: Projected, picks: Tensor) -> Projected:
    rows, projections = (part.index_select(0, picks.flatten()).view(*picks.shape, -1) for part in projected)
    return rows, projections
