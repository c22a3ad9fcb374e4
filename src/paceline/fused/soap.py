"""The step of `nets.soap` on a CPU. A layer's *joined* matrix [outputs, inputs + 1] has its bias as a last column."""

from typing import NamedTuple

import numpy as np

from paceline.core.jit import Matrix, Table, Vector, in_place_kernel
from paceline.fused.adam import Moments, adam_step
from paceline.fused.product import aligned, pack, pack_transposed, packed_size, product, transposed_product
from paceline.fused.simd import copy_floats


class Rotation(NamedTuple):
    start: int  # of the layer's weight in the flat arrays; its bias follows
    outputs: int
    covariance: Matrix
    basis: Matrix


class Step:
    """Call `join`, then `measure` and `refresh` where they are due, and then `finish`."""

    def __init__(self, moments: Moments, rates: Vector, rotations: list[Rotation]) -> None:
        self._weights, self._rates, self._joined = moments.weights, rates, aligned(len(rates))
        self._moments = moments._replace(weights=np.zeros_like(rates))  # so Adam's step leaves the change there
        self._table = np.array([(each.start, each.outputs, len(each.basis) - 1) for each in rotations], np.int64)
        self._layers = [_Layer(each, self._joined, self._moments) for each in rotations]

    def join(self) -> None:
        join(self._moments.gradient, self._table, self._joined)

    def measure(self) -> None:
        for layer in self._layers:
            transposed_product(layer.joined, layer.joined, layer.covariance, layer.spare, True)

    def refresh(self) -> None:
        """Call after the bases have changed."""
        for layer in self._layers:
            pack(layer.basis, layer.there)
            pack_transposed(layer.basis, layer.back)

    def finish(self, learning_rate: float) -> None:
        for layer in self._layers:
            product(layer.joined, layer.there, layer.rotated_gradient)
        adam_step(self._moments, learning_rate)
        for layer in self._layers:
            product(layer.rotated_change, layer.back, layer.joined)
        apply(self._joined, self._table, self._moments.weights, self._rates, self._weights)


class _Layer:
    def __init__(self, rotation: Rotation, joined: Vector, moments: Moments) -> None:
        (start, outputs, self.covariance, self.basis), columns = rotation, len(rotation.basis)
        self.joined, self.rotated_gradient, self.rotated_change = (
            flat[start:][: outputs * columns].reshape(outputs, columns)
            for flat in (joined, moments.gradient, moments.weights)
        )
        self.there, self.back = (aligned(packed_size(columns, columns)) for _ in range(2))  # the basis, and its inverse
        self.spare = aligned(2 * packed_size(outputs, columns))


@in_place_kernel
def join(gradient: Vector, layers: Table, joined: Vector) -> None:
    """Each row of `layers` has a start, the outputs and the inputs."""
    for i in range(len(layers)):
        start, outputs, inputs = layers[i, 0], layers[i, 1], layers[i, 2]
        for row in range(outputs):
            copy_floats(gradient, start + row * inputs, joined, start + row * (inputs + 1), inputs)
            joined[start + row * (inputs + 1) + inputs] = gradient[start + outputs * inputs + row]


@in_place_kernel
def apply(joined: Vector, layers: Table, change: Vector, rates: Vector, weights: Vector) -> None:
    """Replace the layers' parts of `change` by their `joined` matrices, add it to the weights, and zero it."""
    for i in range(len(layers)):
        start, outputs, inputs = layers[i, 0], layers[i, 1], layers[i, 2]
        for row in range(outputs):
            copy_floats(joined, start + row * (inputs + 1), change, start + row * inputs, inputs)
            change[start + outputs * inputs + row] = joined[start + row * (inputs + 1) + inputs]
    for i in range(len(weights)):
        weights[i], change[i] = weights[i] + change[i] * rates[i], 0
