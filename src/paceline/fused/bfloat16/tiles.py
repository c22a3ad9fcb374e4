"""The matrix unit's instructions, and those that prepare its operands. Each can be called only from a kernel.

A *word* is two bfloat16 numbers that are neighbouring terms of a sum, and a *tile* is 16 rows of 16 words. Words are
kept in float32 arrays. The unit multiplies a left tile [row, pair of terms] by a right one [pair of terms, column], and
adds the result to 16 x 16 float32 sums.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from paceline.fused.convolution import RUN
from paceline.fused.llvm import FLOAT, INT, array_of, at_most, broadcast, data_of, intrinsic, shuffle, vector_at

SIDE, DEPTH, TILE = 16, 32, 256  # a tile's rows, its terms, and its words

_BYTE, _HALF, _LONG = ir.IntType(8), ir.IntType(16), ir.IntType(64)
_FLOATS, _HALVES = ir.VectorType(FLOAT, SIDE), ir.VectorType(_HALF, DEPTH)
_ZEROS, _PAIR, _TRIPLE = ir.Constant(_FLOATS, None), types.UniTuple(types.intp, 2), types.UniTuple(types.intp, 3)
_CONFIGURATION = bytes([1, *[0] * 15, *[64, 0] * 8, *[0] * 16, *[SIDE] * 8, *[0] * 8])  # 8 tiles of 16 x 64 bytes


def _call(builder: Any, name: str, *arguments: Any, result: Any = None) -> Any:
    kind = ir.FunctionType(result or ir.VoidType(), [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), arguments)


def _first_lanes(builder: Any, count: Any) -> Any:
    counts = broadcast(builder, builder.trunc(at_most(builder, count, count.type(SIDE)), INT), SIDE)
    return builder.icmp_signed("<", ir.Constant(counts.type, list(range(SIDE))), counts)


def _load_some(builder: Any, place: Any, lanes: Any) -> Any:
    return _call(builder, "masked.load.v16f32.p0v16f32", place, INT(4), lanes, _ZEROS, result=_FLOATS)


def _store_rounded(builder: Any, low: Any, high: Any, interleaved: bool, place: Any) -> None:
    """Store 16 words: the values of `low` and then those of `high`, or one of each in every word."""
    rounded = _call(builder, "x86.avx512bf16.cvtne2ps2bf16.512", high, low, result=_HALVES)
    if interleaved:
        rounded = shuffle(builder, rounded, rounded, [i // 2 + SIDE * (i % 2) for i in range(DEPTH)])
    builder.store(builder.bitcast(rounded, _FLOATS), place, align=4)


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


def _gathering(paired: bool) -> Any:
    """Make `round(images, rows, scale, runs, target)`, which writes the RUN values at each offset in `runs`, scaled.

    They are those of images[rows[0]]. If `paired`, each shares a word with the same value of images[rows[1]].
    """

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        whole, runs, target = (array_of(context, builder, signature.args[i], arguments[i]) for i in (0, 3, 4))
        size, element = cgutils.unpack_tuple(builder, whole.shape)[1], context.get_data_type(signature.args[0].dtype)
        sources = [builder.gep(whole.data, [builder.mul(i, size)]) for i in cgutils.unpack_tuple(builder, arguments[1])]
        scale, each = broadcast(builder, arguments[2], SIDE), SIDE // RUN
        runs_in_row = _LONG(each if paired else 2 * each)

        def read(source: Any, first: Any) -> Any:
            offsets = (builder.load(builder.gep(runs.data, [builder.add(first, _LONG(i))])) for i in range(each))
            kind = ir.VectorType(element, RUN).as_pointer()
            parts = [builder.load(builder.bitcast(builder.gep(source, [at]), kind), align=1) for at in offsets]
            low, high = (shuffle(builder, parts[i], parts[i + 1], list(range(2 * RUN))) for i in (0, 2))
            values = shuffle(builder, low, high, list(range(SIDE)))
            return builder.fmul(values if element == FLOAT else builder.uitofp(values, _FLOATS), scale)

        with cgutils.for_range(builder, builder.udiv(runs.nitems, runs_in_row)) as loop:
            first = builder.mul(loop.index, runs_in_row)
            second = (sources[1], first) if paired else (sources[0], builder.add(first, _LONG(each)))
            place = _tile_row(builder, target.data, loop.index)
            _store_rounded(builder, read(sources[0], first), read(*second), paired, place)
        return context.get_dummy_value()

    def round_runs(_typing: Any, images: Any, _rows: Any, _scale: Any, runs: Any, target: Any) -> Any:
        return types.none(images, _PAIR, types.float32, runs, target), build

    return intrinsic(round_runs)


round_image, round_two_images = _gathering(paired=False), _gathering(paired=True)


def _rounding(down: bool) -> Any:
    """Make `round(source, corner, target, at)`, which writes the tile of `source` at `corner` to `target`.

    Its words pair neighbouring rows if `down`, and otherwise neighbouring columns. Beyond the edges they are zero.
    """

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source, target = (array_of(context, builder, signature.args[i], arguments[i]) for i in (0, 2))
        (height, width), (top, left) = (cgutils.unpack_tuple(builder, each) for each in (source.shape, arguments[1]))
        tile, last = builder.gep(target.data, [arguments[3]]), builder.sub(height, _LONG(1))
        columns = left, left if down else builder.add(left, _LONG(SIDE))
        lanes = [_first_lanes(builder, builder.sub(width, column)) for column in columns]

        def read(row: Any, which: int) -> Any:
            place = vector_at(builder, source.data, builder.add(builder.mul(row, width), columns[which]), SIDE)
            return _load_some(builder, place, lanes[which])

        rest = builder.sub(height, top)
        filled = at_most(builder, builder.ashr(builder.add(rest, _LONG(1)), _LONG(1)) if down else rest, _LONG(SIDE))
        with cgutils.for_range(builder, filled) as loop:
            row = builder.add(top, builder.mul(loop.index, _LONG(1 + down)))
            high = read(at_most(builder, builder.add(row, _LONG(1)), last) if down else row, 1)
            high = builder.select(builder.icmp_signed("<", row, last), high, _ZEROS) if down else high
            _store_rounded(builder, read(row, 0), high, down, _tile_row(builder, tile, loop.index))
        with cgutils.for_range(builder, _LONG(SIDE), start=filled) as loop:
            builder.store(_ZEROS, _tile_row(builder, tile, loop.index), align=4)
        return context.get_dummy_value()

    def round_tile(_typing: Any, source: Any, _corner: Any, target: Any, _at: Any) -> Any:
        return types.none(source, _PAIR, target, types.intp), build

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
def multiply_block(
    _typing: Any, left: Any, right: Any, _depth: Any, out: Any, _corner: Any, _add: Any, _strides: Any
) -> Any:
    """Write or add the 32 x 32 values of the product that start at `corner`, or those of them that lie within `out`.

    `left` has `depth` tiles for each 16 rows of `out`, and `right` as many for each 16 columns. `strides` has three
    distances in words for each of the two: between such strips, between the tiles of a strip, and between their rows.
    """

    def build(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        result, corner = array_of(context, builder, out, arguments[3]), cgutils.unpack_tuple(builder, arguments[4])
        shape = cgutils.unpack_tuple(builder, result.shape)
        strides = [cgutils.unpack_tuple(builder, each) for each in cgutils.unpack_tuple(builder, arguments[6])]
        rest = [builder.sub(size, start) for size, start in zip(shape, corner, strict=True)]
        tall, wide = (builder.icmp_signed(">", each, _LONG(SIDE)) for each in rest)
        operands = data_of(context, builder, left, arguments[0]), data_of(context, builder, right, arguments[1])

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

        def load(side: int, which: int, index: Any) -> None:  # registers 0 to 3 hold the sums
            strip, (to_strip, to_tile, to_row) = builder.udiv(corner[side], _LONG(SIDE)), strides[side]
            at = builder.add(builder.mul(builder.add(strip, _LONG(which)), to_strip), builder.mul(index, to_tile))
            move("tileloadd64", 4 + 2 * side + which, builder.gep(operands[side], [at]), builder.mul(to_row, _LONG(4)))

        def accumulate(row: int, column: int) -> None:
            _call(builder, "x86.tdpbf16ps", _BYTE(2 * row + column), _BYTE(4 + row), _BYTE(6 + column))

        for register in range(4):
            _call(builder, "x86.tilezero", _BYTE(register))
        with builder.if_then(builder.and_(whole_tiles, arguments[5])):
            move_sums("tileloadd64", first, shape[1])
        with cgutils.for_range(builder, arguments[2]) as loop:
            at = loop.index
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

    return types.none(left, right, types.intp, out, _PAIR, types.boolean, types.UniTuple(_TRIPLE, 2)), build
