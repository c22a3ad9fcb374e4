"""The learner of PPO and POCA: targets for each chunk as it comes, then epochs of minibatches over all of them."""

from collections.abc import Mapping
from functools import partial
from threading import Event
from typing import Any

import numpy as np
import torch
from torch import Tensor

from paceline.algorithms.base import DataSchedule, Learner, LearnerContext, register
from paceline.algorithms.common.batch import update_normalizers_from
from paceline.algorithms.common.metrics import Metrics
from paceline.algorithms.common.schedules import BETA_FLOOR, EPSILON_FLOOR, LEARNING_RATE_FLOOR, scheduled
from paceline.algorithms.common.shards import useful_threads
from paceline.algorithms.common.threads import is_heavy
from paceline.algorithms.on_policy.backend import make_backend
from paceline.algorithms.on_policy.buffer import Buffer
from paceline.algorithms.on_policy.critic_scheduler import CriticScheduler, ThreadPlan, fused_plan, pytorch_plan
from paceline.algorithms.on_policy.poca import POCACritic
from paceline.algorithms.on_policy.ppo import SeparateCritic, SharedCritic
from paceline.algorithms.on_policy.rollout import Rollout, UpdateFn, ValueEstimator
from paceline.config.hyperparameters import PPOSettings
from paceline.core.steps import Array
from paceline.experience.tape import Tape, blank_tape, sequences
from paceline.nets.critic import Critic
from paceline.nets.group_critic import GroupCritic
from paceline.nets.normalizer import copied_normalizers
from paceline.nets.policy import Policy

CHUNKS = 8  # per buffer, so that the normaliser and the statistics keep up with play
CHUNK_STEPS = 128  # at least, where no normaliser has to keep up, since each chunk has a fixed cost
CHUNK_SEQUENCES = 32  # a recurrent pass over fewer costs as much
FEW_ROWS = 64  # in a minibatch
SLICE_SAMPLES = 8192  # between two checks of the stop flag; a large network checks after every minibatch


def make_ppo(context: LearnerContext) -> Learner:
    policy, settings = context.make_policy(), context.settings
    if policy.value_head is not None:
        return OnPolicyLearner(context, policy, SharedCritic(policy, context.device))
    critic = Critic(context.spec.sensors, settings.network_settings, list(settings.reward_signals))
    return OnPolicyLearner(context, policy, SeparateCritic(critic.to(context.device), context.device))


def make_poca(context: LearnerContext) -> Learner:
    policy, settings = context.make_policy(), context.settings
    critic = GroupCritic(context.spec, settings.network_settings, list(settings.reward_signals))
    return OnPolicyLearner(context, policy, POCACritic(critic.to(context.device), context.spec, context.device))


class OnPolicyLearner(Learner):
    def __init__(self, context: LearnerContext, policy: Policy, estimator: ValueEstimator) -> None:
        settings, options = context.settings, context.settings.hyperparameters
        assert isinstance(options, PPOSettings)
        self._options, self._timeline = options, context.timeline
        self._device_memory, self._rng = context.device_memory, context.rng
        self._heavy, self._length = is_heavy(context.spec, settings), settings.network_settings.sequence_length

        self._backend = make_backend(settings, policy, estimator, context.device.type == "cpu", context.device_memory)
        self._plan = self._plan_threads(context)
        self.background = self._scheduler = CriticScheduler(self._plan, context.stop)
        self.fused = self._backend.fused is not None
        self._cloning, self._signals = context.make_cloning(policy), context.make_rewards()

        self.policy = policy
        self.modules = {"Policy": policy, "Optimizer:critic": estimator.network}
        self.optimizers = {**self._backend.optimizers}
        register(self, *self._signals, self._cloning)

        size, chunk_steps = options.buffer_size, max(1, options.buffer_size // CHUNKS)
        if settings.network_settings.memory:
            chunk_steps = max(chunk_steps, min(size // 2, CHUNK_SEQUENCES * self._length))
        if not settings.network_settings.normalize:
            chunk_steps = max(chunk_steps, min(size // 2, CHUNK_STEPS))
        self.schedule = DataSchedule(settings.time_horizon, chunk_steps, update_steps=size, cut_steps=size)
        blank = blank_tape(policy.spec, size * 3 // 2, policy.body.memory_size)
        self._buffer = Buffer(blank, estimator, self._backend.estimate, self._signals, options.lambd)

    def _plan_threads(self, context: LearnerContext) -> ThreadPlan:
        spare = 0 if context.stop is None else context.spare_cores
        if self._backend.fused is None:
            return pytorch_plan(self._heavy, self._backend.critic is None, context.cores, spare)
        actor, critic = self._backend.fused
        wanted = [useful_threads(network.cost * self._options.batch_size) for network in (actor, critic)]
        plan = fused_plan(wanted[0], wanted[1], context.cores, spare, few_rows=self._options.batch_size <= FEW_ROWS)
        actor.threads, critic.threads = plan.actor, plan.critic
        return plan

    def add(self, chunk: Tape, metrics: Metrics) -> None:
        update_normalizers_from(chunk, self.policy)
        normalizers = None
        if self.policy.network.normalize:
            normalizers = copied_normalizers(self.policy) if self._scheduler.asynchronous else self.policy
        self._scheduler.run_critic_job(partial(self._buffer.add, chunk, normalizers), metrics)

    def discard(self) -> None:
        self._buffer.clear()

    def update(self, step: int, metrics: Metrics, stop: Event) -> None:
        self._scheduler.wait(metrics)
        if not self._buffer:
            return
        with self._rollout(step).held(self._device_memory) as rollout:
            self._learn(rollout, step, metrics, stop)
        metrics.read()

    def _learn(self, rollout: Rollout, step: int, metrics: Metrics, stop: Event) -> None:
        rows, valid = self._minibatches(rollout.tape)
        stride = 1 if self._heavy else max(1, SLICE_SAMPLES // rows[0].size)
        firsts = range(0, len(rows), stride)

        def steps(fit: UpdateFn, firsts: range) -> list[Mapping[str, Any]]:
            slices = (slice(first, first + stride) for first in firsts)
            return [fit(rollout, rows[part], valid[part]) for part in slices if not stop.is_set()]

        def run(fit: UpdateFn, earlier: list[Mapping[str, Any]], metrics: Metrics) -> None:
            losses = earlier + steps(fit, firsts[len(earlier) :])
            metrics.add({tag: _mean_loss([part[tag] for part in losses]) for tag in (losses or [{}])[0]})

        actor, critic, early = self._backend.actor, self._backend.critic, []
        if self._plan.head_start and self._backend.fused:
            self._backend.fused[0].threads = self._plan.head_start
            early = steps(actor, firsts[: len(firsts) // 2])
            self._backend.fused[0].threads = self._plan.actor
        self._scheduler.fit(partial(run, actor, early), partial(run, critic, []) if critic else None, metrics)
        for signal in self._signals:
            for i in range(len(rows) if signal.optimizers else 0):
                if not stop.is_set():
                    signal.update(rollout.tape, rows[i][valid[i]], metrics)
        if self._cloning:
            self._cloning.update(step, metrics, stop)

        metrics.add(
            {
                "Policy/Learning Rate": rollout.learning_rate,
                "Policy/Epsilon": rollout.epsilon,
                "Policy/Beta": rollout.beta,
            }
        )
        if not stop.is_set():
            metrics.updates += 1
            metrics.gradient_steps += len(rows)
            metrics.samples += int(valid.sum())

    def _rollout(self, step: int) -> Rollout:
        options, at = self._options, self._timeline.at(step)
        return Rollout(
            *self._buffer.take(),
            learning_rate=scheduled(options.learning_rate_schedule, options.learning_rate, LEARNING_RATE_FLOOR, *at),
            epsilon=scheduled(options.epsilon_schedule, options.epsilon, EPSILON_FLOOR, *at),
            beta=scheduled(options.beta_schedule, options.beta, BETA_FLOOR, *at),
        )

    def _minibatches(self, tape: Tape) -> tuple[Array, Array]:
        """Rows [gradient steps, sequences, length] for all epochs, and which of them are not padding."""
        rows, valid = sequences(tape, self._length)
        each = min(max(1, self._options.batch_size // self._length), len(rows))
        epochs = [self._rng.permutation(len(rows))[: len(rows) // each * each] for _ in range(self._options.num_epoch)]
        order = np.concatenate(epochs).reshape(-1, each)
        return rows[order], valid[order]


def _mean_loss(losses: list[Any]) -> float | Tensor:
    """Combine losses for `Metrics.add`. The fused kernels give numbers, and PyTorch gives tensors."""
    return torch.stack(losses) if isinstance(losses[0], Tensor) else float(np.mean(losses))
