"""The tape: agents' records as rows of flat columns, with integer links for time and for groups."""

from dataclasses import dataclass, fields

import numpy as np

from paceline.core.spec import Spec
from paceline.core.steps import Array

NO_ROW = -1


@dataclass(slots=True)
class Tape:
    """A row is one record of one agent. It is a *step* if it has a `next` row, which holds its action's outcome.

    A *chunk* is a self-contained tape, which is what learners receive. Each of its trajectories is a
    run of consecutive steps (`next` is the row below), then one row that is not a step: the episode's end, or the
    observation to bootstrap from. Rows that serve only as groupmates lie outside the trajectories.
    """

    observations: list[Array]  # per sensor [n, *shape], of the sensor's dtype
    forbidden: Array  # bool [n, choices]
    continuous: Array  # float32 [n, continuous]: `Decisions.samples`
    discrete: Array  # int32 [n, branches]
    log_probs: Array  # float32 [n, continuous + branches]
    memory: Array  # float32 [n, memory_size]: the policy's, before this decision
    rewards: Array  # float32 [n]: arrived with this row, like the next three, so a step's reward is at its `next`
    group_rewards: Array  # float32 [n]
    mate_rewards: Array  # float32 [n]: the groupmates' own rewards
    endings: Array  # int8 [n]
    episodes: Array  # int64 [n]: identifies one agent's episode, across chunks
    next: Array  # int32 [n]
    mates: Array  # int32 [n, most groupmates]: their latest rows at the time, padded with NO_ROW

    def __len__(self) -> int:
        return len(self.next)

    @property
    def steps(self) -> Array:
        return np.flatnonzero(self.next != NO_ROW)

    def columns(self) -> list[Array]:
        """Every array, the two links last."""
        return [*self.observations, *(getattr(self, name) for name in _PLAIN)]

    @staticmethod
    def from_columns(columns: list[Array]) -> "Tape":
        return Tape(columns[: -len(_PLAIN)], *columns[-len(_PLAIN) :])


_PLAIN = [field.name for field in fields(Tape)][1:]


def blank_tape(spec: Spec, rows: int, memory_size: int = 0) -> Tape:
    """A tape of zeros with no links. The zeros use no physical memory until they are written."""

    def floats(*shape: int) -> Array:
        return np.zeros((rows, *shape), np.float32)

    return Tape(
        observations=[np.zeros((rows, *sensor.shape), sensor.dtype) for sensor in spec.sensors],
        forbidden=np.zeros((rows, spec.choices), bool),
        continuous=floats(spec.continuous),
        discrete=np.zeros((rows, len(spec.branches)), np.int32),
        log_probs=floats(spec.continuous + len(spec.branches)),
        memory=floats(memory_size),
        rewards=floats(),
        group_rewards=floats(),
        mate_rewards=floats(),
        endings=np.zeros(rows, np.int8),
        episodes=np.zeros(rows, np.int64),
        next=np.full(rows, NO_ROW, np.int32),
        mates=np.full((rows, 0), NO_ROW, np.int32),
    )


def row_bytes(tape: Tape) -> int:
    return sum(column[:1].nbytes for column in tape.columns())


def grown(tape: Tape, rows: int) -> Tape:
    """A copy of the tape, extended to `rows` rows with blank ones."""
    longer = Tape.from_columns([np.zeros((rows, *old.shape[1:]), old.dtype) for old in tape.columns()])
    longer.next[:] = longer.mates[:] = NO_ROW
    for new, old in zip(longer.columns(), tape.columns(), strict=True):
        new[: len(old)] = old
    return longer


def widen_mates(tape: Tape, width: int) -> None:
    if width > tape.mates.shape[1]:
        tape.mates = np.pad(tape.mates, ((0, 0), (0, width - tape.mates.shape[1])), constant_values=NO_ROW)


def paste(tape: Tape, at: int, chunk: Tape) -> None:
    """Copy a chunk into the tape from row `at` on, and offset its links to match."""
    rows = slice(at, at + len(chunk))
    for target, source in zip(tape.columns()[:-2], chunk.columns(), strict=False):
        target[rows] = source
    tape.next[rows] = np.where(chunk.next == NO_ROW, NO_ROW, chunk.next + at)
    widen_mates(tape, chunk.mates.shape[1])
    if tape.mates.size:
        tape.mates[rows] = NO_ROW
        tape.mates[rows, : chunk.mates.shape[1]] = np.where(chunk.mates == NO_ROW, NO_ROW, chunk.mates + at)


def joined(chunks: list[Tape]) -> Tape:
    """Concatenate chunks into a new one. Each keeps its groupmates' rows at its own end."""
    whole, at = grown(chunks[0], sum(map(len, chunks))), len(chunks[0])
    for chunk in chunks[1:]:
        paste(whole, at, chunk)
        at += len(chunk)
    return whole


def chunk_of(tape: Tape, rows: Array, steps: Array) -> Tape:
    """Copy trajectories into a chunk. For each trajectory, `rows` lists its `steps[i]` steps and then its last row."""
    count, mates = len(rows), tape.mates[rows]
    if mates.size:
        rows = np.concatenate([rows, np.setdiff1d(mates[mates != NO_ROW], rows)])
    chunk = Tape.from_columns([column.take(rows, axis=0) for column in tape.columns()])
    chunk.next[:count] = np.arange(1, count + 1)
    chunk.next[np.cumsum(steps + 1) - 1] = chunk.next[count:] = NO_ROW
    if mates.size:
        order = np.argsort(rows, kind="stable")
        chunk.mates[:count] = np.where(mates == NO_ROW, NO_ROW, order[np.searchsorted(rows, mates, sorter=order)])
        chunk.mates[count:] = NO_ROW
    return chunk


def trajectories(chunk: Tape) -> tuple[Array, Array]:
    """Each trajectory's first row, and its number of steps."""
    edges = np.diff((chunk.next != NO_ROW).astype(np.int8), prepend=np.int8(0), append=np.int8(0))
    starts = np.flatnonzero(edges == 1)
    return starts, np.flatnonzero(edges == -1) - starts


def sequences(chunk: Tape, length: int) -> tuple[Array, Array]:
    """Cut every trajectory into pieces of `length` steps.

    Returns rows [pieces, length], and a mask that is False for padding. Padding repeats a piece's last step.
    """
    if length == 1:
        return (rows := chunk.steps[:, None]), np.ones(rows.shape, bool)
    starts, steps = trajectories(chunk)
    pieces = -(-steps // length)
    owner = np.repeat(np.arange(len(starts)), pieces)
    first = starts[owner] + (np.arange(len(owner)) - (np.cumsum(pieces) - pieces)[owner]) * length
    rows, last = first[:, None] + np.arange(length), (starts + steps - 1)[owner, None]
    return np.minimum(rows, last), rows <= last
