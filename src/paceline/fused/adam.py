"""Adam over flat arrays."""

import math
from typing import NamedTuple

import numpy as np

from paceline.core.jit import Indices, Vector, in_place_kernel
from paceline.fused.simd import use_widest_vectors

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8
_TINY = 1e-30  # below this a moment is dropped, before it decays into the slow subnormal numbers


class Moments(NamedTuple):
    weights: Vector
    gradient: Vector
    mean: Vector
    square: Vector
    steps: Indices  # [1]


@in_place_kernel
def adam_step(state: Moments, learning_rate: float) -> None:
    use_widest_vectors()
    weights, gradient, mean, square, steps = state
    steps[0] += 1
    correction = math.sqrt(1 - BETA2 ** float(steps[0]))
    step_size = np.float32(learning_rate * correction / (1 - BETA1 ** float(steps[0])))
    floor, tiny, zero = np.float32(EPSILON * correction), np.float32(_TINY), np.float32(0)
    for i in range(len(weights)):
        first = mean[i] + np.float32(1 - BETA1) * (gradient[i] - mean[i])
        second = square[i] + np.float32(1 - BETA2) * (gradient[i] * gradient[i] - square[i])
        mean[i] = zero if abs(first) < tiny else first
        square[i] = zero if second < tiny else second
        weights[i] -= step_size * first / (np.sqrt(second) + floor)
