"""The matrix product of all kernels. Its right operand is packed first, and its left one is read where it lies.

Unlike BLAS, it lets weights be packed once for many products, and takes a convolution's patches without a copy.
A packed [terms, columns] matrix is a flat array of panels [terms, PANEL], whose last one may be partly unused.
"""

from typing import TypeAlias

import numpy as np

from paceline.core.jit import Indices, Matrix, Vector, in_place_kernel
from paceline.core.steps import Array
from paceline.fused.simd import PANEL, copy_run, matrix_at, transpose_block
from paceline.fused.tiles import tile_product

Offsets: TypeAlias = int | tuple[int, int] | Indices  # as `tiles.tile_product` describes them

TERMS = 4096 // PANEL  # summed in one sweep, so that their part of a panel stays in the first-level cache
ROWS = 96  # in one sweep, so that their part of the left operand stays in the second-level cache
SHORT_ROW = 64  # floats; reading down the columns of longer rows would use few of the cache's sets
ALIGNMENT = 16  # floats in a cache line

_six_rows, _four_rows, _half_panel = tile_product(6, PANEL), tile_product(4, PANEL), tile_product(6, PANEL // 2)


def aligned(size: int) -> Vector:
    """Uninitialised floats that start at a cache line. A vector that straddles two lines costs two loads."""
    floats = np.empty(size + ALIGNMENT, np.float32)
    return floats[-floats.ctypes.data // 4 % ALIGNMENT :][:size]


def packed_size(terms: int, columns: int) -> int:
    return terms * -(-columns // PANEL) * PANEL


class Scratch:
    """Memory that is reused from pass to pass. Fresh pages would cost a large minibatch a quarter of its time."""

    def __init__(self) -> None:
        self._floats: Array = np.empty(0, np.float32)

    def vector(self, size: int) -> Vector:
        """At least `size` floats, whose values last until the next call."""
        if size > len(self._floats):
            self._floats = aligned(size + size // 8)
        return self._floats

    def matrix(self, rows: int, columns: int) -> Matrix:
        return self.vector(rows * columns)[: rows * columns].reshape(rows, columns)


@in_place_kernel
def pack(right: Matrix, packed: Vector) -> None:
    terms, columns = right.shape
    whole = columns - columns % PANEL
    edge = matrix_at(packed, whole * terms, terms if whole < columns else 0, PANEL)
    for first in range(0, terms, 16):  # rows in blocks, so that reads and writes both stay in the cache
        for column in range(0, whole, PANEL):
            for k in range(first, min(first + 16, terms)):
                copy_run(right, k * columns + column, packed, column * terms + k * PANEL)
    for k in range(len(edge)):
        if k * columns + whole + PANEL <= right.size:  # the unused columns get the start of the next row
            copy_run(right, k * columns + whole, edge, k * PANEL)
        else:
            for j in range(PANEL):
                edge[k, j] = right[k, min(whole + j, columns - 1)]


@in_place_kernel
def pack_transposed(right: Matrix, packed: Vector) -> None:
    """Pack `right.T`."""
    columns, terms = right.shape
    for column in range(0, -(-columns // PANEL) * PANEL, 8):
        start = column // PANEL * PANEL * terms + column % PANEL
        if terms >= 4:
            for first in range(0, terms, 4):
                k = min(first, terms - 4)
                transpose_block(right, column, k, packed, start + k * PANEL, PANEL)
        else:
            for i in range(8 * terms):
                packed[start + i // 8 * PANEL + i % 8] = right[min(column + i % 8, columns - 1), i // 8]


@in_place_kernel
def multiply(left: Matrix, rows: Offsets, terms: Offsets, count: int, packed: Vector, out: Matrix, add: bool) -> None:
    """out[i, j] = the sum over k < `count` of left.flat[rows[i] + terms[k]] * right[k, j]. With `add`, it is +=."""
    height, columns = out.shape
    for begin in range(0, max(count, 1), TERMS):
        end, adding = min(begin + TERMS, count), add or begin > 0
        for top in range(0, height, ROWS):
            bottom = min(top + ROWS, height)
            for column in range(0, columns, PANEL):
                panel, row = matrix_at(packed, column * count, count, PANEL), top
                while row < bottom:
                    place, rest = (row, column, begin, end), bottom - row
                    if columns - column <= PANEL // 2:
                        _half_panel(left, rows, terms, panel, out, place, adding)
                        row += 6
                    elif rest <= 8 and rest != 5 and rest != 6:
                        _four_rows(left, rows, terms, panel, out, place, adding)
                        row += 4
                    else:
                        _six_rows(left, rows, terms, panel, out, place, adding)
                        row += 6


@in_place_kernel
def product(left: Matrix, packed: Vector, out: Matrix) -> None:
    """out = left @ right"""
    terms = left.shape[1]
    multiply(left, (terms, PANEL * terms), 1, terms, packed, out, False)


@in_place_kernel
def transposed_product(left: Matrix, right: Matrix, out: Matrix, spare: Vector, add: bool) -> None:
    """out = left.T @ right, or with `add`, +=. `spare` has space to pack both."""
    (terms, height), other = left.shape, spare[len(left) * -(-left.shape[1] // PANEL) * PANEL :]
    pack(right, other)
    if height <= SHORT_ROW:
        multiply(left, (1, PANEL), height, terms, other, out, add)
    else:
        pack(left, spare)
        multiply(matrix_at(spare, 0, terms, height), (1, PANEL * terms), PANEL, terms, other, out, add)
