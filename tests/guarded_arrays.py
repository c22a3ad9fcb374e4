"""Arrays that show a write past their ends."""

import numpy as np

GUARD = 64  # floats on both sides of an array. The vector instructions check no bounds, even under NUMBA_BOUNDSCHECK


def guarded(*shape):
    """An array of NaN, and a function that tells whether the memory around it is untouched."""
    memory = np.full(2 * GUARD + int(np.prod(shape)), np.nan, np.float32)
    return memory[GUARD:-GUARD].reshape(shape), lambda: np.isnan([memory[:GUARD], memory[-GUARD:]]).all()
