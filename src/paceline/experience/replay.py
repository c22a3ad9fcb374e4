"""SAC's replay buffer: a ring of the newest rows. Each observation is stored once, in its sensor's type."""

import dataclasses
import gc
from collections.abc import Iterator

import numpy as np

from paceline.core import limits
from paceline.core.errors import ConfigError
from paceline.core.spec import Spec
from paceline.core.steps import Array
from paceline.experience.run_memory import run_memory
from paceline.experience.tape import NO_ROW, Tape, blank_tape, chunk_of, paste, row_bytes, sequences, trajectories

MEMORY_SHARE = 0.9  # of the free memory; the rest is left for players and networks


class Replay:
    """Rows are overwritten oldest first, so a step's `next` row is always present. Links wrap around the end."""

    def __init__(self, spec: Spec, rows: int, memory_size: int = 0, length: int = 1) -> None:
        """`length` is the number of steps in each sampled sequence."""
        self.spec, self.length = spec, length
        self.tape = blank_tape(spec, rows, memory_size)
        self.steps = 0  # steps now in the buffer
        self._begins = np.zeros(rows, bool)  # whether a sequence starts on the row
        self._sequences = 0
        self.written = 0  # rows written so far, including those since overwritten

    def add(self, chunk: Tape) -> None:
        starts, steps = trajectories(chunk)
        if not len(starts):
            return
        begins = np.zeros(len(chunk), bool)
        begins[sequences(chunk, self.length)[0][:, 0]] = True
        columns = dataclasses.replace(chunk, mates=chunk.mates[:, :0]).columns()
        size, end = len(self.tape), int(starts[-1] + steps[-1] + 1)  # groupmates' rows follow
        first = max(0, end - size)
        while first < end:
            at = self.written % size
            count = min(end - first, size - at)
            part, rows = slice(first, first + count), slice(at, at + count)
            self._count(rows, -1)
            paste(self.tape, at, Tape.from_columns([column[part] for column in columns]))
            self.tape.next[rows] = np.where(
                chunk.next[part] == NO_ROW, NO_ROW, np.arange(at + 1, at + count + 1) % size
            )
            self._begins[rows] = begins[part]
            self._count(rows, 1)
            first, self.written = first + count, self.written + count

    def _count(self, rows: slice, sign: int) -> None:
        self.steps += sign * int(np.count_nonzero(self.tape.next[rows] != NO_ROW))
        self._sequences += sign * int(np.count_nonzero(self._begins[rows]))

    def sample(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draw sequences uniformly with replacement. Returns rows [count, length] and a mask, False for padding.

        Padding repeats a sequence's last step.
        """
        filled, starts = min(self.written, len(self.tape)), np.empty(0, np.int64)
        while len(starts) < count:
            drawn = rng.integers(filled, size=(count + count // 8 + 8) * filled // self._sequences)
            starts = np.concatenate([starts, drawn[self._begins[drawn]]])
        if self.length == 1:
            return starts[:count, None], np.ones((count, 1), bool)
        rows = (starts[:count, None] + np.arange(self.length)) % len(self.tape)
        valid = np.logical_and.accumulate(self.tape.next[rows] != NO_ROW, axis=1)
        return (rows[:, :1] + valid.cumsum(axis=1) - 1) % len(self.tape), valid

    def chunks(self, most_bytes: int) -> Iterator[Tape]:
        """Copies of all trajectories, oldest first, in chunks of about that size."""
        size = len(self.tape)
        order = np.arange(max(0, self.written - size), self.written) % size
        starts, steps = trajectories(dataclasses.replace(self.tape, next=self.tape.next[order]))
        firsts = np.unique(starts // max(1, most_bytes // row_bytes(self.tape)), return_index=True)[1]
        for first, last in zip(firsts, [*firsts[1:], len(starts)], strict=False):
            rows = order[starts[first] : starts[last - 1] + steps[last - 1] + 1]
            linked = self.tape.next[rows] != NO_ROW
            yield chunk_of(self.tape, rows[linked | np.roll(linked, 1)], steps[first:last])


def make_replay(
    spec: Spec, memory_size: int, length: int, buffer_size: int, max_steps: int, horizon: int, least: int = 0
) -> Replay:
    """A run's replay buffer, of at least `least` rows.

    Raises ConfigError if it would outgrow the memory that is left once the run's other replay buffers have filled.
    """
    each, free = row_bytes(blank_tape(spec, 1, memory_size)), limits.memory_available()
    # Each trajectory takes one row more than it has steps, so a run makes at most two rows a step.
    needed = max(least, min(buffer_size, max_steps + max_steps // horizon))
    if needed * each + _reserved_bytes() > free * MEMORY_SHARE:
        gc.collect()  # a learner that was built only to time a device may be unreachable but not yet freed
    reserved = _reserved_bytes()
    fitting = max(0, int(free * MEMORY_SHARE) - reserved) // each
    if needed > fitting:
        others = f", and other behaviors' buffers will take {reserved / 1e9:,.1f} GB of that" if reserved else ""
        remedy = f"Lower hyperparameters.buffer_size from {buffer_size} to {fitting} or less"
        if least > fitting:
            remedy = "Lower hyperparameters.batch_size and buffer_size"
        if reserved:
            remedy = "Lower hyperparameters.buffer_size in each SAC behavior, so that the sum fits"
        raise ConfigError(
            f"SAC's replay buffer would grow to {needed * each / 1e9:,.1f} GB ({needed:,} steps of {each:,} bytes), "
            f"but only {free / 1e9:,.1f} GB of memory is free{others}. {remedy}, or make the observations smaller."
        )
    replay = Replay(spec, max(least, min(buffer_size, 2 * max_steps, fitting)), memory_size, length)
    run_memory().replays[replay] = needed
    return replay


def _reserved_bytes() -> int:
    """The memory that the run's replay buffers have yet to use. A buffer's pages are allocated only as it fills."""
    return sum(max(0, rows - one.written) * row_bytes(one.tape) for one, rows in run_memory().replays.items())
