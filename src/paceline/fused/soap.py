"""The step of `nets.soap` on a CPU. A layer's *joined* matrix [outputs, inputs + 1] has its bias as a last column.

A step is `join`, then `refresh` if the bases have changed, and then `finish`.
"""

from typing import NamedTuple

import numpy as np

from paceline.core.jit import Table, Vector, in_place_kernel
from paceline.fused.adam import Moments, adam_step
from paceline.fused.product import aligned, pack, pack_transposed, packed_size, product, transposed_product
from paceline.fused.simd import copy_floats, matrix_at

# The columns of `State.layers`: the fields of a `Rotation`, and where its packed basis and that one's inverse start.
START, OUTPUTS, COLUMNS, COVARIANCE, THERE, BACK = range(6)


class Rotation(NamedTuple):
    start: int  # of the layer's weight in the flat arrays; its bias follows
    outputs: int
    columns: int  # of its joined matrix
    covariance: int  # where that starts in the bases; its eigenvectors follow


class State(NamedTuple):
    moments: Moments  # with zeros for its weights, so that Adam's step leaves the change there
    weights: Vector
    rates: Vector
    bases: Vector
    layers: Table
    packed: Vector
    joined: Vector  # laid out like the weights
    spare: Vector


def state_of(moments: Moments, rates: Vector, bases: Vector, rotations: list[Rotation]) -> State:
    table, packed, spare = np.zeros((len(rotations), BACK + 1), np.int64), 0, 0
    for row, each in zip(table, rotations, strict=True):
        size = packed_size(each.columns, each.columns)
        row[:] = *each, packed, packed + size
        packed, spare = packed + 2 * size, max(spare, 2 * packed_size(each.outputs, each.columns))
    scratch = aligned(packed), aligned(len(rates)), aligned(spare)
    return State(moments._replace(weights=np.zeros_like(rates)), moments.weights, rates, bases, table, *scratch)


@in_place_kernel
def join(state: State, measure: bool) -> None:
    """Join each layer's gradient. With `measure`, add it to the covariance."""
    layers, gradient = state.layers, state.moments.gradient
    for i in range(len(layers)):
        start, outputs, columns = layers[i, START], layers[i, OUTPUTS], layers[i, COLUMNS]
        joined, inputs = matrix_at(state.joined, start, outputs, columns), columns - 1
        for row in range(outputs):
            copy_floats(gradient, start + row * inputs, joined, row * columns, inputs)
            joined[row, inputs] = gradient[start + outputs * inputs + row]
        if measure:
            covariance = matrix_at(state.bases, layers[i, COVARIANCE], columns, columns)
            transposed_product(joined, joined, covariance, state.spare, True)


def refresh(state: State) -> None:
    for _, _, columns, covariance, there, back in state.layers.tolist():
        basis = state.bases[covariance + columns**2 :][: columns**2].reshape(columns, columns)
        pack(basis, state.packed[there:])
        pack_transposed(basis, state.packed[back:])


@in_place_kernel
def finish(state: State, learning_rate: float) -> None:
    """Take Adam's step in the rotated basis, and add it to the weights."""
    layers, weights, rates, change = state.layers, state.weights, state.rates, state.moments.weights
    for i in range(len(layers)):
        start, outputs, columns = layers[i, START], layers[i, OUTPUTS], layers[i, COLUMNS]
        rotated = matrix_at(state.moments.gradient, start, outputs, columns)
        product(matrix_at(state.joined, start, outputs, columns), state.packed[layers[i, THERE] :], rotated)
    adam_step(state.moments, learning_rate)
    for i in range(len(layers)):
        start, outputs, columns = layers[i, START], layers[i, OUTPUTS], layers[i, COLUMNS]
        joined, inputs = matrix_at(state.joined, start, outputs, columns), columns - 1
        product(matrix_at(change, start, outputs, columns), state.packed[layers[i, BACK] :], joined)
        for row in range(outputs):
            copy_floats(joined, row * columns, change, start + row * inputs, inputs)
            change[start + outputs * inputs + row] = joined[row, inputs]
    for i in range(len(weights)):
        weights[i], change[i] = weights[i] + change[i] * rates[i], 0
