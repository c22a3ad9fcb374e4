"""The five encoders of images. Each takes [N, channels, height, width], as bytes or as floats."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from paceline.config.network import SMALLEST_SIDE
from paceline.core.errors import ConfigError
from paceline.core.spec import Sensor
from paceline.fused.activations import LEAK
from paceline.nets.layers import he_layer
from paceline.nets.operators import encoded, on_one_core
from paceline.nets.stored import Parts, every_other

if TYPE_CHECKING:
    from paceline.nets.graph import Graph

CONVOLUTIONS: dict[str, tuple[tuple[int, int, int], ...]] = {  # channels, kernel, stride
    "simple": ((16, 8, 4), (32, 4, 2)),
    "nature_cnn": ((32, 8, 4), (64, 4, 2), (64, 3, 1)),
    "match3": ((35, 3, 1), (144, 3, 1)),
    "fully_connected": (),
}
RESNET_CHANNELS = (16, 32, 32)
GAIN = 1.41


def check_image(sensor: Sensor, kind: str) -> None:
    _, height, width = sensor.shape
    if min(height, width) < SMALLEST_SIDE[kind]:
        fitting = " or ".join(name for name, side in SMALLEST_SIDE.items() if side <= min(height, width))
        raise ConfigError(
            f"The sensor '{sensor.name}' gives images of {width} x {height}, but vis_encode_type: {kind} needs at "
            f"least {SMALLEST_SIDE[kind]} on each side. Set network_settings.vis_encode_type to {fitting}."
        )


def image_encoder(sensor: Sensor, kind: str, width: int) -> Convolutions | ResNet:
    check_image(sensor, kind)
    return ResNet(sensor.shape, width) if kind == "resnet" else Convolutions(sensor.shape, kind, width)


def _floats(images: Tensor, layout: torch.memory_format) -> Tensor:
    if images.dtype == torch.uint8:
        return images.to(torch.float32, memory_format=layout).div_(255)
    return images.contiguous(memory_format=layout)


class Convolutions(nn.Module):
    """Plain convolutions, if any, then a linear layer."""

    def __init__(self, shape: tuple[int, ...], kind: str, outputs: int) -> None:
        super().__init__()
        channels, height, width = shape
        # Channels-last measures quicker on a CPU, except where reordering costs more than the small layers gain.
        self.channels_last = kind != "fully_connected" and (kind, channels) != ("simple", 3)
        self.layers = nn.ModuleList()
        for filters, kernel, stride in CONVOLUTIONS[kind]:
            self.layers.append(nn.Conv2d(channels, filters, kernel, stride))
            channels, height, width = filters, (height - kernel) // stride + 1, (width - kernel) // stride + 1
        self.dense = he_layer(channels * height * width, outputs, GAIN)

    def forward(self, images: Tensor) -> Tensor:
        if self.layers and len(images) and on_one_core(images) and not images.requires_grad:
            return encoded(images, self.layers, self.dense)
        values = _floats(images, torch.channels_last if self.channels_last else torch.contiguous_format)
        for layer in self.layers:
            values = functional.leaky_relu_(layer(values), LEAK)
        return functional.leaky_relu_(self.dense(values.flatten(1)), LEAK)

    def to_onnx(self, graph: Graph, values: str) -> str:
        for layer in self.layers:
            values = graph.node("LeakyRelu", graph.convolution(values, cast(nn.Conv2d, layer)), alpha=LEAK)
        values = graph.linear(graph.reshape(values, self.dense.in_features), self.dense.weight, self.dense.bias)
        return graph.node("LeakyRelu", values, alpha=LEAK)

    def stored(self) -> Parts:
        return every_other("conv_layers", self.layers) | {"dense.0": self.dense}


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(channels, channels, 3, padding=1)
        self.second = nn.Conv2d(channels, channels, 3, padding=1)

    def forward(self, values: Tensor) -> Tensor:
        change: Tensor = self.second(functional.silu(self.first(functional.silu(values))))
        return values + change

    def to_onnx(self, graph: Graph, values: str) -> str:
        inner = graph.convolution(graph.swish(values), self.first)
        return graph.node("Add", values, graph.convolution(graph.swish(inner), self.second))

    def stored(self) -> Parts:
        return {"layers.1": self.first, "layers.3": self.second}


class ResNet(nn.Module):
    """The residual network of IMPALA (Espeholt et al., 2018), with swish."""

    def __init__(self, shape: tuple[int, ...], outputs: int) -> None:
        super().__init__()
        channels, height, width = shape
        self.sequential = nn.Sequential()
        for filters in RESNET_CHANNELS:
            self.sequential.append(nn.Conv2d(channels, filters, 3, padding=1)).append(nn.MaxPool2d(3, 2))
            self.sequential.append(_Residual(filters)).append(_Residual(filters))
            channels, height, width = filters, (height - 1) // 2, (width - 1) // 2
        self.dense = he_layer(channels * height * width, outputs, GAIN)

    def forward(self, images: Tensor) -> Tensor:
        values = functional.silu(self.sequential(_floats(images, torch.channels_last)))
        return functional.relu(self.dense(values.flatten(1)))

    def to_onnx(self, graph: Graph, values: str) -> str:
        for layer in self.sequential:
            if isinstance(layer, nn.Conv2d):
                values = graph.convolution(values, layer)
            elif isinstance(layer, _Residual):
                values = layer.to_onnx(graph, values)
            else:
                values = graph.node("MaxPool", values, kernel_shape=[3, 3], strides=[2, 2], pads=[0, 0, 0, 0])
        values = graph.reshape(graph.swish(values), self.dense.in_features)
        return graph.node("Relu", graph.linear(values, self.dense.weight, self.dense.bias))
