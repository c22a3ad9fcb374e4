"""A convolution without padding and its two gradients, an image at a time so that the work stays in the cache.

All three are one matrix product whose operands are found through tables of offsets, so no patch is copied and any
layout serves. An image is flat. `corners` has the offset of each output pixel's patch, and `patch` that of each
weight's input within a patch. Outputs are [images, pixels, filters], and the filters come in multiples of `LANES`.
"""

import numpy as np

from paceline.core.jit import kernel
from paceline.core.steps import Array
from paceline.fused.lanes import LANES, add_into, load, scale_onto, zeros

ROWS = 6  # summed at once: enough to hide the latency of a multiplication, and few enough for AVX2's registers


@kernel
def _add_product(
    left: Array, rows: Array, terms: Array, right: Array, out: Array, starts: Array, blocks: Array
) -> None:
    """out[starts[i] + blocks[j] + lane] += the sum over k of left[rows[i] + terms[k]] * right[k, j, lane]"""
    last = len(rows) - 1
    for j in range(len(blocks)):
        for i in range(0, len(rows), ROWS):
            a, b, c = rows[i], rows[min(i + 1, last)], rows[min(i + 2, last)]
            d, e, f = rows[min(i + 3, last)], rows[min(i + 4, last)], rows[min(i + 5, last)]
            u = v = w = x = y = z = zeros()
            for k in range(len(terms)):
                at, factors = terms[k], load(right, (k * len(blocks) + j) * LANES)
                u, v = scale_onto(left, a + at, factors, u), scale_onto(left, b + at, factors, v)
                w, x = scale_onto(left, c + at, factors, w), scale_onto(left, d + at, factors, x)
                y, z = scale_onto(left, e + at, factors, y), scale_onto(left, f + at, factors, z)
            for row in range(min(ROWS, len(rows) - i)):
                add_into(out, starts[i + row] + blocks[j], (u, v, w, x, y, z)[row])


@kernel
def _floats(image: Array, scratch: Array) -> Array:
    for i in range(len(image)):
        scratch[i] = image[i]
    return scratch


@kernel
def convolve(images: Array, corners: Array, patch: Array, weights: Array, bias: Array) -> Array:
    """`images` is [n, size], of bytes or floats, and `weights` [patch, filters]."""
    filters = len(bias)
    outputs, scratch = np.empty((len(images), len(corners), filters), np.float32), np.empty(images.shape[1], np.float32)
    starts, blocks = np.arange(len(corners)) * filters, np.arange(0, filters, LANES)
    for n in range(len(images)):
        for pixel in range(len(corners)):
            for j in range(filters):
                outputs[n, pixel, j] = bias[j]
        _add_product(_floats(images[n], scratch), corners, patch, weights, outputs[n], starts, blocks)
    return outputs


@kernel
def weight_gradient(images: Array, corners: Array, patch: Array, delta: Array) -> Array:
    """[patch, filters], given the gradient `delta` for the outputs."""
    filters = delta.shape[2]
    gradient, scratch = np.zeros((len(patch), filters), np.float32), np.empty(images.shape[1], np.float32)
    starts, blocks = np.arange(len(patch)) * filters, np.arange(0, filters, LANES)
    for n in range(len(images)):
        _add_product(_floats(images[n], scratch), patch, corners, delta[n], gradient, starts, blocks)
    return gradient


@kernel
def image_gradient(size: int, corners: Array, patch: Array, weights: Array, delta: Array) -> Array:
    """[n, size]. `weights` is [filters, patch], and each `LANES` entries of `patch` must be neighbours in an image."""
    filters = delta.shape[2]
    gradient = np.empty((len(delta), size), np.float32)
    pixels, terms, blocks = np.arange(len(corners)) * filters, np.arange(filters), patch[::LANES].copy()
    for n in range(len(delta)):
        for i in range(size):
            gradient[n, i] = 0
        _add_product(delta[n], pixels, terms, weights, gradient[n], corners, blocks)
    return gradient
