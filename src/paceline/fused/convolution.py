"""Convolutions without padding, with their leaky ReLU. They take one image at a time, which stays in the cache.

A convolution and its weights' gradient are matrix products that read the flat image through tables of offsets, so no
patch is copied.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from paceline.core.jit import Indices, Matrix, Vector, in_place_kernel, inner_kernel
from paceline.core.steps import Array
from paceline.fused.activations import LEAK
from paceline.fused.dense import Dense
from paceline.fused.maths import f32
from paceline.fused.product import Scratch, aligned, multiply, pack, pack_transposed, packed_size, product
from paceline.fused.simd import add_scaled, copy_floats, matrix_at, transpose_block, use_widest_vectors

Images: TypeAlias = Annotated[Array, "uint8[:, ::1]", "float32[:, ::1]"]  # [n, values]; bytes stand for 0 to 1


RUN, PLACES = 4, 16  # the values at an offset in `Tables.runs`, and what `Tables.places` is a multiple of


class Tables(NamedTuple):
    """Where a convolution finds its inputs. A *cell* is a square of them whose side is the stride, in all channels."""

    corners: Indices  # the offset of each output pixel's patch
    patch: Indices  # that of each input within a patch, cell by cell
    neighbours: int  # entries of `patch` that are contiguous, if the channels come last
    width: int  # of the output
    span: int  # cells along a patch's side
    cell: int  # its values
    places: int  # cells up to the last at which a patch starts, rounded up
    runs: Indices  # the offsets of all cells that patches at those places would cover, in runs of RUN values
    pairs: Indices  # every other entry of `patch`


class Filters(NamedTuple):
    weight: int  # where its [count, channels, side, side] start in the flat array
    bias: int
    number: int
    side: int
    stride: int


class ConvolutionKernels(NamedTuple):
    """One precision's functions."""

    packed_size: Callable[[int, int], int]
    spare_size: Callable[[Tables, int], int]  # for so many filters
    pack: Callable[[Matrix, Vector], None]
    pack_transposed: Callable[[Matrix, Vector], None]
    convolve: Callable[..., None]
    weight_gradient: Callable[..., None]
    image_gradient: Callable[..., None]


class ImageEncoder:
    """Any number of convolutions on images of `shape` [channels, height, width], and then a dense layer."""

    def __init__(
        self,
        weights: Vector,
        gradient: Vector,
        shape: tuple[int, ...],
        filters: Sequence[Filters],
        dense: Dense,
        kernels: Sequence[ConvolutionKernels],  # for each convolution
    ) -> None:
        self._layers: list[_Convolution] = []
        for each, own in zip(filters, kernels, strict=True):
            self._layers.append(_Convolution(weights, gradient, shape, each, bool(self._layers), own))
            shape = self._layers[-1].shape
        self._dense, self._channels, self._flattened = dense, shape[0], Scratch()
        self.width, self.cost = dense.width, dense.cost + sum(layer.cost for layer in self._layers)

    def refresh(self) -> None:
        for layer in self._layers:
            layer.refresh()
        self._dense.refresh()

    def forward(self, images: Images, rows: Indices) -> Matrix:
        if not self._layers:
            return self._dense.forward(images[rows] / f32(255) if images.dtype == np.uint8 else images[rows])
        for layer in self._layers:
            images, rows = layer.forward(images, rows), np.arange(len(rows))
        return self._dense.forward(self._transposed(images, images.shape[1] // self._channels))

    def backward(self, delta: Matrix) -> None:
        delta = self._dense.backward(delta, bool(self._layers))
        if self._layers:
            delta = self._transposed(delta, self._channels)
        for layer in reversed(self._layers):
            delta = layer.backward(delta, layer is not self._layers[0])

    def _transposed(self, values: Matrix, height: int) -> Matrix:
        """Convolutions write their channels last, but the dense layer's weights expect them first."""
        target = self._flattened.matrix(*values.shape)
        transpose_each(values, height, target)
        return target


@lru_cache
def _tables(shape: tuple[int, ...], side: int, stride: int, channels_last: bool) -> tuple[Tables, Indices]:
    """The tables, and where a filter has the weight for each entry of `patch`. The stride must divide the side."""
    channels, height, width = shape
    strides = (1, width * channels, channels) if channels_last else (height * width, width, 1)
    channel, row, column = (np.arange(size, dtype=np.int64) * step for size, step in zip(shape, strides, strict=True))
    corners = row[: height - side + 1 : stride, None] + column[: width - side + 1 : stride]
    span, cell = side // stride, np.sort(channel[:, None, None] + row[:stride, None] + column[:stride], axis=None)
    cells = row[: height - stride + 1 : stride, None, None] + column[: width - stride + 1 : stride, None] + cell
    patch, places = cells[:span, :span].reshape(-1), -(-len(corners) * cells.shape[1] // PLACES) * PLACES
    covered = places + (span - 1) * (cells.shape[1] + 1)
    runs = np.resize(cells.reshape(-1)[::RUN], (covered + covered % 2) * len(cell) // RUN)
    neighbours = channels * (side if stride == 1 else stride)
    in_filter = (channel[:, None, None] + row[:side, None] + column[:side]).reshape(-1)
    order = np.argsort(in_filter)[np.argsort(np.argsort(patch))]
    sizes = neighbours, corners.shape[1], span, len(cell), places
    return Tables(corners.reshape(-1), patch, *sizes, runs, patch[::2].copy()), order


class _Convolution:
    def __init__(
        self,
        weights: Vector,
        gradient: Vector,
        shape: tuple[int, ...],
        filters: Filters,
        channels_last: bool,
        kernels: ConvolutionKernels,
    ) -> None:
        self._kernels, packed_size = kernels, kernels.packed_size
        self._tables, self._order = _tables(tuple(shape), filters.side, filters.stride, channels_last)
        count, terms, pixels = filters.number, len(self._order), len(self._tables.corners)
        self.shape, self.cost = (count, pixels // self._tables.width, self._tables.width), pixels * count * terms
        self._weight, self._weight_gradient = (
            flat[filters.weight :][: count * terms].reshape(count, terms) for flat in (weights, gradient)
        )
        self._bias, self._bias_gradient = (flat[filters.bias :][:count] for flat in (weights, gradient))
        self._biases = np.empty((pixels, count), np.float32)  # repeated for each pixel
        self._ordered = np.empty_like(self._weight)
        self._sums = np.zeros((terms, count), np.float32), np.zeros(pixels * count, np.float32)  # of the gradients
        self._packed, self._packed_back = aligned(packed_size(terms, count)), aligned(packed_size(count, terms))
        self._image = aligned(max(int(np.prod(shape)), RUN * len(self._tables.runs)))
        self._size = int(np.prod(shape))
        self._spare = aligned(kernels.spare_size(self._tables, count))
        self._scratch, self._for_images = Scratch(), Scratch()

    def refresh(self) -> None:
        reorder(self._weight, self._bias, self._order, self._ordered, self._biases)
        self._kernels.pack_transposed(self._ordered, self._packed)

    def forward(self, images: Images, rows: Indices) -> Matrix:
        """[n, pixels x filters]"""
        self._inputs = images, rows, 1 / 255 if images.dtype == np.uint8 else 1.0, self._image, self._tables
        self._outputs = self._scratch.matrix(len(rows), self._biases.size)
        self._kernels.convolve(*self._inputs, self._packed, self._biases.reshape(-1), self._outputs, self._spare)
        return self._outputs

    def backward(self, delta: Matrix, to_inputs: bool) -> Matrix:
        for_images = self._for_images.matrix(len(delta) * to_inputs, self._size)
        self._kernels.weight_gradient(*self._inputs, self._outputs, delta, self._spare, *self._sums)
        collect(*self._sums, self._order, self._weight_gradient, self._bias_gradient)
        if to_inputs:
            self._kernels.pack(self._ordered, self._packed_back)
            self._kernels.image_gradient(delta, self._tables, self._packed_back, self._spare, for_images)
        return for_images


@in_place_kernel
def reorder(weight: Matrix, bias: Vector, order: Indices, ordered: Matrix, biases: Matrix) -> None:
    """Write each filter's weights in the order of `Tables.patch`, and the bias for each pixel."""
    for j in range(len(bias)):
        for term in range(len(order)):
            ordered[j, term] = weight[j, order[term]]
    for pixel in range(len(biases)):
        copy_floats(bias, 0, biases, pixel * len(bias), len(bias))


@in_place_kernel
def collect(for_weights: Matrix, for_biases: Vector, order: Indices, for_weight: Matrix, for_bias: Vector) -> None:
    """Move the sums of `weight_gradient` into the parameters' gradients, and zero them."""
    for j in range(len(for_bias)):
        for_bias[j] = 0
        for term in range(len(order)):
            for_weight[j, order[term]], for_weights[term, j] = for_weights[term, j], 0
    for first in range(0, len(for_biases), len(for_bias)):
        add_scaled(for_biases, first, f32(1), for_bias, 0, len(for_bias))
    for i in range(len(for_biases)):
        for_biases[i] = 0


def _spare_size(tables: Tables, filters: int) -> int:
    return max(packed_size(len(tables.corners), filters), len(tables.corners) * len(tables.patch))


@inner_kernel
def load_image(images: Images, row: int, scale: float, image: Vector) -> None:
    use_widest_vectors()
    for i in range(images.shape[1]):
        image[i] = f32(images[row, i]) * f32(scale)


@inner_kernel
def add_bias_and_leak(outputs: Matrix, row: int, biases: Vector) -> None:
    use_widest_vectors()
    for i in range(outputs.shape[1]):
        z = outputs[row, i] + biases[i]
        outputs[row, i] = z if z > 0 else f32(LEAK) * z


@inner_kernel
def leak_backward(outputs: Matrix, delta: Matrix, row: int, for_biases: Vector) -> None:
    use_widest_vectors()
    for i in range(outputs.shape[1]):
        delta[row, i] = grad = delta[row, i] * (f32(1) if outputs[row, i] > 0 else f32(LEAK))
        for_biases[i] += grad


@inner_kernel
def add_up_patches(for_patches: Matrix, tables: Tables, for_images: Matrix, row: int) -> None:
    corners, patch, run, size = tables.corners, tables.patch, tables.neighbours, for_images.shape[1]
    for i in range(size):
        for_images[row, i] = 0
    for pixel in range(len(corners)):
        for first in range(0, len(patch), run):
            place = row * size + corners[pixel] + patch[first]
            add_scaled(for_patches, pixel * len(patch) + first, f32(1), for_images, place, run)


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
    _spare: Vector,
) -> None:
    corners, patch, size = tables.corners, tables.patch, outputs.shape[1]
    for n in range(len(rows)):
        load_image(images, rows[n], scale, image)
        output = matrix_at(outputs, n * size, len(corners), size // len(corners))
        multiply(matrix_at(image, 0, 1, len(image)), corners, patch, len(patch), packed, output, False)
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
    """Add to the last two: [patch, filters] and [pixels x filters]. `delta` becomes the gradient before the ReLU."""
    corners, patch, size = tables.corners, tables.patch, outputs.shape[1]
    for n in range(len(rows)):
        load_image(images, rows[n], scale, image)
        leak_backward(outputs, delta, n, for_biases)
        pack(matrix_at(delta, n * size, len(corners), size // len(corners)), spare)
        multiply(matrix_at(image, 0, 1, len(image)), patch, corners, len(corners), spare, for_weights, True)


@in_place_kernel
def image_gradient(delta: Matrix, tables: Tables, packed: Vector, spare: Vector, for_images: Matrix) -> None:
    corners = tables.corners
    for_patches = matrix_at(spare, 0, len(corners), len(tables.patch))
    for n in range(len(delta)):
        product(matrix_at(delta, n * delta.shape[1], len(corners), delta.shape[1] // len(corners)), packed, for_patches)
        add_up_patches(for_patches, tables, for_images, n)


FLOAT32 = ConvolutionKernels(packed_size, _spare_size, pack, pack_transposed, convolve, weight_gradient, image_gradient)


@in_place_kernel
def transpose_each(source: Matrix, height: int, target: Matrix) -> None:
    """Transpose each row of `source`, as a matrix of `height` rows."""
    size = source.shape[1]
    width = size // height
    for n in range(len(source)):
        old = matrix_at(source, n * size, height, width)
        if height >= 8 and width >= 4:  # the last blocks overlap the others
            for first in range(0, height, 8):
                for left in range(0, width, 4):
                    row, column = min(first, height - 8), min(left, width - 4)
                    transpose_block(old, row, column, target, n * size + column * height + row, height)
        else:
            for i in range(size):
                target[n, i] = old[i % height, i // height]
