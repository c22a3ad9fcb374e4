"""A convolution without padding, and its leaky ReLU, an image at a time so that the work stays in the cache.

It and its two gradients are one matrix product whose operands are found through tables of offsets, so no patch is
copied and any layout serves. An image is flat. `corners` has the offset of each output pixel's patch, and `patch` that
of each weight's input within a patch. Outputs are [images, pixels x filters], with filters in multiples of `LANES`.
"""

import numpy as np

from paceline.core.jit import kernel
from paceline.core.steps import Array
from paceline.fused.lanes import LANES, add_into, load, scale_onto, zeros
from paceline.fused.maths import f32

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
def convolve(images: Array, corners: Array, patch: Array, weights: Array, bias: Array, leak: float) -> Array:
    """`images` is [n, size], bytes or floats, and `weights` [patch, filters]. Sums below 0 are scaled by `leak`."""
    filters, scratch = len(bias), np.empty(images.shape[1], np.float32)
    outputs = np.empty((len(images), len(corners) * filters), np.float32)
    starts, blocks = np.arange(len(corners)) * filters, np.arange(0, filters, LANES)
    biases = bias[np.arange(outputs.shape[1]) % filters]
    for n in range(len(images)):
        output = _floats(biases, outputs[n])
        _add_product(_floats(images[n], scratch), corners, patch, weights, output, starts, blocks)
        for i in range(len(output)):
            output[i] *= f32(1) if output[i] > 0 else f32(leak)
    return outputs


@kernel
def convolve_back(
    images: Array, corners: Array, patch: Array, by_filter: Array, outputs: Array, delta: Array, leak: float
) -> tuple[Array, Array, Array]:
    """Given the gradient `delta` for the outputs: those for the images, the weights [patch, filters] and the bias.

    The first is found only if `by_filter` has the weights as [filters, patch]. Each `LANES` entries of `patch` must
    then be neighbours in an image.
    """
    size, filters = images.shape[1], outputs.shape[1] // len(corners)
    for_images = np.empty((len(images) if len(by_filter) else 0, size), np.float32)
    for_weights, summed = np.zeros((len(patch), filters), np.float32), np.zeros(outputs.shape[1], np.float32)
    scratch, slopes = np.empty(size, np.float32), np.empty(outputs.shape[1], np.float32)
    starts, blocks = np.arange(len(patch)) * filters, np.arange(0, filters, LANES)
    pixels, terms, runs = np.arange(len(corners)) * filters, np.arange(filters), patch[::LANES].copy()
    for n in range(len(images)):
        for i in range(len(slopes)):
            slopes[i] = delta[n, i] * (f32(1) if outputs[n, i] > 0 else f32(leak))
            summed[i] += slopes[i]
        _add_product(_floats(images[n], scratch), patch, corners, slopes, for_weights, starts, blocks)
        if len(for_images):
            for i in range(size):
                for_images[n, i] = 0
            _add_product(slopes, pixels, terms, by_filter, for_images[n], corners, runs)
    return for_images, for_weights, summed.reshape(-1, filters).sum(axis=0)
