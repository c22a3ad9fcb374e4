"""Lets an update work on a copy of a network without the observed values that have never changed.

Their normaliser makes those 0, so they neither affect an output nor get a gradient.
Flags that are never set are common in rays and grids, and the optimiser's cost grows with the square of the inputs.
"""

import copy
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn

from paceline.algorithms.auto.networks import Network
from paceline.core.steps import Array
from paceline.nets.critic import Critic
from paceline.nets.group_critic import GroupCritic
from paceline.nets.normalizer import RangeNormalizer
from paceline.nets.policy import Policy

LEAST_CONSTANTS, LEAST_SHARE = 32, 0.2  # of the inputs; fewer would not pay for the copying


def needed_inputs(*networks: Network) -> list[Array] | None:
    """For each sensor, the indices of the values that these networks need. None if they should stay whole."""
    needed: Array | None = None
    for network in networks:
        if isinstance(network.module, GroupCritic) or not network.fused:
            return None
        encoder = network.module.body.encoder
        if not encoder.any_scale or encoder.width < LEAST_CONSTANTS or any(len(each) > 1 for each in encoder.shapes):
            return None
        own = torch.cat([each.high > each.low for each in _normalizers(network.module)])
        own |= network.optimizer.rotated_inputs(_first_layer(network.module))
        needed = own.numpy() if needed is None else needed | own.numpy()
    assert needed is not None
    if not needed.any() or np.count_nonzero(~needed) < max(LEAST_CONSTANTS, LEAST_SHARE * len(needed)):
        return None
    return [np.flatnonzero(part) for part in np.split(needed, np.cumsum(encoder.shapes)[:-1])]


class Narrowing:
    """Keeps the narrow copy of one network for as long as the same inputs are needed."""

    def __init__(self, whole: Network) -> None:
        self.whole = whole
        self._inputs: list[list[int]] = []
        self._module: Policy | Critic | None = None

    @contextmanager
    def to(self, inputs: list[Array] | None) -> Iterator[Network]:
        """A network for only these values of each sensor. The whole one gets what it learns in the block."""
        if inputs is None:
            yield self.whole
            return
        if (wanted := [each.tolist() for each in inputs]) != self._inputs:
            self._build(inputs)
            self._inputs = wanted
        for whole, narrow, kept in zip(
            *map(_normalizers, (self.whole.module, self._narrow.module)), inputs, strict=True
        ):
            for name, statistic in whole.named_buffers():
                narrow.get_buffer(name).copy_(statistic[kept] if statistic.ndim else statistic)
        with self._narrow.optimizer.standing_in(self.whole.optimizer, self._places):
            yield self._narrow

    def _build(self, inputs: list[Array]) -> None:
        assert not isinstance(self.whole.module, GroupCritic)
        self._module = module = self._module or copy.deepcopy(self.whole.module)
        encoder, first, whole = module.body.encoder, _first_layer(module), _first_layer(self.whole.module)
        starts = np.cumsum([0, *np.ravel(self.whole.module.body.encoder.shapes)[:-1]])
        columns = torch.from_numpy(np.concatenate([start + kept for start, kept in zip(starts, inputs, strict=True)]))
        encoder.shapes, encoder.width = [kept.shape for kept in inputs], len(columns)
        for normalizer, shape in zip(_normalizers(module), encoder.shapes, strict=True):
            for name, blank in RangeNormalizer(shape, normalizer.sensor).named_buffers():
                setattr(normalizer, name, blank)
        first.weight, first.in_features = nn.Parameter(whole.weight.detach()[:, columns]), len(columns)
        unrotated = None if self.whole.optimizer.rotates(whole) else first
        self._narrow = Network(module, self.whole.threads, unrotated)
        self._places = self.whole.optimizer.places(whole, columns)


def _normalizers(module: nn.Module) -> list[RangeNormalizer]:
    return [
        each for each in module.get_submodule("body.encoder.processors").children() if isinstance(each, RangeNormalizer)
    ]


def _first_layer(module: nn.Module) -> nn.Linear:
    return next(each for each in module.get_submodule("body.trunk").modules() if isinstance(each, nn.Linear))
