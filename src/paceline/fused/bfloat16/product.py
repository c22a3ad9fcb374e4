"""The matrix product on the matrix unit. Its operands are rounded to bfloat16 as they are packed; sums are float32.

A packed operand has a strip of tiles for each 16 rows of a left one, or for each 16 columns of a right one.
"""

from typing import TypeAlias

from numba.extending import register_jitable

from paceline.core.jit import Indices, Matrix, Vector, in_place_kernel, inner_kernel
from paceline.fused.bfloat16.tiles import (
    DEPTH,
    SIDE,
    TILE,
    claim_tiles,
    multiply_block,
    release_tiles,
    round_across,
    round_down,
    transpose_tile,
)

Offsets: TypeAlias = int | Indices  # as `tiles.round_across` describes them


def packed_size(terms: int, count: int) -> int:
    """In words, for `count` rows of a left operand or columns of a right one."""
    return -(-terms // DEPTH) * -(-count // SIDE) * TILE


register_jitable(packed_size)  # so that kernels can call it too


@inner_kernel
def pack_rows(
    source: Matrix, rows: Offsets, columns: Offsets, shape: tuple[int, int], packed: Vector, right: bool
) -> None:
    """Pack a matrix whose rows hold the terms of each sum: a left operand, or the transpose of a `right` one."""
    at = 0
    for top in range(0, shape[0], SIDE):
        for left in range(0, shape[1], DEPTH):
            round_across(source, rows, columns, shape, (top, left), packed, at)
            if right:
                transpose_tile(packed, at)
            at += TILE


@inner_kernel
def pack_columns(
    source: Matrix, rows: Offsets, columns: Offsets, shape: tuple[int, int], packed: Vector, right: bool
) -> None:
    """Pack a matrix whose columns hold the terms of each sum: a `right` operand, or the transpose of a left one."""
    strip = packed_size(shape[0], SIDE)
    for top in range(0, shape[0], DEPTH):
        for left in range(0, shape[1], SIDE):
            at = left // SIDE * strip + top // DEPTH * TILE
            round_down(source, rows, columns, shape, (top, left), packed, at)
            if not right:
                transpose_tile(packed, at)


@in_place_kernel
def pack(right: Matrix, packed: Vector) -> None:
    pack_columns(right, right.shape[1], 1, right.shape, packed, True)


@in_place_kernel
def pack_transposed(right: Matrix, packed: Vector) -> None:
    """Pack `right.T`."""
    pack_rows(right, right.shape[1], 1, right.shape, packed, True)


@inner_kernel
def multiply(left: Vector, right: Vector, terms: int, out: Matrix, add: bool) -> None:
    """The product of two packed operands. With `add`, it is added to `out`. The caller claims the tiles."""
    for row in range(0, out.shape[0], 2 * SIDE):
        for column in range(0, out.shape[1], 2 * SIDE):
            multiply_block(left, right, -(-terms // DEPTH), out, (row, column), add)


@in_place_kernel
def product(left: Matrix, packed: Vector, out: Matrix, spare: Vector) -> None:
    """out = left @ right. `spare` has space to pack `left`."""
    pack_rows(left, left.shape[1], 1, left.shape, spare, False)
    claim_tiles()
    multiply(spare, packed, left.shape[1], out, False)
    release_tiles()


@in_place_kernel
def transposed_product(left: Matrix, right: Matrix, out: Matrix, spare: Vector, add: bool) -> None:
    """out = left.T @ right, or with `add`, +=. `spare` has space to pack both."""
    other = spare[packed_size(len(left), left.shape[1]) :]
    pack_columns(left, left.shape[1], 1, left.shape, spare, False)
    pack(right, other)
    claim_tiles()
    multiply(spare, other, len(left), out, add)
    release_tiles()
