"""Inner loops, written as LLVM vector instructions: their sums stay in registers, and they are quick to compile.

Each function here can be called only from a kernel. Arrays are contiguous float32, and are indexed as if flat.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from paceline.fused.llvm import (
    FLOAT,
    INT,
    added_up,
    array_of,
    at_most,
    broadcast,
    data_of,
    intrinsic,
    shuffle,
    vector_at,
)

FEATURES = set((numba.config.CPU_FEATURES or binding.get_host_cpu_features().flatten()).split(","))
# A tile of the product is up to 6 rows of PANEL columns: 12 registers with AVX2 or AVX-512, and 24 with NEON.
PANEL = 32 if "+avx512f" in FEATURES else 16
LANES = PANEL // 2  # floats in the widest vector
LINE = 64  # bytes in a cache line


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


@intrinsic
def prefetch(_typing: Any, array: Any, _index: Any, _lines: Any) -> Any:
    """Start to fetch what lies so many lines after array.flat[index] into the second-level cache. It cannot fault."""

    def build(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        whole, index, lines = arguments
        start = builder.bitcast(builder.gep(data_of(context, builder, array, whole), [index]), cgutils.voidptr_t)
        place = builder.gep(start, [builder.mul(lines, lines.type(LINE))])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INT, INT, INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [place, INT(0), INT(2), INT(1)])  # to read, as data
        return context.get_dummy_value()

    return types.none(array, types.intp, types.intp), build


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
        return builder.fadd(*(added_up(builder, builder.load(total)) for total in sums.values()))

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
