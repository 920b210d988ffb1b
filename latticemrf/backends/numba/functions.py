"""Exponentials and logarithms of lanes, to about one part in 10**7."""

import math

from latticemrf.backends.numba.compiling import inlined
from latticemrf.backends.numba.lanes import (
    Lanes,
    absolute,
    add_to_exponent,
    exponent,
    maximum,
    minimum,
    spread,
    where,
)

# Adding this rounds a float32 to a whole number, which is left in the low bits.
_ROUNDER = 1.5 * 2**23
_LN2 = math.log(2)
# A short leading part, whose product with an exponent is exact.
_LN2_HIGH = round(_LN2 * 2**12) / 2**12


@inlined
def exp(value: Lanes) -> Lanes:
    """Return exp(value): exactly 1 at 0, exactly 0 below -86, and finite above 87."""
    clipped = minimum(maximum(value, -86.0), 87.0)
    holder = clipped * (1 / _LN2) + _ROUNDER
    power = holder - _ROUNDER
    rest = clipped - power * _LN2_HIGH - power * (_LN2 - _LN2_HIGH)
    series = ((rest * (1 / 720) + 1 / 120) * rest + 1 / 24) * rest + 1 / 6
    series = ((series * rest + 0.5) * rest + 1.0) * rest + 1.0
    return where(value < -86.0, 0.0, add_to_exponent(series, holder))


@inlined
def log(value: Lanes) -> Lanes:
    """Return log(value) for positive, normal values."""
    power = exponent(value * math.sqrt(2))
    mantissa = add_to_exponent(value, _ROUNDER - power)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    series = (((square * (2 / 9) + 2 / 7) * square + 2 / 5) * square + 2 / 3) * square + 2.0
    return power * _LN2 + ratio * series


@inlined
def softmin(first: Lanes, second: Lanes) -> Lanes:
    """Return -log(exp(-first) + exp(-second))."""
    return minimum(first, second) - log(1.0 + exp(0.0 - absolute(first - second)))


@inlined
def p_log_p(probability: Lanes) -> Lanes:
    return probability * log(maximum(probability, spread(1e-30)))
