"""Decides whether to busy-poll or to sleep during a short wait for a player.

Waking a sleeping core takes longer than decoding a request, so polling is usually faster. But a virtual machine's cores
may share a physical core, and then polling halves the game's speed. The system does not report which case holds, so
both ways are timed at intervals.
"""

from collections.abc import Callable
from statistics import median

SPIN_SECONDS = 0.003
REST_ROUNDS = 8  # short waits that must follow a long one before polling is tried again
BLOCK = 96  # rounds that are timed together
BLOCKS = 24  # blocks in a cycle; the last block of each cycle tries the other way
MARGIN = 0.9  # the other way is adopted if its median round takes at most this share of the previous block's


class Polling:
    def __init__(self, allowed: bool) -> None:
        self.allowed = allowed
        self.core_needed: Callable[[], bool] = lambda: False  # by another thread, just now
        self._on, self._rest, self._rounds = True, 0, 0
        self._ended = self._before = 0.0  # the last round's end, and the last block's median round
        self._times: list[float] = []  # of this block's rounds

    @property
    def seconds(self) -> float:
        """How long to poll in the next wait before sleeping."""
        return SPIN_SECONDS if self.allowed and self._on and not self._rest and not self.core_needed() else 0.0

    def record(self, waited: float, now: float) -> None:
        """Record the length of a wait that has just ended."""
        if waited >= SPIN_SECONDS:  # a slow game, or a busy machine where polling took the game's core
            self._rest = REST_ROUNDS
        elif self._rest:
            self._rest -= 1
        self._times.append(now - self._ended)
        self._ended, self._rounds = now, self._rounds + 1
        if self._rounds % BLOCK == 0:
            self._end_block(self._rounds // BLOCK % BLOCKS)

    def _end_block(self, number: int) -> None:
        usual = median(self._times)  # a few rounds include an update, and would decide a mean
        if number == BLOCKS - 1 or (number == 0 and usual > MARGIN * self._before):
            self._on = not self._on  # switch for the trial block, and switch back unless it was faster
        self._before, self._times = usual, []
