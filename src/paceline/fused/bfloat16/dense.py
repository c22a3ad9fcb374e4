"""The kernels of `fused.dense`, which describes them. Weights, activations and gradients are still kept in float32."""

from paceline.core.jit import Matrix, in_place_kernel
from paceline.fused.bfloat16.product import pack, pack_transposed, packed_size, product, transposed_product
from paceline.fused.dense import (
    INPUTS,
    OUTPUTS,
    PACKED,
    VALUES,
    WEIGHT,
    DenseKernels,
    Stack,
    activate,
    activation_backward,
)
from paceline.fused.simd import matrix_at

FORWARD_ROWS, BACKWARD_ROWS = 32, 256  # in a block; the weights' gradient is read and written once for each


def _spare_size(inputs: int, outputs: int) -> int:
    block = packed_size(inputs, BACKWARD_ROWS) + packed_size(outputs, BACKWARD_ROWS)
    return block + packed_size(outputs, inputs)


@in_place_kernel
def pack_weights(stack: Stack) -> None:
    layers = stack.layers
    for depth in range(len(layers)):
        weight = matrix_at(stack.weights, layers[depth, WEIGHT], layers[depth, OUTPUTS], layers[depth, INPUTS])
        pack_transposed(weight, stack.packed[layers[depth, PACKED] :])


@in_place_kernel
def forward(stack: Stack, inputs: Matrix) -> None:
    layers, scratch, rows = stack.layers, stack.scratch, len(inputs)
    for first in range(0, rows, FORWARD_ROWS):  # a block stays in the cache through all layers
        count = min(FORWARD_ROWS, rows - first)
        block = matrix_at(inputs, first * inputs.shape[1], count, inputs.shape[1])
        for depth in range(len(layers)):
            width = layers[depth, OUTPUTS]
            outputs = matrix_at(scratch, rows * layers[depth, VALUES] + first * width, count, width)
            product(block, stack.packed[layers[depth, PACKED] :], outputs, stack.spare)
            activate(stack, depth, rows, first, outputs)
            block = outputs


@in_place_kernel
def backward(stack: Stack, inputs: Matrix, delta: Matrix, for_inputs: Matrix, learn: bool) -> None:
    layers, scratch, rows = stack.layers, stack.scratch, len(inputs)
    for depth in range(len(layers) - 1, -1, -1):
        start, fan_in, width = layers[depth, WEIGHT], layers[depth, INPUTS], layers[depth, OUTPUTS]
        below = matrix_at(scratch, rows * layers[depth - 1, VALUES], rows, fan_in) if depth else inputs
        earlier = below if depth else for_inputs
        if len(earlier):
            pack(matrix_at(stack.weights, start, width, fan_in), stack.spare)
        spare = stack.spare[packed_size(width, fan_in) :]
        for first in range(0, max(rows, 1), BACKWARD_ROWS):
            count = min(BACKWARD_ROWS, rows - first)
            block = matrix_at(delta, first * width, count, width)
            activation_backward(stack, depth, rows, first, block, learn)
            if learn:
                seen = matrix_at(below, first * fan_in, count, fan_in)
                transposed_product(block, seen, matrix_at(stack.gradient, start, width, fan_in), spare, first > 0)
            if len(earlier):
                product(block, stack.spare, matrix_at(earlier, first * fan_in, count, fan_in), spare)
        delta = earlier


BFLOAT16 = DenseKernels(packed_size, _spare_size, pack_weights, forward, backward)
