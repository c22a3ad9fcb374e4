"""One-sided SOAP (Vyas et al., 2024): Adam in the eigenbasis of each layer's inputs.

A layer's inputs are strongly correlated, so plain Adam spends its steps on a few directions. In the rotated basis
every direction learns at a like rate.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from paceline.fused.soap import Rotation, Step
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

    def __init__(self, module: nn.Module) -> None:
        super().__init__(module.parameters())
        self.rates, self._change = torch.ones_like(self.weights), torch.zeros_like(self.weights)
        weights = [
            each.weight
            for each in module.modules()
            if isinstance(each, nn.Linear | nn.Conv2d)
            and each.bias is not None
            and each.weight[0].numel() <= MAX_INPUTS
        ]
        sizes = [2 * (weight[0].numel() + 1) ** 2 for weight in weights]
        self._bases = self.weights.new_zeros(sum(sizes))
        self._layers = list(map(self._layer, weights, self._bases.split_with_sizes(sizes)))
        self._fused, self._last_count = None, -1
        if self.weights.is_cpu:
            rotations = [
                Rotation(int(weight.storage_offset()), len(weight), layer.covariance.numpy(), layer.basis.numpy())
                for weight, layer in zip(weights, self._layers, strict=True)
            ]
            self._fused = Step(self.arrays(), self.rates.numpy(), rotations)

    def rates_of(self, parameter: Tensor) -> Tensor:
        return self.rates[parameter.storage_offset() :][: parameter.numel()].view_as(parameter)

    def step(self, learning_rate: float) -> None:
        count = int(self.count) + 1
        young = count < ROTATE_EVERY  # then the basis is renewed at each power of two
        rotates = count >= MEASURE_EVERY and count.bit_count() == 1 if young else count % ROTATE_EVERY == 0
        measures = young or count % MEASURE_EVERY == 0
        if self._fused is None:
            self._step_in_pytorch(learning_rate, measures, rotates)
            return
        self._fused.join()
        if measures:
            self._fused.measure()
        for layer in self._layers if rotates else ():
            _rotate(layer)
        if rotates or count != self._last_count + 1:  # a checkpoint or a rollback has restored other bases
            self._fused.refresh()
        self._fused.finish(learning_rate)
        self._last_count = count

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
