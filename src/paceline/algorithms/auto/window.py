"""The steps that one update learns from, on one tape, with each episode's trajectories linked in their order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from paceline.core.steps import ASKING, Array
from paceline.experience.tape import NO_ROW, Tape, joined, sequences, trajectories


@dataclass(slots=True)
class Part:
    """The trajectories that came between two updates."""

    tape: Tape
    rewards: Array  # float32 [n, signals]: each step's, at its own row
    critic_memory: Array  # float32 [n, memory size]: where a sequence starts, as `tape.memory` holds the policy's
    steps: int
    _kept: tuple[list[Array], list[Array]] | None = None  # the last `inputs`, and the result

    def narrowed(self, inputs: list[Array] | None) -> list[Array]:
        if inputs is None:
            return self.tape.observations
        if self._kept is None or not all(map(np.array_equal, inputs, self._kept[0])):
            self._kept = inputs, _narrowed(self.tape.observations, inputs)
        return self._kept[1]


def _narrowed(observations: Sequence[Array], inputs: list[Array] | None) -> list[Array]:
    if inputs is None:
        return list(observations)
    return [values.take(kept, axis=1) for values, kept in zip(observations, inputs, strict=True)]


def latest(parts: list[Part], steps: int) -> list[Part]:
    """The last parts, as many as come nearest to holding that many steps, but at least one."""
    sizes = np.array([part.steps for part in reversed(parts)])
    return parts[-max(1, int(np.searchsorted(sizes.cumsum() - sizes / 2, steps))) :]


class Window:
    def __init__(
        self, parts: list[Part], length: int, anchors: Sequence[Array] = (), inputs: list[Array] | None = None
    ) -> None:
        """`length` is that of a sequence. The observations of `anchors` get rows past the tape's end.

        With `inputs`, the tape has only those values of each sensor.
        """
        self._parts, self._length = parts, length
        self.tape = joined([replace(part.tape, observations=[]) for part in parts])
        self.anchors = len(self.tape) + np.arange(len(anchors[0]) if anchors else 0)
        observed = [part.narrowed(inputs) for part in parts] + [_narrowed(anchors, inputs) for _ in anchors[:1]]
        self.tape.observations = [np.concatenate(each) for each in zip(*observed, strict=True)]
        self.rewards = np.concatenate([part.rewards for part in parts])
        self.critic_memory = np.concatenate([part.critic_memory for part in parts])
        self.steps = self.tape.steps
        self.new_steps = self.steps[len(self.steps) - parts[-1].steps :]

    @cached_property
    def sequences(self) -> tuple[Array, Array]:
        """Rows [sequences, length], and which of them are not padding."""
        return sequences(self.tape, self._length)

    @cached_property
    def last_rows(self) -> Array:
        """Each trajectory's last row, which is not a step."""
        rows: Array = np.add(*self._trajectories)
        return rows

    @cached_property
    def resumed(self) -> Array:
        """int64 [n]: for a trajectory's last row, the first row of the episode's next trajectory. Otherwise NO_ROW."""
        starts = self._trajectories[0]
        order, follows = self._by_episode(starts)
        ends, later = self.last_rows[order[:-1]], starts[order[1:]]
        follows &= self.tape.endings[ends] == ASKING
        links = np.full(len(self.tape), NO_ROW, np.int64)
        links[ends[follows]] = later[follows]
        return links

    @cached_property
    def waves(self) -> list[Array]:
        """Indices into `sequences`: those that follow no other, then those that follow these, and so on."""
        order, follows = self._by_episode(self.sequences[0][:, 0])
        places = np.arange(len(order))
        rank = places - np.maximum.accumulate(np.where(np.append(False, follows), 0, places))
        return np.split(order[np.argsort(rank, kind="stable")], np.cumsum(np.bincount(rank))[:-1])

    def keep_memories(self) -> None:
        """Store the memories that evaluating has rewritten, for a later window that lacks the preceding part."""
        rows = slice(0, 0)
        for part in self._parts:
            rows = slice(rows.stop, rows.stop + len(part.tape))
            part.tape.memory[:], part.critic_memory[:] = self.tape.memory[rows], self.critic_memory[rows]

    @cached_property
    def _trajectories(self) -> tuple[Array, Array]:
        return trajectories(self.tape)

    def _by_episode(self, rows: Array) -> tuple[Array, Array]:
        """The order that sorts rows by episode and then by time, and whether each but the first follows the last."""
        order = np.argsort(self.tape.episodes[rows], kind="stable")
        return order, np.diff(self.tape.episodes[rows[order]]) == 0
