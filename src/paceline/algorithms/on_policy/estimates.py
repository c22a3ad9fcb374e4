"""A critic's estimates for every row of a chunk. With memory, each episode's state carries over from chunk to chunk."""

import numpy as np
import torch

from paceline.algorithms.common.batch import rounded_up, to_device
from paceline.algorithms.common.device_memory import DeviceMemory
from paceline.algorithms.common.fused_network import FusedNetwork
from paceline.algorithms.on_policy.rollout import ValueEstimator
from paceline.core.steps import ASKING, Array
from paceline.experience.tape import Tape, sequences, trajectories

BLOCK = 256  # rows in one pass, which bounds the memory that images take as floats
MAX_EPISODES = 1 << 14  # whose state is kept: agents can vanish without an ending


class Estimator:
    def __init__(
        self,
        estimator: ValueEstimator,
        signals: int,
        length: int,
        device_memory: DeviceMemory,
        fused: FusedNetwork | None = None,
    ) -> None:
        """With `fused`, that runs the estimator's network in place of PyTorch."""
        self._fused = fused
        self._estimator, self._signals, self._length, self._device_memory = estimator, signals, length, device_memory
        self._episodes: Array = np.empty(0, np.int64)
        self._states: Array = np.empty((0, estimator.memory_size), np.float32)

    def __call__(self, chunk: Tape, needless: Array | None = None) -> tuple[Array, Array, Array]:
        """Values and baselines [n, signals], and the memory [n, memory_size] where a sequence starts.

        The rows that are `needless` [n] may be left at 0.
        """
        estimates = np.zeros((2, len(chunk), self._signals), np.float32)
        memory = np.zeros((len(chunk), self._estimator.memory_size), np.float32)
        starts, steps = trajectories(chunk)
        if memory.size:
            self._follow_episodes(chunk, estimates, memory)
        rest = starts + steps if memory.size else np.arange(starts[-1] + steps[-1] + 1)
        rest = rest if needless is None or memory.size else rest[~needless[rest]]
        rest = rest if self._fused else rounded_up(rest, 16)
        self._run(chunk, rest[:, None], np.ones((len(rest), 1), bool), estimates, memory)
        return estimates[0], estimates[1], memory

    def _follow_episodes(self, chunk: Tape, estimates: Array, memory: Array) -> None:
        """Run each episode's sequences in their order, with different episodes in one batch."""
        rows, valid = sequences(chunk, self._length)
        lengths = valid.sum(axis=1)
        episodes, owners = np.unique(chunk.episodes[rows[:, 0]], return_inverse=True)
        states = np.zeros((len(episodes), memory.shape[1]), np.float32)
        _, known, kept = np.intersect1d(episodes, self._episodes, assume_unique=True, return_indices=True)
        states[known] = self._states[kept]

        waiting = np.arange(len(rows))
        while len(waiting):
            earliest = np.unique(owners[waiting], return_index=True)[1]
            turn, waiting = waiting[earliest], np.delete(waiting, earliest)
            memory[rows[turn, 0]] = states[owners[turn]]
            after = self._run(chunk, rows[turn], valid[turn], estimates, memory)
            states[owners[turn]] = memory[rows[turn, 0] + lengths[turn]] = after

        unfinished = np.ones(len(episodes), bool)
        unfinished[owners[chunk.endings[rows[:, -1] + 1] != ASKING]] = False
        self._episodes = np.concatenate([np.delete(self._episodes, kept), episodes[unfinished]])[-MAX_EPISODES:]
        self._states = np.concatenate([np.delete(self._states, kept, axis=0), states[unfinished]])[-MAX_EPISODES:]
        self._states[~np.isfinite(self._states)] = 0  # otherwise NaN would survive the critic's rollback

    def _run(self, chunk: Tape, rows: Array, valid: Array, estimates: Array, memory: Array) -> Array:
        """Fill in the estimates of the valid rows [sequences, length], and return the memory after each sequence."""
        states: Array = memory[rows[:, 0]]
        if self._fused:
            outputs, after = self._fused.evaluate(chunk, rows, valid, states if states.size else None)
            estimates[:, rows[valid]] = outputs[:, : self._signals], outputs[:, -self._signals :]
            return states if after is None else after
        lengths = valid.sum(axis=1)
        for length in np.unique(lengths):
            states[lengths == length] = self._run_pytorch(chunk, rows[lengths == length, :length], estimates, memory)
        return states

    @torch.no_grad()
    def _run_pytorch(self, chunk: Tape, rows: Array, estimates: Array, memory: Array) -> Array:
        def run(blocks: list[slice]) -> Array:
            states: Array = memory[rows[:, 0]]
            for block in blocks:
                state = to_device(states[block], self._device_memory.device) if states.size else None
                values, baselines, state = self._estimator.estimate(chunk, rows[block], state)
                estimates[:, rows[block].reshape(-1)] = torch.stack([values, baselines]).cpu().numpy()
                if state is not None:
                    states[block] = state.cpu().numpy()
            return states

        return self._device_memory.in_pieces("estimates", rows.shape, run, BLOCK)
