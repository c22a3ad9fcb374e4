"""The innermost loops of the matrix products, whose sums stay in registers. `fused.simd` has the conventions."""

import itertools
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from paceline.fused.llvm import FLOAT, added_up, array_of, at_most, data_of, intrinsic, shuffle, vector_at
from paceline.fused.simd import LANES, PANEL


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
            builder.store(added_up(builder, builder.load(total)), place)
        return context.get_dummy_value()

    def tile(_typing: Any, left: Any, right: Any, out: Any, _row: Any, _column: Any) -> Any:
        return types.none(left, right, out, types.intp, types.intp), build

    return intrinsic(tile)
