"""The kernels of `fused.convolution` for a first layer whose filters fill only half a panel.

Such a product would load an input for every multiplication, and wait for the loads. Here one load takes two
neighbouring inputs, and a panel has two columns for each filter: one for each of the pair.
"""

from paceline.core.jit import Indices, Matrix, Vector, in_place_kernel, inner_kernel
from paceline.fused.activations import LEAK
from paceline.fused.convolution import FLOAT32, Images, Tables, load_image
from paceline.fused.maths import f32
from paceline.fused.simd import LINE, PANEL, matrix_at, prefetch, use_widest_vectors
from paceline.fused.tiles import tile_product

FILTERS, ROWS = PANEL // 2, 8
PIXELS = 64  # whose sums or gradients are in the first-level cache at a time

_tile = tile_product(ROWS, PANEL, run=2)


def _spare_size(tables: Tables, _filters: int) -> int:
    return (PIXELS + len(tables.pairs)) * PANEL


def pack_transposed(weight: Matrix, packed: Vector) -> None:
    packed[: weight.size].reshape(-1, FILTERS, 2)[:] = weight.reshape(FILTERS, -1, 2).swapaxes(0, 1)


@inner_kernel
def _prefetch_part(values: Images, row: int, part: int, lines: int) -> None:
    """Asking for a whole row at once would wait for it. A part has so many cache lines, and may overhang."""
    for line in range(part * lines, (part + 1) * lines):
        prefetch(values, row * values.shape[1], line)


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
    use_widest_vectors()
    pixels, pairs = len(tables.corners), tables.pairs
    panel, tiles = matrix_at(packed, 0, len(pairs), PANEL), -(-pixels // ROWS)
    of_images, of_outputs = images.strides[0] // (LINE * tiles) + 1, outputs.strides[0] // (LINE * tiles) + 1
    for n in range(len(rows)):
        load_image(images, rows[n], scale, image)
        following = min(n + 1, len(rows) - 1)
        for first in range(0, pixels, PIXELS):
            count = min(PIXELS, pixels - first)
            corners, sums = tables.corners[first:], matrix_at(spare, 0, count, PANEL)
            for row in range(0, count, ROWS):
                _prefetch_part(images, rows[following], (first + row) // ROWS, of_images)
                _prefetch_part(outputs, following, (first + row) // ROWS, of_outputs)
                _tile(image, corners, pairs, panel, sums, (row, 0, 0, len(pairs)), False)
            output = matrix_at(outputs, (n * pixels + first) * FILTERS, 1, count * FILTERS)
            for i in range(count * FILTERS):
                z = spare[2 * i] + spare[2 * i + 1] + biases[i]
                output[0, i] = z if z > 0 else f32(LEAK) * z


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
    """It leaves `delta` as it is, and adds up all pixels' gradients for the biases at the first few."""
    use_widest_vectors()
    pixels, pairs = len(tables.corners), tables.pairs
    sums, each = matrix_at(spare, PIXELS * PANEL, len(pairs), PANEL), -(-len(pairs) // ROWS)
    tiles = each * -(-pixels // PIXELS)
    of_images, of_outputs = images.strides[0] // (LINE * tiles) + 1, outputs.strides[0] // (LINE * tiles) + 1
    for n in range(len(rows)):
        load_image(images, rows[n], scale, image)
        following = min(n + 1, len(rows) - 1)
        for first in range(0, pixels, PIXELS):
            count, start = min(PIXELS, pixels - first), (n * pixels + first) * FILTERS
            output, given = matrix_at(outputs, start, 1, count * FILTERS), matrix_at(delta, start, 1, count * FILTERS)
            for i in range(count * FILTERS):
                spare[2 * i] = spare[2 * i + 1] = grad = given[0, i] * (f32(1) if output[0, i] > 0 else f32(LEAK))
                for_biases[i] += grad
            corners, panel = tables.corners[first:], matrix_at(spare, 0, count, PANEL)
            for row in range(0, len(pairs), ROWS):
                tile = first // PIXELS * each + row // ROWS
                _prefetch_part(images, rows[following], tile, of_images)
                _prefetch_part(outputs, following, tile, of_outputs)
                _prefetch_part(delta, following, tile, of_outputs)
                _tile(image, pairs, corners, panel, sums, (row, 0, 0, count), n + first > 0)
    for term in range(len(for_weights) if len(rows) else 0):
        for j in range(FILTERS):
            for_weights[term, j] += sums[term // 2, 2 * j + term % 2]


PAIRED = FLOAT32._replace(
    spare_size=_spare_size, pack_transposed=pack_transposed, convolve=convolve, weight_gradient=weight_gradient
)
