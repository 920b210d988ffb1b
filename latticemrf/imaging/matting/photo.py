"""Read the colours of chosen pixels on one scale, without converting the whole photo."""

from dataclasses import dataclass, replace

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.imaging.value_range import DataRange, find_range
from latticemrf.imaging.windows import Window

_OVERSHOOT = 0.5  # values further beyond black or white are outliers, and are clipped


@dataclass(frozen=True)
class Photo:
    """Grey or RGB `pixels` ``(H, W, C)`` in the caller's dtype, and their own `opacity` if any."""

    pixels: Array
    opacity: Array | None
    black: float
    white: float
    overshoot: float = _OVERSHOOT

    @classmethod
    def of(cls, image: Array, data_range: DataRange | None) -> "Photo":
        """Split ``(H, W, C)``, whose second or fourth channel is alpha if that is its last."""
        pixels, opacity = image, None
        if image.shape[2] in (2, 4):
            pixels, own = image[..., :-1], image[..., -1]
            if own.max() > max(own.min(), 0):
                opacity = (own / own.max()).clip(0, 1).astype(np.float32)
        if data_range is not None:
            return cls(pixels, opacity, *data_range, overshoot=0)
        found = find_range(pixels)
        if found.is_clear:
            return cls(pixels, opacity, found.black, found.white)
        high = found.high if found.high > found.low else found.low + max(abs(found.low), 1)
        return cls(pixels, opacity, found.low, high)

    def crop(self, window: Window) -> "Photo":
        opacity = None if self.opacity is None else self.opacity[window]
        return replace(self, pixels=self.pixels[window], opacity=opacity)

    def levels(self, places: Array) -> Array:
        """Return float64 ``(C, n)``, with black at 0 and white at 1."""
        values = self.pixels[np.divmod(places, self.pixels.shape[1])].T.astype(float, order="C")
        # Halves, since the span of finite floats can overflow.
        levels = (values / 2 - self.black / 2) / (self.white / 2 - self.black / 2)
        return levels.clip(-self.overshoot, 1 + self.overshoot)

    def colours(self, places: Array) -> Array:
        """Return the `levels` that a viewer shows on white, as RGB ``(3, n)``."""
        levels = self.levels(places)
        if self.opacity is not None:
            levels = 1 - (1 - levels) * self.opacity[np.divmod(places, self.pixels.shape[1])]
        return np.broadcast_to(levels, (3, len(places)))
