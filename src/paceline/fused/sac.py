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
from paceline.fused.sharing import await_finish, await_offer, claim, finish, offer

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


class Given(NamedTuple):
    """What a gradient step reads, beside the networks."""

    log_alphas: Vector
    branches: Indices
    entropy_targets: Vector
    scaling: Matrix
    data: Transitions
    batch_size: int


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
def _states(observations: Matrix, begin: int, end: int, scaling: Matrix) -> Matrix:
    states, rows = np.empty((end - begin, scaling.shape[1]), np.float32), np.empty(end - begin, np.int64)
    for i in range(end - begin):
        rows[i] = begin + i
    normalize(observations, rows, scaling, states, 0)
    return states


@kernel
def q_gradients(stacks: tuple[Stack, Stack, Stack], given: Given, begin: int, end: int, losses: Vector) -> None:
    """Write what the rows from `begin` to `end` add to a minibatch's gradients of Q1 and Q2, and add to their `losses`.

    The stacks are Q1, Q2 and V's target.
    """
    data, count, states = given.data, end - begin, _states(given.data.observations, begin, end, given.scaling)
    inputs = np.empty((count, states.shape[1] + data.noise.shape[1]), np.float32)
    targets, nothing = np.empty((count, data.rewards.shape[1]), np.float32), np.empty((0, 1), np.float32)
    for stack in stacks:
        pack_weights(stack)
    later = _run(stacks[2], _states(data.following, begin, end, given.scaling))
    for i in range(count):
        for signal in range(targets.shape[1]):
            targets[i, signal] = data.rewards[begin + i, signal] + data.discounts[begin + i, signal] * later[i, signal]
    _q_inputs(states, data.continuous[begin:end], inputs)
    for which in range(2):
        values, picks = _run(stacks[which], inputs), data.discrete[begin:end]
        delta = np.empty(values.shape, np.float32)
        losses[2 + which] += _q_gradient(values, targets, picks, given.branches, 1 / given.batch_size, delta)
        backward(stacks[which], inputs, delta, nothing, True)


@kernel
def policy_gradients(
    stacks: tuple[Stack, Stack, Stack, Stack],
    given: Given,
    begin: int,
    end: int,
    after_q: bool,
    for_log_alphas: Vector,
    losses: Vector,
) -> None:
    """Like `q_gradients`, for V, the policy and the entropy coefficients. The stacks are the policy, V, Q1 and Q2.

    With `after_q`, the last two are those that `q_gradients` has just run on the same rows.
    """
    policy, value, q1, q2 = stacks
    log_alphas, branches, entropy_targets, scaling, data, batch_size = given
    count, size, share, learn = end - begin, data.noise.shape[1], 1 / batch_size, True
    signals, outputs, parts = data.rewards.shape[1], max(1, data.forbidden.shape[1]), max(1, len(branches))
    noise, masks, picks = data.noise[begin:end], data.forbidden[begin:end], data.discrete[begin:end]
    states, actions = _states(data.observations, begin, end, scaling), np.empty((count, size), np.float32)
    inputs = np.empty((count, scaling.shape[1] + size), np.float32)
    for_inputs, nothing = np.empty(inputs.shape, np.float32), np.empty((0, size), np.float32)
    probs, log_probs = np.empty((count, outputs), np.float32), np.empty((count, len(log_alphas)), np.float32)
    targets, delta = np.empty((count, signals), np.float32), np.empty((count, signals), np.float32)
    q_delta, alphas = np.empty((count, signals * outputs), np.float32), np.empty(len(log_alphas), np.float32)
    for i in range(count):
        probs[i, 0] = 1  # it stays so without branches
    for which in range(2 if after_q else 4):
        pack_weights(stacks[which])

    # V, on fresh actions. Here and below, everything is summed over the branches, not averaged.
    head = _run(policy, states)
    _act(head, noise, masks, branches, actions, probs, log_probs)
    if size or not after_q:
        _q_inputs(states, actions, inputs)
        forward(q1, inputs)
        forward(q2, inputs)
    first, second = outputs_of(q1, count), outputs_of(q2, count)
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
    adams: tuple[Moments, Moments, Moments, Moments],
    policy_stacks: tuple[Stack, Stack, Stack, Stack],
    q_stacks: tuple[Stack, Stack, Stack],
    given: Given,
    learning_rate: float,
    tau: float,
    losses: Vector,
    counts: Indices,
    helping: bool,
) -> None:
    """Take a gradient step for each minibatch of the data. `adams` are the policy's, V's, the entropy's and the Qs'.

    A second thread may call it at the same time, `helping`, to take the Qs' gradients and steps: see `fused.sharing`.
    """
    for job in range(len(given.data.observations) // given.batch_size * 2):
        begin, end, stepping = job // 2 * given.batch_size, (job // 2 + 1) * given.batch_size, job % 2
        if helping:
            if not await_offer(counts, job):
                return
        else:
            offer(counts, job)
            if stepping:
                for which in range(3):
                    adam_step(adams[which], learning_rate)
                follow(q_stacks[2].weights, adams[1].weights, tau)
            else:
                policy_gradients(policy_stacks, given, begin, end, False, adams[2].gradient, losses)
        if claim(counts, job):
            if stepping:
                adam_step(adams[3], learning_rate)
            else:
                q_gradients(q_stacks, given, begin, end, losses)
            finish(counts, job)
        if not helping:
            await_finish(counts, job)
