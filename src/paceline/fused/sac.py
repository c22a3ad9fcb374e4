"""SAC's gradient steps for dense networks. The losses are those of `algorithms.off_policy.sac_losses`."""

import math
from typing import NamedTuple

import numpy as np

from paceline.core.jit import Choices, Indices, Mask, Matrix, Vector, in_place_kernel, inner_kernel, kernel
from paceline.core.steps import Array
from paceline.fused.adam import Moments, adam_step
from paceline.fused.choice import HALF_LOG_TAU, TINY, softmax
from paceline.fused.dense import Stack, backward, forward, normalize, outputs_of, pack_weights
from paceline.fused.maths import f32

LOW, HIGH = -20.0, 2.0  # of log sigma


class Transitions(NamedTuple):
    """The rows of several minibatches, one after the other."""

    observations: Matrix
    following: Matrix  # the next observations
    forbidden: Mask
    continuous: Matrix
    discrete: Choices
    rewards: Matrix  # for each signal, like the discounts
    discounts: Matrix
    noise: Matrix  # standard normal, for each continuous action


@inner_kernel
def _act(
    head: Array, noise: Array, forbidden: Array, branches: Array, actions: Array, probs: Array, log_probs: Array
) -> None:
    """Write the last three: tanh of new samples, the choices' probabilities, log-probabilities [n, 1 + branches]."""
    size = noise.shape[1]
    for i in range(len(head)):
        total = 0.0
        for j in range(size):
            log_sigma = min(max(head[i, size + j], LOW), HIGH)
            drawn = head[i, j] + math.exp(log_sigma) * noise[i, j]
            fall = math.exp(-2 * abs(drawn))
            actions[i, j] = math.copysign((1 - fall) / (1 + fall), drawn)
            log_jacobian = 2 * (math.log(2 / (1 + fall)) - abs(drawn))  # ln(1 - tanh^2)
            total -= 0.5 * noise[i, j] * noise[i, j] + log_sigma + HALF_LOG_TAU + log_jacobian
        log_probs[i, 0], start = total, 0
        for branch in range(len(branches)):
            end, total = start + branches[branch], 0.0
            softmax(head, i, 2 * size, forbidden, i, start, end, probs[i])
            for j in range(start, end):
                total += probs[i, j] * math.log(probs[i, j] + TINY)
            log_probs[i, 1 + branch], start = total, end


@inner_kernel
def _q_inputs(states: Array, actions: Array, inputs: Array) -> None:
    """Write Q's inputs: each state followed by its action."""
    width = states.shape[1]
    for i in range(len(states)):
        for j in range(width):
            inputs[i, j] = states[i, j]
        for j in range(actions.shape[1]):
            inputs[i, width + j] = actions[i, j]


@kernel
def _q_gradient(values: Array, targets: Array, discrete: Array, branches: Array, share: float, delta: Array) -> float:
    """Half the mean squared error of the chosen outputs' mean, with the weight `share` for each row. Writes `delta`."""
    count, signals = targets.shape
    outputs, parts, loss = values.shape[1] // signals, max(1, len(branches)), 0.0
    picks = np.zeros(parts, np.int64)
    for i in range(count):
        start = 0
        for branch in range(len(branches)):
            picks[branch], start = start + discrete[i, branch], start + branches[branch]
        for j in range(signals * outputs):
            delta[i, j] = 0
        for signal in range(signals):
            error = -float(targets[i, signal])
            for pick in picks:
                error += values[i, signal * outputs + pick] / parts
            for pick in picks:
                delta[i, signal * outputs + pick] = error * share / (parts * signals)
            loss += 0.5 * error * error * share / signals
    return loss


@inner_kernel
def _soft_values(first: Array, second: Array, probs: Array, log_probs: Array, alphas: Array, targets: Array) -> float:
    """Write V's targets into `targets`, and return the policy's loss, summed over the rows."""
    outputs, parts, loss = probs.shape[1], max(1, len(alphas) - 1), 0.0
    for i in range(len(targets)):
        entropy_term = 0.0
        for j in range(len(alphas)):
            entropy_term += alphas[j] * log_probs[i, j]
        for signal in range(targets.shape[1]):
            one, two = -entropy_term, -entropy_term
            for j in range(outputs):
                one += probs[i, j] * first[i, signal * outputs + j]
                two += probs[i, j] * second[i, signal * outputs + j]
            targets[i, signal] = min(one, two) / parts
            loss -= one / targets.shape[1]
    return loss


@inner_kernel
def _branch_gradient(
    q: Array, probs: Array, forbidden: Array, branches: Array, alphas: Array, share: float, delta: Array
) -> None:
    """The policy loss's gradient for the logits, which are the last columns of `delta`."""
    count, outputs = probs.shape
    signals = q.shape[1] // outputs
    for i in range(count):
        grads, row, start = delta[i, delta.shape[1] - outputs :], probs[i], 0
        for branch in range(len(branches)):
            end, expected = start + branches[branch], 0.0
            for j in range(start, end):  # the gradient for each probability, then back through the softmax
                grad = alphas[1 + branch] * (math.log(row[j] + TINY) + row[j] / (row[j] + TINY))
                for signal in range(signals):
                    grad -= q[i, signal * outputs + j] / signals
                grads[j] = grad
                expected += row[j] * grad
            for j in range(start, end):
                grads[j] = 0 if forbidden[i, j] else row[j] * (grads[j] - expected) * share
            start = end


@inner_kernel
def _gaussian_gradient(
    head: Array, noise: Array, actions: Array, for_inputs: Array, alpha: float, delta: Array
) -> None:
    """The policy loss's gradient for the means and log sigmas, given that for Q1's inputs, which end in actions."""
    count, size = noise.shape
    for i in range(count):
        for j in range(size):
            action, log_sigma, q_grad = actions[i, j], head[i, size + j], for_inputs[i, for_inputs.shape[1] - size + j]
            delta[i, j] = grad = q_grad * (1 - action * action) + 2 * action * alpha
            delta[i, size + j] = grad * math.exp(log_sigma) * noise[i, j] - alpha if LOW <= log_sigma <= HIGH else 0


@kernel
def _run(stack: Stack, inputs: Matrix) -> Matrix:
    forward(stack, inputs)
    return outputs_of(stack, len(inputs))


@kernel
def gradients(
    stacks: tuple[Stack, Stack, Stack, Stack, Stack],
    log_alphas: Vector,
    branches: Indices,
    entropy_targets: Vector,
    scaling: Matrix,
    data: Transitions,
    begin: int,
    end: int,
    batch_size: int,
    for_log_alphas: Vector,
    losses: Vector,
) -> None:
    """Write what the rows from `begin` to `end` add to the gradients of a minibatch, and add to its four `losses`.

    The stacks are the policy, V, Q1, Q2 and V's target.
    """
    policy, value, q1, q2, target = stacks
    count, size, share, learn = end - begin, data.noise.shape[1], 1 / batch_size, True
    signals, outputs, parts = data.rewards.shape[1], max(1, data.forbidden.shape[1]), max(1, len(branches))
    noise, masks, picks = data.noise[begin:end], data.forbidden[begin:end], data.discrete[begin:end]
    states, actions = np.empty((count, scaling.shape[1]), np.float32), np.empty((count, size), np.float32)
    inputs = np.empty((count, scaling.shape[1] + size), np.float32)
    for_inputs, nothing = np.empty(inputs.shape, np.float32), np.empty((0, size), np.float32)
    probs, log_probs = np.empty((count, outputs), np.float32), np.empty((count, len(log_alphas)), np.float32)
    targets, delta = np.empty((count, signals), np.float32), np.empty((count, signals), np.float32)
    q_delta = np.empty((count, signals * outputs), np.float32)
    alphas, rows = np.empty(len(log_alphas), np.float32), np.empty(count, np.int64)
    for i in range(count):
        rows[i], probs[i, 0] = begin + i, 1  # the probability stays 1 without branches
    for stack in stacks:
        pack_weights(stack)

    # Q1 and Q2, on the recorded actions.
    normalize(data.following, rows, scaling, states, 0)
    later = _run(target, states)
    for i in range(count):
        for signal in range(signals):
            targets[i, signal] = data.rewards[begin + i, signal] + data.discounts[begin + i, signal] * later[i, signal]
    normalize(data.observations, rows, scaling, states, 0)
    _q_inputs(states, data.continuous[begin:end], inputs)
    first, second = _run(q1, inputs), _run(q2, inputs)
    losses[2] += _q_gradient(first, targets, picks, branches, share, q_delta)
    backward(q1, inputs, q_delta, nothing, learn)
    losses[3] += _q_gradient(second, targets, picks, branches, share, q_delta)
    backward(q2, inputs, q_delta, nothing, learn)

    # V, on fresh actions. Here and below, everything is summed over the branches, not averaged.
    head = _run(policy, states)
    _act(head, noise, masks, branches, actions, probs, log_probs)
    if size:
        _q_inputs(states, actions, inputs)
        first, second = _run(q1, inputs), _run(q2, inputs)
    for j in range(len(alphas)):
        alphas[j] = math.exp(log_alphas[j]) * (1 if j else parts)
    losses[0] += share * _soft_values(first, second, probs, log_probs, alphas, targets)
    losses[1] += _q_gradient(_run(value, states), targets, picks, branches[:0], share, delta)
    backward(value, states, delta, nothing, learn)

    # The policy, through Q1.
    for_head = np.empty(head.shape, np.float32)
    _branch_gradient(first, probs, masks, branches, alphas, share, for_head)
    if size:
        for i in range(count):
            for j in range(signals * outputs):
                q_delta[i, j] = -probs[i, j % outputs] * share / signals
        backward(q1, inputs, q_delta, for_inputs, not learn)
        _gaussian_gradient(head, noise, actions, for_inputs, alphas[0] * share, for_head)
    backward(policy, states, for_head, nothing, learn)

    for j in range(len(alphas)):
        gap = 0.0
        for i in range(count):
            gap += log_probs[i, j] + entropy_targets[j]
        for_log_alphas[j] = -gap * share / (parts if j else 1)


@in_place_kernel
def follow(target: Vector, weights: Vector, tau: float) -> None:
    """Move the target network toward V, whose weights come first."""
    for i in range(len(target)):
        target[i] += f32(tau) * (weights[i] - target[i])


@kernel
def fit(
    adams: tuple[Moments, Moments, Moments],
    stacks: tuple[Stack, Stack, Stack, Stack, Stack],
    branches: Indices,
    entropy_targets: Vector,
    scaling: Matrix,
    data: Transitions,
    batch_size: int,
    learning_rate: float,
    tau: float,
    losses: Vector,
) -> None:
    """Take a gradient step for each minibatch of `data`. `adams` are the policy's, the critics' and the entropy's."""
    constants = adams[2].weights, branches, entropy_targets, scaling, data
    for first in range(0, len(data.observations), batch_size):
        gradients(stacks, *constants, first, first + batch_size, batch_size, adams[2].gradient, losses)
        for adam in adams:
            adam_step(adam, learning_rate)
        follow(stacks[4].weights, adams[1].weights, tau)
