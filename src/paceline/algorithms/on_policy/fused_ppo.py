"""PPO's and POCA's gradient steps without autograd. The losses are those of `ppo` and `poca`."""

import numpy as np
import torch
from torch import Tensor

from paceline.algorithms.common.batch import observe
from paceline.algorithms.common.fused_network import FusedNetwork
from paceline.algorithms.on_policy.poca import BASELINE_LOSS
from paceline.algorithms.on_policy.ppo import POLICY_LOSS, VALUE_LOSS
from paceline.algorithms.on_policy.rollout import Minibatch, Rollout, UpdateFn
from paceline.core.steps import Array
from paceline.fused.adam import adam_step
from paceline.fused.ppo import CRITIC, Played, fit, head_gradient
from paceline.fused.recurrent_ppo import fit_sequences
from paceline.nets.flat import Adam
from paceline.nets.fused_layers import offset
from paceline.nets.policy import Policy


def actor_update(policy: Policy, network: FusedNetwork, adam: Adam) -> UpdateFn:
    state, sigma_start = adam.arrays(), offset(policy.log_sigma)
    sigmas = slice(sigma_start, sigma_start + policy.spec.continuous)

    def step(rollout: Rollout, played: Played, rows: Array, valid: Array) -> float:
        head, _ = network.forward(rollout.tape, rows, valid, _starting(rollout.tape.memory, rows))
        delta, rates = np.empty_like(head), (rollout.epsilon, rollout.beta)
        loss = head_gradient(head, state.weights[sigmas], played, rows[valid], *rates, delta, state.gradient[sigmas])
        network.backward(delta)
        adam_step(state, rollout.learning_rate)
        return loss

    def update(rollout: Rollout, rows: Array, valid: Array) -> dict[str, float]:
        played = _played(policy, rollout)
        losses = _in_one_kernel(network, adam, sigma_start, played, rollout, rows, valid)
        if losses is None:
            losses = np.array([step(rollout, played, *minibatch) for minibatch in zip(rows, valid, strict=True)])
        return {POLICY_LOSS: float(np.abs(losses).mean())}

    return update


def critic_update(policy: Policy, network: FusedNetwork, adam: Adam, grouped: bool) -> UpdateFn:
    state, tags = adam.arrays(), (VALUE_LOSS, BASELINE_LOSS)[: 1 + grouped]

    def step(rollout: Rollout, rows: Array, valid: Array) -> list[float]:
        outputs, _ = network.forward(rollout.tape, rows, valid, _starting(rollout.targets.memory, rows))
        returns = rollout.targets.returns[rows[valid]]
        errors = outputs[:, : returns.shape[1]] - returns
        losses, gradient = [np.square(errors).mean()], errors
        if grouped:
            old = rollout.targets.baselines[rows[valid]]
            loss, for_baselines = _clipped_error(outputs[:, returns.shape[1] :], old, returns, rollout.epsilon)
            losses, gradient = [*losses, loss], np.concatenate([errors, 0.5 * for_baselines], axis=1)
        network.backward(gradient / returns.size)
        adam_step(state, rollout.learning_rate)
        return losses

    def update(rollout: Rollout, rows: Array, valid: Array) -> dict[str, float]:
        losses = _in_one_kernel(network, adam, CRITIC, _played(policy, rollout), rollout, rows, valid)
        if losses is None:
            losses = np.array([step(rollout, *minibatch) for minibatch in zip(rows, valid, strict=True)])
        return dict(zip(tags, losses.reshape(len(rows), -1).mean(axis=0).tolist(), strict=True))

    return update


def head_loss(policy: Policy, rollout: Rollout, minibatch: Minibatch) -> tuple[Tensor, dict[str, Tensor]]:
    """`ppo.policy_loss` for a body that needs autograd: one kernel replaces some forty small operations.

    The first result has the loss's gradient, but not its value.
    """
    tape, valid = rollout.tape, np.flatnonzero(minibatch.valid.numpy())
    observations, memory = observe(tape, minibatch.rows, minibatch.valid.device), minibatch.starting(tape.memory)
    head = policy.head(policy.body(observations, None, memory, minibatch.rows.shape[1])[0])
    outputs, log_sigma = head.numpy(force=True)[valid], policy.log_sigma.numpy(force=True)
    for_head, delta, for_sigma = np.zeros(head.shape, np.float32), np.empty_like(outputs), np.empty_like(log_sigma)
    played, rows = _played(policy, rollout), minibatch.rows.reshape(-1)[valid]
    loss = head_gradient(outputs, log_sigma, played, rows, rollout.epsilon, rollout.beta, delta, for_sigma)
    for_head[valid] = delta
    total = head.view(-1) @ torch.from_numpy(for_head.reshape(-1))
    if len(log_sigma):
        total = total + policy.log_sigma @ torch.from_numpy(for_sigma)
    return total, {POLICY_LOSS: torch.tensor(loss)}


def _clipped_error(baselines: Array, old: Array, returns: Array, epsilon: float) -> tuple[float, Array]:
    """The mean of the larger squared error, with or without clipping the change, and half of each one's gradient."""
    errors, clipped = baselines - returns, old + np.clip(baselines - old, -epsilon, epsilon) - returns
    moves = (np.abs(baselines - old) <= epsilon) | (np.abs(errors) >= np.abs(clipped))
    return float(np.maximum(np.square(errors), np.square(clipped)).mean()), errors * moves


def _in_one_kernel(
    network: FusedNetwork, adam: Adam, sigma_start: int, played: Played, rollout: Rollout, rows: Array, valid: Array
) -> Array | None:
    """Take all steps, if the network sees only vectors and runs on one thread. Otherwise return None.

    A small network's step takes little longer than the calls from Python would.
    """
    body, size = network.lone_body(int(valid.sum()) // len(rows)), rows[0].size
    if body is None:
        return None
    data = sigma_start, body.encoder.scaling(), rollout.vectors, played, rollout.targets.returns
    rates = rollout.learning_rate, rollout.epsilon, rollout.beta
    if body.recurrent is None:
        return fit(adam.arrays(), body.dense.stack(size), *data, rows.reshape(len(rows), -1), *rates)
    (lstm, head), memory = body.recurrent, (rollout.targets if sigma_start == CRITIC else rollout.tape).memory
    recurrence, on_hidden = lstm.parts(size, rows.shape[1])
    sequences = rows[valid], valid.sum(axis=2, dtype=np.int64), memory[rows[:, :, 0].reshape(-1)]
    stacks = body.dense.stack(size), on_hidden, head.stack(size)
    return fit_sequences(adam.arrays(), stacks, recurrence, *data, *sequences, size, *rates)


def _played(policy: Policy, rollout: Rollout) -> Played:
    tape, branches = rollout.tape, np.array(policy.spec.branches, np.int64)
    return Played(branches, tape.forbidden, tape.continuous, tape.discrete, tape.log_probs, rollout.targets.advantages)


def _starting(memory: Array, rows: Array) -> Array | None:
    return memory[rows[:, 0]] if memory.shape[1] else None
