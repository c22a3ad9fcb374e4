"""One-sided SOAP (Vyas et al., 2024): Adam in the eigenbasis of each layer's inputs.

A layer's inputs are strongly correlated, so plain Adam spends its steps on a few directions. In the rotated basis
every direction learns at a like rate.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from paceline.core.jit import Indices
from paceline.fused import soap
from paceline.nets.flat import Adam

MAX_INPUTS = 520  # a layer with more gets plain Adam, since rotating would cost several times what the layer does
MEASURE_EVERY, ROTATE_EVERY = 4, 256  # steps between two samples of the covariance, and between two new bases
KEPT = 0.5  # of the covariance, at each new basis
DAMPING = 0.3  # at a new basis, no direction's gradient is taken to be below this share of the typical one


@dataclass(slots=True)
class _Layer:
    """Views of a linear layer or a convolution. The matrices [outputs, inputs + 1] have the bias as a last column."""

    gradient: tuple[Tensor, Tensor]  # of the weight [outputs, inputs], and of the bias [outputs, 1]
    change: tuple[Tensor, Tensor]
    rotated_gradient: Tensor  # the same memory as `gradient`
    rotated_change: Tensor
    mean: Tensor
    square: Tensor
    covariance: Tensor  # [inputs + 1, inputs + 1]
    basis: Tensor  # its eigenvectors


class Soap(Adam):
    """Other parameters get plain Adam. `rates` multiplies the step of each weight. A step overwrites `gradient`."""

    def __init__(self, module: nn.Module, unrotated: nn.Linear | None = None) -> None:
        super().__init__(module.parameters())
        self.rates, self._change = torch.ones_like(self.weights), torch.zeros_like(self.weights)
        weights = [
            each.weight
            for each in module.modules()
            if isinstance(each, nn.Linear | nn.Conv2d)
            and each.bias is not None
            and each is not unrotated
            and each.weight[0].numel() <= MAX_INPUTS
        ]
        sizes = [2 * (weight[0].numel() + 1) ** 2 for weight in weights]
        self._bases = self.weights.new_zeros(sum(sizes))
        self._layers = list(map(self._layer, weights, self._bases.split_with_sizes(sizes)))
        self._by_start = {weight.storage_offset(): each for weight, each in zip(weights, self._layers, strict=True)}
        self._fused, self._last_count = None, -1
        if self.weights.is_cpu:
            rotations = [
                soap.Rotation(int(start), len(layer.mean), len(layer.basis), int(layer.covariance.storage_offset()))
                for start, layer in self._by_start.items()
            ]
            self._fused = soap.state_of(self.arrays(), self.rates.numpy(), self._bases.numpy(), rotations)

    def rates_of(self, parameter: Tensor) -> Tensor:
        return self.rates[parameter.storage_offset() :][: parameter.numel()].view_as(parameter)

    def rotates(self, linear: nn.Linear) -> bool:
        return linear.weight.storage_offset() in self._by_start

    def rotated_inputs(self, linear: nn.Linear) -> Tensor:
        """bool [inputs]: those that the layer's basis mixes with others."""
        layer = self._by_start.get(linear.weight.storage_offset())
        return layer.basis.diagonal()[:-1] != 1 if layer else torch.zeros(linear.in_features, dtype=torch.bool)

    def places(self, linear: nn.Linear, inputs: Tensor) -> list[Tensor]:
        """For each flat tensor of the state, the indices that remain if the layer keeps only these inputs."""
        start, (outputs, count) = int(linear.weight.storage_offset()), linear.weight.shape
        rows, layer = torch.arange(outputs), self._by_start.get(start)
        moments = weights = _places(len(self.weights), start, (outputs, count), rows, inputs)
        if layer is None:
            bases = torch.arange(len(self._bases))
        else:
            columns, side = torch.cat([inputs, torch.tensor([count])]), count + 1
            moments = _places(len(self.weights), start, (outputs, side), rows, columns)
            first, rows = int(layer.covariance.storage_offset()), torch.cat([columns, side + columns])
            bases = _places(len(self._bases), first, (2 * side, side), rows, columns)
        return [weights, weights, moments, moments, bases, torch.arange(1)]

    @contextmanager
    def standing_in(self, whole: "Soap", places: list[Tensor]) -> Iterator[None]:
        """Take the state at those `places` from the optimiser of a wider network, and give it back afterwards."""
        own, theirs = ((s.weights, s.rates, s.mean, s.square, s._bases, s.count) for s in (self, whole))
        for target, source, at in zip(own, theirs, places, strict=True):
            torch.index_select(source, 0, at, out=target)
        for square in (layer.square for layer in self._layers[:1]):  # a new input is damped as at a new basis
            square.copy_(square.where(square > 0, DAMPING**2 * square.mean(1, keepdim=True)))
        self._last_count = whole._last_count = -1
        yield
        for source, target, at in zip(own, theirs, places, strict=True):
            target.index_copy_(0, at, source)

    def step(self, learning_rate: float) -> None:
        count = int(self.count) + 1
        if self._fused is None:
            self._step_in_pytorch(learning_rate, _measures(count), _rotates(count))
            return
        soap.join(self._fused, _measures(count))
        for layer in self._layers if _rotates(count) else ():
            _rotate(layer)
        if _rotates(count) or count != self._last_count + 1:  # a checkpoint or a rollback has restored other bases
            soap.refresh(self._fused)
        soap.finish(self._fused, learning_rate)
        self._last_count = count

    def plain_steps(self, most: int) -> tuple[soap.State, Indices]:
        """For a kernel that takes the next steps, as long as they need no new basis: whether each one measures."""
        assert self._fused is not None
        if (count := int(self.count)) != self._last_count:
            soap.refresh(self._fused)
        steps = list(takewhile(lambda each: not _rotates(each), range(count + 1, count + 1 + most)))
        self._last_count = count + len(steps)
        return self._fused, np.array(list(map(_measures, steps)), np.int64)

    def _step_in_pytorch(self, learning_rate: float, measures: bool, rotates: bool) -> None:
        for layer in self._layers:
            gradient = torch.cat(layer.gradient, 1)
            if measures:
                layer.covariance.addmm_(gradient.T, gradient)
            if rotates:
                _rotate(layer)
            torch.mm(gradient, layer.basis, out=layer.rotated_gradient)
        self._change.zero_()
        self.step_on_device(learning_rate, self._change)
        for layer in self._layers:
            change = layer.rotated_change @ layer.basis.T
            torch.split_with_sizes_copy(change, [change.shape[1] - 1, 1], 1, out=layer.change)
        self.weights.addcmul_(self._change, self.rates)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"bases": self._bases}

    def _layer(self, weight: Tensor, bases: Tensor) -> _Layer:
        """A layer's bias follows its weight in the flat arrays."""
        outputs, columns, size = len(weight), weight[0].numel() + 1, weight.numel()
        flats = self.gradient, self._change, self.mean, self.square
        spans = [flat[weight.storage_offset() :][: outputs * columns] for flat in flats]
        gradient, change = ((span[:size].view(outputs, -1), span[size:, None]) for span in spans[:2])
        rotated_gradient, rotated_change, mean, square = (span.view(outputs, columns) for span in spans)
        covariance, basis = bases.view(2, columns, columns)
        basis.fill_diagonal_(1)
        return _Layer(gradient, change, rotated_gradient, rotated_change, mean, square, covariance, basis)


def _measures(step: int) -> bool:
    return step < ROTATE_EVERY or step % MEASURE_EVERY == 0


def _rotates(step: int) -> bool:
    """At first the basis is renewed at each power of two."""
    return step >= MEASURE_EVERY and step.bit_count() == 1 if step < ROTATE_EVERY else step % ROTATE_EVERY == 0


def _places(size: int, start: int, shape: tuple[int, int], rows: Tensor, columns: Tensor) -> Tensor:
    """The indices up to `size`, but of the matrix that lies at `start`, only these rows and columns."""
    kept = (start + shape[1] * rows)[:, None] + columns
    return torch.cat([torch.arange(start), kept.view(-1), torch.arange(start + shape[0] * shape[1], size)])


def _rotate(layer: _Layer) -> None:
    """Find new eigenvectors, and carry the moments over to them. Tiny entries are zeroed: subnormal ones are slow."""
    if not 0 < (size := layer.covariance.trace().cpu().item()) < torch.inf:
        return
    layer.covariance.masked_fill_(layer.covariance.abs() < 1e-12 * size, 0).mul_(KEPT)
    eigenvalues, eigenvectors = torch.linalg.eigh(layer.covariance.cpu().double())  # a GPU is slower at this
    basis, shares = eigenvectors.to(layer.basis), (eigenvalues / eigenvalues.sum()).to(layer.basis)
    layer.mean.copy_(layer.mean @ layer.basis.T @ basis.masked_fill_(basis.abs() < 1e-6, 0))
    # Rotating the second moments would smear the largest directions over all others, and stall those for long.
    layer.square.copy_(layer.square.sum(1, keepdim=True) * shares.clamp(min=DAMPING**2 / len(shares)))
    layer.basis.copy_(basis)
