"""Distils old critics into a learner's, where their weights could not be copied."""

from collections.abc import Callable, Sequence

import numpy as np

from paceline.algorithms.base import Learner
from paceline.experience.tape import Tape
from paceline.nets.critic import Critic, shared_critic
from paceline.nets.group_critic import GroupCritic
from paceline.nets.normalizer import copy_normalizers
from paceline.training.transfer.distillation import AnyCritic, Distillation


class CriticTeaching:
    def __init__(
        self,
        learner: Learner,
        pairs: Sequence[tuple[AnyCritic, AnyCritic]],
        rng: np.random.Generator,
        state_values: AnyCritic | None = None,
    ) -> None:
        """Each pair is an old critic, for the new agent, and one of the learner's.

        `state_values` is the old critic of all pairs, if it is of another kind than the learner's.
        """
        self._learner, self.state_values, device = learner, state_values, learner.policy.head.bias.device
        self._students = [(new, Distillation(old.to(device), new, rng)) for old, new in pairs]

    def add(self, chunk: Tape) -> None:
        for _, distillation in self._students:
            distillation.add(chunk)

    def fit(self, steps: int, stop: Callable[[], bool]) -> None:
        policy = self._learner.policy
        for critic, distillation in self._students:
            copy_normalizers(policy, critic)
            distillation.fit(steps, stop, only_head=critic.head is policy.value_head)
        if self.state_values is not None:
            critic, distillation = self._students[0]
            self._learner.start_from_values(distillation.targets[:, : len(critic.signals)])


def state_value_networks(learner: Learner) -> list[AnyCritic]:
    """The learner's networks that give one value of a state for each reward signal."""
    if learner.policy.value_head is not None:
        return [shared_critic(learner.policy)]
    return [
        each
        for each in learner.modules.values()
        if isinstance(each, GroupCritic) or (isinstance(each, Critic) and each.outputs == 1 and not each.body.extra)
    ]
