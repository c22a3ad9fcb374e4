"""Inner loops, written as LLVM vector instructions: their sums stay in registers, and they are quick to compile.

Each function here can be called only from a kernel. Arrays are contiguous float32, and are indexed as if flat.
"""

import itertools
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from paceline.fused.llvm import FLOAT, INT, array_of, at_most, broadcast, data_of, intrinsic, shuffle, vector_at

FEATURES = set((numba.config.CPU_FEATURES or binding.get_host_cpu_features().flatten()).split(","))
# A tile of the product is up to 6 rows of PANEL columns: 12 registers with AVX2 or AVX-512, and 24 with NEON.
PANEL = 32 if "+avx512f" in FEATURES else 16
LANES = PANEL // 2  # floats in the widest vector


@intrinsic
def use_widest_vectors(_typing: Any) -> Any:
    """Lets LLVM vectorise the calling kernel's own loops for AVX-512. It would otherwise keep to half that width."""

    def build(context: Any, builder: Any, _signature: Any, _arguments: Any) -> Any:
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')  # llvmlite's own `add` knows no such name
        return context.get_dummy_value()

    return types.none(), build


@intrinsic
def matrix_at(_typing: Any, flat: Any, _start: Any, _rows: Any, _columns: Any) -> Any:
    """flat[start:][: rows * columns].reshape(rows, columns), which compiles far faster. It must not outlive `flat`."""
    kind = types.Array(types.float32, 2, "C")

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        _, start, rows, columns = arguments
        whole, view = array_of(context, builder, flat, arguments[0]), context.make_array(kind)(context, builder)
        one, size = start.type(1), start.type(4)
        if numba.config.BOUNDSCHECK:
            end = builder.add(start, builder.mul(rows, columns))
            cgutils.do_boundscheck(context, builder, end, builder.add(whole.nitems, one))
        data, strides = builder.gep(whole.data, [start]), [builder.mul(columns, size), size]
        context.populate_array(view, data=data, shape=[rows, columns], strides=strides, itemsize=size, meminfo=None)
        return view._getvalue()

    return kind(flat, types.intp, types.intp, types.intp), build


def tile_product(height: int, width: int, run: int = 1) -> Any:
    """Make the function `tile(left, rows, terms, panel, out, place, add)`, for `height` x `width` values of `out`.

    `place` is (first row, first column, first term, last term + 1). For each row i and column j of the tile, it sums
    left[rows[i] + terms[k]] * panel[k, j] over the terms k. `rows` and `terms` are each an array of offsets, a stride,
    or a pair of strides: within a group of PANEL indices, and between groups. The sums are written to `out`, or added
    to it. A tile may overhang the edges of `out`. With a `run`, column j reads `left` j % run places further on.
    """
    vector = ir.VectorType(FLOAT, width)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kinds, add = signature.args, arguments[6]
        left, panel = (data_of(context, builder, kinds[i], arguments[i]) for i in (0, 3))
        out = array_of(context, builder, kinds[4], arguments[4])
        first, column, begin, end = cgutils.unpack_tuple(builder, arguments[5])
        (count, columns), number = cgutils.unpack_tuple(builder, out.shape), first.type

        def offset(which: int, index: Any) -> Any:
            if isinstance(kinds[which], types.Array):
                return builder.load(builder.gep(data_of(context, builder, kinds[which], arguments[which]), [index]))
            if isinstance(kinds[which], types.Integer):
                return builder.mul(arguments[which], index)
            inner, outer = cgutils.unpack_tuple(builder, arguments[which])
            whole, part = builder.udiv(index, number(PANEL)), builder.urem(index, number(PANEL))
            return builder.add(builder.mul(whole, outer), builder.mul(part, inner))

        # Below the bottom edge the last row is repeated. Past the right edge the tile works on a copy on the stack.
        last, inside = builder.sub(count, number(1)), builder.sub(columns, column)
        rows = [at_most(builder, builder.add(first, number(i)), last) for i in range(height)]
        sources = [builder.gep(left, [offset(1, row)]) for row in rows]
        targets = [builder.gep(out.data, [builder.add(builder.mul(row, columns), column)]) for row in rows]
        overhangs = builder.icmp_signed("<", inside, number(width))
        copies = [cgutils.alloca_once(builder, FLOAT, size=width) for _ in rows]
        places = [
            vector_at(builder, builder.select(overhangs, copy, target), number(0), width)
            for copy, target in zip(copies, targets, strict=True)
        ]

        def copy_edge(origins: list[Any], destinations: list[Any]) -> None:
            with builder.if_then(overhangs), cgutils.for_range(builder, inside) as loop:
                for origin, destination in zip(origins, destinations, strict=True):  # atomic, so LLVM leaves it scalar
                    value = builder.load_atomic(builder.gep(origin, [loop.index]), "monotonic", 4)
                    builder.store(value, builder.gep(destination, [loop.index]))

        sums = [cgutils.alloca_once_value(builder, ir.Constant(vector, None)) for _ in rows]
        with builder.if_then(add):
            with builder.if_then(overhangs):  # stale bytes could be subnormal numbers, which are slow
                for place in places:
                    builder.store(ir.Constant(vector, None), place, align=4)
            copy_edge(targets, copies)
            for place, total in zip(places, sums, strict=True):
                builder.store(builder.load(place, align=4), total)
        with cgutils.for_range(builder, end, start=begin) as loop:
            factors = builder.load(vector_at(builder, panel, builder.mul(loop.index, number(PANEL)), width), align=4)
            term = offset(2, loop.index)
            for source, total in zip(sources, sums, strict=True):
                values = builder.load(vector_at(builder, source, term, run), align=4)
                factor = shuffle(builder, values, values, list(range(run)) * (width // run))
                product = builder.fmul(factor, factors, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for place, total in zip(places, sums, strict=True):
            builder.store(builder.load(total), place, align=4)
        copy_edge(copies, targets)
        return context.get_dummy_value()

    def tile(_typing: Any, left: Any, rows: Any, terms: Any, panel: Any, out: Any, _place: Any, _add: Any) -> Any:
        return types.none(left, rows, terms, panel, out, types.UniTuple(types.intp, 4), types.boolean), build

    return intrinsic(tile)


def tile_of_dots(height: int, width: int) -> Any:
    """Make the function `tile(left, right, out, row, column)`, for `height` x `width` values of out = left @ right.T.

    The rows' length must be a multiple of LANES. A tile may overhang the edges of `out`.
    """

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right, out = (array_of(context, builder, signature.args[i], arguments[i]) for i in range(3))
        size, number = cgutils.unpack_tuple(builder, left.shape)[1], arguments[3].type
        edges = cgutils.unpack_tuple(builder, out.shape)
        rows, columns = (  # past an edge, the last one is repeated
            [at_most(builder, builder.add(first, number(i)), builder.sub(edge, number(1))) for i in range(count)]
            for first, edge, count in zip(arguments[3:], edges, (height, width), strict=True)
        )
        zeros = ir.Constant(ir.VectorType(FLOAT, LANES), None)
        sums = [cgutils.alloca_once_value(builder, zeros) for _ in range(height * width)]
        with cgutils.for_range_slice(builder, number(0), size, number(LANES)) as (k, _):
            factors = (
                [
                    builder.load(vector_at(builder, matrix.data, builder.add(builder.mul(i, size), k), LANES), align=4)
                    for i in indices
                ]
                for matrix, indices in ((left, rows), (right, columns))
            )
            for total, pair in zip(sums, itertools.product(*factors), strict=True):
                product = builder.fmul(*pair, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for total, (row, column) in zip(sums, itertools.product(rows, columns), strict=True):
            place = builder.gep(out.data, [builder.add(builder.mul(row, edges[1]), column)])
            builder.store(_added_up(builder, builder.load(total)), place)
        return context.get_dummy_value()

    def tile(_typing: Any, left: Any, right: Any, out: Any, _row: Any, _column: Any) -> Any:
        return types.none(left, right, out, types.intp, types.intp), build

    return intrinsic(tile)


def _added_up(builder: Any, vector: Any) -> Any:
    while half := vector.type.count // 2:
        vector = builder.fadd(*(shuffle(builder, vector, vector, list(range(i, i + half))) for i in (0, half)))
    return builder.extract_element(vector, INT(0))


@intrinsic
def prefetch(_typing: Any, array: Any, _index: Any) -> Any:
    """Start to fetch the line of array.flat[index] into the second-level cache. The array may have any type."""

    def build(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        place = builder.gep(data_of(context, builder, array, arguments[0]), [arguments[1]])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INT, INT, INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.bitcast(place, cgutils.voidptr_t), INT(0), INT(2), INT(1)])  # to read, as data
        return context.get_dummy_value()

    return types.none(array, types.intp), build


def _along(builder: Any, size: Any, step: Callable[[Any, int], None], widths: tuple[int, ...] = (8, 1)) -> None:
    """Emit `step(index, width)` for each whole vector of the first width in a run of `size` floats, and so on."""
    start = size.type(0)
    for width in widths:
        end = builder.and_(size, size.type(-width))
        with cgutils.for_range_slice(builder, start, end, size.type(width)) as (index, _):
            step(index, width)
        start = end


@intrinsic
def dot(_typing: Any, first: Any, _at: Any, second: Any, _to: Any, _size: Any) -> Any:
    """first[at : at + size] @ second[to : to + size]"""

    def build(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        starts = [
            builder.gep(data_of(context, builder, kind, arguments[i]), [arguments[i + 1]])
            for kind, i in ((first, 0), (second, 2))
        ]
        sums = {n: cgutils.alloca_once_value(builder, ir.Constant(ir.VectorType(FLOAT, n), None)) for n in (8, 1)}

        def step(index: Any, width: int) -> None:
            factors = (builder.load(vector_at(builder, start, index, width), align=4) for start in starts)
            product = builder.fmul(*factors, flags=["contract"])
            builder.store(builder.fadd(builder.load(sums[width]), product, flags=["contract"]), sums[width])

        _along(builder, arguments[4], step)
        return builder.fadd(*(_added_up(builder, builder.load(total)) for total in sums.values()))

    return types.float32(first, types.intp, second, types.intp, types.intp), build


@intrinsic
def add_scaled(_typing: Any, source: Any, _at: Any, _factor: Any, target: Any, _to: Any, _size: Any) -> Any:
    """target[to : to + size] += factor * source[at : at + size]"""

    def build(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        origin, destination = (
            builder.gep(data_of(context, builder, kind, arguments[i]), [arguments[i + 1]])
            for kind, i in ((source, 0), (target, 3))
        )

        def step(index: Any, width: int) -> None:
            values = builder.load(vector_at(builder, origin, index, width), align=4)
            product = builder.fmul(values, broadcast(builder, arguments[2], width), flags=["contract"])
            place = vector_at(builder, destination, index, width)
            builder.store(builder.fadd(builder.load(place, align=4), product, flags=["contract"]), place, align=4)

        _along(builder, arguments[5], step, (PANEL, 8, 1))
        return context.get_dummy_value()

    return types.none(source, types.intp, types.float32, target, types.intp, types.intp), build


@intrinsic
def copy_floats(_typing: Any, source: Any, _at: Any, target: Any, _to: Any, _size: Any) -> Any:
    """target[to : to + size] = source[at : at + size]"""

    def build(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        origin, destination = (
            builder.gep(data_of(context, builder, kind, arguments[i]), [arguments[i + 1]])
            for kind, i in ((source, 0), (target, 2))
        )

        def step(index: Any, width: int) -> None:
            values = builder.load(vector_at(builder, origin, index, width), align=4)
            builder.store(values, vector_at(builder, destination, index, width), align=4)

        _along(builder, arguments[4], step, (16, 1))
        return context.get_dummy_value()

    return types.none(source, types.intp, target, types.intp, types.intp), build


@intrinsic
def copy_run(_typing: Any, source: Any, _start: Any, target: Any, _to: Any) -> Any:
    """target[to : to + PANEL] = source[start : start + PANEL]"""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        origin, destination = (
            vector_at(builder, data_of(context, builder, signature.args[i], arguments[i]), arguments[i + 1], PANEL)
            for i in (0, 2)
        )
        builder.store(builder.load(origin, align=4), destination, align=4)
        return context.get_dummy_value()

    return types.none(source, types.intp, target, types.intp), build


@intrinsic
def transpose_block(_typing: Any, source: Any, _row: Any, _column: Any, target: Any, _to: Any, _stride: Any) -> Any:
    """Write source[row : row + 8, column : column + 4].T to `target`, at `to`, `to` + `stride`, and so on.

    Below the bottom edge of `source`, its last row is repeated.
    """

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        whole, (_, row, column, _, to, stride) = array_of(context, builder, source, arguments[0]), arguments
        (count, columns), number = cgutils.unpack_tuple(builder, whole.shape), row.type

        def four(i: int) -> Any:
            own = at_most(builder, builder.add(row, number(i)), builder.sub(count, number(1)))
            return builder.load(
                vector_at(builder, whole.data, builder.add(builder.mul(own, columns), column), 4), align=4
            )

        # Each half of a register holds one 4 x 4 block, which two rounds of interleaving transpose.
        parts = [shuffle(builder, four(i), four(i + 4), list(range(8))) for i in range(4)]
        for _ in range(2):
            orders = [0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15]
            parts = [shuffle(builder, parts[i], parts[i + 2], order) for i in range(2) for order in orders]
        data = data_of(context, builder, target, arguments[3])
        for i, part in enumerate(parts):
            builder.store(part, vector_at(builder, data, builder.add(to, builder.mul(number(i), stride)), 8), align=4)
        return context.get_dummy_value()

    return types.none(source, types.intp, types.intp, target, types.intp, types.intp), build
