"""The widths and weights of `refine` that follow the image's size and the prediction's confidence.

The constants were fitted to every other photo of the GrabCut set, from the first, under predictions
of other kinds than those that samples/benchmarks/refine_quality.py scores.
"""

import math
from collections.abc import Sequence

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.imaging.refinement.permutohedral import LEAST_PROBABILITY

# Each kernel's width as a share of the image's side, and its least width in pixels.
_SPATIAL_WIDTH, _BILATERAL_WIDTH = (0.007, 0.7), (0.06, 2.0)
_LEAST_WEIGHT, _WEIGHT_PER_LOG_ODDS = 2.0, 4.0
_SPATIAL_SHARE = 0.3
_SAMPLED_PIXELS = 4096


def default_sigmas(sides: Sequence[int], spacing: Sequence[float] | None) -> list[float]:
    """Return the spatial and the bilateral width, in units of a pixel's shortest side.

    A network works at a fixed resolution, so its errors grow with the image. A volume counts as
    its largest cross-section. Smoothing wears a ball down twice as fast as a disc, so its kernels
    have half the variance.
    """
    side = math.sqrt(math.prod(sorted(np.multiply(sides, spacing or 1))[-2:]))
    widths = (max(share * side, least) for share, least in (_SPATIAL_WIDTH, _BILATERAL_WIDTH))
    return [width / math.sqrt(len(sides) - 1) for width in widths]


def fill_weights(
    spatial: float | None, bilateral: float | None, values: Array, logits: bool
) -> list[Array]:
    """Return the two weights of each item of values ``(B, H, W, L)``, with defaults for None.

    A kernel moves a pixel's log-odds by about its weight, so it must outweigh the prediction.
    """
    ones = arrays.namespace(values).ones(len(values), np.float32)
    if bilateral is None or (bilateral == 0 and spatial is None):
        strength = _LEAST_WEIGHT + _WEIGHT_PER_LOG_ODDS * _log_odds(values, logits)
    else:
        strength = bilateral * ones
    return [
        _SPATIAL_SHARE * strength if spatial is None else spatial * ones,
        strength if bilateral is None else bilateral * ones,
    ]


def _log_odds(values: Array, logits: bool) -> Array:
    """Return ``log(mean(likeliest) / mean(runner-up))`` over the pixels that prefer a label.

    Means of probabilities follow the pixels in doubt, and not how sure the easy ones are.
    """
    xp, (n_items, height, width, n_labels) = arrays.namespace(values), values.shape
    stride = max(height * width // _SAMPLED_PIXELS, 1)
    while math.gcd(stride, width) > 1:  # so that every column is sampled
        stride += 1
    ranked = xp.sort(values.reshape(n_items, -1, n_labels)[:, ::stride], axis=2)
    if logits:
        ranked = xp.exp(ranked - ranked[..., -1:])
        ranked /= ranked.sum(axis=2, keepdims=True)
    is_known = ranked[..., -1] > ranked[..., 0]
    first, second = (
        (xp.maximum(ranked[..., k], LEAST_PROBABILITY) * is_known).sum(axis=1, dtype=np.float64)
        for k in (-1, -2)
    )
    tiny = LEAST_PROBABILITY**2  # an item that knows nothing has odds of 1
    return xp.log((first + tiny) / (second + tiny)).astype(np.float32)
