"""The one rule for an image's black and white, and the check of `data_range`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import and_

import numpy as np

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array, ArrayLike
from latticemrf.grid.outliers import Part, Reader, find_content, is_near
from latticemrf.grid.white_level import least_white, white_level

DataRange = tuple[float, float]


@dataclass(frozen=True)
class ValueRange:
    """What an image's values mean.

    `low` and `high` are the darkest and brightest values that are not outliers. `black` and `white`
    are the caller's, or else those of the standard range that holds `low` and `high`. If there is
    no such range, `is_clear` is False and they are only a guess.
    """

    black: float
    white: float
    low: float
    high: float
    is_clear: bool
    has_outliers: bool
    has_8_bits: bool  # the values are the levels of an 8-bit image, perhaps scaled

    def outliers(self, pixels: Array) -> Array:
        """Mark the pixels ``(..., C)`` that are hot, dead or padding in any channel.

        A flat, far region may be a real object, so keep these pixels out of statistics but do
        not drop them.
        """
        # A channel at a time, since reducing a short last axis is slow.
        channels = (pixels[..., channel] for channel in range(pixels.shape[-1]))
        return ~reduce(and_, (is_near(values, self.low, self.high) for values in channels))

    def require_clear(self, name: str, consequence: str) -> None:
        """Raise if black and white are a guess, for a job whose result depends on them."""
        if not self.is_clear:
            raise ValueError(
                f"{name} runs from {self.low:.4g} to {self.high:.4g}, which is no standard range, "
                f"so {consequence}: pass data_range=(black, white)"
            )


def check_data_range(data_range: ArrayLike | None) -> DataRange | None:
    """Return ``(black, white)`` from such a pair, or from one number, which is white."""
    if data_range is None:
        return None
    ends = arrays.to_host(arrays.take_in(data_range, "data_range")[0]).astype(np.float64)
    if ends.shape not in ((), (2,)):
        raise ValueError(
            f"data_range must be white or a pair (black, white), not of shape {ends.shape}"
        )
    checks.require_finite(ends, "data_range")
    black, white = map(float, ends if ends.ndim else (0, ends))
    if not white - black >= 1e-300:
        raise ValueError(f"data_range must have white above black, not {black:g} to {white:g}")
    return black, white


def find_range(
    pixels: Array,
    mask: Array | None = None,
    data_range: DataRange | None = None,
    reader: Reader | None = None,
) -> ValueRange:
    """Return the range of `pixels` ``(..., C)``, which must be finite where `mask` is True.

    There may be any number of spatial axes.
    """
    return find_shared_range([(pixels, mask)], data_range, reader)


def find_shared_range(
    parts: Sequence[Part], data_range: DataRange | None = None, reader: Reader | None = None
) -> ValueRange:
    """Return the one range of several images, each a pair of pixels and a mask or None."""
    values, outliers = find_content(parts, reader)
    level = white_level(values)
    if data_range is not None:
        black, white = data_range
        is_allowed = (outliers >= black) & (outliers <= white)
        values, outliers = np.union1d(values, outliers[is_allowed]), outliers[~is_allowed]
    elif level is not None:
        black, white = 0.0, level.white
    else:  # heavy noise is one cause, and leaves the middle where it was
        middle = float(values[len(values) // 2])
        black, white = 0.0, least_white(middle) or middle
    return ValueRange(
        black,
        white,
        float(values[0]),
        float(values[-1]),
        is_clear=data_range is not None or level is not None,
        has_outliers=len(outliers) > 0,
        has_8_bits=level is not None and level.has_8_bits,
    )
