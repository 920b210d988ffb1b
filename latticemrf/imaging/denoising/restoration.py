"""Choose how an image is restored, once for all of it."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array, ArrayLike
from latticemrf.backends.selection import Backend
from latticemrf.grid.neighbourhood import check_spacing
from latticemrf.imaging.access import IN_MEMORY, Access
from latticemrf.imaging.denoising.blank import is_blank, outliers_as_picture
from latticemrf.imaging.denoising.class_maps import check_for_classes
from latticemrf.imaging.denoising.learned import Learned
from latticemrf.imaging.denoising.levels import Levels, count_by_context, fit_levels, with_full_ink
from latticemrf.imaging.denoising.methods import DEFAULT_METHOD, check_method
from latticemrf.imaging.denoising.potts import (
    FlipRates,
    PottsModel,
    closest_smoothness,
    costs_by_shade,
    flip_rates,
)
from latticemrf.imaging.denoising.specks import Noise, measure_noise, rates_by_level
from latticemrf.imaging.denoising.tiles import representative_tiles
from latticemrf.imaging.denoising.volumes import CLUMP_WEIGHT, predictive_smoothness
from latticemrf.imaging.grey import BRIGHT_OUTLIER, LEFT_OUT, Grey
from latticemrf.imaging.options import check_smoothness


@dataclass(frozen=True)
class Options:
    """What the caller chose. None is estimated."""

    noise: float | None = None
    smoothness: float | None = None
    method: str = DEFAULT_METHOD


@dataclass(frozen=True)
class Threshold:
    """There is nothing to smooth: shades above `shade` are bright."""

    shade: float

    def restore(self, shades: Array) -> Array:
        """Outliers take their own side, unless the page is blank."""
        if math.isinf(self.shade) or shades.dtype == np.uint8:
            return shades > self.shade
        return ((shades > self.shade) & (shades < LEFT_OUT)) | (shades == BRIGHT_OUTLIER)


def check_options(noise: float | None, smoothness: float | None, method: str) -> Options:
    if noise is not None:
        noise = checks.real_number(noise, "noise")
        if not 0 <= noise < 0.5:
            raise ValueError(f"noise must be at least 0 and below 0.5, not {noise}")
    if smoothness is not None:
        smoothness = check_smoothness(smoothness)
    return Options(noise, smoothness, check_method(method))


def volume_spacing(spacing: ArrayLike | None, n_axes: int) -> tuple[float, ...] | None:
    """Return a voxel's sides in units of the shortest, or None for an image."""
    if n_axes == 3:
        return check_spacing(spacing, 3) or (1.0, 1.0, 1.0)
    if spacing is not None:
        raise ValueError(
            "spacing is for a volume, and has three numbers: leave it out for an image"
        )
    return None


def fit_restoration(
    pixels: Array,
    grey: Grey,
    options: Options,
    spacing: tuple[float, ...] | None,
    backend: Backend,
    progress: bool = False,
    access: Access = IN_MEMORY,
) -> tuple[Learned | PottsModel | Threshold, Array]:
    """Estimate what the options leave open, from a bounded part of an image ``(..., C)``.

    A volume has a `spacing`. Also return the shades to which the result applies.
    """
    tiles = representative_tiles(grey.shades, access)

    @functools.cache
    def restored(levels: Levels | None) -> Array:
        return Learned.of(levels, tiles).restore(tiles.shades, backend)

    @functools.cache
    def noise_at(levels: Levels | None) -> Noise:
        return measure_noise(
            *map(tiles.by_region, (tiles.shades > _threshold(levels), tiles.usual))
        )

    def rates_at(levels: Levels | None) -> FlipRates:
        bright = tiles.shades > _threshold(levels)
        if spacing is None:
            return flip_rates(bright, restored(levels), tiles.usual)
        return rates_by_level(
            tiles.by_region(bright), tiles.by_region(tiles.usual), noise_at(levels)
        )

    levels = None
    if not grey.two_valued:
        counts = count_by_context(tiles)
        levels = fit_levels(counts)
        is_empty = is_blank(tiles, counts, levels, grey)
        if is_empty and (picture := outliers_as_picture(grey, access)) is not None:
            return fit_restoration(pixels, picture, options, spacing, backend, progress, access)
        # JPEG leaves flat patches on blank paper too, but classes are numbered from near black.
        if is_empty and tiles.mean(tiles.shades) >= grey.mid_grey:
            return Threshold(-math.inf), grey.shades
        parts = access.fetch(*(pixels[region] for region in tiles.regions))
        colours = np.stack(parts).reshape(*tiles.shades.shape, -1)
        # A caller who describes the noise or the smoothness has said that there are two levels.
        is_described = options.noise is not None or options.smoothness is not None
        check_for_classes(colours, arrays.beside(tiles.usual, colours), may_refuse=not is_described)
        if is_empty:
            return Threshold(math.inf), grey.shades
        # If the errors that such noise would cause are missing, the greys are soft edges.
        if levels.crossing_rate > 1e-3 and levels.crossing_rate > 10 * max(rates_at(levels)):
            levels = with_full_ink(levels, counts)
    if options == Options() and spacing is None:
        return Learned.of(levels, tiles), grey.shades

    rates = rates_at(levels) if options.noise is None else FlipRates(options.noise, options.noise)
    if not any(rates):
        return Threshold(_threshold(levels)), grey.shades
    costs, smoothness = costs_by_shade(levels, rates), options.smoothness
    if smoothness is None and spacing is None:
        smoothness = closest_smoothness(tiles, costs, restored(levels), progress, backend.name)
    elif smoothness is None and spacing is not None and not noise_at(levels).is_clumped:
        unary = arrays.beside(costs, tiles.shades).take(tiles.by_region(tiles.shades), axis=0)
        smoothness = predictive_smoothness([unary], spacing, progress, backend.name)
    elif smoothness is None:
        smoothness = CLUMP_WEIGHT
    return PottsModel(costs, smoothness, spacing), grey.shades


def _threshold(levels: Levels | None) -> int:
    """Return the brightest shade that is nearer to the dark level."""
    return 0 if levels is None else int(levels.midpoint)
