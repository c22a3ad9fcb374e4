"""What a learner needs during its first steps if it starts from another agent's or another network's weights."""

import logging
from dataclasses import dataclass
from threading import Event
from typing import Any

import numpy as np
import torch

from paceline.algorithms.base import DataSchedule, Learner
from paceline.algorithms.common.batch import gather
from paceline.algorithms.common.metrics import Metrics
from paceline.config.dump import as_dict
from paceline.core.steps import Array
from paceline.experience.tape import Tape
from paceline.nets.policy import Policy
from paceline.nets.stored import to_stored
from paceline.nets.transfer.networks import set_new_choices
from paceline.nets.transfer.normalizers import NewValues
from paceline.results.checkpoints.checkpoint_file import Checkpoint
from paceline.training.transfer.catch_up import CatchUp
from paceline.training.transfer.first_look import FirstLook
from paceline.training.transfer.teaching import Teaching

logger = logging.getLogger(__name__)

FITTING_ROWS = 512  # for the logits of new choices


@dataclass
class Handover:
    """The `LearnerRunner` calls this in place of the learner. With none of the optional parts, it only passes calls on.

    While a `teacher` plays, the learner gets nothing. Then the learner's own policy plays, and `catch_up` guards it.
    Where only a critic has to be distilled, the learner's own policy is the teacher.
    """

    name: str
    learner: Learner
    teacher: Policy | None = None
    teaching: Teaching | None = None  # it lasts until the policy's own updates begin
    catch_up: CatchUp | None = None
    first_look: FirstLook | None = None
    new_values: NewValues | None = None
    choices: Array | None = None  # `SpecMap.choices`, until the new ones have been fitted to play

    @property
    def policy(self) -> Policy:
        """The policy that plays."""
        return self.learner.policy if self.teacher is None else self.teacher

    @property
    def schedule(self) -> DataSchedule:
        return self.teaching.schedule if self.teaching and self.teacher is not None else self.learner.schedule

    def add(self, chunk: Tape, metrics: Metrics) -> None:
        self._watch(chunk)
        if self.teacher is None:
            self.learner.add(chunk, metrics)
        if self.teaching:
            self.teaching.add(chunk, by_teacher=self.teacher is not None)
        if self.new_values:
            self.new_values.update(chunk.observations, chunk.steps)

    def update(self, step: int, metrics: Metrics, stop: Event) -> None:
        if self.teaching and self.teacher is not None:
            if self.teaching.teach(stop):
                text = "network has learned from %d steps of the old one, and plays from now on"
                if self.teacher is self.learner.policy:
                    text = "critic has learned the old one's values on %d steps"
                logger.info("%s: the new %s.", self.name, text % self.teaching.steps)
                self.teacher = None
                self.learner.load(None, self.learner.counters(), step)  # it owes no updates for the teacher's steps
            return
        if self.catch_up is None:
            self.learner.update(step, metrics, stop)
            return
        updates = metrics.updates
        self.catch_up.before_update()
        self.learner.update(step, metrics, stop)
        if self.catch_up.after_update(metrics.updates > updates) and self.teaching:
            self.teaching.fit(stop)
            self.teaching = self.teaching if self.catch_up.holds > 1 else None
        if self.catch_up.over:
            logger.info("%s: the critic has caught up, so updates are no longer damped.", self.name)
            self.catch_up = self.teaching = None

    def amend(self, state: Checkpoint) -> None:
        """Add to a checkpoint what a resume needs. While a teacher plays, the checkpoint's policy is the teacher."""
        ours = state["paceline"]
        section: dict[str, Any] = {}
        if self.teacher is not None:
            state["Policy"], ours["policy"], section["teaching"] = (
                to_stored(self.teacher),
                as_dict(self.teacher.config),
                True,
            )
        if self.teaching and self.teaching.critics and self.teaching.critics.state_values is not None:
            section["critic"] = to_stored(self.teaching.critics.state_values)
        if self.catch_up:
            section["catch_up"] = [self.catch_up.holds, self.catch_up.trials]
        if self.new_values:
            section["new_values"] = self.new_values.state_dict()
        if section:
            ours["transfer"] = section

    def _watch(self, chunk: Tape) -> None:
        if self.first_look:
            self.first_look.add(chunk)
        if self.catch_up:
            self.catch_up.add(chunk, counts=self.teacher is None)
        if self.choices is not None and len(steps := chunk.steps) >= FITTING_ROWS // 16:
            rows = steps[np.linspace(0, len(steps) - 1, min(len(steps), FITTING_ROWS)).astype(int)]
            batch = gather(chunk, rows, self.policy.head.bias.device)
            with torch.no_grad():
                set_new_choices(self.policy, self.choices, self.policy.body(batch.observations, None, batch.memory)[0])
            self.choices = None
