"""The kernels of `fused.convolution`, which describes them. The matrix unit reads the patches where they lie.

An image is rounded cell by cell. The patches of neighbouring pixels are then one cell apart, and each row of cells in a
patch is contiguous, so a convolution is one product for each such row. That holds across the end of an image's row too,
if every cell counts as a pixel. Those that are none, near the right edge, are computed and left out.
"""

from paceline.core.jit import Indices, Matrix, Vector, in_place_kernel, inner_kernel
from paceline.fused.bfloat16.product import (
    multiply,
    pack,
    pack_columns,
    pack_transposed,
    packed_size,
    packed_strides,
    product,
)
from paceline.fused.bfloat16.tiles import SIDE, round_image, round_two_images
from paceline.fused.convolution import (
    ConvolutionKernels,
    Images,
    Tables,
    add_bias_and_leak,
    add_up_patches,
    leak_backward,
)
from paceline.fused.simd import copy_floats, matrix_at


def _spare_size(tables: Tables, filters: int) -> int:
    pixels, terms = len(tables.corners), len(tables.patch)
    for_weights = (terms + 2 * tables.places) * filters + packed_size(2 * tables.places, filters)
    return max(for_weights, pixels * terms + packed_size(filters, pixels))


@inner_kernel
def _place_of(tables: Tables, pixel: int) -> int:
    """The cell at which a pixel's patch starts."""
    return pixel + pixel // tables.width * (tables.span - 1)


@in_place_kernel
def convolve(
    images: Images,
    rows: Indices,
    scale: float,
    image: Vector,
    tables: Tables,
    packed: Vector,
    biases: Vector,
    outputs: Matrix,
    spare: Vector,
) -> None:
    pixels, filters, cell = len(tables.corners), outputs.shape[1] // len(tables.corners), tables.cell // 2  # in words
    sums, terms = matrix_at(spare, 0, tables.places, filters), tables.span * tables.cell
    strides = (SIDE * cell, SIDE, cell), packed_strides(len(tables.patch))
    for n in range(len(rows)):
        round_image(images, (rows[n], 0), scale, tables.runs, image)
        for row in range(tables.span):
            cells = image[_place_of(tables, row * tables.width) * cell :]
            multiply(cells, packed[row * packed_size(terms, SIDE) :], strides, terms, sums, row > 0)
        for pixel in range(0, pixels, tables.width):
            place, to = _place_of(tables, pixel), n * pixels + pixel
            copy_floats(sums, place * filters, outputs, to * filters, tables.width * filters)
        add_bias_and_leak(outputs, n, biases)


@in_place_kernel
def weight_gradient(
    images: Images,
    rows: Indices,
    scale: float,
    image: Vector,
    tables: Tables,
    outputs: Matrix,
    delta: Matrix,
    spare: Vector,
    for_weights: Matrix,
    for_biases: Vector,
) -> None:
    """A word pairs two images, since the terms of these sums, which are pixels, are no neighbours in one image."""
    pixels, filters, terms = len(tables.corners), for_weights.shape[1], tables.span * tables.cell
    both = matrix_at(spare, for_weights.size, 2 * tables.places, filters)  # each place's `delta`, in two images
    left = spare[for_weights.size + both.size :]
    strides = packed_strides(len(both)), (SIDE, SIDE * tables.cell, tables.cell)
    for n in range(0, len(rows), 2):
        count = min(2, len(rows) - n)
        for i in range(both.size if n == 0 or count == 1 else 0):
            spare[for_weights.size + i] = 0
        for i in range(count):
            leak_backward(outputs, delta, n + i, for_biases)
            for first in range(0, pixels, tables.width):
                at, to = ((n + i) * pixels + first) * filters, (2 * _place_of(tables, first) + i) * filters
                for x in range(tables.width):
                    copy_floats(delta, at + x * filters, both, to + 2 * x * filters, filters)
        pack_columns(both, left, False)
        round_two_images(images, (rows[n], rows[n + count - 1]), scale, tables.runs, image)
        for row in range(tables.span):
            cells = image[_place_of(tables, row * tables.width) * tables.cell :]
            multiply(left, cells, strides, len(both), matrix_at(spare, row * filters * terms, filters, terms), n > 0)
    for row in range(tables.span if len(rows) else 0):
        sums = matrix_at(spare, row * filters * terms, filters, terms)
        for term in range(terms):
            for j in range(filters):
                for_weights[row * terms + term, j] += sums[j, term]


@in_place_kernel
def image_gradient(delta: Matrix, tables: Tables, packed: Vector, spare: Vector, for_images: Matrix) -> None:
    pixels, terms = len(tables.corners), len(tables.patch)
    for_patches, rest = matrix_at(spare, 0, pixels, terms), spare[pixels * terms :]
    for n in range(len(delta)):
        product(matrix_at(delta, n * delta.shape[1], pixels, delta.shape[1] // pixels), packed, for_patches, rest)
        add_up_patches(for_patches, tables, for_images, n)


BFLOAT16 = ConvolutionKernels(
    packed_size, _spare_size, pack, pack_transposed, convolve, weight_gradient, image_gradient
)
