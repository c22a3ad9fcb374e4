"""The kernels of `fused.dense` for one layer with many inputs, such as that after the convolutions.

Its weights outgrow the cache, and a minibatch of images has few rows, so fetching the weights costs more than
multiplying by them. These kernels keep no packed copy, and fetch each weight once in a pass.
"""

from paceline.core.jit import Matrix, in_place_kernel
from paceline.fused.dense import (
    INPUTS,
    OUTPUTS,
    VALUES,
    WEIGHT,
    DenseKernels,
    Stack,
    activate,
    activation_backward,
)
from paceline.fused.product import multiply, pack, packed_size
from paceline.fused.simd import PANEL, matrix_at
from paceline.fused.tiles import tile_of_dots

LEAST_WEIGHTS = 1 << 17  # and the inputs must be a multiple of LANES
ROWS, UNITS = 48, 16  # of the inputs, and of the weights, that stay in the second-level cache
HEIGHT, WIDTH = (4, 4) if PANEL > 16 else (3, 4)  # of a tile, whose sums must fit the registers

_dots = tile_of_dots(HEIGHT, WIDTH)


def _spare_size(inputs: int, _outputs: int) -> int:
    return packed_size(ROWS + UNITS, inputs)


@in_place_kernel
def forward(stack: Stack, inputs: Matrix) -> None:
    layers, (rows, fan_in) = stack.layers, inputs.shape
    width = layers[0, OUTPUTS]
    weight = matrix_at(stack.weights, layers[0, WEIGHT], width, fan_in)
    for first in range(0, rows, ROWS):
        count = min(ROWS, rows - first)
        block = matrix_at(inputs, first * fan_in, count, fan_in)
        outputs = matrix_at(stack.scratch, rows * layers[0, VALUES] + first * width, count, width)
        for unit in range(0, width, WIDTH):
            for row in range(0, count, HEIGHT):
                _dots(block, weight, outputs, row, unit)
        activate(stack, 0, rows, first, outputs)


@in_place_kernel
def backward(stack: Stack, inputs: Matrix, delta: Matrix, for_inputs: Matrix, _learn: bool) -> None:
    layers, rows = stack.layers, len(inputs)
    start, fan_in, width = layers[0, WEIGHT], layers[0, INPUTS], layers[0, OUTPUTS]
    packed_weights = stack.spare[ROWS * -(-fan_in // PANEL) * PANEL :]
    for first in range(0, max(rows, 1), ROWS):
        count = min(ROWS, rows - first)
        activation_backward(stack, 0, rows, first, matrix_at(delta, first * width, count, width), True)
        pack(matrix_at(inputs, first * fan_in, count, fan_in), stack.spare)
        for unit in range(0, width, UNITS):
            units, at = min(UNITS, width - unit), start + unit * fan_in
            part = matrix_at(delta, first * width + unit, 0, 0)
            multiply(
                part, (1, PANEL), width, count, stack.spare, matrix_at(stack.gradient, at, units, fan_in), first > 0
            )
            if len(for_inputs):
                pack(matrix_at(stack.weights, at, units, fan_in), packed_weights)
                earlier = matrix_at(for_inputs, first * fan_in, count, fan_in)
                multiply(part, (width, PANEL * width), 1, units, packed_weights, earlier, unit > 0)


WIDE = DenseKernels(lambda *_: 0, _spare_size, lambda _: None, forward, backward)
