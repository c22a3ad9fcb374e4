"""Activations, each with the bias before it. They work in place, and keep what their gradient needs."""

import numpy as np

from paceline.core.jit import Matrix, in_place_kernel, inner_kernel
from paceline.fused.maths import f32, sigmoid
from paceline.fused.simd import use_widest_vectors

LEAK = 0.01  # the leaky ReLU's slope below 0


@inner_kernel
def add_bias_and_swish(outputs: Matrix, bias: Matrix, derivatives: Matrix) -> None:
    use_widest_vectors()
    for row in range(len(outputs)):
        for j in range(outputs.shape[1]):
            z = outputs[row, j] + bias[0, j]
            gate = sigmoid(z)
            outputs[row, j] = z * gate
            derivatives[row, j] = gate + z * gate * (f32(1) - gate)


@in_place_kernel
def add_bias_and_norm(outputs: Matrix, bias: Matrix, normed: Matrix, inverses: Matrix, leak: float) -> None:
    """LayerNorm without a gain, then values below 0 times `leak`. `inverses` [rows, 1] gets 1 / the deviation."""
    use_widest_vectors()
    width = outputs.shape[1]
    for row in range(len(outputs)):
        total = squares = f32(0)
        for j in range(width):
            total += outputs[row, j] + bias[0, j]
        for j in range(width):
            normed[row, j] = centred = outputs[row, j] + bias[0, j] - total / f32(width)
            squares += centred * centred
        inverses[row, 0] = inverse = f32(1) / np.sqrt(squares / f32(width) + f32(1e-5))
        for j in range(width):
            normed[row, j] = z = normed[row, j] * inverse
            outputs[row, j] = z if z > 0 else f32(leak) * z


@in_place_kernel
def norm_backward(delta: Matrix, normed: Matrix, inverses: Matrix, leak: float) -> None:
    """Turn the gradient for the outputs of `add_bias_and_norm` into that for its inputs."""
    use_widest_vectors()
    width = delta.shape[1]
    for row in range(len(delta)):
        total = along = f32(0)
        for j in range(width):
            delta[row, j] = passed = delta[row, j] * (f32(1) if normed[row, j] > 0 else f32(leak))
            total, along = total + passed, along + passed * normed[row, j]
        total, along, inverse = total / f32(width), along / f32(width), inverses[row, 0]
        for j in range(width):
            delta[row, j] = (delta[row, j] - total - along * normed[row, j]) * inverse
