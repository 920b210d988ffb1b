"""The parameters of denoising, estimated once for a whole image."""

import math
import warnings
from dataclasses import dataclass

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.grid.model import GridMRF
from latticemrf.grid.pairwise import Potts
from latticemrf.imaging.flip_rate import MAX_RATE
from latticemrf.imaging.grey import Grey
from latticemrf.imaging.noise_model import (
    Blank,
    costs_by_shade,
    fit_noise_model,
    least_smoothness,
    threshold,
)
from latticemrf.imaging.smoothness import estimate_smoothness
from latticemrf.imaging.tiles import Tiles


@dataclass(frozen=True)
class Threshold:
    """There is nothing to smooth: shades above `shade` are bright."""

    shade: float


@dataclass(frozen=True)
class Restoration:
    """`costs` is on the host, and has a row a shade."""

    costs: Array
    smoothness: float

    def model(self, shades: Array) -> GridMRF:
        unary = arrays.beside(self.costs, shades).take(shades, axis=0)
        return GridMRF(unary, Potts(self.smoothness))


def fit_restoration(
    grey: Grey,
    tiles: Tiles,
    noise: float | None,
    smoothness: float | None,
    progress: bool,
    backend: str,
) -> Restoration | Threshold:
    """Estimate whichever parameters were not given. Of the pixels, only `tiles` are read."""
    model = fit_noise_model(grey, tiles.shades, noise)
    if isinstance(model, Blank):
        return Threshold(-math.inf if model.is_bright else math.inf)
    if model.rates is None:
        warnings.warn(
            f"no noise level below {MAX_RATE} explains this image, which may be striped or "
            "dithered, so it was not smoothed. Give the noise level to smooth it anyway",
            stacklevel=3,
        )
    if model.rates is None or not any(model.rates):
        return Threshold(threshold(model.levels))
    costs = costs_by_shade(model.levels, model.rates)
    if smoothness is None:
        least = least_smoothness(tiles.shades, model.levels, model.rates)
        beside = arrays.beside(costs, tiles.shades)
        smoothness = estimate_smoothness(tiles, beside, least, progress, backend)
    return Restoration(costs, smoothness)
