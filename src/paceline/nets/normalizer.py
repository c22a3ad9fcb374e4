"""Running normalisation of vector observations."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from paceline.core.steps import Array
from paceline.nets.stored import Parts

if TYPE_CHECKING:
    from paceline.nets.graph import Graph

LIMIT = 5.0  # in standard deviations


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

    def deviation(self) -> Tensor:
        return (self.squares / self.count).sqrt_()

    def forward(self, values: Tensor) -> Tensor:
        return ((values - self.mean) / self.deviation()).clamp(-LIMIT, LIMIT)

    def to_onnx(self, graph: Graph, values: str) -> str:
        return graph.clip(graph.node("Div", graph.node("Sub", values, self.mean), self.deviation()), -LIMIT, LIMIT)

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


def normalizers(module: nn.Module) -> list[tuple[int, Normalizer]]:
    """Every normaliser inside the module, with the index of its sensor."""
    return [(part.sensor, part) for part in module.modules() if isinstance(part, Normalizer)]


def update_normalizers(module: nn.Module, observations: Sequence[Tensor | Array]) -> None:
    for sensor, normalizer in normalizers(module):
        normalizer.update(torch.as_tensor(observations[sensor], device=normalizer.mean.device))


def copied_normalizers(module: nn.Module) -> nn.Module:
    """They alone, as they stand now."""
    return nn.ModuleList(copy.deepcopy(normalizer) for _, normalizer in normalizers(module))


def copy_normalizers(source: nn.Module, target: nn.Module) -> None:
    """Give each of the target's normalisers, in however many bodies, the source's statistics for its sensor."""
    originals = dict(normalizers(source))
    for sensor, normalizer in normalizers(target):
        for buffer, original in zip(normalizer.buffers(), originals[sensor].buffers(), strict=True):
            buffer.copy_(original)
