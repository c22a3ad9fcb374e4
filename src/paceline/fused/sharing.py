"""Lets a kernel offer numbered jobs to a second thread, where a job is too short to wake a sleeping one.

The leader calls `offer` for each job in turn, and does its own work. The helper calls `await_offer`. Then each calls
`claim`, and the one that gets the job runs it and calls `finish`. The leader ends with `await_finish`. So a helper that
is late or absent costs no wait, and the result is the same whichever thread runs a job.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from paceline.core.jit import Indices, inner_kernel
from paceline.fused.llvm import data_of, intrinsic
from paceline.fused.simd import FEATURES

OFFERED, CLAIMED, FINISHED = 0, 8, 16  # where the counts of jobs are, a cache line apart
PATIENCE = 20_000  # checks, about a millisecond, after which the helper takes the leader to have lost its core


def new_counts() -> Indices:
    return np.zeros(FINISHED + 1, np.int64)


def leave(counts: Indices) -> None:
    """Call when the helper has returned or raised, so that the leader cannot wait for it."""
    counts[FINISHED] = np.iinfo(np.int64).max


@intrinsic
def _read(_typing: Any, counts: Any, _at: Any) -> Any:
    def build(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        if "+sse2" in FEATURES:  # leaves the core to its other hardware thread
            pause = cgutils.get_or_insert_function(
                builder.module, ir.FunctionType(ir.VoidType(), []), "llvm.x86.sse2.pause"
            )
            builder.call(pause, [])
        return builder.load_atomic(
            builder.gep(data_of(context, builder, counts, arguments[0]), [arguments[1]]), "acquire", 8
        )

    return types.int64(counts, types.intp), build


@intrinsic
def _raise_to(_typing: Any, counts: Any, _at: Any, _count: Any) -> Any:
    """Make counts[at] at least `count`, and return what it was."""

    def build(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        place = builder.gep(data_of(context, builder, counts, arguments[0]), [arguments[1]])
        return builder.atomic_rmw("max", place, arguments[2], "acq_rel")

    return types.int64(counts, types.intp, types.int64), build


@inner_kernel
def offer(counts: Indices, job: int) -> None:
    _raise_to(counts, OFFERED, job + 1)


@inner_kernel
def await_offer(counts: Indices, job: int) -> bool:
    """False if the helper should give up."""
    checks = 0
    while checks < PATIENCE and _read(counts, OFFERED) <= job:
        checks += 1
    return checks < PATIENCE


@inner_kernel
def claim(counts: Indices, job: int) -> bool:
    return bool(_raise_to(counts, CLAIMED, job + 1) <= job)


@inner_kernel
def finish(counts: Indices, job: int) -> None:
    _raise_to(counts, FINISHED, job + 1)


@inner_kernel
def await_finish(counts: Indices, job: int) -> None:
    while _read(counts, FINISHED) <= job:
        pass
