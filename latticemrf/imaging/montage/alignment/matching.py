"""Refine a similarity by Gauss-Newton steps on small tiles (Lucas and Kanade 1981).

Each tile has its own gain and blur, and counts by how well it then matches. So exposure and
defocus do not pull the fit, and a passer-by drops out of it.
"""

import math
from typing import NamedTuple

import numpy as np

from latticemrf.backends.arrays import Array, beside, to_host
from latticemrf.imaging.montage.alignment.pyramid import sample
from latticemrf.imaging.montage.alignment.similarity import Similarity, grid_points

_SIDE = 12
_MAX_TILES = 1024
_MAX_STEPS = 8
_MAX_DISTORTION = 0.5  # a fit that zooms or turns further has run away
_TOLERANCE = 0.01  # in a level's pixels
# Shares of a tile's energy. No tile outweighs the others by matching better than the first.
_LEAST_RESIDUAL, _FLAT_ENERGY = 0.02, 1e-3
# Neighbouring pixels of a level are alike, so a tile has only about this many independent ones.
_SAMPLES_PER_TILE = 12
# A start that is no more significant than this on its own level is not worth following.
_CHANCE = 4


class Fit(NamedTuple):
    """A warp in the pixels of the finest level, and how sure it is."""

    warp: Similarity
    covariance: Array  # of `as_vector(warp)`
    significance: float  # how far the tiles' correlation lies above chance, in standard deviations
    agreement: float  # the same, but by the area that matches more than by how well it does


class _Equations(NamedTuple):
    """Each tile's normal equations, ``information @ as_vector(warp) = target``."""

    information: Array  # (n, 4, 4)
    target: Array  # (n, 4)


def as_vector(warp: Similarity) -> Array:
    return np.array([warp.factor, warp.shift], complex).view(float)


def from_vector(vector: Array) -> Similarity:
    return Similarity(complex(*vector[:2]), complex(*vector[2:]))


def refine(reference: list[Array], pyramid: list[Array], start: int, warp: Similarity) -> Fit:
    """Fit from level `start` to the finest.

    Coarse tiles stay in the fit, and decide it where the photos share no fine detail.
    """
    significance = agreement = 0.0
    # A faint pull towards the start settles what the photos leave open, as along stripes.
    radius = math.hypot(*pyramid[0].shape)
    prior = 1e-6 * np.diag([radius**2, radius**2, 1, 1])
    pooled = _Equations(*(beside(a[None], pyramid[0]) for a in (prior, prior @ as_vector(warp))))
    for level in reversed(range(start + 1)):
        coarser, (points, tiles) = pooled, _choose_tiles(reference[level])
        for _ in range(_MAX_STEPS):
            moved = sample(pyramid[level], warp.rescaled(0.5**level)(points))
            equations, correlation, share = _match(
                tiles, moved, points.mean(axis=(1, 2)), warp, 2**level
            )
            pooled = _Equations(*map(np.concatenate, zip(coarser, equations, strict=True)))
            solution = np.linalg.solve(*(to_host(each.sum(axis=0)) for each in pooled))
            before, warp = warp, from_vector(solution)
            if abs(warp.factor - 1) > _MAX_DISTORTION:
                return Fit(before, prior, 0.0, 0.0)
            if warp.distance(before, pyramid[0].shape) < _TOLERANCE * 2**level:
                break
        share = share * math.sqrt(_SAMPLES_PER_TILE / max(float(share.sum()), 1e-9))
        fisher_z = np.arctanh(correlation.clip(-0.999, 0.999))
        significance = max(significance, float((share * fisher_z).sum()))
        agreement = max(agreement, float((share * correlation).sum()))
        if significance < _CHANCE:
            break
    return Fit(warp, _covariance(pooled, warp), significance, agreement)


def _choose_tiles(level: Array) -> tuple[Array, Array]:
    """Return the points and values of evenly spread tiles with detail, and a rim of one pixel."""
    tops, lefts = (
        beside(
            np.linspace(1, side - _SIDE - 3, max((side - 4) // _SIDE, 1)).round().astype(int), level
        )
        for side in level.shape
    )
    within = beside(np.arange(_SIDE + 2), level)
    bands = level.take(tops[:, None] + within, axis=0)
    tiles = bands.take(lefts[:, None] + within, axis=2).swapaxes(1, 2)
    tiles = tiles.reshape(-1, _SIDE + 2, _SIDE + 2)
    kept = np.flatnonzero((np.square(tiles) > _FLAT_ENERGY).any(axis=(1, 2)))
    chosen = np.linspace(0, len(kept) - 1, min(len(kept), _MAX_TILES)).astype(int)
    kept = kept[beside(chosen, kept)]
    corners = grid_points(tops, lefts).ravel()[kept]
    return corners[:, None, None] + grid_points(within, within), tiles[kept]


def _match(
    tiles: Array, moved: Array, centres: Array, warp: Similarity, pixel_size: int
) -> tuple[_Equations, Array, Array]:
    """Return each tile's equations about `warp`, its correlation and its known share."""
    first, second = _derivatives(tiles), _derivatives(moved)
    is_known = np.isfinite(first + second).all(axis=0)
    first, second = (_unit_energy(np.where(is_known, each, 0)) for each in (first, second))
    share = is_known.mean(axis=1)
    correlation = np.einsum("np,np->n", first[0], second[0])

    # The difference is regressed on the mean's derivatives. A change of gain is a multiple of
    # the mean, and one of blur is a multiple of its Laplacian, so those two are eliminated.
    columns = np.concatenate([(first + second) / 2, first[:1] - second[:1]])
    gram = np.einsum("inp,jnp->nij", columns, columns).astype(float)
    for _ in range(2):
        gram = gram[:, 1:, 1:] - gram[:, 1:, :1] * gram[:, :1, 1:] / (gram[:, :1, :1] + 1e-6)
    weight = share * correlation.clip(0) ** 4 / (gram[:, 2, 2] + _LEAST_RESIDUAL)

    # How far each parameter moves each tile, along x and y of this level.
    motion = np.stack([centres, np.full_like(centres, 1 / pixel_size)], axis=1) / warp.factor
    motion = np.stack([motion, 1j * motion], axis=2).reshape(-1, 4)
    jacobian = np.stack([motion.real, motion.imag], axis=1)
    weighted = weight[:, None, None] * np.einsum("nai,nab->nib", jacobian, gram[:, :2])
    information = np.einsum("nia,naj->nij", weighted[..., :2], jacobian)
    target = weighted[..., 2] + _applied(information, warp)
    return _Equations(information, target), correlation, share


def _applied(information: Array, warp: Similarity) -> Array:
    return np.einsum("nij,j->ni", information, beside(as_vector(warp), information))


def _derivatives(tiles: Array) -> Array:
    """Return the value, Laplacian and x and y slopes inside the rim, as ``(4, n, pixels)``."""
    centre = tiles[:, 1:-1, 1:-1]
    left, right = tiles[:, 1:-1, :-2], tiles[:, 1:-1, 2:]
    up, down = tiles[:, :-2, 1:-1], tiles[:, 2:, 1:-1]
    planes = centre, left + right + up + down - 4 * centre, (right - left) / 2, (down - up) / 2
    return np.stack(planes).reshape(4, len(tiles), _SIDE**2)


def _unit_energy(derivatives: Array) -> Array:
    energy = np.square(derivatives[0]).sum(axis=1, keepdims=True)
    return derivatives / np.sqrt(energy + _FLAT_ENERGY * _SIDE**2)


def _covariance(equations: _Equations, warp: Similarity) -> Array:
    """Add the scatter between tiles, as in a sandwich estimator, to the noise within them."""
    scores = equations.target - _applied(equations.information, warp)
    inverse = np.linalg.inv(to_host(equations.information.sum(axis=0)))
    scatter = to_host(np.einsum("ni,nj->ij", scores, scores))
    return inverse @ scatter @ inverse + inverse / _SAMPLES_PER_TILE
