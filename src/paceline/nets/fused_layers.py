"""Builds the layers of `paceline.fused` from PyTorch's, over a flat array that holds their parameters."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, cast

from torch import Tensor, nn

from paceline.core.jit import Vector
from paceline.fused import convolution, paired_convolution, wide
from paceline.fused.bfloat16 import convolution as rounded_convolution
from paceline.fused.bfloat16 import dense as rounded_dense
from paceline.fused.bfloat16.support import LEAST_WEIGHTS
from paceline.fused.bfloat16.tiles import DEPTH
from paceline.fused.convolution import RUN, Filters, ImageEncoder
from paceline.fused.dense import FLOAT32, LEAKY_RELU, NO_ACTIVATION, Dense, Layer
from paceline.fused.lstm import Lstm
from paceline.fused.simd import LANES


def offset(parameter: Tensor) -> int:
    """Where a parameter starts in the flat tensor that it is a view of."""
    return int(parameter.storage_offset())


@dataclass(frozen=True)
class FlatParameters:
    weights: Vector
    gradient: Vector  # which `backward` writes
    place: Callable[[Tensor], int] = offset
    bfloat16: bool = False  # for the products of large layers

    def dense(self, layers: Iterable[tuple[nn.Linear, int]], near_zero: bool = False) -> Dense:
        """From linear layers, each with its activation. Only inputs that stay `near_zero` can bear bfloat16."""
        stack = [self._layer(each.weight, each.bias, kind) for each, kind in layers]
        rounds = self.bfloat16 and near_zero and sum(each.inputs * each.outputs for each in stack) >= LEAST_WEIGHTS
        return Dense(self.weights, self.gradient, stack, rounded_dense.BFLOAT16 if rounds else None)

    def recurrent(self, layers: Iterable[tuple[nn.Linear, int]], lstm: nn.LSTM) -> tuple[Dense, Lstm]:
        """Linear layers and the LSTM after them. The stack ends with the terms that it adds to the LSTM's gates."""
        weight, hidden_weight, bias, hidden_bias = cast(list[Tensor], lstm.all_weights[0])
        below = [*(self._layer(each.weight, each.bias, kind) for each, kind in layers), self._layer(weight, bias)]
        on_hidden = self._layer(hidden_weight, hidden_bias)
        return Dense(self.weights, self.gradient, below), Lstm(self.weights, self.gradient, on_hidden)

    def image_encoder(self, shape: tuple[int, ...], convolutions: nn.ModuleList, dense: nn.Linear) -> ImageEncoder:
        filters = [
            Filters(self.place(each.weight), self.place(each.bias), len(each.bias), each.kernel_size[0], each.stride[0])
            for each in cast(Iterable[Any], convolutions)
        ]
        channels = [shape[0], *(each.number for each in filters)]
        fills_tiles = all(
            each.side * each.stride * count % DEPTH == 0 for each, count in zip(filters, channels, strict=False)
        )
        rounds = self.bfloat16 and bool(filters) and filters[0].stride % RUN == 0 and fills_tiles
        kernels = [rounded_convolution.BFLOAT16 if rounds else convolution.FLOAT32 for _ in filters]
        if filters and not rounds and filters[0].number == paired_convolution.FILTERS and filters[0].stride % 2 == 0:
            kernels[0] = paired_convolution.PAIRED
        last = self.dense([(dense, LEAKY_RELU)], rounds)
        if last.kernels is FLOAT32 and last.cost >= wide.LEAST_WEIGHTS and dense.in_features % LANES == 0:
            last = Dense(self.weights, self.gradient, [self._layer(dense.weight, dense.bias, LEAKY_RELU)], wide.WIDE)
        return ImageEncoder(self.weights, self.gradient, shape, filters, last, kernels)

    def _layer(self, weight: Tensor, bias: Tensor, kind: int = NO_ACTIVATION) -> Layer:
        return Layer(self.place(weight), self.place(bias), weight.shape[1], weight.shape[0], kind)
