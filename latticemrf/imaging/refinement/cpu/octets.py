"""A Numba type for 8 float32 values, which hold one pixel's labels with little padding.

Arrays are contiguous float32, and are indexed as if flat.
"""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from latticemrf.backends.cpu.lanes import intrinsic
from latticemrf.backends.cpu.vectors import VectorType, define_arithmetic, lowering

OCTET = 8
_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), OCTET), ir.VectorType(ir.IntType(32), OCTET)

_octet = VectorType("octet", types.float32, OCTET)
_lowering = functools.partial(lowering, _octet)
define_arithmetic(_octet)


def _address(context: Any, builder: Any, array: Any, value: Any, index: Any) -> Any:
    data = context.make_array(array)(context, builder, value).data
    return builder.bitcast(builder.gep(data, [index]), _FLOATS.as_pointer())


@intrinsic
def read(typing: Any, array: Any, index: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=4)

    return _octet(array, types.intp), lower


@intrinsic
def write(typing: Any, array: Any, index: Any, value: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=4)

    return types.void(array, types.intp, _octet), lower


@intrinsic
def copy(typing: Any, target: Any, to: Any, source: Any, start: Any, count: Any) -> Any:
    """Copy `count` values between two distinct arrays."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        ends = (
            _address(context, builder, target, *values[:2]),
            _address(context, builder, source, *values[2:4]),
        )
        cgutils.raw_memcpy(builder, *ends, values[4], 4)

    return types.void(target, types.intp, source, types.intp, types.intp), lower


@intrinsic
def spread(typing: Any, number: Any) -> Any:
    """Put a number in every lane."""
    return _octet(number), _lowering(lambda builder, value: value)


def _larger(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


@intrinsic
def maximum(typing: Any, first: Any, second: Any) -> Any:
    return _octet(first, second), _lowering(_larger)


@intrinsic
def where_above(typing: Any, tested: Any, bound: Any, chosen: Any, other: Any) -> Any:
    """Return `chosen` where ``tested > bound``, and `other` elsewhere."""

    def emit(builder: Any, tested: Any, bound: Any, chosen: Any, other: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", tested, bound), chosen, other)

    return _octet(tested, bound, chosen, other), _lowering(emit)


def _reduction(combine: Callable[..., Any]) -> Callable[..., Any]:
    def emit(builder: Any, value: Any) -> Any:
        for distance in (1, 2, 4):
            partners = _INTEGERS([lane ^ distance for lane in range(OCTET)])
            value = combine(builder, value, builder.shuffle_vector(value, value, partners))
        return value

    return _lowering(emit)


@intrinsic
def largest(typing: Any, value: Any) -> Any:
    """Put the largest lane in every lane."""
    return _octet(value), _reduction(_larger)


@intrinsic
def total(typing: Any, value: Any) -> Any:
    """Put the sum of the lanes in every lane."""
    return _octet(value), _reduction(lambda builder, first, second: builder.fadd(first, second))
