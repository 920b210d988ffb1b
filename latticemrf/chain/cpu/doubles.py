"""A Numba type for 8 float64 values that are worked on at once, one per label.

The chain steps use it as the grid steps use `lanes`. Arrays are C-contiguous, and are indexed as if
flat.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils

from latticemrf.backends.cpu.lanes import intrinsic
from latticemrf.backends.cpu.vectors import FUSED, VectorType, define_arithmetic, lowering, repeat

Doubles: TypeAlias = Any

N_DOUBLES = 8
# Smaller probabilities count as 0, so that no product of three is a slow, subnormal number.
NEGLIGIBLE = 1e-100

_WORD = ir.IntType(32)
_DOUBLES, _INTEGERS, _WORDS = (
    ir.VectorType(kind, N_DOUBLES) for kind in (ir.DoubleType(), ir.IntType(64), _WORD)
)
_MANTISSA_BITS, _BIAS = 52, 1023
_ONE_BITS, _ROOT_HALF_BITS = 0x3FF0000000000000, 0x3FE6A09E667F3BCD
# Adding this rounds to a whole number, and leaves it in the low bits as a biased exponent.
_ROUNDER = 1.5 * 2**_MANTISSA_BITS + _BIAS
_LN2 = math.log(2)

_doubles = VectorType("doubles", types.float64, N_DOUBLES)
_lowering = functools.partial(lowering, _doubles)
define_arithmetic(_doubles)


@intrinsic
def spread(typing: Any, number: Any) -> Any:
    """Put a number in every lane."""
    return _doubles(number), _lowering(lambda builder, value: value)


@intrinsic
def if_below(typing: Any, value: Any, limit: Any, chosen: Any, other: Any) -> Any:
    """Return `chosen` where ``value < limit``, and `other` elsewhere, as for NaN."""

    def emit(builder: Any, value: Any, limit: Any, chosen: Any, other: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", value, limit), chosen, other)

    return _doubles(value, limit, chosen, other), _lowering(emit)


def _larger(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


@intrinsic
def maximum(typing: Any, first: Any, second: Any) -> Any:
    return _doubles(first, second), _lowering(_larger)


def _reduction(combine: Callable[..., Any]) -> Callable[..., Any]:
    def emit(builder: Any, value: Any) -> Any:
        while half := value.type.count // 2:
            orders = (
                ir.VectorType(_WORD, half)([*range(offset, offset + half)]) for offset in (0, half)
            )
            halves = [builder.shuffle_vector(value, value, order) for order in orders]
            value = combine(builder, *halves)
        return builder.extract_element(value, _WORD(0))

    return _lowering(emit)


@intrinsic
def largest(typing: Any, value: Any) -> Any:
    return types.float64(value), _reduction(_larger)


@intrinsic
def total(typing: Any, value: Any) -> Any:
    return types.float64(value), _reduction(lambda builder, a, b: builder.fadd(a, b))


def _all(value: float, kind: Any = _DOUBLES) -> Any:
    return kind([value] * N_DOUBLES)


def _multiply_add(builder: Any, first: Any, second: Any, third: Any) -> Any:
    return builder.fadd(builder.fmul(first, second, flags=FUSED), third, flags=FUSED)


def _polynomial(builder: Any, power: Any, coefficients: Sequence[float]) -> Any:
    """Use Estrin's scheme, whose chain of dependent steps is short."""
    terms = [_all(coefficient) for coefficient in coefficients]
    while len(terms) > 1:
        pairs = zip(terms[::2], terms[1::2], strict=False)
        odd = terms[len(terms) // 2 * 2 :]
        terms = [_multiply_add(builder, high, power, low) for low, high in pairs] + odd
        power = builder.fmul(power, power)
    return terms[0]


@intrinsic
def exp(typing: Any, value: Any, like: Any) -> Any:
    """Return exp(value) for values up to 0, as exactly as the array `like` needs.

    It is 0 for NaN, and in place of a result below `NEGLIGIBLE`.
    """
    series = [1 / math.factorial(k) for k in range(8 if like.dtype == types.float32 else 13)]

    def emit(builder: Any, value: Any, like: Any) -> Any:
        counts = builder.fcmp_ordered(">", value, _all(math.log(NEGLIGIBLE)))
        holder = _multiply_add(builder, value, _all(1 / _LN2), _all(_ROUNDER))
        rest = _multiply_add(builder, builder.fsub(holder, _all(_ROUNDER)), _all(-_LN2), value)
        bits = builder.shl(builder.bitcast(holder, _INTEGERS), _all(_MANTISSA_BITS, _INTEGERS))
        result = builder.fmul(_polynomial(builder, rest, series), builder.bitcast(bits, _DOUBLES))
        return builder.select(counts, result, _all(0.0))

    return _doubles(value, like), _lowering(emit)


@intrinsic
def log(typing: Any, value: Any, like: Any) -> Any:
    """Return log(value) for normal values, as exactly as `like` needs. It is finite at 0."""
    series = [2 / (2 * k + 1) for k in range(5 if like.dtype == types.float32 else 10)]

    def emit(builder: Any, value: Any, like: Any) -> Any:
        bits, shift = builder.bitcast(value, _INTEGERS), _all(_MANTISSA_BITS, _INTEGERS)
        biased = builder.lshr(
            builder.add(bits, _all(_ONE_BITS - _ROOT_HALF_BITS, _INTEGERS)), shift
        )
        bits = builder.sub(
            builder.add(bits, _all(_ONE_BITS, _INTEGERS)), builder.shl(biased, shift)
        )
        near_one = builder.bitcast(bits, _DOUBLES)
        holder = builder.or_(biased, builder.bitcast(_all(_ROUNDER - _BIAS), _INTEGERS))
        power = builder.fsub(builder.bitcast(holder, _DOUBLES), _all(_ROUNDER))
        ratio = builder.fdiv(builder.fsub(near_one, _all(1.0)), builder.fadd(near_one, _all(1.0)))
        factor = _polynomial(builder, builder.fmul(ratio, ratio), series)
        return _multiply_add(builder, factor, ratio, builder.fmul(power, _all(_LN2)))

    return _doubles(value, like), _lowering(emit)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Point to the vector at the flat index, given with its array as the first two arguments."""
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    vector = ir.VectorType(context.get_data_type(signature.args[0].dtype), N_DOUBLES)
    return builder.bitcast(builder.gep(data, [values[1]]), vector.as_pointer())


@intrinsic
def get(typing: Any, array: Any, index: Any) -> Any:
    """Read a whole vector of a float64 array."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=8)

    return _doubles(array, types.intp), lower


@intrinsic
def put(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write a whole vector of a float64 array."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=8)

    return types.void(array, types.intp, _doubles), lower


@intrinsic
def put_totals(typing: Any, array: Any, index: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Write the totals of four vectors side by side, which is faster than one at a time."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def fold(first: Any, second: Any, *orders: list[int]) -> Any:
            kind = ir.VectorType(_WORD, 4)
            return builder.fadd(*(builder.shuffle_vector(first, second, kind(o)) for o in orders))

        a, b, c, d = (fold(value, value, [0, 1, 2, 3], [4, 5, 6, 7]) for value in values[2:])
        front, back = (fold(x, y, [0, 4, 2, 6], [1, 5, 3, 7]) for x, y in ((a, b), (c, d)))
        totals = fold(front, back, [0, 1, 4, 5], [2, 3, 6, 7])
        target = _address(context, builder, signature, values)
        builder.store(totals, builder.bitcast(target, totals.type.as_pointer()), align=8)

    return types.void(array, types.intp, a, b, c, d), lower


def _lanes_below(builder: Any, count: Any) -> Any:
    lanes = _WORDS([*range(N_DOUBLES)])
    return builder.icmp_signed("<", lanes, repeat(builder, builder.trunc(count, _WORD), N_DOUBLES))


def _call_masked(builder: Any, action: str, dtype: Any, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    name = f"llvm.masked.{action}.v{N_DOUBLES}f{dtype.bitwidth}.p0"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


@intrinsic
def load(typing: Any, array: Any, index: Any, count: Any) -> Any:
    """Read up to `count` scores of either float type. Other lanes are -inf, and unread."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source = _address(context, builder, signature, values)
        kind = ir.VectorType(context.get_data_type(array.dtype), N_DOUBLES)
        arguments = source, _WORD(1), _lanes_below(builder, values[2]), _all(-math.inf, kind)
        value = _call_masked(builder, "load", array.dtype, kind, *arguments)
        return value if array.dtype == types.float64 else builder.fpext(value, _DOUBLES)

    return _doubles(array, types.intp, types.intp), lower


@intrinsic
def store(typing: Any, array: Any, index: Any, count: Any, value: Any) -> Any:
    """Write up to `count` values of either float type. What would be subnormal is written as 0."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        target, (count, value) = _address(context, builder, signature, values), values[2:]
        if array.dtype == types.float32:
            size = builder.and_(builder.bitcast(value, _INTEGERS), _all(2**63 - 1, _INTEGERS))
            is_tiny = builder.fcmp_ordered("<", builder.bitcast(size, _DOUBLES), _all(2.0**-126))
            value = builder.select(is_tiny, _all(0.0), value)
            value = builder.fptrunc(value, ir.VectorType(ir.FloatType(), N_DOUBLES))
        is_whole = builder.icmp_signed(">=", count, count.type(N_DOUBLES))
        with builder.if_else(is_whole) as (whole, partial):
            with whole:
                builder.store(value, target, align=1)
            with partial:  # a masked store is slow on some processors
                arguments = value, target, _WORD(1), _lanes_below(builder, count)
                _call_masked(builder, "store", array.dtype, ir.VoidType(), *arguments)

    return types.void(array, types.intp, types.intp, _doubles), lower
