"""Sampled steps. Each carries a summary of its episode's past, so the checks need no sequences."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from paceline.core.steps import Array

FUTURE_STEPS = 16


@dataclass(frozen=True)
class Layout:
    """The columns of a transition. Those up to `state` are also what is kept of each open episode."""

    features: int
    actions: int  # the continuous ones, then each branch as a one-hot vector
    sensors: int
    heads: int  # continuous actions and branches

    @cached_property
    def columns(self) -> dict[str, slice | int]:
        features, actions, sensors = self.features, self.actions, self.sensors
        # The kernel in tracking.py writes them in this order. A width of None is a single number.
        widths = {
            **dict.fromkeys(("age", "total", "gains")),
            **dict.fromkeys(("first", "previous", "low", "high"), features),
            "trace": actions,
            "unchanged": sensors,
            "present": features,
            "following": features,
            "action": actions,
            "changed": sensors,
            "log_probs": self.heads,
            **dict.fromkeys(("reward", "future", "ending", "episode")),
        }
        columns: dict[str, slice | int] = {}
        start = 0
        for name, width in widths.items():
            columns[name] = start if width is None else slice(start, start + width)
            start += 1 if width is None else width
        return columns

    @property
    def state(self) -> int:
        return 3 + 4 * self.features + self.actions + self.sensors

    @property
    def width(self) -> int:
        return self.state + 2 * self.features + self.actions + self.sensors + self.heads + 4


class Transitions:
    """Named views of a float32 table with one row for each step."""

    age: Array  # the episode's steps before this one
    total: Array  # the sum of their rewards
    gains: Array  # the sum of their positive rewards
    first: Array  # [n, features]: the episode's first observation
    previous: Array  # the observation before this one; at age 0, this one
    low: Array  # each feature's extremes in the episode so far
    high: Array
    trace: Array  # [n, actions]: a decaying sum of the earlier actions
    unchanged: Array  # [n, sensors]: for how many steps each sensor has repeated itself
    present: Array  # [n, features]
    following: Array
    action: Array  # [n, actions], in the game's units
    changed: Array  # [n, sensors]: 1 where the following observation differs from the present one
    log_probs: Array  # [n, heads]
    reward: Array  # the agent's own and its group's
    future: Array  # the sum of the next FUTURE_STEPS rewards, or NaN if the trajectory was cut before
    ending: Array  # of the following record
    episode: Array  # the low bits of its id

    def __init__(self, layout: Layout, table: Array) -> None:
        self.layout, self.table = layout, table
        for name, columns in layout.columns.items():
            setattr(self, name, table[:, columns])

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: Array | slice) -> "Transitions":
        return Transitions(self.layout, self.table[rows])

    def thinned(self, count: int) -> "Transitions":
        """At most `count` rows, evenly spaced."""
        return self[:: self.stride(count)]

    def stride(self, count: int) -> int:
        return max(1, -(-len(self) // count))

    def __add__(self, other: "Transitions") -> "Transitions":
        return Transitions(self.layout, np.concatenate([self.table, other.table]))


class Ring:
    """The latest transitions that were added."""

    def __init__(self, layout: Layout, capacity: int) -> None:
        self.added = 0
        self._layout, self._table = layout, np.zeros((capacity, layout.width), np.float32)

    def add(self, rows: Array) -> None:
        capacity = len(self._table)
        rows = rows[-capacity:]
        at = self.added % capacity
        fitting = min(len(rows), capacity - at)
        self._table[at : at + fitting], self._table[: len(rows) - fitting] = rows[:fitting], rows[fitting:]
        self.added += len(rows)

    @property
    def rows(self) -> Transitions:
        return Transitions(self._layout, self._table[: self.added])
