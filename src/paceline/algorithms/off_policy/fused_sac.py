"""Runs SAC's gradient steps through the fused kernels, in place of `sac_losses.gradient_steps`."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from paceline.algorithms.common.shards import GradientShards, useful_threads
from paceline.algorithms.off_policy.sac_losses import LOSSES, Minibatches, SACNetworks, SACUpdateFn
from paceline.core.steps import Array
from paceline.fused.adam import Moments, adam_step
from paceline.fused.sac import Given, Transitions, fit, follow, policy_gradients, q_gradients
from paceline.fused.sharing import leave, new_counts
from paceline.inference.fused_view import FusedBody, concatenated
from paceline.nets.fused_layers import FlatParameters

PASSES = 5  # a gradient step costs about as much as this many steps of the policy alone


def gradient_steps(nets: SACNetworks, batch_size: int, cores: int, helped: bool = False) -> SACUpdateFn:
    """If `helped`, a minibatch that is too small to split by rows is shared with a second thread by networks."""
    policy, target = nets.policy, nets.target_weights.numpy()
    states = [adam.arrays() for adam in (nets.policy_adam, nets.value_adam, nets.entropy_adam)]
    shards = [GradientShards(state.gradient) for state in states]
    constants = states[2].weights, np.array(policy.spec.branches, np.int64), nets.entropy_targets.numpy()

    def replica(index: int) -> list[FusedBody]:
        own, critics = (FlatParameters(states[i].weights, shards[i].gradient(index)) for i in range(2))
        flats = own, critics, critics, critics, FlatParameters(target, target[:0])
        modules: list[Any] = [policy, nets.value, *nets.q, nets.target]
        return [FusedBody(module.body, module.head, flat) for module, flat in zip(modules, flats, strict=True)]

    replicas = [replica(0)]
    threads = min(cores, batch_size, useful_threads(PASSES * replicas[0][0].cost * batch_size))
    replicas += map(replica, range(1, threads)) if threads > 1 else [replica(0)]
    edges = [index * batch_size // threads for index in range(threads + 1)]
    stacks: list[Any] = [tuple(body.dense.stack(-(-batch_size // threads)) for body in bodies) for bodies in replicas]
    for_entropy = [shards[2].gradient(index) for index in range(threads)]

    def run(given: Given, losses: Array, first: int, index: int) -> None:
        span = first + edges[index], first + edges[index + 1]
        q_gradients(stacks[index][2:], given, *span, losses[index])
        policy_gradients(stacks[index][:4], given, *span, True, for_entropy[index], losses[index])

    def in_one_kernel(given: Given, learning_rate: float, tau: float, losses: Array) -> None:
        """A small network's step takes little longer than the calls from Python would."""
        *arrays, steps = states[1]
        of_value, of_qs = [each[: len(target)] for each in arrays], [each[len(target) :] for each in arrays]
        adams = states[0], Moments._make([*of_value, steps]), states[2], Moments._make([*of_qs, steps.copy()])
        counts = new_counts()

        def work(index: int) -> None:
            try:
                fit(adams, stacks[0][:4], stacks[1][2:], given, learning_rate, tau, losses, counts, index > 0)
            finally:
                if index:
                    leave(counts)

        shards[0].map(work, 1 + helped)

    def take_steps(minibatches: Minibatches, learning_rate: float, tau: float) -> Tensor:
        given = Given(*constants, replicas[0][0].encoder.scaling(), _transitions(minibatches), batch_size)
        losses = np.zeros((threads, len(LOSSES)), np.float32)
        if threads == 1:
            in_one_kernel(given, learning_rate, tau, losses[0])
            return torch.from_numpy(losses[0])
        for first in range(0, minibatches.rows.size, batch_size):
            shards[0].map(partial(run, given, losses, first), threads)
            for state, own in zip(states, shards, strict=True):
                own.add_up(threads)
                adam_step(state, learning_rate)
            follow(target, states[1].weights, tau)
        return torch.from_numpy(losses.sum(axis=0))

    return take_steps


def _transitions(minibatches: Minibatches) -> Transitions:
    tape, rows = minibatches.tape, minibatches.rows.ravel()
    per_step = minibatches.rewards.numpy(), minibatches.discounts, minibatches.noise
    return Transitions(
        *(concatenated([column.take(at, axis=0) for column in tape.observations]) for at in (rows, tape.next[rows])),
        *(column.take(rows, axis=0) for column in (tape.forbidden, tape.continuous, tape.discrete)),
        *(column.reshape(len(rows), column.shape[2]) for column in per_step),
    )
