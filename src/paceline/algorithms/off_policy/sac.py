"""The learner of SAC: chunks go into a replay buffer, and gradient steps keep pace with the steps played."""

import math
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from paceline.algorithms.base import DataSchedule, Learner, LearnerContext, register
from paceline.algorithms.common.batch import observe, update_normalizers_from
from paceline.algorithms.common.fused_network import FusedNetwork
from paceline.algorithms.common.metrics import Metrics
from paceline.algorithms.common.schedules import LEARNING_RATE_FLOOR, scheduled
from paceline.algorithms.common.threads import is_heavy, library_threads
from paceline.algorithms.off_policy import first_critics, fused_sac, sac_losses
from paceline.algorithms.off_policy.sac_losses import LOSSES, Minibatches, SACNetworks
from paceline.algorithms.rewards.signals import EpisodeSums
from paceline.config.settings import SACSettings
from paceline.core.steps import DONE, LEFT, Array
from paceline.experience.replay import make_replay
from paceline.experience.replay_file import read_replay, write_replay
from paceline.experience.tape import Tape, sequences
from paceline.inference.fused_view import is_dense

CHUNK_STEPS = 256  # enough to make the fixed cost of a chunk small
OPEN_SEQUENCES, OPEN_STEPS = 256, 1 << 16  # the lower and upper bound of `cut_steps`
SLICE_STEPS, SLICE_SAMPLES = 32, 2048  # at most, between two checks of the stop flag
FUSED_SLICES = 4  # of those, that the fused kernels take at once
SKILLED_ENTROPY_COEFFICIENT = 0.01
FIRST_CRITIC_STEPS = 1024  # of play, before the critics are fitted to a policy from another trainer


def make_sac(context: LearnerContext) -> Learner:
    return SACLearner(context)


class SACLearner(Learner):
    def __init__(self, context: LearnerContext) -> None:
        settings, options, device_memory = context.settings, context.settings.hyperparameters, context.device_memory
        assert isinstance(options, SACSettings)
        self.policy = policy = context.make_policy()
        nets = SACNetworks(policy, list(settings.reward_signals), options.init_entcoef)
        self.fused = is_dense(policy.body, context.device)
        if self.fused:
            free = context.spare_cores if settings.threaded else context.cores
            fit = fused_sac.gradient_steps(nets, options.batch_size, context.cores, helped=free > 1)
        else:
            fit = sac_losses.gradient_steps(nets, device_memory)
        self._fused_value = FusedNetwork(nets.value, nets.value_adam) if self.fused else None
        cloning, signals = context.make_cloning(policy), context.make_rewards()
        self.modules = {
            "Policy": policy,
            "Optimizer:q_network": nn.ModuleDict({"q1_network": nets.q[0], "q2_network": nets.q[1]}),
            "Optimizer:value_network": nets.value,
            "Optimizer:target_network": nets.target,
        }
        self.optimizers = {"policy": nets.policy_adam, "value": nets.value_adam, "entropy": nets.entropy_adam}
        register(self, *signals, cloning)

        length, memory_size = settings.network_settings.sequence_length, policy.body.memory_size
        least = 2 * options.batch_size  # rows, so that a full buffer holds a minibatch, however short the episodes
        self.replay = make_replay(
            policy.spec, memory_size, length, options.buffer_size, settings.max_steps, settings.time_horizon, least
        )
        rows, self._timeline = len(self.replay.tape), context.timeline
        cut_steps = max(OPEN_SEQUENCES * length, min(rows // 4, settings.max_steps // 4, OPEN_STEPS))
        self.schedule = DataSchedule(settings.time_horizon, CHUNK_STEPS, CHUNK_STEPS - 1, cut_steps)

        self._settings, self._options, self._nets, self._fit = settings, options, nets, fit
        self._signals, self._cloning, self._device_memory, self._rng = signals, cloning, device_memory, context.rng
        self._critics = nn.ModuleList([*nets.q, nets.value, nets.target])
        self._sequences = options.batch_size // length  # in a minibatch
        heavy = is_heavy(policy.spec, settings)
        self._threads = context.cores if heavy else 1
        stride = min(SLICE_STEPS, math.ceil(SLICE_SAMPLES / options.batch_size)) * (FUSED_SLICES if self.fused else 1)
        self._stride = 1 if cloning or heavy else stride
        self._sums = EpisodeSums()
        self._updates = self._signal_updates = 0  # gradient steps taken, or skipped by a resume
        self._lacks_critics = self._has_values = False

    def add(self, chunk: Tape, metrics: Metrics) -> None:
        steps = chunk.steps
        update_normalizers_from(chunk, self.policy, self._critics)
        for signal, value in zip(self._signals, self._mean_values(chunk), strict=True):
            signal.add(chunk)
            self._sums.add(signal.name, chunk, signal.rewards(chunk, steps).cpu().numpy(), metrics)
            metrics.add({f"Policy/{signal.name.capitalize()} Value": value})
        self.replay.add(chunk)

    def _mean_values(self, chunk: Tape) -> list[float]:
        """Each signal's mean value, for the statistics. It is estimated from one minibatch of the chunk."""
        rows, valid = sequences(chunk, self.replay.length)
        some = slice(None, None, math.ceil(len(rows) / self._sequences))
        rows, valid = rows[some], valid[some]

        def run(pieces: list[slice]) -> Tensor:
            observed = (observe(chunk, rows[piece], self._nets.device) for piece in pieces)
            return torch.cat([self._nets.value(each, None, None, rows.shape[1])[0] for each in observed])

        if self._fused_value:
            values = self._fused_value.evaluate(chunk, rows, valid)[0]
        else:
            with torch.no_grad():
                values = self._device_memory.in_pieces("values", rows.shape, run).cpu().numpy()[valid.ravel(), :, 0]
        means: list[float] = values.mean(axis=0).tolist()
        return means

    def update(self, step: int, metrics: Metrics, stop: Event) -> None:
        options = self._options
        if self.replay.steps < options.batch_size or step < options.buffer_init_steps:
            return
        with library_threads(self._threads):
            if self._lacks_critics and self.replay.steps >= min(FIRST_CRITIC_STEPS, options.buffer_size // 4):
                first_critics.fit_to_policy(self._nets, self._draw, self._has_values, stop)
                self._lacks_critics = False
            self._update_networks(step, metrics, stop)
            self._update_signals(step, metrics, stop)
        metrics.read()
        metrics.updates += 1

    def _due(self, step: int, steps_per_update: float) -> int:
        """How many gradient steps belong to a run of this length."""
        return max(0, math.ceil((step - self._options.buffer_init_steps) / steps_per_update) - 1)

    def _update_networks(self, step: int, metrics: Metrics, stop: Event) -> None:
        options, at = self._options, self._timeline.at(step)
        learning_rate = scheduled(options.learning_rate_schedule, options.learning_rate, LEARNING_RATE_FLOOR, *at)
        before, due, sums = self._updates, self._due(step, options.steps_per_update), []
        while self._updates < due and not stop.is_set():
            minibatches = self._draw(min(self._stride, due - self._updates))
            sums.append(self._fit(minibatches, learning_rate, options.tau))
            if self._cloning:
                self._cloning.update(step, metrics, stop)
            self._updates += len(minibatches.rows)
            metrics.samples += int(np.count_nonzero(minibatches.valid))
        if not sums:
            return
        metrics.gradient_steps += self._updates - before
        means = torch.stack(sums).sum(dim=0) / (self._updates - before)
        continuous, discrete = self._nets.log_coefficients.detach().exp().tensor_split([1])
        metrics.add(dict(zip(LOSSES, means, strict=True)))
        metrics.add(
            {
                "Policy/Learning Rate": learning_rate,
                "Policy/Continuous Entropy Coeff": continuous,
                "Policy/Discrete Entropy Coeff": discrete if len(discrete) else options.init_entcoef,
            }
        )

    def _update_signals(self, step: int, metrics: Metrics, stop: Event) -> None:
        learning = [signal for signal in self._signals if signal.optimizers]
        due = self._due(step, self._options.reward_signal_steps_per_update)
        while learning and self._signal_updates < due and not stop.is_set():
            rows, valid = self.replay.sample(self._sequences, self._rng)
            for signal in learning:
                signal.update(self.replay.tape, rows[valid], metrics)
            self._signal_updates += 1

    def _draw(self, count: int) -> Minibatches:
        """Sample `count` minibatches, and compute their rewards with the current reward signals."""
        tape = self.replay.tape
        rows, valid = self.replay.sample(count * self._sequences, self._rng)
        steps, shape = rows.ravel(), (count, rows.size // count)
        endings = tape.endings[tape.next[steps]]
        not_done = (endings != DONE) & (endings != LEFT)
        rewards = torch.stack([signal.rewards(tape, steps) for signal in self._signals], dim=1)
        discounts = np.stack(
            [(not_done | signal.ignores_done) * np.float32(signal.gamma) for signal in self._signals], 1
        )
        noise = self._rng.standard_normal((*shape, self.policy.spec.continuous), np.float32)
        return Minibatches(
            tape,
            rows.reshape(count, self._sequences, -1),
            valid.reshape(count, self._sequences, -1),
            rewards.reshape(*shape, -1),
            discounts.reshape(*shape, -1),
            np.zeros_like(noise) if self.policy.network.deterministic else noise,
        )

    def take_over(self, counters: dict[str, Any]) -> None:
        """A new run's entropy coefficients would pay a skilled policy to play at random."""
        logs, old = self._nets.log_coefficients.detach(), counters.get("log_entropy_coefficients")
        if old and len(old) == len(logs):
            logs.copy_(torch.tensor(old))
        else:
            logs.clamp_(max=max(old) if old else math.log(SKILLED_ENTROPY_COEFFICIENT))

    def start_new_critic(self) -> None:
        self._lacks_critics = True

    def start_from_values(self, values: Array) -> None:
        self._lacks_critics = self._has_values = True

    def counters(self) -> dict[str, Any]:
        return {"log_entropy_coefficients": self._nets.log_coefficients.tolist()}

    def save(self, folder: Path) -> None:
        if self._options.save_replay_buffer:
            write_replay(folder, self.replay)

    def load(self, folder: Path | None, counters: dict[str, Any], step: int) -> None:
        """On resume, do not run catch-up gradient steps for steps played before the checkpoint."""
        self._updates = self._due(step, self._options.steps_per_update)
        self._signal_updates = self._due(step, self._options.reward_signal_steps_per_update)
        if "log_entropy_coefficients" in counters:
            self._nets.log_coefficients.detach().copy_(torch.tensor(counters["log_entropy_coefficients"]))
        if folder and self._options.save_replay_buffer:
            read_replay(folder, self.replay)
