"""Trains a `Policy`, a `Critic` or a `GroupCritic` on a CPU without autograd, for any loss and on several threads.

    adam = Adam(module.parameters())
    if can_fuse(module):                                      # otherwise, use PyTorch
        network = FusedNetwork(module, adam, threads)
        outputs, memory_after = network.forward(tape, rows, valid, memory)
        network.backward(gradient_of_the_loss_for(outputs))   # writes adam.gradient
        adam.step(learning_rate)

`rows` is [sequences, length], or [N] for single steps. `valid` is False for the padding at the end of a sequence, and
may be left out. `memory` is [sequences, memory size], at each sequence's start; None stands for zeros.

`outputs` are those of the module's `head`, with one row for each of `rows[valid]`: padding is never computed. A group
critic gives its values and then its baselines, side by side. `backward` leaves the gradient of a policy's `log_sigma`
to the caller. Changes to the weights and the normalisers take effect at the next `forward`.

A large minibatch is split between threads by sequences. The split depends only on the minibatch's size and on
`threads`, so a run repeats exactly, and other numbers of threads change only the rounding.
"""

from itertools import pairwise
from typing import TypeAlias

import numpy as np

from paceline.algorithms.common.fused_group import FusedGroupCritic
from paceline.algorithms.common.shards import GradientShards, useful_threads
from paceline.core.jit import Indices, Matrix
from paceline.core.steps import Array
from paceline.experience.tape import Tape
from paceline.fused.bfloat16.support import has_bfloat16
from paceline.fused.dense import FLOAT32
from paceline.inference.fused_view import FusedBody, can_encode, is_fused, joined
from paceline.nets.critic import Critic
from paceline.nets.flat import Adam
from paceline.nets.fused_layers import FlatParameters
from paceline.nets.group_critic import GroupCritic
from paceline.nets.policy import Policy

Module: TypeAlias = Policy | Critic | GroupCritic

BLOCK = 256  # rows per thread in one pass of `evaluate`, which bounds its memory


def can_fuse(module: Module) -> bool:
    """False on a GPU, and with a buffer sensor, `resnet`, a hypernetwork, a shared critic or an unknown trunk."""
    device = module.head.bias.device
    if isinstance(module, GroupCritic):
        return can_encode(module.encoder, device)
    return is_fused(module.body, device) and not (isinstance(module, Policy) and module.value_head is not None)


class FusedNetwork:
    def __init__(self, module: Module, adam: Adam, threads: int = 1, bfloat16: bool = False) -> None:
        """With `bfloat16`, large layers round the factors of their products to it, if the processor gains by that."""
        self._bfloat16 = bfloat16 and has_bfloat16()
        self.threads = threads  # the most that a pass may use; it can be changed between gradient steps
        self._module, self._weights = module, adam.weights.numpy()
        self._shards = GradientShards(adam.gradient.numpy())
        self.replicas = [self._replica(0)]  # one for each thread, with its own scratch memory and gradient
        self.cost = self.replicas[0].cost  # multiplications per row in a forward pass

    def forward(
        self, tape: Tape, rows: Array, valid: Array | None = None, memory: Matrix | None = None
    ) -> tuple[Matrix, Matrix | None]:
        """The head's outputs for `rows[valid]`, and the memory after each sequence if the module has any."""
        steps = (rows.reshape(-1) if valid is None else rows[valid]).astype(np.int64, copy=False)
        if valid is None or valid.size == len(rows) == len(steps):
            lengths: Indices = np.full(len(rows), len(steps) // len(rows), np.int64)
        else:
            lengths = valid.reshape(len(rows), -1).sum(axis=1, dtype=np.int64)
        if isinstance(self.replicas[0], FusedGroupCritic):
            self.replicas[0].count_members(tape, steps)
        parts = self._split(lengths, len(steps))
        self.replicas += map(self._replica, range(len(self.replicas), len(parts)))
        self._spans = [span for _, span in parts]

        def run(index: int) -> tuple[Matrix, Matrix | None]:
            replica, (sequences, span) = self.replicas[index], parts[index]
            replica.refresh()
            sequence_data = steps[span], lengths[sequences], None if memory is None else memory[sequences]
            if isinstance(replica, FusedGroupCritic):
                return replica.forward(tape, *sequence_data)
            return replica.forward(tape.observations, *sequence_data)

        return joined(self._shards.map(run, len(parts)))

    def backward(self, gradient: Array) -> None:
        """Given the loss's gradient for the outputs of the last `forward`, write that for the parameters. Call once."""
        delta = np.ascontiguousarray(gradient, np.float32)
        if delta.shape != (self._spans[-1].stop, self.replicas[0].width):  # the kernels check no bounds
            raise ValueError(f"the gradient has the shape {delta.shape}, which is not that of the outputs")
        self._shards.map(lambda index: self.replicas[index].backward(delta[self._spans[index]]), len(self._spans))
        self._shards.add_up(len(self._spans))

    def evaluate(
        self, tape: Tape, rows: Array, valid: Array | None = None, memory: Matrix | None = None
    ) -> tuple[Matrix, Matrix | None]:
        """`forward` for any number of rows, in blocks. No `backward` can follow."""
        each = max(1, BLOCK * self.threads * len(rows) // rows.size)
        blocks = (slice(first, first + each) for first in range(0, len(rows), each))
        given = rows, valid, memory
        return joined([self.forward(tape, *(part if part is None else part[at] for part in given)) for at in blocks])  # type: ignore[arg-type]

    def lone_body(self, rows: int) -> FusedBody | None:
        """The body, if a kernel can run its whole pass over so many rows: on one thread, in float32, without images."""
        body = self.replicas[0]
        if min(self.threads, useful_threads(self.cost * rows)) > 1 or not isinstance(body, FusedBody):
            return None
        return None if body.encoder.images or body.dense.kernels is not FLOAT32 else body

    def _split(self, lengths: Indices, steps: int) -> list[tuple[slice, slice]]:
        """For each thread: its sequences, and their steps. The threads get about equally many steps."""
        count = min(self.threads, useful_threads(self.cost * steps))
        if count == 1:
            return [(slice(None), slice(0, steps))]
        starts = np.concatenate([[0], lengths.cumsum()])
        edges = np.unique(starts.searchsorted(np.arange(count + 1) * steps // count)).tolist()
        return [(slice(first, end), slice(starts[first], starts[end])) for first, end in pairwise(edges)]

    def _replica(self, index: int) -> FusedBody | FusedGroupCritic:
        module = self._module
        flat = FlatParameters(self._weights, self._shards.gradient(index), bfloat16=self._bfloat16)
        return (
            FusedGroupCritic(module, flat)
            if isinstance(module, GroupCritic)
            else FusedBody(module.body, module.head, flat)
        )
