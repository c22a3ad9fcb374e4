"""Distillation: supervised steps that make one network compute what another does, on observations from play."""

import contextlib
import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from paceline.algorithms.common.batch import masked_mean, observe, pick, to_device
from paceline.algorithms.common.device_memory import DeviceMemory
from paceline.algorithms.common.torch_network import group_estimates
from paceline.algorithms.on_policy.estimates import Estimator
from paceline.algorithms.on_policy.rollout import ValueEstimator
from paceline.core.steps import Array
from paceline.experience.tape import Tape, joined, row_bytes, sequences
from paceline.nets.body import Body
from paceline.nets.critic import Critic
from paceline.nets.distribution import ACTION_LIMIT, FORBIDDEN_LOGIT
from paceline.nets.group_critic import GroupCritic
from paceline.nets.policy import LOG_SIGMA_RANGE, Policy
from paceline.nets.transfer.mapping import branch_slices

MOST_ROWS, MOST_BYTES = 1 << 18, 1 << 28  # of data; the oldest chunks are dropped first
BATCH, IMAGE_BATCH = 256, 64  # rows
LEARNING_RATE = 3e-3  # for layers of 64 units; it falls with the root of the width
MEMORY_REFRESHES = 4  # in a fit: how often a student's memory at the start of each sequence is recomputed
MOST_SQUASHED = 0.995  # the largest action that a squashing student is asked for
LEAST_SIGMA = 0.01  # in the game's units

AnyCritic = Critic | GroupCritic
Network = Policy | AnyCritic


class Distillation:
    """Teacher and student are two policies or two critics, for the same `Spec`. Anyone may have played the chunks.

    The student's weights change in place, so it may belong to a running learner. Its normalisers are left alone.
    """

    def __init__(self, teacher: Network, student: Network, rng: np.random.Generator) -> None:
        self._teacher, self._student, self._rng = teacher, student, rng
        self._device, self._length = student.head.bias.device, _body(student).sequence_length
        self._label = self._estimator(teacher)  # it carries the teacher's memory from one chunk to the next
        self._chunks: list[Tape] = []
        self._targets: list[Array] = []  # for each chunk's rows: what the student's head should give

    @property
    def rows(self) -> int:
        return sum(map(len, self._chunks))

    @property
    def targets(self) -> Array:
        """What the student's head should give, for each step."""
        return np.concatenate([each[chunk.steps] for chunk, each in zip(self._chunks, self._targets, strict=True)])

    def for_student(self, student: Policy) -> "Distillation":
        """One that shares this one's data, also what is added later. The student must squash if the first one does."""
        other = copy.copy(self)
        other._student, other._length = student, student.body.sequence_length
        return other

    def add(self, chunk: Tape) -> None:
        """Label a chunk with the teacher's outputs. Give chunks in the order in which they were played."""
        outputs = torch.from_numpy(self._label(chunk)[0])
        if isinstance(self._teacher, Policy) and isinstance(self._student, Policy):
            outputs = _policy_targets(self._teacher, outputs, self._student.squash)
        elif not isinstance(self._teacher, Policy) and not isinstance(self._student, Policy):
            outputs = _value_targets(self._teacher, outputs, self._student)
        self._chunks.append(replace(chunk, memory=chunk.memory[:, :0]))  # its width depends on who played
        self._targets.append(outputs.numpy())
        while len(self._chunks) > 1 and self.rows > min(MOST_ROWS, MOST_BYTES // row_bytes(chunk)):
            del self._chunks[0], self._targets[0]

    @torch.no_grad()
    def error(self, rows: int) -> float:
        """The student's loss on about the latest `rows` rows: for a policy, nats for each action."""
        count = max(1, int(np.searchsorted(np.cumsum([len(chunk) for chunk in self._chunks[::-1]]), rows, "right")))
        tape, targets = joined(self._chunks[-count:]), np.concatenate(self._targets[-count:])
        outputs, steps = self._estimator(self._student)(tape)[0], tape.steps
        loss = self._loss(targets[steps])
        return float(loss(*(pick(column, steps, self._device) for column in (outputs, targets, tape.forbidden))).mean())

    def fit(self, steps: int, stop: Callable[[], bool] = lambda: False, only_head: bool = False) -> None:
        """Take this many gradient steps, at a learning rate that rises and then falls to 0."""
        student, tape, targets = self._student, joined(self._chunks), np.concatenate(self._targets)
        rows, valid = sequences(tape, self._length)
        images = any(column.ndim == 4 for column in tape.observations)
        each = max((IMAGE_BATCH if images else BATCH) // self._length, 4)
        peak = LEARNING_RATE * min(1, math.sqrt(64 / _body(student).width)) / (3 if images else 1)
        weights = list((student.head if only_head else student).parameters())
        adam, loss, memory = torch.optim.Adam(weights, fused=True), self._loss(targets[tape.steps]), None
        with _conditioned(student, to_device(targets[tape.steps], self._device)) as restore:
            for step in range(steps):
                if stop():
                    break
                if _body(student).memory_size and step % math.ceil(steps / MEMORY_REFRESHES) == 0:
                    memory = self._estimator(student)(tape)[2]
                chosen = self._rng.integers(len(rows), size=each)
                batch = rows[chosen, : valid[chosen].sum(1).max()]
                start = None if memory is None else pick(memory, batch[:, 0], self._device)
                outputs = restore(_outputs(student, tape, batch, start)[0])
                losses = loss(outputs, pick(targets, batch, self._device), pick(tape.forbidden, batch, self._device))
                counted = to_device(valid[chosen, : batch.shape[1]].ravel(), self._device).float()
                masked_mean(losses, counted).backward(inputs=weights)  # type: ignore[no-untyped-call]
                nn.utils.clip_grad_norm_(weights, 1.0)
                adam.param_groups[0]["lr"] = peak * min((step + 1) / (0.05 * steps), 1 - step / steps)
                adam.step()
                adam.zero_grad()

    def _loss(self, targets: Array) -> Callable[[Tensor, Tensor, Tensor], Tensor]:
        """A function from the head's outputs, the targets and the masks to each row's loss, scaled for `targets`."""
        student, known = self._student, to_device(targets, self._device)
        if not isinstance(student, Policy):
            return lambda outputs, wanted, _: ((outputs - wanted) / _spread(known)).square().mean(1)
        spec, count = student.spec, student.spec.continuous
        sigma = _typical_sigma(known, count)

        def loss(outputs: Tensor, wanted: Tensor, forbidden: Tensor) -> Tensor:
            total = 0.5 * ((outputs[:, :count] - wanted[:, :count]) / sigma).square().sum(1)
            if student.squash:
                total = total + (outputs[:, count : 2 * count] - wanted[:, count : 2 * count]).square().sum(1)
            ours, theirs = (
                each[:, each.shape[1] - spec.choices :].masked_fill(forbidden, FORBIDDEN_LOGIT)
                for each in (outputs, wanted)
            )
            for place in branch_slices(spec):
                logits, target = ours[:, place], theirs[:, place]
                total = total + (target.softmax(1) * (target.log_softmax(1) - logits.log_softmax(1))).sum(1)
            return total / (count + len(spec.branches))

        return loss

    def _estimator(self, network: Network) -> Estimator:
        outputs = cast(ValueEstimator, _HeadOutputs(network))
        return Estimator(outputs, _output_count(network), _body(network).sequence_length, DeviceMemory(self._device))


class _HeadOutputs:
    """Presents any network to an `Estimator`, which runs it over whole episodes."""

    def __init__(self, network: Network) -> None:
        self._network, self.memory_size = network, _body(network).memory_size

    def estimate(self, tape: Tape, rows: Array, memory: Tensor | None) -> tuple[Tensor, Tensor, Tensor | None]:
        outputs, memory = _outputs(self._network, tape, rows, memory)
        return outputs, outputs, memory


def _body(network: Network) -> Body | GroupCritic:
    return network if isinstance(network, GroupCritic) else network.body


def _output_count(network: Network) -> int:
    """A group critic gives its values, and then its baselines."""
    return network.head.out_features * (2 if isinstance(network, GroupCritic) else 1)


def _outputs(network: Network, tape: Tape, rows: Array, memory: Tensor | None) -> tuple[Tensor, Tensor | None]:
    if isinstance(network, GroupCritic):
        values, baselines, memory = group_estimates(network, tape, rows, memory)
        return torch.cat([values, baselines], 1), memory
    device = network.head.bias.device
    actions = pick(tape.continuous, rows, device) if network.body.extra else None
    encoding, memory = network.body(observe(tape, rows, device), actions, memory, rows.shape[1])
    return network.head(encoding), memory


@torch.no_grad()
def _policy_targets(teacher: Policy, outputs: Tensor, squash: bool) -> Tensor:
    """[mean | log sigma | logits], for a student that does or does not squash its actions."""
    count = teacher.spec.continuous
    mean, logits = outputs[:, :count], outputs[:, outputs.shape[1] - teacher.spec.choices :]
    log_sigma = outputs[:, count : 2 * count].clamp(*LOG_SIGMA_RANGE) if teacher.squash else teacher.log_sigma.cpu()
    sigma = log_sigma.exp().expand_as(mean)
    if teacher.squash != squash:  # match the actions that the game gets at one deviation to either side
        sides = torch.stack([mean - sigma, mean + sigma])
        played = sides.tanh() if teacher.squash else sides / ACTION_LIMIT
        low, high = played.clamp(-MOST_SQUASHED, MOST_SQUASHED).atanh() if squash else played * ACTION_LIMIT
        mean, sigma = (low + high) / 2, (high - low) / 2
    elif not squash:  # the game cannot tell one mean far beyond the limit from another
        mean = mean.clamp(-ACTION_LIMIT - 2 * sigma, ACTION_LIMIT + 2 * sigma)
    return torch.cat([mean, sigma.clamp(min=LEAST_SIGMA * (1 if squash else ACTION_LIMIT)).log(), logits], 1)


def _value_targets(teacher: AnyCritic, outputs: Tensor, student: AnyCritic) -> Tensor:
    """Signals are matched by name, and a new one's value is 0. A group's baselines start out as its values."""
    values = outputs[:, : teacher.head.out_features].chunk(len(teacher.signals), 1)
    known = dict(zip(teacher.signals, values, strict=True))
    targets = torch.cat([known.get(signal, torch.zeros_like(values[0])) for signal in student.signals], 1)
    return targets.repeat(1, _output_count(student) // targets.shape[1])


def _typical_sigma(targets: Tensor, count: int) -> Tensor:
    return targets[:, count : 2 * count].exp().mean(0)


def _spread(targets: Tensor) -> Tensor:
    return targets.std(0, correction=0) + 1e-3 * targets.abs().mean(0) + 1e-8


@contextlib.contextmanager
def _conditioned(student: Network, targets: Tensor) -> Iterator[Callable[[Tensor], Tensor]]:
    """Prepare the student for a fit, and give a function from its head's outputs meanwhile to the real ones.

    A critic's values have any size, so its head is fitted in units of their spread.
    """
    if isinstance(student, Policy):
        if not student.squash:
            student.log_sigma.detach().copy_(_typical_sigma(targets, student.spec.continuous).log())
        yield lambda outputs: outputs
        return
    mean, spread = targets.mean(0), _spread(targets)
    weight, bias = student.head.weight.detach(), student.head.bias.detach()
    weight.zero_()
    bias.zero_()
    learns = student.head.bias.requires_grad  # SAC's target network does not
    student.requires_grad_(True)
    try:
        yield lambda outputs: outputs * spread + mean
    finally:
        student.requires_grad_(learns)
        weight.mul_(spread[: len(bias), None])
        bias.mul_(spread[: len(bias)]).add_(mean[: len(bias)])
