"""The learner of PPO and POCA: targets for each chunk as it comes, then epochs of minibatches over all of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from paceline.algorithms.batch import vectors_of
from paceline.algorithms.cloning import Cloning
from paceline.algorithms.learner import Part, Report, Signal
from paceline.algorithms.rollout import Fit, Judge, Rollout, Targets
from paceline.algorithms.room import Room
from paceline.algorithms.schedules import BETA_FLOOR, EPSILON_FLOOR, RATE_FLOOR, scheduled
from paceline.algorithms.signals import EpisodeSums
from paceline.algorithms.threads import Pair, is_heavy
from paceline.config.settings import BehaviorSettings, PPOSettings
from paceline.core.steps import DONE, LEFT, Array
from paceline.experience.returns import lambda_returns
from paceline.experience.tape import Tape, blank_tape, grown, paste, sequences
from paceline.nets.flat import Adam
from paceline.nets.normalizer import copy_normalizers, update_normalizers
from paceline.nets.policy import Policy

CHUNKS = 8  # to a buffer, so that the normaliser and the statistics keep up with play
SLICE_SAMPLES = 8192  # between two looks at whether to halt; a heavy network looks after every minibatch


@dataclass
class Route:
    """How the networks are run: by PyTorch, or by the fused kernels."""

    optimizers: dict[str, Adam]
    estimate: Callable[[Tape], tuple[Array, Array, Array]]  # values, baselines and the critic's memory
    fits: list[Fit]  # they share no parameter, so they can run side by side


class OnPolicy:
    def __init__(
        self,
        settings: BehaviorSettings,
        policy: Policy,
        judge: Judge,
        route: Route,
        signals: list[Signal],
        cloning: Cloning | None,
        room: Room,
        rng: np.random.Generator,
        cores: int,
    ) -> None:
        assert isinstance(settings.hyperparameters, PPOSettings)
        self.policy = policy
        self.modules: dict[str, nn.Module] = {"Policy": policy, "Optimizer:critic": judge.network}
        self.optimizers = dict(route.optimizers)
        parts: list[Part] = [*signals, cloning] if cloning else [*signals]
        for part in parts:
            self.modules |= part.modules
            self.optimizers |= part.optimizers
        self.update_steps = self.cut_steps = settings.hyperparameters.buffer_size
        self.chunk_steps = max(1, self.update_steps // CHUNKS)

        self._settings, self._options = settings, settings.hyperparameters
        self._judge, self._route, self._signals, self._cloning = judge, route, signals, cloning
        self._room, self._rng, self._heavy = room, rng, is_heavy(policy.spec, settings)
        self._pair = Pair(cores, self._heavy)
        memory = settings.network_settings.memory
        self._length = memory.sequence_length if memory else 1
        self._tape = blank_tape(policy.spec, self.update_steps * 3 // 2, policy.body.memory_size)
        self._targets: list[Targets] = []
        self._rows = 0
        self._sums = EpisodeSums()

    def absorb(self, chunk: Tape, report: Report) -> None:
        if self._settings.network_settings.normalize:
            update_normalizers(self.policy, vectors_of(chunk, chunk.steps, self._room.device))
            copy_normalizers(self.policy, self._judge.network)
        self._targets.append(self._aim(chunk, report))
        if self._rows + len(chunk) > len(self._tape):
            self._tape = grown(self._tape, (self._rows + len(chunk)) * 5 // 4)
        paste(self._tape, self._rows, chunk)
        self._rows += len(chunk)

    def _aim(self, chunk: Tape, report: Report) -> Targets:
        values, baselines, memory = self._route.estimate(chunk)
        steps, returns = chunk.steps, np.empty_like(values)
        over = chunk.endings == DONE  # an agent that left is still owed what its group goes on to earn
        if not self._judge.grouped:
            over |= chunk.endings == LEFT
        for i, signal in enumerate(self._signals):
            signal.absorb(chunk)
            rewards = np.zeros(len(chunk), np.float32)
            rewards[steps] = signal.rewards(chunk, steps).cpu().numpy()
            future = np.where(over & (not signal.endless), np.float32(0), values[:, i])
            returns[:, i] = lambda_returns(chunk.next, rewards, future, signal.gamma, self._options.lambd)

            title = signal.name.capitalize()
            self._sums.add(signal.name, chunk, rewards[steps], report)
            report.add({f"Policy/{title} Value Estimate": float(values[steps, i].mean())})
            if self._judge.grouped:
                report.add({f"Policy/{title} Baseline Estimate": float(baselines[steps, i].mean())})
        return Targets((returns - baselines).mean(axis=1), returns, baselines, memory)

    def update(self, step: int, report: Report, halt: Event) -> None:
        if not self._targets:
            return
        with self._rollout(step).held(self._room) as rollout:
            self._learn(rollout, step, report, halt)
        report.read()

    def _learn(self, rollout: Rollout, step: int, report: Report, halt: Event) -> None:
        rows, real = self._minibatches(rollout.tape)
        stride = 1 if self._heavy else max(1, SLICE_SAMPLES // rows[0].size)

        def run(fit: Fit) -> list[Mapping[str, float | Tensor]]:
            slices = (slice(first, first + stride) for first in range(0, len(rows), stride))
            return [fit(rollout, rows[part], real[part]) for part in slices if not halt.is_set()]

        for losses in self._pair.run([partial(run, fit) for fit in self._route.fits]):
            report.add({tag: _together([part[tag] for part in losses]) for tag in (losses or [{}])[0]})
        for signal in self._signals:
            for i in range(len(rows) if signal.optimizers else 0):
                if not halt.is_set():
                    signal.update(rollout.tape, rows[i][real[i]], report)
        if self._cloning:
            self._cloning.update(step, report, halt)

        report.add(
            {"Policy/Learning Rate": rollout.rate, "Policy/Epsilon": rollout.epsilon, "Policy/Beta": rollout.beta}
        )
        if not halt.is_set():
            report.updates += 1
            report.gradient_steps += len(rows)
            report.samples += int(real.sum())

    def _rollout(self, step: int) -> Rollout:
        """Empty the buffer, with its advantages normalised over the real steps."""
        tape = Tape.from_columns([column[: self._rows] for column in self._tape.columns()])
        targets = Targets(*(np.concatenate([getattr(t, f.name) for t in self._targets]) for f in fields(Targets)))
        self._targets, self._rows = [], 0
        counted = targets.advantages[tape.steps]
        targets.advantages = ((targets.advantages - counted.mean()) / (counted.std() + 1e-10)).astype(np.float32)
        options, last = self._options, self._settings.max_steps
        return Rollout(
            tape,
            targets,
            rate=scheduled(options.learning_rate_schedule, options.learning_rate, RATE_FLOOR, step, last),
            epsilon=scheduled(options.epsilon_schedule, options.epsilon, EPSILON_FLOOR, step, last),
            beta=scheduled(options.beta_schedule, options.beta, BETA_FLOOR, step, last),
        )

    def _minibatches(self, tape: Tape) -> tuple[Array, Array]:
        """Rows [gradient steps, sequences, length] for all epochs, and which of them are real."""
        rows, real = sequences(tape, self._length)
        each = min(max(1, self._options.batch_size // self._length), len(rows))
        epochs = [self._rng.permutation(len(rows))[: len(rows) // each * each] for _ in range(self._options.num_epoch)]
        order = np.concatenate(epochs).reshape(-1, each)
        return rows[order], real[order]

    def counters(self) -> dict[str, Any]:
        return {}

    def restore(self, counters: dict[str, Any], step: int) -> None:
        """The schedules follow from the step alone."""

    def save_replay(self, folder: Path) -> None:
        """A part-filled buffer is not worth keeping."""

    def load_replay(self, folder: Path) -> None:
        pass


def _together(losses: list[Any]) -> float | Tensor:
    """What a report takes for their mean. The fused kernels give numbers, and PyTorch gives tensors."""
    return torch.stack(losses) if isinstance(losses[0], Tensor) else float(np.mean(losses))
