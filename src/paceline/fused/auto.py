"""The targets and the policy loss of `auto`. See `algorithms.auto.learner`."""

import math
from typing import NamedTuple

import numpy as np

from paceline.core.jit import Choices, Indices, Mask, Matrix, Vector, kernel
from paceline.fused.choice import HALF_LOG_TAU, TINY, softmax
from paceline.fused.maths import f32

MAX_LOG_RATIO = 10.0
MEAN_LIMIT = 3.3  # a Gaussian's mean is pulled back beyond this: the game clips samples at 3
LIMIT_WEIGHT = 0.01


class Taken(NamedTuple):
    """The branches' sizes, and the columns of a tape that describe the actions taken."""

    branches: Indices
    forbidden: Mask
    continuous: Matrix
    discrete: Choices


class Link(NamedTuple):
    """What an anchor holds in place: the first outputs times `scales`, and then each branch's probabilities."""

    scales: Vector
    branches: Indices


@kernel
def linked(link: Link, outputs: Matrix) -> Matrix:
    result, forbidden = np.empty(outputs.shape, np.float32), np.empty((1, outputs.shape[1]), np.bool_)
    for j in range(outputs.shape[1]):
        forbidden[0, j] = False
    for i in range(len(outputs)):
        start = len(link.scales)
        for j in range(start):
            result[i, j] = outputs[i, j] * link.scales[j]
        for size in link.branches:
            softmax(outputs, i, 0, forbidden, 0, start, start + size, result[i])
            start += size
    return result


@kernel
def log_probabilities(head: Matrix, log_sigma: Vector, taken: Taken, rows: Indices, probs: Matrix) -> Vector:
    """The log-probability of each row's whole action. Writes the choices' probabilities into `probs`."""
    branches, forbidden, continuous, discrete = taken
    size, constant = len(log_sigma), f32(0)
    totals, precision = np.empty(len(rows), np.float32), np.empty(size, np.float32)
    for j in range(size):
        precision[j] = math.exp(-log_sigma[j])
        constant -= log_sigma[j] + f32(HALF_LOG_TAU)
    for i in range(len(rows)):
        row, total, start = rows[i], constant, 0
        for j in range(size):
            z = (continuous[row, j] - head[i, j]) * precision[j]
            total -= f32(0.5) * z * z
        for branch in range(len(branches)):
            softmax(head, i, size, forbidden, row, start, start + branches[branch], probs[i])
            total += math.log(probs[i, start + discrete[row, branch]] + f32(TINY))
            start += branches[branch]
        totals[i] = total
    return totals


@kernel
def policy_gradient(
    head: Matrix,
    log_sigma: Vector,
    taken: Taken,
    rows: Indices,
    proximal: Vector,
    advantages: Vector,
    clip: float,
    sigma_betas: Vector,
    choice_beta: float,
    delta: Matrix,
    for_sigma: Vector,
) -> tuple[float, float]:
    """Write the loss's gradient for the head's outputs and for log sigma. Return the objective and the divergence.

    The ratio is that of the whole action, against the log-probabilities `proximal`, and its logarithm is clipped at
    +-`clip`. The divergence is an estimate of the KL divergence from the proximal policy.
    """
    branches, forbidden, continuous, discrete = taken
    count, size, objective, divergence = len(rows), len(log_sigma), 0.0, 0.0
    probs, precision = np.empty((count, forbidden.shape[1]), np.float32), np.empty(size, np.float32)
    log_probs, bonus = log_probabilities(head, log_sigma, taken, rows, probs), f32(choice_beta / count)
    for j in range(size):
        precision[j], for_sigma[j] = math.exp(-log_sigma[j]), -sigma_betas[j]
    for i in range(count):
        row = rows[i]
        change = min(max(log_probs[i] - proximal[row], -MAX_LOG_RATIO), MAX_LOG_RATIO)
        advantage = advantages[row]
        held = min(change, clip) if advantage > 0 else max(change, -clip)
        value = advantage * math.exp(min(held, 2 * clip))  # the bound keeps one unlikely action from ruling a step
        grad = f32(-value / count if held == change else 0)
        objective += value
        divergence += 0.5 * min(change * change, 4.0)
        for j in range(size):
            z = (continuous[row, j] - head[i, j]) * precision[j]
            beyond = head[i, j] - min(max(head[i, j], f32(-MEAN_LIMIT)), f32(MEAN_LIMIT))
            delta[i, j] = grad * z * precision[j] + f32(LIMIT_WEIGHT / count) * beyond
            for_sigma[j] += grad * (z * z - f32(1))
        start = 0
        for branch in range(len(branches)):
            end, entropy = start + branches[branch], f32(0)
            for j in range(start, end):
                delta[i, size + j] = math.log(probs[i, j] + f32(TINY))
                entropy -= probs[i, j] * delta[i, size + j]
            for j in range(start, end):
                delta[i, size + j] = probs[i, j] * (bonus * (delta[i, size + j] + entropy) - grad)
            delta[i, size + start + discrete[row, branch]] += grad
            start = end
    return objective / count, divergence / count


@kernel
def traced_returns(
    following: Indices, resumed: Indices, rewards: Vector, values: Vector, weights: Vector, gamma: float, lambd: float
) -> tuple[Vector, Vector]:
    """V-trace (Espeholt et al., 2018): each row's target for the value, and the return of the action that was taken.

    `following` is a step's next row, and -1 for the last row of a trajectory. For such a row, `resumed` is the first
    row of the episode's next trajectory, or -1. `weights` are the truncated importance weights, and `values` are 0
    where an episode is done.
    """
    targets, returns = np.empty(len(values), np.float32), np.empty(len(values), np.float32)
    for row in range(len(values) - 1, -1, -1):
        after = following[row]
        if after < 0:
            targets[row] = returns[row] = values[row] if resumed[row] < 0 else targets[resumed[row]]
        else:
            returns[row] = rewards[row] + gamma * ((1 - lambd) * values[after] + lambd * targets[after])
            targets[row] = values[row] + weights[row] * (returns[row] - values[row])
    return targets, returns
