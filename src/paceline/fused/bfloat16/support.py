"""Whether this process may use the processor's matrix unit."""

import ctypes
import functools
import os
import sys

from paceline.fused.simd import FEATURES

VARIABLE = "PACELINE_BFLOAT16"  # 0 keeps all products in float32
LEAST_WEIGHTS = 100_000  # in a dense stack; a smaller one gains too little to pay for compiling more kernels
ARCH_PRCTL, REQUEST_PERMISSION, TILE_DATA = 158, 0x1023, 18  # Linux's system call, and its arguments


def has_bfloat16() -> bool:
    return os.environ.get(VARIABLE) != "0" and _tiles_permitted()


@functools.cache
def _tiles_permitted() -> bool:
    """Linux ends a process that uses the tile registers without having asked for them."""
    if sys.platform != "linux" or not {"+amx-bf16", "+amx-tile", "+avx512bf16"} <= FEATURES:
        return False
    return bool(ctypes.CDLL(None).syscall(*map(ctypes.c_long, (ARCH_PRCTL, REQUEST_PERMISSION, TILE_DATA))) == 0)
