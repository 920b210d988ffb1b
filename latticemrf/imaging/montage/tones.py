"""Put a stack's values on the scale that costs and seams are measured in."""

import math
from dataclasses import dataclass

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.imaging.value_range import ValueRange

# Values further than this many spans beyond black or white all look the same.
_MAX_EXCESS = 1e4
# White is at most this many times as far from black as all but the brightest percent.
_MAX_HEADROOM = 4
_SAMPLE_PIXELS = 1 << 14


@dataclass(frozen=True)
class Scale:
    """The values that count as 0 and 1."""

    black: float
    white: float

    @property
    def half_span(self) -> float:
        """Half the span, since the whole may overflow."""
        return self.white / 2 - self.black / 2 or 0.5

    def linear(self, values: Array) -> Array:
        """Return the values as new floats on this scale."""
        scaled = values.astype(np.result_type(values.dtype, np.float32), order="C")
        if not 1e-30 < self.half_span < 1e30:
            scaled = scaled.astype(float, copy=False)
        with np.errstate(over="ignore", under="ignore"):
            scaled *= 0.5
            scaled -= self.black / 2
            scaled /= self.half_span
        return scaled

    def tones(self, values: Array) -> Array:
        """Return float32 values that are linear from 0 to 1, and logarithmic beyond.

        So a far value keeps its place in the order, and weighs little more than black or white.
        """
        tones = self.linear(values)
        if tones.size and (tones.min() < 0 or tones.max() > 1):
            is_beyond = (tones < 0) | (tones > 1)
            beyond = tones[is_beyond]
            ends = beyond.clip(0, 1)
            excess = np.minimum(abs(beyond - ends), _MAX_EXCESS)
            tones[is_beyond] = ends + np.copysign(np.log1p(excess), beyond)
        return tones.astype(np.float32, copy=False)


def find_scale(photos: list[Array], usable: Array, values: ValueRange) -> Scale:
    """Return the range of the usable values, without a lamp or sun that would dwarf the rest."""
    whole = Scale(values.low, values.high)
    step = math.ceil(math.sqrt(usable[0].size / _SAMPLE_PIXELS))
    pairs = zip(photos, usable[:, ::step, ::step], strict=True)
    sample = np.concatenate([photo[::step, ::step][counted] for photo, counted in pairs])
    share = _MAX_HEADROOM * float(np.percentile(whole.linear(sample), 99)) if sample.size else 0
    return (
        Scale(values.low, (1 - share) * values.low + share * values.high)
        if 0 < share < 1
        else whole
    )
