"""Distils old networks into a learner's, where their weights could not be copied. The old policy plays meanwhile."""

from threading import Event

import numpy as np

from paceline.algorithms.base import DataSchedule
from paceline.algorithms.common.batch import pick
from paceline.experience.tape import Tape
from paceline.nets.normalizer import normalizers
from paceline.nets.policy import Policy
from paceline.training.transfer.critic_teaching import CriticTeaching
from paceline.training.transfer.distillation import Distillation

FIRST_ROUND, LAST_ROUND = 1024, 32_768  # steps; each round ends when the steps have doubled
FEWEST_STEPS = 4096  # before the student may play, unless the run is short
CLOSE_ENOUGH = 0.01  # nats for each action, on steps that the student has not been fitted to
CHUNK_STEPS, HORIZON = 256, 16
FEWEST_GRADIENT_STEPS, MOST_GRADIENT_STEPS = 300, 1500  # in a round
CRITIC_FACTOR = 2  # of those gradient steps, since the critics are fitted in the last round alone


class Teaching:
    def __init__(
        self, teacher: Policy, student: Policy, critics: CriticTeaching | None, max_steps: int, rng: np.random.Generator
    ) -> None:
        """Both policies are for the new agent. They are one and the same if only the critics have to be taught."""
        self._student, self.critics = student, critics
        self.teacher = teacher.to(student.head.bias.device)
        self._policy = None if teacher is student else Distillation(teacher, student, rng)
        horizon = max(HORIZON, teacher.body.sequence_length, student.body.sequence_length)
        self.schedule = DataSchedule(horizon, CHUNK_STEPS, CHUNK_STEPS - 1, LAST_ROUND * horizon)
        self.steps, self.error = 0, 0.0
        self._fitted, self._last = 0, min(LAST_ROUND, max_steps // 4)

    def add(self, chunk: Tape, by_teacher: bool) -> None:
        """From the student's own play, it learns what the teacher would do after the student's mistakes."""
        if self._policy:
            self._policy.add(chunk)
        if by_teacher:
            for sensor, normalizer in normalizers(self._student):
                normalizer.update(pick(chunk.observations[sensor], chunk.steps, normalizer.mean.device))
            if self.critics:
                self.critics.add(chunk)
            self.steps += len(chunk.steps)

    def teach(self, stop: Event) -> bool:
        """Fit the student if a round has ended. Returns whether it is ready to play."""
        if self.steps < max(FIRST_ROUND, min(2 * self._fitted, self._last)):
            return False
        self.error, self._fitted = self._policy.error(self.steps - self._fitted) if self._policy else 0.0, self.steps
        self.fit(stop)
        close = self.error < CLOSE_ENOUGH and self.steps >= FEWEST_STEPS
        if stop.is_set() or not (close or self.steps >= self._last):
            return False
        if self.critics:
            self.critics.fit(CRITIC_FACTOR * self._gradient_steps(), stop.is_set)
        if stop.is_set():
            return False
        self.critics = None
        return True

    def fit(self, stop: Event) -> None:
        if self._policy:
            self._policy.fit(self._gradient_steps(), stop.is_set)

    def _gradient_steps(self) -> int:
        rows = self._policy.rows if self._policy else self.steps
        return int(np.clip(rows // 16, FEWEST_GRADIENT_STEPS, MOST_GRADIENT_STEPS))
