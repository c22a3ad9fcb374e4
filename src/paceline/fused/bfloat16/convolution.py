"""The kernels of `fused.convolution`, which describes them. Patches are gathered as they are packed."""

from paceline.core.jit import Indices, Matrix, Vector, in_place_kernel
from paceline.fused.bfloat16.product import (
    multiply,
    pack,
    pack_columns,
    pack_rows,
    pack_transposed,
    packed_size,
    product,
)
from paceline.fused.bfloat16.tiles import claim_tiles, release_tiles, round_image
from paceline.fused.convolution import (
    ConvolutionKernels,
    Images,
    add_bias_and_leak,
    add_up_patches,
    leak_backward,
)
from paceline.fused.simd import matrix_at

PIXELS = 64  # packed at a time, so that their patches stay in the first-level cache


def _spare_size(pixels: int, terms: int, filters: int) -> int:
    for_weights = terms * filters + packed_size(PIXELS, filters) + packed_size(PIXELS, terms)
    return max(packed_size(terms, PIXELS), for_weights, pixels * terms + packed_size(filters, pixels))


@in_place_kernel
def convolve(
    images: Images,
    rows: Indices,
    scale: float,
    image: Matrix,
    corners: Indices,
    patch: Indices,
    packed: Vector,
    biases: Vector,
    outputs: Matrix,
    spare: Vector,
) -> None:
    size, filters = outputs.shape[1], outputs.shape[1] // len(corners)
    claim_tiles()
    for n in range(len(rows)):
        round_image(images, rows[n], scale, image)
        for first in range(0, len(corners), PIXELS):
            count = min(PIXELS, len(corners) - first)
            pack_rows(image, corners[first:], patch, (count, len(patch)), spare, False)
            multiply(spare, packed, len(patch), matrix_at(outputs, n * size + first * filters, count, filters), False)
        add_bias_and_leak(outputs, n, biases)
    release_tiles()


@in_place_kernel
def weight_gradient(
    images: Images,
    rows: Indices,
    scale: float,
    image: Matrix,
    corners: Indices,
    patch: Indices,
    outputs: Matrix,
    delta: Matrix,
    spare: Vector,
    for_weights: Matrix,
    for_biases: Vector,
) -> None:
    size, (terms, filters) = outputs.shape[1], for_weights.shape
    sums, left = matrix_at(spare, 0, filters, terms), spare[terms * filters :]  # this way no patch is transposed
    right = left[packed_size(PIXELS, filters) :]
    claim_tiles()
    for n in range(len(rows)):
        round_image(images, rows[n], scale, image)
        leak_backward(outputs, delta, n, for_biases)
        for first in range(0, len(corners), PIXELS):
            count = min(PIXELS, len(corners) - first)
            block = matrix_at(delta, n * size + first * filters, count, filters)
            pack_columns(block, filters, 1, block.shape, left, False)
            pack_columns(image, corners[first:], patch, (count, terms), right, True)
            multiply(left, right, count, sums, n + first > 0)
    release_tiles()
    for term in range(terms if len(rows) else 0):
        for j in range(filters):
            for_weights[term, j] += sums[j, term]


@in_place_kernel
def image_gradient(
    delta: Matrix, corners: Indices, patch: Indices, run: int, packed: Vector, spare: Vector, for_images: Matrix
) -> None:
    for_patches, rest = matrix_at(spare, 0, len(corners), len(patch)), spare[len(corners) * len(patch) :]
    for n in range(len(delta)):
        block = matrix_at(delta, n * delta.shape[1], len(corners), delta.shape[1] // len(corners))
        product(block, packed, for_patches, rest)
        add_up_patches(for_patches, corners, patch, run, for_images, n)


BFLOAT16 = ConvolutionKernels(
    packed_size, _spare_size, pack, pack_transposed, convolve, weight_gradient, image_gradient
)
