"""Turn the network's log odds into levels. A doubtful pixel needs support from those around it."""

import itertools

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.imaging.denoising.network import STRIDE, SUPPORT_RADIUS

# The log odds above which a change shows that there is noise, and ink that there is a picture.
_SURE_CHANGE, _SURE_INK = 1.0, 2.5


def is_ink(log_odds: Array, evidence: Array) -> Array:
    """Take the likelier level, but invent neither noise on a clean page nor ink on a blank one."""
    xp, seems_ink = arrays.namespace(log_odds), evidence > 0
    # A pixel with no evidence, such as one that is left out, cannot show noise.
    has_noise = _near(xp.where(seems_ink, -log_odds, log_odds) * (evidence != 0) > _SURE_CHANGE)
    return (has_noise & (log_odds > 0) & _near(log_odds > _SURE_INK)) | (~has_noise & seems_ink)


def _near(marks: Array) -> Array:
    """Mark each square of side STRIDE that lies within `SUPPORT_RADIUS` squares of a mark."""
    xp, (height, width) = arrays.namespace(marks), marks.shape
    rows, columns = -(-height // STRIDE), -(-width // STRIDE)
    rim = SUPPORT_RADIUS * STRIDE
    padded = xp.zeros((rows * STRIDE + 2 * rim, columns * STRIDE + 2 * rim), bool)
    padded[rim : rim + height, rim : rim + width] = marks
    squares = padded.reshape(-1, STRIDE, padded.shape[1]).any(axis=1)
    squares = squares.reshape(len(squares), -1, STRIDE).any(axis=2)
    near = xp.zeros((rows, columns), bool)
    for y, x in itertools.product(range(2 * SUPPORT_RADIUS + 1), repeat=2):
        near |= squares[y : y + rows, x : x + columns]
    return xp.repeat(xp.repeat(near, STRIDE, axis=1), STRIDE, axis=0)[:height, :width]
