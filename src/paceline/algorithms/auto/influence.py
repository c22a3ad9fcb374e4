"""Finds out whether actions only earn a reward at once, and change nothing that the agent observes later.

In such a game, as when an agent follows a given motion or aims at passing targets, later rewards say nothing about an
action, and a long discount only adds their noise to its advantage.
"""

import numpy as np

from paceline.core.regression import standardized, unexplained, z_scores
from paceline.core.spec import Spec
from paceline.core.steps import ASKING, Array
from paceline.experience.tape import NO_ROW, Tape

ROWS = 3000  # in a test
DELAY = 4  # steps, after which an action's effect is looked for again
MOST_VALUES, CONTEXTS = 512, 8  # observed values; and mixtures of them, on which an action's effect may depend
CLEAR = 6.0  # standard errors
FIRST_PAUSE = 10_000  # steps between two tests, which then doubles


class Influence:
    """The test is repeated, since a later lesson may differ. Any sign of a lasting effect settles the question."""

    def __init__(self, spec: Spec) -> None:
        self.immediate = False
        self._spec, self._rows, self._steps, self._due = spec, list[tuple[Array, ...]](), 0, 0
        vectors = all(len(sensor.shape) == 1 for sensor in spec.sensors)
        self._settled = not vectors or sum(sensor.size for sensor in spec.sensors) > MOST_VALUES

    def add(self, tape: Tape, games_end: bool) -> None:
        """With `games_end`, the game has ended some episode, which an action may have caused."""
        self._steps += len(tape.steps)
        if games_end or tape.mates.size:
            self.immediate, self._settled = False, True
        if self._settled or self._steps < self._due:
            return
        self._rows.append(_columns(tape, self._spec))
        if sum(len(each[0]) for each in self._rows) >= ROWS:
            seen, actions, later, rewards = (np.concatenate(part)[:ROWS] for part in zip(*self._rows, strict=True))
            self._settled, paid = _effects(*map(standardized, (seen, actions, later, rewards)))
            self.immediate = (paid or self.immediate) and not self._settled
            self._rows, self._due = [], 2 * self._steps + FIRST_PAUSE


def _columns(tape: Tape, spec: Spec) -> tuple[Array, Array, Array, Array]:
    """For the steps that their trajectory follows far enough: observations, actions, what came later, and rewards."""
    rows = tape.steps
    for ahead in range(1, DELAY):
        rows = rows[tape.next[rows + ahead] != NO_ROW]
    rows = rows[tape.endings[rows + DELAY] == ASKING][:ROWS]
    choices = [np.eye(size, dtype=np.float32)[tape.discrete[rows, at]] for at, size in enumerate(spec.branches)]
    present, following, delayed = (np.hstack([each[rows + n] for each in tape.observations]) for n in (0, 1, DELAY))
    later = np.column_stack([following - present, delayed - present, *(tape.rewards[rows + n] for n in (2, DELAY))])
    return present, np.hstack([tape.continuous[rows], *choices]), later, tape.rewards[rows + 1]


def _effects(seen: Array, actions: Array, later: Array, rewards: Array) -> tuple[bool, bool]:
    """Whether the actions change anything that comes later, and whether they change the reward."""
    actions, later, rewards = (standardized(unexplained(seen, each)) for each in (actions, later, rewards))
    contexts = standardized(seen @ np.random.default_rng(0).standard_normal((seen.shape[1], CONTEXTS), np.float32))
    causes = standardized(actions, np.abs(actions), (actions[:, :, None] * contexts[:, None]).reshape(len(seen), -1))
    at_once = z_scores(causes, rewards)
    # Many actions each have a small part in one reward, so their evidence is added up.
    paid = float(np.square(at_once).mean()) > 1 + CLEAR * (2 / len(at_once)) ** 0.5
    return bool(z_scores(causes, standardized(later, np.abs(later))).max() > CLEAR), paid
