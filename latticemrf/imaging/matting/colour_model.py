"""Estimate alpha from a pixel's colour alone, with a local Gaussian for each side."""

from typing import NamedTuple

import numpy as np

from latticemrf.backends.arrays import Array, beside
from latticemrf.backends.cuda.scipy import scipy_for
from latticemrf.imaging.matting.photo import Photo
from latticemrf.imaging.sums import group_sums

_CELL = 8  # pixels along the side of a cell, which shares one model
_NOISE = 3e-5  # the variance that every colour has at least
_MIXES = np.array([0.1, 0.5, 0.9])  # the values of alpha at which a covariance is worked out
_LARGEST_MOMENT = 4.0  # colours reach 1.5
_UPPER = np.triu_indices(3)
_SYMMETRIC = np.array([[0, 1, 2], [1, 3, 4], [2, 4, 5]])


class Estimate(NamedTuple):
    """The likeliest `alpha`, its `precision`, and the colour's `misfit` in variances."""

    alpha: Array
    precision: Array
    misfit: Array


class Samples:
    """The moments of a lattice of pixels, and of some `extra` ones. `scale` coarsens both grids."""

    def __init__(self, photo: Photo, extra: Array, scale: int) -> None:
        chosen = extra.copy()
        chosen[:: 2 * scale, :: 2 * scale] = True
        self.photo, self.places, self._side = photo, np.flatnonzero(chosen), _CELL * scale
        self._grid = tuple(-(-length // self._side) for length in extra.shape)
        self._cells, colours = self.cells_of(self.places), photo.colours(self.places)
        products = colours[_UPPER[0]] * colours[_UPPER[1]]
        self._moments = np.vstack([np.ones_like(colours[0]), colours, products])

    def cells_of(self, places: Array) -> Array:
        rows, columns = np.divmod(places, self.photo.pixels.shape[1])
        return rows // self._side * self._grid[1] + columns // self._side

    def gaussians(self, region: Array, reach: float, cells: Array) -> tuple[Array, Array]:
        """Return the mean and covariance of `region` within `reach` cells of each of `cells`."""
        ndimage = scipy_for(region)
        n_cells = self._grid[0] * self._grid[1]
        bins = np.where(region.take(self.places), self._cells, n_cells)
        limit = _LARGEST_MOMENT * self._side**2
        sums = np.stack([group_sums(bins, row, n_cells + 1, limit)[:-1] for row in self._moments])
        # Where the region has no pixel near, further ones count, then all, then the whole photo.
        near, far = (
            ndimage.gaussian_filter(sums.reshape(-1, *self._grid), sigma, truncate=3, axes=(1, 2))
            for sigma in (reach, 3 * reach)
        )
        fallback = 1e-6 * sums.mean(axis=1) + 1e-15 * self._moments.mean(axis=1)
        local = (near + 1e-2 * far).reshape(-1, n_cells)[:, cells].T + fallback
        mean, squares = np.split(local[:, 1:] / local[:, :1], [3], axis=1)
        return mean, squares[:, _SYMMETRIC] - mean[:, :, None] * mean[:, None, :]


class ColourModel:
    """For ``I = a F + (1 - a) B``, with F and B like the colours of two regions nearby.

    It serves the pixels at `places`.
    """

    def __init__(
        self, samples: Samples, fore: Array, back: Array, reach: float, places: Array
    ) -> None:
        used = np.bincount(samples.cells_of(places)) > 0
        self._samples, self._ranks = samples, used.cumsum() - 1
        (f_mean, f_cov), (b_mean, b_cov) = (
            samples.gaussians(region, reach, np.flatnonzero(used)) for region in (fore, back)
        )
        mix, noise = beside(_MIXES[:, None, None, None], fore), beside(_NOISE * np.eye(3), fore)
        covariance = mix**2 * f_cov + (1 - mix) ** 2 * b_cov + noise
        whitening = _inverse_cholesky(covariance)
        self._whitening = whitening.reshape(-1, 9).T.copy()
        self._origin, self._axis = (
            np.einsum("mnij,nj->imn", whitening, colour).reshape(3, -1)
            for colour in (b_mean, f_mean - b_mean)
        )

    def estimate(self, places: Array, guess: Array) -> Estimate:
        """Project each colour on the line from B to F. A `guess` of alpha picks the covariance."""
        mix = (guess > 1 / 3).astype(np.intp) + (guess > 2 / 3)
        models = mix * (self._ranks[-1] + 1) + self._ranks[self._samples.cells_of(places)]
        whitening = self._whitening.take(models, axis=1).reshape(3, 3, -1)
        offset = np.einsum("ijn,jn->in", whitening, self._samples.photo.colours(places))
        offset -= self._origin.take(models, axis=1)
        axis = self._axis.take(models, axis=1)
        precision = (axis**2).sum(axis=0) + 1e-9
        alpha = ((axis * offset).sum(axis=0) / precision).clip(0, 1)
        return Estimate(alpha, precision, ((offset - alpha * axis) ** 2).sum(axis=0))


def _inverse_cholesky(covariance: Array) -> Array:
    """Return the lower triangular W ``(..., 3, 3)`` with ``W covariance W' = I``."""
    whitening = np.zeros_like(covariance)
    for i in range(3):
        row, variance = whitening[..., i, :], covariance[..., i, i].copy()
        row[..., i] = 1
        for j in range(i):
            overlap: Array = sum(whitening[..., j, k] * covariance[..., k, i] for k in range(j + 1))
            row -= overlap[..., None] * whitening[..., j, :]
            variance -= overlap * overlap
        row /= np.sqrt(variance)[..., None]
    return whitening
