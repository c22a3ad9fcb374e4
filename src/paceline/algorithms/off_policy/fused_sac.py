"""Runs SAC's gradient steps through the fused kernels, in place of `sac_losses.gradient_steps`."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from paceline.algorithms.common.shards import GradientShards, useful_threads
from paceline.algorithms.off_policy.sac_losses import LOSSES, Minibatches, SACNetworks, SACUpdateFn
from paceline.core.steps import Array
from paceline.fused.adam import adam_step
from paceline.fused.sac import Transitions, fit, follow, gradients
from paceline.inference.fused_view import FusedBody, concatenated
from paceline.nets.fused_layers import FlatParameters

PASSES = 5  # a gradient step costs about as much as this many steps of the policy alone


def gradient_steps(nets: SACNetworks, batch_size: int, cores: int) -> SACUpdateFn:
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
    replicas += map(replica, range(1, threads))
    edges = [index * batch_size // threads for index in range(threads + 1)]
    stacks = [tuple(body.dense.stack(-(-batch_size // threads)) for body in bodies) for bodies in replicas]
    for_entropy = [shards[2].gradient(index) for index in range(threads)]

    def run(scaling: Array, data: Transitions, losses: Array, first: int, index: int) -> None:
        span = first + edges[index], first + edges[index + 1], batch_size
        gradients(stacks[index], *constants, scaling, data, *span, for_entropy[index], losses[index])  # type: ignore[arg-type]

    def take_steps(minibatches: Minibatches, learning_rate: float, tau: float) -> Tensor:
        data, scaling = _transitions(minibatches), replicas[0][0].encoder.scaling()
        losses = np.zeros((threads, len(LOSSES)), np.float32)
        if threads == 1:  # a small network's step takes little longer than the calls from Python would
            fit(tuple(states), stacks[0], *constants[1:], scaling, data, batch_size, learning_rate, tau, losses[0])  # type: ignore[arg-type]
            return torch.from_numpy(losses[0])
        for first in range(0, minibatches.rows.size, batch_size):
            shards[0].map(partial(run, scaling, data, losses, first), threads)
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
