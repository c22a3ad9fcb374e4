"""Many passes of `auto` in one kernel, for a dense network. `algorithms.auto.fitting` defines its gradient steps.

The learner shares the interpreter lock with the players' thread, so each return to Python can cost a wait.
"""

from typing import NamedTuple

import numpy as np

from paceline.core.jit import Indices, Matrix, Table, Vector, in_place_kernel, kernel
from paceline.fused import soap
from paceline.fused.auto import Link, Taken, linked, policy_gradient
from paceline.fused.dense import INPUTS, VALUES, Stack, backward, forward, normalize, outputs_of, pack_weights
from paceline.fused.maths import f32
from paceline.fused.ppo import CRITIC, value_gradient
from paceline.fused.simd import copy_floats, matrix_at


class Loss(NamedTuple):
    """A critic's needs only the `targets`, and a policy's all else."""

    sigma_start: int
    targets: Matrix
    taken: Taken
    proximal: Vector
    advantages: Vector
    clip: float
    sigma_betas: Vector
    choice_beta: float


class Anchoring(NamedTuple):
    link: Link
    weight: float  # of one anchor
    held: Matrix  # `link` of the outputs at the update's start, for all steps' anchors in turn


@in_place_kernel
def evaluate(stack: Stack, scaling: Matrix, observations: Matrix, rows: Indices, inputs: Matrix, out: Matrix) -> None:
    """Write the outputs for those rows, in blocks of as many as `inputs` has space for."""
    pack_weights(stack)
    for first in range(0, len(rows), len(inputs)):
        count, heads = min(len(inputs), len(rows) - first), out.shape[1]
        normalize(observations, rows[first : first + count], scaling, inputs, 0)
        forward(stack, matrix_at(inputs, 0, count, inputs.shape[1]))
        copy_floats(stack.scratch, count * stack.layers[-1, VALUES], out, first * heads, count * heads)


@kernel
def take_steps(
    optimizer: soap.State,
    stack: Stack,
    scaling: Matrix,
    observations: Matrix,
    loss: Loss,
    anchoring: Anchoring,
    minibatches: Table,
    rates: Vector,
    measures: Indices,
    results: Matrix,
) -> None:
    """Each row of `minibatches` ends with its anchors. Of the last step, only the gradient is computed.

    A row of `results` gets the mean squared error, or the objective and the divergence.
    """
    steps, size = minibatches.shape
    width, outputs, anchors = stack.layers[0, INPUTS], outputs_of(stack, size), len(anchoring.held) // steps
    count, heads = size - anchors, outputs.shape[1]
    memory = np.empty(size * (width + heads), np.float32)
    inputs, delta = matrix_at(memory, 0, size, width), matrix_at(memory, size * width, size, heads)
    own, for_own = matrix_at(outputs, 0, count, heads), matrix_at(delta, 0, count, heads)
    sigmas = slice(loss.sigma_start, loss.sigma_start + len(loss.sigma_betas))
    for step in range(steps):
        rows = minibatches[step]
        normalize(observations, rows, scaling, inputs, 0)
        pack_weights(stack)
        forward(stack, inputs)
        if loss.sigma_start == CRITIC:
            results[step, 0] = value_gradient(own, loss.targets, rows[:count], for_own)
            for i in range(count):
                for j in range(heads):
                    for_own[i, j] *= f32(heads)  # the errors of several signals add up
        else:
            results[step, 0], results[step, 1] = policy_gradient(
                own,
                stack.weights[sigmas],
                loss.taken,
                rows[:count],
                loss.proximal,
                loss.advantages,
                loss.clip,
                loss.sigma_betas,
                loss.choice_beta,
                for_own,
                stack.gradient[sigmas],
            )
        now = linked(anchoring.link, matrix_at(outputs, count * heads, anchors, heads))
        for i in range(anchors):
            for j in range(heads):
                delta[count + i, j] = (now[i, j] - anchoring.held[step * anchors + i, j]) * f32(anchoring.weight)
        backward(stack, inputs, delta, matrix_at(memory, 0, 0, width), True)
        if step < steps - 1:
            soap.join(optimizer, measures[step] != 0)
            soap.finish(optimizer, np.float64(rates[step]))
