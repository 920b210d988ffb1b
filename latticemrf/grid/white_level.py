"""Recognise the standard range, such as 0..1 or 12 bits, that an image's values were stored in."""

import math
from typing import NamedTuple

import numpy as np

from latticemrf.backends.arrays import Array

_WHITES = (1.0, *(2.0**bits - 1 for bits in range(8, 33, 2)))
_OVERSHOOT = 1.5  # noise and resampling carry values past white
# Fractions that stay below this share of white are in some other unit.
_LEAST_FILL = {1.0: 1 / 64, 255.0: 1 / 16}
# With no more distinct values than this, the steps between them show no bit depth.
_FEW_VALUES = 16
_HALF_PRECISION = 0.07  # in levels of 8 bits: how far float16 rounds


class WhiteLevel(NamedTuple):
    """`has_8_bits` says that the values are the levels of an 8-bit image, perhaps scaled."""

    white: float
    has_8_bits: bool


def white_level(values: Array) -> WhiteLevel | None:
    """Return the standard white of sorted, distinct host `values`, or None if none fits."""
    low, high = float(values[0]), float(values[-1])
    if max(-low, high) > _OVERSHOOT * _WHITES[-1]:
        return None
    is_whole = bool((values == np.floor(values)).all())
    if low >= 0 and high > 255 and (scaled := _white_of_scaled_bytes(values)):
        return WhiteLevel(scaled, True)
    # A sensor's counts never pass its bit depth.
    white = least_white(high, may_overshoot=not is_whole or low < 0 or high <= _OVERSHOOT * 255)
    if white is None:
        return None
    # Noise dips below black too, but standardised values and Hounsfield units go much further.
    is_signed = low < -high / (2 if white <= 255 else 8) and low <= -0.1
    is_faint = not is_whole and low < high and max(-low, high) < white * _LEAST_FILL.get(white, 0)
    if is_signed or is_faint:
        return None
    levels = values * (255 / white)
    nearest = np.rint(levels)
    is_on_levels = (abs(levels - nearest) < _HALF_PRECISION).all() and np.diff(nearest).all()
    return WhiteLevel(white, bool(is_on_levels))


def least_white(value: float, may_overshoot: bool = True) -> float | None:
    """Return the least standard white that holds `value`."""
    slack = _OVERSHOOT if may_overshoot else 1.0
    return next((white for white in _WHITES if value <= slack * white), None)


def _white_of_scaled_bytes(values: Array) -> float | None:
    """Read the bit depth from the step between levels, which a dark photo shows too."""
    if len(values) <= _FEW_VALUES:
        return None
    step = float(np.diff(values).min())
    shift = round(math.log2(step))
    if shift < 1 or abs(step / 2**shift - 1) > 0.01:
        return None
    white = 255.0 * 2**shift if (values % 2**shift == 0).all() else 2.0 ** (shift + 8) - 1
    return white if values[-1] <= white else None
