"""The rollout buffer of PPO and POCA: the steps since the last update, each with its return and advantage."""

from collections.abc import Callable
from dataclasses import fields
from typing import TypeAlias

import numpy as np
from torch import nn

from paceline.algorithms.base import RewardSignal
from paceline.algorithms.common.metrics import Metrics
from paceline.algorithms.on_policy.rollout import Targets, ValueEstimator
from paceline.algorithms.rewards.signals import EpisodeSums
from paceline.core.steps import DONE, LEFT, Array
from paceline.experience.returns import lambda_returns
from paceline.experience.tape import Tape, grown, paste
from paceline.nets.normalizer import copy_normalizers

Estimate: TypeAlias = Callable[[Tape, Array], tuple[Array, Array, Array]]  # as `estimates.Estimator`


class Buffer:
    def __init__(
        self, blank: Tape, estimator: ValueEstimator, estimate: Estimate, signals: list[RewardSignal], lambd: float
    ) -> None:
        self._tape, self._estimator, self._estimate = blank, estimator, estimate
        self._signals, self._lambd = signals, lambd
        self._targets: list[Targets] = []
        self._rows = 0
        self._sums = EpisodeSums()

    def __len__(self) -> int:
        return self._rows

    def add(self, chunk: Tape, normalizers: nn.Module | None, metrics: Metrics) -> None:
        """`normalizers` are the policy's, right after their update with this chunk."""
        if normalizers is not None:
            copy_normalizers(normalizers, self._estimator.network)
        self._targets.append(self._compute_targets(chunk, metrics))
        if self._rows + len(chunk) > len(self._tape):
            self._tape = grown(self._tape, (self._rows + len(chunk)) * 5 // 4)
        paste(self._tape, self._rows, chunk)
        self._rows += len(chunk)

    def clear(self) -> None:
        self._targets, self._rows = [], 0

    def take(self) -> tuple[Tape, Targets]:
        """Empty the buffer, and normalise the advantages over valid steps. The tape is valid until the next `add`."""
        tape = Tape.from_columns([column[: self._rows] for column in self._tape.columns()])
        targets = Targets(*(np.concatenate([getattr(t, f.name) for t in self._targets]) for f in fields(Targets)))
        self.clear()
        counted = targets.advantages[tape.steps]
        targets.advantages = ((targets.advantages - counted.mean()) / (counted.std() + 1e-10)).astype(np.float32)
        return tape, targets

    def _compute_targets(self, chunk: Tape, metrics: Metrics) -> Targets:
        terminal = chunk.endings == DONE  # an agent that left its group bootstraps from the group's value
        if not self._estimator.grouped:
            terminal |= chunk.endings == LEFT
        needless = terminal & (not any(signal.ignores_done for signal in self._signals))
        values, baselines, memory = self._estimate(chunk, needless)
        steps, returns = chunk.steps, np.empty_like(values)
        for i, signal in enumerate(self._signals):
            signal.add(chunk)
            rewards = np.zeros(len(chunk), np.float32)
            rewards[steps] = signal.rewards(chunk, steps).cpu().numpy()
            future = np.where(terminal & (not signal.ignores_done), np.float32(0), values[:, i])
            returns[:, i] = lambda_returns(chunk.next, rewards, future, signal.gamma, self._lambd)

            title = signal.name.capitalize()
            self._sums.add(signal.name, chunk, rewards[steps], metrics)
            metrics.add({f"Policy/{title} Value Estimate": float(values[steps, i].mean())})
            if self._estimator.grouped:
                metrics.add({f"Policy/{title} Baseline Estimate": float(baselines[steps, i].mean())})
        return Targets((returns - baselines).mean(axis=1), returns, baselines, memory)
