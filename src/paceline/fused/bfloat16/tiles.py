"""The matrix unit's instructions, and those that prepare its operands. Each can be called only from a kernel.

A *word* is two bfloat16 numbers that are neighbouring terms of a sum, and a *tile* is 16 rows of 16 words. Words are
kept in float32 arrays. The unit multiplies a left tile [row, pair of terms] by a right one [pair of terms, column], and
adds the result to 16 x 16 float32 sums.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from paceline.fused.llvm import FLOAT, INT, array_of, at_most, broadcast, data_of, intrinsic, shuffle, vector_at

SIDE, DEPTH, TILE = 16, 32, 256  # a tile's rows, its terms, and its words
RUN = 8  # columns that are given by a table of offsets come in runs of this many neighbours

_BYTE, _HALF, _LONG = ir.IntType(8), ir.IntType(16), ir.IntType(64)
_FLOATS, _HALVES, _RUN = ir.VectorType(FLOAT, SIDE), ir.VectorType(_HALF, DEPTH), ir.VectorType(_HALF, RUN)
_ZEROS, _PAIR = ir.Constant(_FLOATS, None), types.UniTuple(types.intp, 2)
_CONFIGURATION = bytes([1, *[0] * 15, *[64, 0] * 8, *[0] * 16, *[SIDE] * 8, *[0] * 8])  # 8 tiles of 16 x 64 bytes


def _call(builder: Any, name: str, *arguments: Any, result: Any = None) -> Any:
    kind = ir.FunctionType(result or ir.VoidType(), [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), arguments)


def _first_lanes(builder: Any, count: Any) -> Any:
    counts = broadcast(builder, builder.trunc(at_most(builder, count, count.type(SIDE)), INT), SIDE)
    return builder.icmp_signed("<", ir.Constant(counts.type, list(range(SIDE))), counts)


def _load_some(builder: Any, place: Any, lanes: Any) -> Any:
    return _call(builder, "masked.load.v16f32.p0v16f32", place, INT(4), lanes, _ZEROS, result=_FLOATS)


def _rounded(builder: Any, low: Any, high: Any) -> Any:
    return _call(builder, "x86.avx512bf16.cvtne2ps2bf16.512", high, low, result=_HALVES)


def _tile_row(builder: Any, tile: Any, row: Any) -> Any:
    return vector_at(builder, tile, builder.mul(row, row.type(SIDE)), SIDE)


@intrinsic
def claim_tiles(_typing: Any) -> Any:
    def build(context: Any, builder: Any, _signature: Any, _arguments: Any) -> Any:
        _call(builder, "x86.ldtilecfg", context.insert_const_bytes(builder.module, _CONFIGURATION, "tile_shapes"))
        return context.get_dummy_value()

    return types.none(), build


@intrinsic
def release_tiles(_typing: Any) -> Any:
    """Otherwise the system would save 8 KB of registers whenever the thread sleeps."""

    def build(context: Any, builder: Any, _signature: Any, _arguments: Any) -> Any:
        _call(builder, "x86.tilerelease")
        return context.get_dummy_value()

    return types.none(), build


@intrinsic
def round_image(_typing: Any, images: Any, _row: Any, _scale: Any, target: Any) -> Any:
    """Write images[row] * scale, which has at least 32 values, as bfloat16. It then fits the first-level cache."""

    def build(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        whole, scale = array_of(context, builder, images, arguments[0]), broadcast(builder, arguments[2], SIDE)
        size, element = cgutils.unpack_tuple(builder, whole.shape)[1], context.get_data_type(images.dtype)
        source = builder.gep(whole.data, [builder.mul(arguments[1], size)])
        halves = builder.bitcast(data_of(context, builder, target, arguments[3]), _HALF.as_pointer())

        def read(at: Any) -> Any:
            place = builder.bitcast(builder.gep(source, [at]), ir.VectorType(element, SIDE).as_pointer())
            values = builder.load(place, align=1)
            return builder.fmul(values if element == FLOAT else builder.uitofp(values, _FLOATS), scale)

        with cgutils.for_range_slice(builder, _LONG(0), size, _LONG(DEPTH)) as (index, _):
            at = at_most(builder, index, builder.sub(size, _LONG(DEPTH)))
            place = builder.bitcast(builder.gep(halves, [at]), _HALVES.as_pointer())
            builder.store(_rounded(builder, read(at), read(builder.add(at, _LONG(SIDE)))), place, align=2)
        return context.get_dummy_value()

    return types.none(images, types.intp, types.float32, target), build


def _rounding(down: bool) -> Any:
    """Make `round(source, rows, columns, shape, corner, target, at)`, which writes one tile to `target`.

    Its words pair neighbouring rows if `down`, and otherwise neighbouring columns. They come from the matrix of this
    `shape` whose [i, j] is source.flat[rows[i] + columns[j]], starting at `corner`, with zeros beyond its edges. `rows`
    is a table of offsets or a stride. `columns` is 1, or a table for a source that `round_image` has written.
    """

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kinds, (height, width), (top, left) = (
            signature.args,
            *(cgutils.unpack_tuple(builder, arguments[i]) for i in (3, 4)),
        )
        source, target = (data_of(context, builder, kinds[i], arguments[i]) for i in (0, 5))
        tile, last = builder.gep(target, [arguments[6]]), builder.sub(height, _LONG(1))

        is_image = isinstance(kinds[2], types.Array)
        source = builder.bitcast(source, _HALF.as_pointer()) if is_image else source

        def offset(which: int, index: Any) -> Any:
            if isinstance(kinds[which], types.Array):
                return builder.load(builder.gep(data_of(context, builder, kinds[which], arguments[which]), [index]))
            return builder.mul(arguments[which], index)

        def reader(column: Any) -> Callable[[Any], Any]:
            """A function from a row's number to its 16 values from this column on."""
            lanes, halves = _first_lanes(builder, builder.sub(width, column)), []
            if is_image:
                starts = column, builder.add(column, _LONG(RUN))
                halves = [offset(2, at_most(builder, each, builder.sub(width, _LONG(RUN)))) for each in starts]

            def read(row: Any) -> Any:
                start = builder.gep(source, [offset(1, row)])
                if not halves:
                    return _load_some(builder, vector_at(builder, start, column, SIDE), lanes)
                places = (builder.bitcast(builder.gep(start, [each]), _RUN.as_pointer()) for each in halves)
                low, high = (builder.load(each, align=2) for each in places)
                both = shuffle(builder, low, high, list(range(SIDE)))
                return builder.select(lanes, both, both.type(None))

            return read

        first, rest = reader(left), builder.sub(height, top)
        second = first if down else reader(builder.add(left, _LONG(SIDE)))
        filled = at_most(builder, builder.ashr(builder.add(rest, _LONG(1)), _LONG(1)) if down else rest, _LONG(SIDE))
        with cgutils.for_range(builder, filled) as loop:
            row = builder.add(top, builder.mul(loop.index, _LONG(1 + down)))
            low, high = first(row), second(at_most(builder, builder.add(row, _LONG(1)), last) if down else row)
            high = builder.select(builder.icmp_signed("<", row, last), high, high.type(None)) if down else high
            rounded = shuffle(builder, low, high, list(range(DEPTH))) if is_image else _rounded(builder, low, high)
            if down:
                rounded = shuffle(builder, rounded, rounded, [i // 2 + SIDE * (i % 2) for i in range(DEPTH)])
            builder.store(builder.bitcast(rounded, _FLOATS), _tile_row(builder, tile, loop.index), align=4)
        with cgutils.for_range(builder, _LONG(SIDE), start=filled) as loop:
            builder.store(_ZEROS, _tile_row(builder, tile, loop.index), align=4)
        return context.get_dummy_value()

    def round_tile(
        _typing: Any, source: Any, rows: Any, columns: Any, _shape: Any, _corner: Any, target: Any, _at: Any
    ) -> Any:
        return types.none(source, rows, columns, _PAIR, _PAIR, target, types.intp), build

    return intrinsic(round_tile)


round_across, round_down = _rounding(down=False), _rounding(down=True)


@intrinsic
def transpose_tile(_typing: Any, words: Any, _at: Any) -> Any:
    def build(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        tile = builder.gep(data_of(context, builder, words, arguments[0]), [arguments[1]])
        places = [_tile_row(builder, tile, _LONG(i)) for i in range(SIDE)]
        rows = [builder.load(place, align=4) for place in places]
        orders = [[first + i // 2 + SIDE * (i % 2) for i in range(SIDE)] for first in (0, 8)]
        for _ in range(4):  # each round of interleaving moves one bit of the row's number into the column's
            rows = [shuffle(builder, rows[i], rows[i + 8], order) for i in range(8) for order in orders]
        for place, row in zip(places, rows, strict=True):
            builder.store(row, place, align=4)
        return context.get_dummy_value()

    return types.none(words, types.intp), build


def _copy_sums(builder: Any, sums: Any, first: Any, columns: Any, shape: list[Any], add: Any) -> None:
    """Write or add that much of a block [32, 32] to a matrix with so many columns."""
    lanes = [_first_lanes(builder, builder.sub(shape[1], _LONG(start))) for start in (0, SIDE)]
    with cgutils.for_range(builder, shape[0]) as loop:
        source = builder.gep(sums, [builder.mul(loop.index, _LONG(2 * SIDE))])
        target = builder.gep(first, [builder.mul(loop.index, columns)])
        for half, inside in enumerate(lanes):
            origin, place = (vector_at(builder, each, _LONG(half * SIDE), SIDE) for each in (source, target))
            before = _load_some(builder, place, builder.select(add, inside, inside.type(None)))
            total = builder.fadd(builder.load(origin, align=64), before)
            _call(builder, "masked.store.v16f32.p0v16f32", total, place, INT(4), inside)


@intrinsic
def multiply_block(_typing: Any, left: Any, right: Any, _depth: Any, out: Any, _corner: Any, _add: Any) -> Any:
    """Write or add the 32 x 32 values of the product that start at `corner`, or those of them that lie within `out`.

    `left` has `depth` tiles for each 16 rows of `out`, and `right` as many for each 16 columns.
    """

    def build(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        result, corner = array_of(context, builder, out, arguments[3]), cgutils.unpack_tuple(builder, arguments[4])
        shape, strip = cgutils.unpack_tuple(builder, result.shape), builder.mul(arguments[2], _LONG(TILE))
        rest = [builder.sub(size, start) for size, start in zip(shape, corner, strict=True)]
        tall, wide = (builder.icmp_signed(">", each, _LONG(SIDE)) for each in rest)
        strips = [
            builder.gep(data_of(context, builder, kind, value), [builder.mul(builder.udiv(start, _LONG(SIDE)), strip)])
            for kind, value, start in zip((left, right), arguments, corner, strict=False)
        ]

        first = builder.gep(result.data, [builder.add(builder.mul(corner[0], shape[1]), corner[1])])
        inside = [at_most(builder, each, _LONG(2 * SIDE)) for each in rest]
        whole_tiles = builder.icmp_signed("==", builder.urem(builder.or_(*inside), _LONG(SIDE)), _LONG(0))

        def move(name: str, register: int, place: Any, stride: Any) -> None:
            _call(builder, f"x86.{name}", _BYTE(register), builder.bitcast(place, _BYTE.as_pointer()), stride)

        def move_sums(name: str, start: Any, columns: Any) -> None:
            for register, needed in enumerate((cgutils.true_bit, wide, tall, builder.and_(wide, tall))):
                at = builder.add(builder.mul(columns, _LONG(register // 2 * SIDE)), _LONG(register % 2 * SIDE))
                with builder.if_then(needed):
                    move(name, register, builder.gep(start, [at]), builder.mul(columns, _LONG(4)))

        def load(side: int, which: int, at: Any) -> None:  # registers 0 to 3 hold the sums
            place = builder.gep(strips[side], [builder.add(at, strip) if which else at])
            move("tileloadd64", 4 + 2 * side + which, place, _LONG(4 * SIDE))

        def accumulate(row: int, column: int) -> None:
            _call(builder, "x86.tdpbf16ps", _BYTE(2 * row + column), _BYTE(4 + row), _BYTE(6 + column))

        for register in range(4):
            _call(builder, "x86.tilezero", _BYTE(register))
        with builder.if_then(builder.and_(whole_tiles, arguments[5])):
            move_sums("tileloadd64", first, shape[1])
        with cgutils.for_range(builder, arguments[2]) as loop:
            at = builder.mul(loop.index, _LONG(TILE))
            load(0, 0, at)
            load(1, 0, at)
            accumulate(0, 0)
            with builder.if_then(wide):
                load(1, 1, at)
                accumulate(0, 1)
            with builder.if_then(tall):
                load(0, 1, at)
                accumulate(1, 0)
                with builder.if_then(wide):
                    accumulate(1, 1)

        with builder.if_else(whole_tiles) as (directly, at_an_edge):
            with directly:
                move_sums("tilestored64", first, shape[1])
            with at_an_edge:
                sums = cgutils.alloca_once(builder, FLOAT, size=4 * TILE)  # [32, 32]
                sums.align = 64
                move_sums("tilestored64", sums, _LONG(2 * SIDE))
                _copy_sums(builder, sums, first, shape[1], inside, arguments[5])
        return context.get_dummy_value()

    return types.none(left, right, types.intp, out, _PAIR, types.boolean), build
