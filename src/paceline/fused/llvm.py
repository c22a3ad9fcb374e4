"""Small helpers for writing LLVM instructions."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending

FLOAT, INT = ir.FloatType(), ir.IntType(32)
intrinsic: Callable[[Callable[..., Any]], Any] = extending.intrinsic


def array_of(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    if kind.layout != "C":
        raise TypeError(f"expected a contiguous array, but got {kind}")
    return context.make_array(kind)(context, builder, array)


def data_of(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    return array_of(context, builder, kind, array).data


def vector_at(builder: Any, data: Any, index: Any, width: int) -> Any:
    return builder.bitcast(builder.gep(data, [index]), ir.VectorType(FLOAT, width).as_pointer())


def shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(INT, len(order)), order))


def at_most(builder: Any, value: Any, limit: Any) -> Any:
    return builder.select(builder.icmp_signed("<", value, limit), value, limit)


def broadcast(builder: Any, value: Any, width: int) -> Any:
    one = builder.insert_element(ir.Constant(ir.VectorType(value.type, width), None), value, INT(0))
    return shuffle(builder, one, one, [0] * width)


def added_up(builder: Any, vector: Any) -> Any:
    while half := vector.type.count // 2:
        vector = builder.fadd(*(shuffle(builder, vector, vector, list(range(i, i + half))) for i in (0, half)))
    return builder.extract_element(vector, INT(0))
