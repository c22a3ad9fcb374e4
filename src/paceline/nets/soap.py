"""One-sided SOAP (Vyas et al., 2024): Adam in the eigenbasis of each layer's inputs.

A layer's inputs are strongly correlated, so plain Adam spends its steps on a few directions. In the rotated basis
every direction learns at a like rate.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from paceline.fused.adam import adam_step
from paceline.fused.bfloat16 import product as rounded
from paceline.fused.bfloat16.support import MANY_INPUTS, has_bfloat16
from paceline.fused.product import aligned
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


class _Products:
    """The large products of one layer's step."""

    def __init__(self, layer: _Layer) -> None:
        self._layer = layer

    def refresh(self) -> None:
        """Call after the basis has changed."""

    def measure(self, gradient: Tensor) -> None:
        self._layer.covariance.addmm_(gradient.T, gradient)

    def rotate(self, gradient: Tensor) -> None:
        torch.mm(gradient, self._layer.basis, out=self._layer.rotated_gradient)

    def change(self) -> Tensor:
        return self._layer.rotated_change @ self._layer.basis.T


class _RoundedProducts:
    """`_Products` on the processor's matrix unit, in bfloat16."""

    def __init__(self, layer: _Layer) -> None:
        outputs, columns = layer.mean.shape
        self._basis, self._covariance = layer.basis.numpy(), layer.covariance.numpy()
        self._gradient, self._change = layer.rotated_gradient.numpy(), layer.rotated_change.numpy()
        self._there, self._back = (aligned(rounded.packed_size(columns, columns)) for _ in range(2))
        self._spare = aligned(max(2 * rounded.packed_size(outputs, columns), rounded.packed_size(columns, outputs)))
        self._result = torch.empty_like(layer.mean)

    def refresh(self) -> None:
        rounded.pack(self._basis, self._there)
        rounded.pack_transposed(self._basis, self._back)

    def measure(self, gradient: Tensor) -> None:
        rounded.transposed_product(gradient.numpy(), gradient.numpy(), self._covariance, self._spare, True)

    def rotate(self, gradient: Tensor) -> None:
        rounded.product(gradient.numpy(), self._there, self._gradient, self._spare)

    def change(self) -> Tensor:
        rounded.product(self._change, self._back, self._result.numpy(), self._spare)
        return self._result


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
        rounds = self.weights.is_cpu and has_bfloat16()
        self._products = [
            (_RoundedProducts if rounds and len(layer.basis) > MANY_INPUTS else _Products)(layer)
            for layer in self._layers
        ]
        self._last_count = -1
        self._moments = self.arrays()._replace(weights=self._change.numpy()) if self.weights.is_cpu else None

    def rates_of(self, parameter: Tensor) -> Tensor:
        return self.rates[parameter.storage_offset() :][: parameter.numel()].view_as(parameter)

    def step(self, learning_rate: float) -> None:
        count = int(self.count) + 1
        young = count < ROTATE_EVERY  # then the basis is renewed at each power of two
        rotates = count >= MEASURE_EVERY and count.bit_count() == 1 if young else count % ROTATE_EVERY == 0
        restored, self._last_count = count != self._last_count + 1, count  # from a checkpoint, or by a rollback
        for layer, products in zip(self._layers, self._products, strict=True):
            gradient = torch.cat(layer.gradient, 1)
            if young or count % MEASURE_EVERY == 0:
                products.measure(gradient)
            if rotates:
                _rotate(layer)
            if rotates or restored:
                products.refresh()
            products.rotate(gradient)
        self._change.zero_()
        if self._moments:
            adam_step(self._moments, learning_rate)
        else:
            self.step_on_device(learning_rate, self._change)
        for layer, products in zip(self._layers, self._products, strict=True):
            change = products.change()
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
