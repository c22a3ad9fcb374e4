"""The matrix product on the matrix unit. Its operands are rounded to bfloat16 as they are packed; sums are float32.

A packed operand has a strip of tiles for each 16 rows of a left one, or for each 16 columns of a right one.
"""

from typing import TypeAlias

from numba.extending import register_jitable

from paceline.core.jit import Matrix, Vector, in_place_kernel, inner_kernel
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

Strides: TypeAlias = tuple[int, int, int]  # as `tiles.multiply_block` describes them


def packed_size(terms: int, count: int) -> int:
    """In words, for `count` rows of a left operand or columns of a right one."""
    return -(-terms // DEPTH) * -(-count // SIDE) * TILE


register_jitable(packed_size)  # so that kernels can call it too


@inner_kernel
def packed_strides(terms: int) -> Strides:
    return packed_size(terms, SIDE), TILE, SIDE


@inner_kernel
def pack_rows(source: Matrix, packed: Vector, right: bool) -> None:
    """Pack a matrix whose rows hold the terms of each sum: a left operand, or the transpose of a `right` one."""
    at = 0
    for top in range(0, source.shape[0], SIDE):
        for left in range(0, source.shape[1], DEPTH):
            round_across(source, (top, left), packed, at)
            if right:
                transpose_tile(packed, at)
            at += TILE


@inner_kernel
def pack_columns(source: Matrix, packed: Vector, right: bool) -> None:
    """Pack a matrix whose columns hold the terms of each sum: a `right` operand, or the transpose of a left one."""
    strip = packed_size(len(source), SIDE)
    for top in range(0, source.shape[0], DEPTH):
        for left in range(0, source.shape[1], SIDE):
            at = left // SIDE * strip + top // DEPTH * TILE
            round_down(source, (top, left), packed, at)
            if not right:
                transpose_tile(packed, at)


@in_place_kernel
def pack(right: Matrix, packed: Vector) -> None:
    pack_columns(right, packed, True)


@in_place_kernel
def pack_transposed(right: Matrix, packed: Vector) -> None:
    """Pack `right.T`."""
    pack_rows(right, packed, True)


@inner_kernel
def multiply(left: Vector, right: Vector, strides: tuple[Strides, Strides], terms: int, out: Matrix, add: bool) -> None:
    """The product of two operands of words. With `add`, it is added to `out`."""
    claim_tiles()
    for row in range(0, out.shape[0], 2 * SIDE):
        for column in range(0, out.shape[1], 2 * SIDE):
            multiply_block(left, right, -(-terms // DEPTH), out, (row, column), add, strides)
    release_tiles()


@in_place_kernel
def product(left: Matrix, packed: Vector, out: Matrix, spare: Vector) -> None:
    """out = left @ right. `spare` has space to pack `left`."""
    strides = packed_strides(left.shape[1])
    pack_rows(left, spare, False)
    multiply(spare, packed, (strides, strides), left.shape[1], out, False)


@in_place_kernel
def transposed_product(left: Matrix, right: Matrix, out: Matrix, spare: Vector, add: bool) -> None:
    """out = left.T @ right, or with `add`, +=. `spare` has space to pack both."""
    other, strides = spare[packed_size(len(left), left.shape[1]) :], packed_strides(len(left))
    pack_columns(left, spare, False)
    pack(right, other)
    multiply(spare, other, (strides, strides), len(left), out, add)
