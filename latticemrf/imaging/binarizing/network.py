"""The network that finds ink, and its inputs. The script that trains it builds it from here too."""

import math

import numpy as np

from latticemrf.backends.arrays import Array, namespace, on_gpu
from latticemrf.backends.cpu.threads import for_each_band
from latticemrf.backends.cuda.scipy import scipy_for
from latticemrf.imaging.binarizing.page import Page
from latticemrf.imaging.network.solver import Architecture, Layer

_LAYERS = (
    Layer("same", 16),
    *[Layer("down", 32), Layer("same", 32)] * 2,
    *[Layer("same", 32), Layer("down", 32)] * 2,
    *[Layer("same", 32)] * 2,
    *[Layer("up", 32), Layer("same", 32)] * 3,
    Layer("up", 16),
    Layer("same", 16),
    Layer("out", 1),
)
# Pixels up to 67 away have a say, but those past this reach have next to none.
ARCHITECTURE = Architecture(6, _LAYERS, 48, __package__)
# The side of each window in which contrast is normalised, and the least spread that is assumed
# there, as a share of the writing's depth.
_WINDOWS = ((9, 0.04), (33, 0.1))


def inputs_of(page: Page) -> list[Array | float]:
    """Return four planes and two numbers, none of which is far from 0."""
    grey, ground, ndimage = page.grey, page.ground_per_pixel, scipy_for(page.grey)
    darkness = np.clip((1 - grey / ground) * (2 / page.depth) - 0.5, -2, 4)
    contrasts = namespace(grey).empty((len(_WINDOWS), *grey.shape), np.float32)

    def normalise(first: int, stop: int) -> None:
        for (side, least), contrast in zip(
            _WINDOWS[first:stop], contrasts[first:stop], strict=True
        ):
            mean, mean_square = (ndimage.uniform_filter(each, side) for each in (grey, grey * grey))
            variance = np.maximum(mean_square - mean * mean, 0) + (least * page.depth) ** 2
            np.divide(mean - grey, np.sqrt(variance), out=contrast)

    if on_gpu(grey):  # the current device and stream are this thread's
        normalise(0, len(_WINDOWS))
    else:
        for_each_band(normalise, len(_WINDOWS), grey.size)
    level = 3 * np.minimum(grey, 1.6) - 2.2
    return [
        darkness,
        *contrasts,
        level,
        math.log(page.depth / 0.4),
        2 * math.log(min(page.sharpness, page.usual_sharpness) / 0.3),
    ]
