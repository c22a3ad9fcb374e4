"""Earlier observations, on which an update holds the networks' outputs in place.

Agents that start together stay in the same phase of a long episode, so the window may show no start and no ending for
dozens of updates. Without anchors, what the networks knew of those would drift, and every agent could fail at once.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from paceline.core.spec import Spec
from paceline.core.steps import DONE, Array
from paceline.experience.tape import Tape

ROWS, MOST_BYTES = 1024, 8 << 20  # in each store
NEW_ROWS = 192, 96, 24  # from one update, for each store: steps near a start, steps near an ending, and any steps
IN_UPDATE, IN_MINIBATCH = 384, 64
ACTOR_WEIGHT, CRITIC_WEIGHT = 0.5, 0.25


class Anchors:
    def __init__(self, spec: Spec, rng: np.random.Generator) -> None:
        size = sum(sensor.size * sensor.dtype().itemsize for sensor in spec.sensors)
        self._rng, self._capacity = rng, min(ROWS, MOST_BYTES // size)
        blank = [np.empty((0, *sensor.shape), sensor.dtype) for sensor in spec.sensors]
        self._stores, self._episodes = [blank] * len(NEW_ROWS), np.empty(0, np.int64)

    def add(self, tape: Tape) -> None:
        steps = tape.steps
        episodes = tape.episodes[steps]
        starting, ending = ~np.isin(episodes, self._episodes), np.isin(episodes, tape.episodes[tape.endings == DONE])
        for index, rows in enumerate((steps[starting], steps[ending], steps)):
            if len(rows := self._rng.permutation(rows)[: NEW_ROWS[index]]):
                pairs = zip(tape.observations, self._stores[index], strict=True)
                self._stores[index] = [np.concatenate([new[rows], old])[: self._capacity] for new, old in pairs]
        self._episodes = np.unique(episodes)

    def sample(self) -> list[Array]:
        """Each sensor's observations, taken from the stores in turn."""
        stores = [store for store in self._stores if len(store[0])]
        picks = [self._rng.integers(len(store[0]), size=IN_UPDATE // len(stores)) for store in stores]
        chosen = [[values[rows] for values in store] for store, rows in zip(stores, picks, strict=True)]
        return [np.stack(each, axis=1).reshape(IN_UPDATE, *each[0].shape[1:]) for each in zip(*chosen, strict=True)]


@dataclass
class Penalty:
    """One network's loss for moving at the anchors. The gradient for its outputs is the change of `link(outputs)`."""

    link: Callable[[Array], Array]
    weight: float
    held: Array  # `link` of the outputs at the update's start, for each anchor
    first: int = -IN_MINIBATCH  # of the anchors in the present minibatch

    def advance(self) -> slice:
        self.first = (self.first + IN_MINIBATCH) % IN_UPDATE
        return slice(self.first, self.first + IN_MINIBATCH)

    def gradient(self, outputs: Array) -> Array:
        change = self.link(outputs) - self.held[self.first :][:IN_MINIBATCH]
        return np.asarray(change * np.float32(self.weight / IN_MINIBATCH))


def policy_link(spec: Spec, log_sigma: Array) -> Callable[[Array], Array]:
    """The link that makes the penalty a KL divergence: means over their variance, and the choices' probabilities."""
    precision, starts = np.exp(-2 * log_sigma), np.cumsum([0, *spec.branches])[:-1]

    def link(head: Array) -> Array:
        means, logits = head[:, : spec.continuous] * precision, head[:, spec.continuous :]
        if not spec.branches:
            return np.asarray(means)
        odds = np.exp(logits - np.maximum.reduceat(logits, starts, axis=1).repeat(spec.branches, axis=1))
        return np.hstack([means, odds / np.add.reduceat(odds, starts, axis=1).repeat(spec.branches, axis=1)])

    return link
