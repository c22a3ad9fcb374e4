"""A stack of linear layers and activations, forward and backward, over a flat array of parameters."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from paceline.core.jit import Indices, Matrix, Table, Vector, in_place_kernel, inner_kernel, kernel
from paceline.fused.activations import LEAK, add_bias_and_norm, add_bias_and_swish, norm_backward
from paceline.fused.maths import f32
from paceline.fused.product import (
    ALIGNMENT,
    ROWS,
    TERMS,
    Scratch,
    aligned,
    pack,
    pack_transposed,
    packed_size,
    product,
    transposed_product,
)
from paceline.fused.simd import PANEL, add_scaled, dot, matrix_at

NO_ACTIVATION, SWISH, NORM_RELU, LEAKY_RELU = range(4)  # NORM_RELU is LayerNorm without a gain, then ReLU

# The columns of `Stack.layers`: the fields of a `Layer`, then where its packed weight starts, and where its three
# matrices start in the scratch, in floats per row.
WEIGHT, BIAS, INPUTS, OUTPUTS, ACTIVATION, PACKED, VALUES, KEPT, INVERSES = range(9)


class Layer(NamedTuple):
    weight: int  # where its [outputs, inputs] start in the flat array
    bias: int
    inputs: int
    outputs: int
    activation: int


class Stack(NamedTuple):
    """All that the kernels need of a `Dense`."""

    weights: Vector
    gradient: Vector  # laid out like `weights`
    layers: Table
    packed: Vector  # each weight, transposed and packed
    spare: Vector  # for the operands that `backward` packs
    scratch: Vector  # each layer's outputs, and what its activation keeps for `backward`


class DenseKernels(NamedTuple):
    """One precision's functions. The first two give the floats that a layer of these inputs and outputs needs."""

    packed_size: Callable[[int, int], int]
    spare_size: Callable[[int, int], int]
    pack_weights: Callable[[Stack], None]
    forward: Callable[[Stack, Matrix], None]
    backward: Callable[[Stack, Matrix, Matrix, Matrix, bool], None]


class Dense:
    """Runs a stack from Python. Like every fused layer, it returns arrays that last only until its next pass."""

    def __init__(
        self, weights: Vector, gradient: Vector, layers: Sequence[Layer], kernels: DenseKernels | None = None
    ) -> None:
        self.width, self.kernels = layers[-1].outputs, kernels or FLOAT32
        self.cost = sum(layer.inputs * layer.outputs for layer in layers)  # multiplications per row
        table, packed, spare, self._row_size = [], 0, 0, 0
        for layer in layers:
            at, width = self._row_size, -(-layer.outputs // ALIGNMENT) * ALIGNMENT
            table.append((*layer, packed, at, at + width, at + 2 * width))
            packed, self._row_size = (
                packed + self.kernels.packed_size(layer.inputs, layer.outputs),
                at + 2 * width + ALIGNMENT,
            )
            spare = max(spare, self.kernels.spare_size(layer.inputs, layer.outputs))
        self._stack = Stack(weights, gradient, np.array(table, np.int64), aligned(packed), aligned(spare), aligned(0))
        self._last_values, self._scratch, self._for_inputs = at, Scratch(), Scratch()

    def stack(self, rows: int) -> Stack:
        """The stack, with scratch memory for `rows` rows."""
        if rows * self._row_size > len(self._stack.scratch):
            self._stack = self._stack._replace(scratch=self._scratch.vector(rows * self._row_size))
        return self._stack

    def refresh(self) -> None:
        """Call after the weights have changed."""
        self.kernels.pack_weights(self._stack)

    def forward(self, inputs: Matrix) -> Matrix:
        self._inputs, rows = inputs, len(inputs)
        self.kernels.forward(self.stack(rows), inputs)
        start = rows * self._last_values
        return self._stack.scratch[start : start + rows * self.width].reshape(rows, self.width)

    def backward(self, delta: Matrix, to_inputs: bool) -> Matrix:
        """Write the gradient of the parameters, and return that of the inputs, if asked. `delta` may be changed."""
        for_inputs = self._for_inputs.matrix(len(delta) * to_inputs, self._inputs.shape[1])
        self.kernels.backward(self._stack, self._inputs, delta, for_inputs, True)
        return for_inputs


def _spare_size(inputs: int, outputs: int) -> int:
    return packed_size(TERMS, inputs) + packed_size(TERMS, outputs) + packed_size(outputs, inputs)


@inner_kernel
def activate(stack: Stack, depth: int, rows: int, first: int, outputs: Matrix) -> None:
    """Add the bias to a layer's products, which start at row `first` of `rows`, and apply its activation."""
    layers, scratch, (count, width) = stack.layers, stack.scratch, outputs.shape
    bias, activation = matrix_at(stack.weights, layers[depth, BIAS], 1, width), layers[depth, ACTIVATION]
    kept = matrix_at(scratch, rows * layers[depth, KEPT] + first * width, count, width)
    if activation == SWISH:
        add_bias_and_swish(outputs, bias, kept)
    elif activation == NORM_RELU:
        add_bias_and_norm(
            outputs, bias, kept, matrix_at(scratch, rows * layers[depth, INVERSES] + first, count, 1), 0.0
        )
    else:
        for row in range(count):
            add_scaled(bias, 0, f32(1), outputs, row * width, width)
        for row in range(count if activation == LEAKY_RELU else 0):
            for j in range(width):
                kept[row, j] = derivative = f32(1) if outputs[row, j] > 0 else f32(LEAK)
                outputs[row, j] *= derivative


@inner_kernel
def activation_backward(stack: Stack, depth: int, rows: int, first: int, block: Matrix, learn: bool) -> None:
    """Turn the gradient for the outputs of `activate` into that for its products. With `learn`, sum the bias's."""
    layers, scratch, (count, width) = stack.layers, stack.scratch, block.shape
    kept = matrix_at(scratch, rows * layers[depth, KEPT] + first * width, count, width)
    if layers[depth, ACTIVATION] == NORM_RELU:
        norm_backward(block, kept, matrix_at(scratch, rows * layers[depth, INVERSES] + first, count, 1), 0.0)
    elif layers[depth, ACTIVATION] != NO_ACTIVATION:
        for row in range(count):
            for j in range(width):
                block[row, j] *= kept[row, j]
    if learn:
        bias = matrix_at(stack.gradient, layers[depth, BIAS], 1, width)
        for j in range(0 if first else width):
            bias[0, j] = 0
        for row in range(count):
            add_scaled(block, row * width, f32(1), bias, 0, width)


@in_place_kernel
def pack_weights(stack: Stack) -> None:
    layers = stack.layers
    for depth in range(len(layers)):
        weight = matrix_at(stack.weights, layers[depth, WEIGHT], layers[depth, OUTPUTS], layers[depth, INPUTS])
        if len(weight) > 1:
            pack_transposed(weight, stack.packed[layers[depth, PACKED] :])


@in_place_kernel
def forward(stack: Stack, inputs: Matrix) -> None:
    """Run the layers on `inputs` [rows, inputs], with the weights that were last packed.

    Each layer takes the rows in blocks, which are still in the cache for the activation.
    """
    layers, scratch, rows = stack.layers, stack.scratch, len(inputs)
    for depth in range(len(layers)):
        fan_in, width = layers[depth, INPUTS], layers[depth, OUTPUTS]
        for first in range(0, rows, ROWS):
            count = min(ROWS, rows - first)
            outputs = matrix_at(scratch, rows * layers[depth, VALUES] + first * width, count, width)
            block = matrix_at(inputs, first * fan_in, count, fan_in)
            if width == 1:  # a value's head would fill a small part of a tile
                for row in range(count):
                    outputs[row, 0] = dot(block, row * fan_in, stack.weights, layers[depth, WEIGHT], fan_in)
            else:
                product(block, stack.packed[layers[depth, PACKED] :], outputs)
            activate(stack, depth, rows, first, outputs)
        inputs = matrix_at(scratch, rows * layers[depth, VALUES], rows, width)


@kernel
def outputs_of(stack: Stack, rows: int) -> Matrix:
    """For other kernels: the outputs of the last `forward`, as a view of the scratch."""
    outputs: Matrix = matrix_at(stack.scratch, rows * stack.layers[-1, VALUES], rows, stack.layers[-1, OUTPUTS])
    return outputs


@in_place_kernel
def backward(stack: Stack, inputs: Matrix, delta: Matrix, for_inputs: Matrix, learn: bool) -> None:
    """Propagate the gradient `delta` for the outputs of the last `forward`, which can be done only once.

    With `learn`, write the parameters' gradient. Write that of the inputs into `for_inputs`, unless it has no rows.
    """
    layers, scratch, rows = stack.layers, stack.scratch, len(inputs)
    for depth in range(len(layers) - 1, -1, -1):
        start, fan_in, width = layers[depth, WEIGHT], layers[depth, INPUTS], layers[depth, OUTPUTS]
        below = matrix_at(scratch, rows * layers[depth - 1, VALUES], rows, fan_in) if depth else inputs
        earlier = below if depth else for_inputs  # the gradient of a layer's inputs replaces them
        if len(earlier):
            pack(matrix_at(stack.weights, start, width, fan_in), stack.spare)
        spare = stack.spare[width * -(-fan_in // PANEL) * PANEL :]
        for first in range(0, max(rows, 1), TERMS):  # a block stays in the cache for all that follows
            count = min(TERMS, rows - first)
            block = matrix_at(delta, first * width, count, width)
            activation_backward(stack, depth, rows, first, block, learn)
            if learn:
                for_weights = matrix_at(stack.gradient, start, width, fan_in)
                transposed_product(
                    block, matrix_at(below, first * fan_in, count, fan_in), for_weights, spare, first > 0
                )
            if len(earlier):
                product(block, stack.spare, matrix_at(earlier, first * fan_in, count, fan_in))
        delta = earlier


FLOAT32 = DenseKernels(packed_size, _spare_size, pack_weights, forward, backward)


@in_place_kernel
def normalize(observations: Matrix, rows: Indices, scaling: Matrix, out: Matrix, at: int) -> None:
    """Write those rows into `out` from column `at`, with `scaling` [3, values] applied: subtract, multiply, clip."""
    size = observations.shape[1]
    for i in range(len(rows)):
        row, target = rows[i], matrix_at(out, i * out.shape[1] + at, 1, size)
        for j in range(size):
            value, limit = (observations[row, j] - scaling[0, j]) * scaling[1, j], scaling[2, j]
            target[0, j] = limit if value > limit else -limit if value < -limit else value
