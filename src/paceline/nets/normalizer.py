"""Running normalisation of vector observations."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from paceline.core.steps import Array
from paceline.nets.stored import Parts

if TYPE_CHECKING:
    from paceline.nets.graph import Graph

LIMIT = 5.0  # in standard deviations
RANGE_PARTS = 4.0  # a `RangeNormalizer` divides by at least this part of the range
MAX_WIDENING = 8.0  # but by no more than this many standard deviations, or one glitch would flatten a value for good
HUGE = 1e30

_found: WeakKeyDictionary[nn.Module, list[tuple[int, Normalizer]]] = WeakKeyDictionary()


class Normalizer(nn.Module):
    mean: Tensor
    squares: Tensor  # the sum of squared deviations
    count: Tensor

    def __init__(self, size: int, sensor: int = 0) -> None:
        super().__init__()
        self.sensor = sensor  # which of the observations it reads
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("squares", torch.ones(size))
        self.register_buffer("count", torch.tensor(1))

    def statistics(self) -> list[Tensor]:
        """Its buffers. `buffers` takes longer to list them than a copy takes."""
        return [self.mean, self.squares, self.count]

    def deviation(self) -> Tensor:
        return (self.squares / self.count).sqrt_()

    def aligned(self, statistic: Tensor) -> Tensor:
        """A statistic, shaped to broadcast over a batch of observations."""
        return statistic

    def forward(self, values: Tensor) -> Tensor:
        return ((values - self.aligned(self.mean)) / self.aligned(self.deviation())).clamp(-LIMIT, LIMIT)

    def to_onnx(self, graph: Graph, values: str) -> str:
        centred = graph.node("Sub", values, self.aligned(self.mean))
        return graph.clip(graph.node("Div", centred, self.aligned(self.deviation())), -LIMIT, LIMIT)

    @torch.no_grad()
    def update(self, rows: Tensor) -> None:
        """Chan's merge of two sets' moments, whose terms rounding cannot make negative."""
        if not len(rows):
            return
        centre = rows.mean(0)
        shift, share = centre - self.mean, len(rows) / (self.count + len(rows))
        self.squares += (rows - centre).square_().sum(0) + shift.square() * (share * self.count)
        self.mean += shift * share
        self.count += len(rows)

    def stored(self) -> Parts:
        return {
            "normalizer.normalization_steps": self.count,
            "normalizer.running_mean": self.mean,
            "normalizer.running_variance": self.squares,
        }


class RangeNormalizer(Normalizer):
    """Gives the same result for any scale and offset of its inputs, from its first update on.

    It divides by the standard deviation, but by at least a share of the range seen, so that a rare flag or spike stays
    small. A value that has never changed becomes 0. For a buffer sensor the statistics are per feature, over the
    entities that are present, and for an image they are per channel.
    """

    low: Tensor
    high: Tensor

    def __init__(self, shape: tuple[int, ...], sensor: int) -> None:
        self._rank = len(shape)
        size = shape[0] if self._rank == 3 else shape[-1]
        super().__init__(size, sensor)
        self.count.zero_()
        self.squares.zero_()
        self.register_buffer("low", torch.full((size,), HUGE))  # `low` > `high` marks a value that was never seen
        self.register_buffer("high", torch.full((size,), -HUGE))

    def statistics(self) -> list[Tensor]:
        return [*super().statistics(), self.low, self.high]

    def deviation(self) -> Tensor:
        plain = (self.squares / self.count.clamp(min=1)).sqrt_()
        deviation = ((self.high - self.low) / RANGE_PARTS).clamp_(plain, MAX_WIDENING * plain)
        return deviation.where(self.high > self.low, HUGE)

    def _by_feature(self, rows: Tensor) -> Tensor:
        rows = rows.movedim(1, -1).flatten(0, -2) if self._rank == 3 else rows.flatten(0, -2)
        return rows[rows.any(1)] if self._rank == 2 else rows

    def covers(self, rows: Tensor) -> bool:
        """Whether no value lies beyond its range so far by more than half of that range."""
        rows, margin = self._by_feature(rows), (self.high - self.low) / 2
        return bool(((rows >= self.low - margin) & (rows <= self.high + margin)).all())

    @torch.no_grad()
    def update(self, rows: Tensor) -> None:
        rows = self._by_feature(rows)
        if not len(rows):
            return
        self.mean.copy_(rows[0].where(self.low > self.high, self.mean))  # the old count says nothing of a new value
        self.low.clamp_(max=rows.amin(0))
        self.high.clamp_(min=rows.amax(0))
        super().update(rows)

    def stored(self) -> Parts:
        return super().stored() | {"normalizer.low": self.low, "normalizer.high": self.high}

    def aligned(self, statistic: Tensor) -> Tensor:
        return statistic[None, :, None, None] if self._rank == 3 else statistic


def normalizers(module: nn.Module) -> list[tuple[int, Normalizer]]:
    """Every normaliser inside the module, with the index of its sensor."""
    if module not in _found:  # the search takes longer than the update of a small chunk
        _found[module] = [(part.sensor, part) for part in module.modules() if isinstance(part, Normalizer)]
    return _found[module]


def update_normalizers(module: nn.Module, observations: Sequence[Tensor | Array]) -> None:
    for sensor, normalizer in normalizers(module):
        normalizer.update(torch.as_tensor(observations[sensor], device=normalizer.mean.device))


def ranges_cover(module: nn.Module, observations: Sequence[Array]) -> bool:
    """Whether each of the module's `RangeNormalizer`s covers these observations."""
    return all(
        normalizer.covers(torch.as_tensor(observations[sensor], device=normalizer.mean.device))
        for sensor, normalizer in normalizers(module)
        if isinstance(normalizer, RangeNormalizer)
    )


def copied_normalizers(module: nn.Module) -> nn.Module:
    """They alone, as they stand now."""
    return nn.ModuleList(copy.deepcopy(normalizer) for _, normalizer in normalizers(module))


def copy_normalizers(source: nn.Module, target: nn.Module) -> None:
    """Give each of the target's normalisers, in however many bodies, the source's statistics for its sensor."""
    originals = {sensor: normalizer.statistics() for sensor, normalizer in normalizers(source)}
    for sensor, normalizer in normalizers(target):
        torch._foreach_copy_(normalizer.statistics(), originals[sensor])
