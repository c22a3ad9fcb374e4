"""Convolutions without padding, with their leaky ReLU. They take one image at a time, which stays in the cache.

A convolution and its weights' gradient are matrix products that read the flat image through tables of offsets, so no
patch is copied. `corners` has the offset of each output pixel's patch, and `patch` that of each input within a patch.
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
from paceline.fused.simd import add_scaled, matrix_at, use_widest_vectors

Images: TypeAlias = Annotated[Array, "uint8[:, ::1]", "float32[:, ::1]"]  # [n, values]; bytes stand for 0 to 1


class Filters(NamedTuple):
    weight: int  # where its [count, channels, side, side] start in the flat array
    bias: int
    number: int
    side: int
    stride: int


class ConvolutionKernels(NamedTuple):
    """One precision's functions."""

    packed_size: Callable[[int, int], int]
    spare_size: Callable[[int, int, int], int]  # for these pixels, terms in a patch and filters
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
        kernels: ConvolutionKernels,
    ) -> None:
        self._layers: list[_Convolution] = []
        for each in filters:
            self._layers.append(_Convolution(weights, gradient, shape, each, bool(self._layers), kernels))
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
def _tables(shape: tuple[int, ...], side: int, stride: int, channels_last: bool) -> tuple[Array, Indices, Indices]:
    """`corners` [height, width]; `patch`, in the order of memory; and where a filter has the weight for each entry."""
    channels, height, width = shape
    strides = (1, width * channels, channels) if channels_last else (height * width, width, 1)
    channel, row, column = (np.arange(size, dtype=np.int64) * step for size, step in zip(shape, strides, strict=True))
    corners = row[: height - side + 1 : stride, None] + column[: width - side + 1 : stride]
    patch = (channel[:, None, None] + row[:side, None] + column[:side]).reshape(-1)
    return corners, np.sort(patch), np.argsort(patch)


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
        corners, self._patch, self._order = _tables(tuple(shape), filters.side, filters.stride, channels_last)
        count, terms = filters.number, len(self._patch)
        self._corners, self._run = corners.reshape(-1), filters.side * shape[0]
        self.shape, self.cost = (count, *corners.shape), corners.size * count * terms
        self._weight, self._weight_gradient = (
            flat[filters.weight :][: count * terms].reshape(count, terms) for flat in (weights, gradient)
        )
        self._bias, self._bias_gradient = (flat[filters.bias :][:count] for flat in (weights, gradient))
        self._biases = np.empty((corners.size, count), np.float32)  # repeated for each pixel
        self._packed, self._packed_back = aligned(packed_size(terms, count)), aligned(packed_size(count, terms))
        self._image = aligned(int(np.prod(shape))).reshape(1, -1)
        self._spare = aligned(kernels.spare_size(corners.size, terms, count))
        self._scratch, self._for_images = Scratch(), Scratch()

    def refresh(self) -> None:
        self._ordered, self._biases[:] = self._weight.take(self._order, axis=1), self._bias
        self._kernels.pack_transposed(self._ordered, self._packed)

    def forward(self, images: Images, rows: Indices) -> Matrix:
        """[n, pixels x filters]"""
        self._inputs = images, rows, 1 / 255 if images.dtype == np.uint8 else 1.0, self._image
        self._outputs = self._scratch.matrix(len(rows), self._biases.size)
        tables, biases = (self._corners, self._patch), self._biases.reshape(-1)
        self._kernels.convolve(*self._inputs, *tables, self._packed, biases, self._outputs, self._spare)
        return self._outputs

    def backward(self, delta: Matrix, to_inputs: bool) -> Matrix:
        for_images = self._for_images.matrix(len(delta) * to_inputs, self._image.size)
        for_weights, for_biases = np.zeros(self._weight.shape[::-1], np.float32), np.zeros(delta.shape[1], np.float32)
        tables = self._corners, self._patch
        self._kernels.weight_gradient(
            *self._inputs, *tables, self._outputs, delta, self._spare, for_weights, for_biases
        )
        self._weight_gradient[:, self._order] = for_weights.T
        self._bias_gradient[:] = for_biases.reshape(self._biases.shape).sum(axis=0)
        if to_inputs:
            self._kernels.pack(self._ordered, self._packed_back)
            self._kernels.image_gradient(delta, *tables, self._run, self._packed_back, self._spare, for_images)
        return for_images


def _spare_size(pixels: int, terms: int, filters: int) -> int:
    return max(packed_size(pixels, filters), pixels * terms)


@inner_kernel
def _load(images: Images, row: int, scale: float, image: Matrix) -> None:
    use_widest_vectors()
    for i in range(image.shape[1]):
        image[0, i] = f32(images[row, i]) * f32(scale)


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
def add_up_patches(
    for_patches: Matrix, corners: Indices, patch: Indices, run: int, for_images: Matrix, row: int
) -> None:
    """Each `run` entries of `patch` must be neighbours in an image."""
    size = for_images.shape[1]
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
    image: Matrix,
    corners: Indices,
    patch: Indices,
    packed: Vector,
    biases: Vector,
    outputs: Matrix,
    _spare: Vector,
) -> None:
    size = outputs.shape[1]
    for n in range(len(rows)):
        _load(images, rows[n], scale, image)
        output = matrix_at(outputs, n * size, len(corners), size // len(corners))
        multiply(image, corners, patch, len(patch), packed, output, False)
        add_bias_and_leak(outputs, n, biases)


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
    """Add to the last two: [patch, filters] and [pixels x filters]. `delta` becomes the gradient before the ReLU."""
    size = outputs.shape[1]
    for n in range(len(rows)):
        _load(images, rows[n], scale, image)
        leak_backward(outputs, delta, n, for_biases)
        pack(matrix_at(delta, n * size, len(corners), size // len(corners)), spare)
        multiply(image, patch, corners, len(corners), spare, for_weights, True)


@in_place_kernel
def image_gradient(
    delta: Matrix, corners: Indices, patch: Indices, run: int, packed: Vector, spare: Vector, for_images: Matrix
) -> None:
    for_patches = matrix_at(spare, 0, len(corners), len(patch))
    for n in range(len(delta)):
        product(matrix_at(delta, n * delta.shape[1], len(corners), delta.shape[1] // len(corners)), packed, for_patches)
        add_up_patches(for_patches, corners, patch, run, for_images, n)


FLOAT32 = ConvolutionKernels(packed_size, _spare_size, pack, pack_transposed, convolve, weight_gradient, image_gradient)


@in_place_kernel
def transpose_each(source: Matrix, height: int, target: Matrix) -> None:
    """Transpose each row of `source`, as a matrix of `height` rows."""
    size = source.shape[1]
    width = size // height
    for n in range(len(source)):
        old, new = matrix_at(source, n * size, height, width), matrix_at(target, n * size, width, height)
        for i in range(width):
            for j in range(height):
                new[i, j] = old[j, i]
