"""PPO's loss at the policy's head, and whole updates of dense networks. See `algorithms.on_policy.ppo`."""

import math
from typing import Any, NamedTuple

import numpy as np

from paceline.core.jit import Choices, Indices, Mask, Matrix, Table, Vector, inner_kernel, kernel
from paceline.fused.adam import Moments, adam_step
from paceline.fused.choice import HALF_LOG_TAU, TINY, softmax
from paceline.fused.dense import INPUTS, Stack, backward, forward, normalize, outputs_of, pack_weights
from paceline.fused.maths import exp, f32
from paceline.fused.simd import matrix_at

CRITIC = -1  # in place of where log sigma starts


class Played(NamedTuple):
    """The branches' sizes, and columns of a rollout."""

    branches: Indices
    forbidden: Mask
    continuous: Matrix
    discrete: Choices
    log_probs: Matrix
    advantages: Vector


@inner_kernel
def _surrogate(ratio: Any, advantage: Any, epsilon: Any) -> tuple[Any, Any]:
    """The clipped objective, and its gradient for the log-probability. All are float32."""
    plain, clipped = ratio * advantage, min(max(ratio, f32(1) - epsilon), f32(1) + epsilon) * advantage
    return min(plain, clipped), plain if plain <= clipped else f32(0)


@kernel
def head_gradient(
    head: Matrix,
    log_sigma: Vector,
    played: Played,
    rows: Indices,
    epsilon: float,
    beta: float,
    delta: Matrix,
    for_sigma: Vector,
) -> float:
    """Return the policy loss for the head's outputs at those rows, and write the gradients for both inputs."""
    branches, forbidden, continuous, discrete, old_log_probs, advantages = played
    count, size, clip, objective = len(rows), continuous.shape[1], f32(epsilon), f32(0)
    precision, probs = np.empty(size, np.float32), np.empty(forbidden.shape[1], np.float32)
    share, bonus = f32(-1 / (count * (size + len(branches)))), f32(beta / count)
    for j in range(size):
        precision[j], for_sigma[j] = math.exp(-log_sigma[j]), -beta / size
    for i in range(count):
        row, advantage = rows[i], advantages[rows[i]]
        for j in range(size):
            z = (continuous[row, j] - head[i, j]) * precision[j]
            ratio = exp(f32(-0.5) * z * z - log_sigma[j] - f32(HALF_LOG_TAU) - old_log_probs[row, j])
            value, grad = _surrogate(ratio, advantage, clip)
            objective += value
            delta[i, j] = share * grad * z * precision[j]
            for_sigma[j] += share * grad * (z * z - f32(1))
        start = 0
        for branch in range(len(branches)):
            end, pick = start + branches[branch], start + discrete[row, branch]
            softmax(head, i, size, forbidden, row, start, end, probs)
            ratio = (probs[pick] + f32(TINY)) * math.exp(-old_log_probs[row, size + branch])
            value, grad = _surrogate(ratio, advantage, clip)
            objective += value
            # The gradient for each probability first, and then back through the softmax.
            expected = f32(0)
            for j in range(start, end):
                padded = probs[j] + f32(TINY)
                own = bonus * (math.log(padded) + probs[j] / padded) + (share * grad / padded if j == pick else f32(0))
                delta[i, size + j], expected = own, expected + probs[j] * own
            for j in range(start, end):
                delta[i, size + j] = f32(0) if forbidden[row, j] else probs[j] * (delta[i, size + j] - expected)
            start = end
    return float(share * objective)


@inner_kernel
def value_gradient(values: Matrix, returns: Matrix, rows: Indices, delta: Matrix) -> float:
    """Return the mean squared error of the values at those rows, and write the gradient of half of it."""
    loss = 0.0
    for i in range(len(rows)):
        for j in range(returns.shape[1]):
            error = values[i, j] - returns[rows[i], j]
            delta[i, j] = error / f32(delta.size)
            loss += error * delta[i, j]
    return loss


@kernel
def fit(
    adam: Moments,
    stack: Stack,
    sigma_start: int,
    scaling: Matrix,
    observations: Matrix,
    played: Played,
    returns: Matrix,
    minibatches: Table,
    learning_rate: float,
    epsilon: float,
    beta: float,
) -> Vector:
    """Take a gradient step for each row of `minibatches`, and return each one's loss.

    The stack is a policy, whose log sigma is at `sigma_start`. If that is negative, it is a critic, and regresses on
    `returns` with half the mean squared error.
    """
    steps, count = minibatches.shape
    width, outputs = stack.layers[0, INPUTS], outputs_of(stack, count)
    memory, losses = np.empty(count * (width + outputs.shape[1]), np.float32), np.empty(steps, np.float32)
    inputs, delta = matrix_at(memory, 0, count, width), matrix_at(memory, count * width, count, outputs.shape[1])
    sigmas = slice(sigma_start, sigma_start + played.continuous.shape[1])
    for step in range(steps):
        rows = minibatches[step]
        normalize(observations, rows, scaling, inputs, 0)
        pack_weights(stack)
        forward(stack, inputs)
        if sigma_start >= 0:
            loss = head_gradient(
                outputs, adam.weights[sigmas], played, rows, epsilon, beta, delta, adam.gradient[sigmas]
            )
        else:
            loss = value_gradient(outputs, returns, rows, delta)
        backward(stack, inputs, delta, matrix_at(memory, 0, 0, width), True)
        adam_step(adam, learning_rate)
        losses[step] = loss
    return losses
