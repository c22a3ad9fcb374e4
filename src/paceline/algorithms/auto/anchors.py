"""Earlier observations, on which an update holds the networks' outputs in place.

Agents that start together stay in the same phase of a long episode, so the window may show no start and no ending for
dozens of updates. Without anchors, what the networks knew of those would drift, and every agent could fail at once.
"""

from dataclasses import dataclass

import numpy as np

from paceline.core.spec import Spec
from paceline.core.steps import DONE, Array
from paceline.experience.tape import Tape
from paceline.fused.auto import Link, linked

ROWS, MOST_BYTES = 1024, 8 << 20  # in each store
NEW_ROWS = 192, 96, 24  # from one update, for each store: steps near a start, steps near an ending, and any steps
IN_UPDATE, IN_MINIBATCH = 384, 64
ACTOR_WEIGHT, CRITIC_WEIGHT = 0.5, 0.25


class Anchors:
    def __init__(self, spec: Spec, rng: np.random.Generator) -> None:
        size = sum(sensor.size * sensor.dtype().itemsize for sensor in spec.sensors)
        self._rng, self._capacity = rng, min(ROWS, MOST_BYTES // size)
        shapes = [((self._capacity, *sensor.shape), sensor.dtype) for sensor in spec.sensors]
        self._stores = [[np.empty(*each) for each in shapes] for _ in NEW_ROWS]  # rings
        self._added, self._episodes = [0] * len(NEW_ROWS), np.empty(0, np.int64)

    def add(self, tape: Tape) -> None:
        steps = tape.steps
        episodes = tape.episodes[steps]
        starting, ending = ~np.isin(episodes, self._episodes), np.isin(episodes, tape.episodes[tape.endings == DONE])
        for index, rows in enumerate((steps[starting], steps[ending], steps)):
            rows = self._rng.permutation(rows)[: min(NEW_ROWS[index], self._capacity)]
            places = self._places(self._added[index] + len(rows), np.arange(len(rows)))
            for new, store in zip(tape.observations, self._stores[index], strict=True):
                store[places] = new[rows]
            self._added[index] += len(rows)
        self._episodes = np.unique(episodes)

    def sample(self) -> list[Array]:
        """Each sensor's observations, taken from the stores in turn."""
        stores, chosen = [pair for pair in zip(self._stores, self._added, strict=True) if pair[1]], []
        for store, added in stores:
            ages = self._rng.integers(min(added, self._capacity), size=IN_UPDATE // len(stores))
            chosen.append([values[self._places(added, ages)] for values in store])
        return [np.stack(each, axis=1).reshape(IN_UPDATE, *each[0].shape[1:]) for each in zip(*chosen, strict=True)]

    def _places(self, added: int, ages: Array) -> Array:
        """Where a store has the rows of these ages, after so many were added. The latest has the age 0."""
        return np.asarray((added - 1 - ages) % self._capacity)


@dataclass
class Penalty:
    """One network's loss for moving at the anchors. The gradient for its outputs is the change of their `link`."""

    link: Link
    weight: float
    held: Array  # `link` of the outputs at the update's start, for each anchor
    first: int = -IN_MINIBATCH  # of the anchors in the present minibatch

    def advance(self) -> slice:
        self.first = (self.first + IN_MINIBATCH) % IN_UPDATE
        return slice(self.first, self.first + IN_MINIBATCH)

    def gradient(self, outputs: Array) -> Array:
        change = linked(self.link, outputs) - self.held[self.first :][:IN_MINIBATCH]
        return np.asarray(change * np.float32(self.weight / IN_MINIBATCH))


def policy_link(spec: Spec, log_sigma: Array) -> Link:
    """The link that makes the penalty a KL divergence: means over their variance, and the choices' probabilities."""
    return Link(np.exp(-2 * log_sigma), np.array(spec.branches, np.int64))


def value_link(outputs: int) -> Link:
    return Link(np.ones(outputs, np.float32), np.empty(0, np.int64))
