"""Runs a PyTorch body and its head through the fused layers, which work on the very same parameters."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from paceline.core.jit import Indices, Matrix
from paceline.core.steps import Array
from paceline.fused.dense import NO_ACTIVATION, Dense, normalize
from paceline.fused.lstm import Lstm
from paceline.fused.product import Scratch
from paceline.nets.body import Body
from paceline.nets.fused_layers import FlatParameters
from paceline.nets.normalizer import LIMIT, Normalizer, normalizers
from paceline.nets.observation_encoder import VECTOR, ObservationEncoder
from paceline.nets.visual import Convolutions, ResNet


def is_dense(body: Body, device: torch.device) -> bool:
    """Whether one fused `Dense` runs this whole body on this device."""
    return device.type == "cpu" and body.fused_layers() is not None


def is_fused(body: Body, device: torch.device) -> bool:
    """Whether a `FusedBody` runs this body on this device."""
    return can_encode(body.encoder, device) and body.hyper is None and body.trunk.fused_layers() is not None


def can_encode(encoder: ObservationEncoder, device: torch.device) -> bool:
    resnets = any(isinstance(processor, ResNet) for processor in encoder.processors)
    return device.type == "cpu" and not (encoder.entities or resnets)


def concatenated(observations: list[Array]) -> Array:
    """All vector sensors side by side."""
    return observations[0] if len(observations) == 1 else np.concatenate(observations, axis=1)


def joined(results: list[tuple[Matrix, Matrix | None]]) -> tuple[Matrix, Matrix | None]:
    """Concatenate the outputs and the memories of several passes into new arrays."""
    memories = [memory for _, memory in results if memory is not None]
    return np.concatenate([outputs for outputs, _ in results]), np.concatenate(memories) if memories else None


class _Scaling:
    """One sensor's normaliser, if it has any, as the table that `fused.dense.normalize` takes."""

    def __init__(self, size: int, normalizer: Normalizer | None) -> None:
        self._normalizer, self._statistics = normalizer, list[bytes]()
        self._buffers = [buffer.numpy() for buffer in normalizer.buffers()] if normalizer else []
        self._table = np.repeat(np.array([[0], [1], [np.inf]], np.float32), size, axis=1)

    def table(self) -> Matrix:
        if self._normalizer and (statistics := [buffer.tobytes() for buffer in self._buffers]) != self._statistics:
            self._statistics, mean = statistics, self._normalizer.mean.numpy()
            table = self._table.reshape(3, len(mean), self._table.shape[1] // max(1, len(mean)))  # images: by channel
            table[0], table[1], table[2] = mean[:, None], 1 / self._normalizer.deviation().numpy()[:, None], LIMIT
        return self._table


class FusedEncoder:
    """The counterpart of `ObservationEncoder`, for vectors and images."""

    def __init__(self, encoder: ObservationEncoder, flat: FlatParameters) -> None:
        found, self.width, self._scratch = dict(normalizers(encoder)), encoder.width, Scratch()
        self.images = {
            index: flat.image_encoder(encoder.shapes[index], processor.layers, processor.dense)
            for index, processor in enumerate(encoder.processors)
            if isinstance(processor, Convolutions)
        }
        self._scalings = {
            index: _Scaling(int(np.prod(shape)), found.get(index))
            for index, shape in enumerate(encoder.shapes)
            if len(shape) == VECTOR or index in found
        }
        widths = [self.images[i].width if i in self.images else shape[0] for i, shape in enumerate(encoder.shapes)]
        self._starts = [sum(widths[:index]) for index in range(len(widths))]
        self.cost = sum(image.cost for image in self.images.values())

    def refresh(self) -> None:
        for image in self.images.values():
            image.refresh()

    def scaling(self) -> Matrix:
        """The table for `concatenated` observations."""
        return np.concatenate([scaling.table() for scaling in self._scalings.values()], axis=1)

    def forward(self, observations: Sequence[Array], rows: Indices) -> Matrix:
        encoding = self._scratch.matrix(len(rows), self.width)
        for index, (values, start) in enumerate(zip(observations, self._starts, strict=True)):
            if index not in self.images:
                normalize(values, rows, self._scalings[index].table(), encoding, start)
                continue
            images, which = values.reshape(len(values), -1), rows
            if index in self._scalings:
                scaled = np.empty((len(rows), images.shape[1]), np.float32)
                normalize(images, rows, self._scalings[index].table(), scaled, 0)
                images, which = scaled, np.arange(len(rows), dtype=np.int64)
            encoding[:, start : start + self.images[index].width] = self.images[index].forward(images, which)
        return encoding

    def backward(self, delta: Matrix) -> None:
        for index, image in self.images.items():
            image.backward(delta[:, self._starts[index] :][:, : image.width].copy())


class FusedBody:
    """The counterpart of a `Body` and a linear head. Call `refresh` first, and whenever the weights have changed."""

    def __init__(self, body: Body, head: nn.Linear, flat: FlatParameters) -> None:
        hidden, last = body.trunk.fused_layers() or [], [(head, NO_ACTIVATION)]
        self.encoder = FusedEncoder(body.encoder, flat)
        self.recurrent: tuple[Lstm, Dense] | None = None  # the LSTM and the head, which otherwise ends `dense`
        if body.memory:
            self.dense, lstm = flat.recurrent(hidden, body.memory.lstm)
            self.recurrent = lstm, flat.dense(last)
        else:
            self.dense = flat.dense([*hidden, *last], near_zero=bool(normalizers(body)))
        self._layers: list[FusedEncoder | Dense | Lstm] = [self.encoder, self.dense, *(self.recurrent or ())]
        self.width = head.out_features
        self.cost = sum(layer.cost for layer in self._layers)  # multiplications per row

    def refresh(self) -> None:
        for layer in self._layers:
            layer.refresh()

    def forward(
        self, observations: Sequence[Array], rows: Indices, lengths: Indices, memory: Matrix | None
    ) -> tuple[Matrix, Matrix | None]:
        """The head's outputs for `rows`, which form sequences of these `lengths`, and the memory after each."""
        values = self.dense.forward(self.encoder.forward(observations, rows))
        if self.recurrent is None:
            return values, None
        values, memory = self.recurrent[0].forward(values, lengths, memory)
        return self.recurrent[1].forward(values), memory

    def backward(self, delta: Matrix) -> None:
        if self.recurrent:
            delta = self.recurrent[0].backward(self.recurrent[1].backward(delta, True))
        self.encoder.backward(self.dense.backward(delta, bool(self.encoder.images)))
