"""Mean-field in a fully connected CRF, with Gaussian filters on permutohedral lattices.

A filter has three stages. The splat adds each pixel's value to the corners of its simplex, the blur
mixes neighbouring vertices, and the slice interpolates the vertices back at each pixel.

Lattices and fields belong to the backend that made them, and callers never look inside. Arrays
that are passed in are C-contiguous float32 on the backend's device, and are never changed. Only
the guide of a volume has an axis of slices. Its other arrays have D * H rows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.backends.memory import require_memory
from latticemrf.imaging.refinement import permutohedral

__all__ = [
    "build_lattice",
    "field_labels",
    "field_probabilities",
    "filter_backward",
    "gaussian_filter",
    "simplices",
    "start_field",
    "update_field",
]


@dataclass(frozen=True)
class Permutohedral:
    """The simplices of the N pixels of a batch, and their M vertices."""

    corners: Array  # (d + 1, N): vertex indices
    weights: Array  # (d + 1, N): barycentric, times the pixel's normaliser
    neighbours: Array  # (d + 1, 2, M): along each axis, and M where there is none


@dataclass
class Field:
    """The state of mean-field. Arrays are ``(L, B, H, W)``."""

    scores: Array
    distributions: Array
    kernels: Sequence[tuple[Permutohedral, Array]]
    compatibility: Array | None


def build_lattice(
    guide: Array, sigmas: Sequence[float], mask: Array | None = None, is_spatial: bool = True
) -> Permutohedral:
    """Build the lattice of a guide ``(B, H, W, C)`` or ``(B, D, H, W, C)``.

    Each item is filtered separately. `sigmas` are the widths along columns, rows, any slices, and
    channels. If there are none for channels, the guide's values are not read. Unless the lattice
    `is_spatial`, there are widths only for channels, and a pixel's place does not count. `mask`
    ``(N,)`` is 1, or 0 for a pixel that neither sends nor receives.
    See `permutohedral` for the geometry.
    """
    xp, n_corners = arrays.namespace(guide), len(sigmas) + 1
    n_pixels = math.prod(guide.shape[:-1])
    require_memory(xp, 64 * n_corners * n_pixels, f"a lattice for {n_pixels:,} pixels")
    codes, weights = _place_pixels(guide, sigmas, is_spatial)
    vertices, corners = xp.unique(codes.ravel(), return_inverse=True)
    n_vertices = len(vertices)
    require_memory(xp, 8 * (n_corners + 4) * n_vertices, f"a lattice of {n_vertices:,} vertices")
    neighbours = xp.empty((n_corners, 2, n_vertices), np.int32 if n_vertices < 2**31 else np.int64)
    for axis, step in enumerate(permutohedral.axis_codes(len(sigmas)).tolist()):
        for side, wanted in enumerate((vertices - step, vertices + step)):
            found = xp.minimum(xp.searchsorted(vertices, wanted), n_vertices - 1)
            neighbours[axis, side] = xp.where(vertices[found] == wanted, found, n_vertices)
    if mask is not None:
        weights *= mask
    unnormalised = Permutohedral(corners.reshape(codes.shape), weights, neighbours)
    density = _filter_plane(unnormalised, xp.ones(n_pixels, np.float32))
    if mask is not None:
        density += 1 - mask
    return Permutohedral(unnormalised.corners, weights / xp.sqrt(density), neighbours)


def _place_pixels(guide: Array, sigmas: Sequence[float], is_spatial: bool) -> tuple[Array, Array]:
    """Return the code and the weight of each pixel's corners, both ``(d + 1, N)``."""
    xp, d, shape = arrays.namespace(guide), len(sigmas), guide.shape[:-1]
    places = (xp.arange(side).reshape(-1, *[1] * k) for k, side in enumerate(shape[:0:-1]))
    features = [*(places if is_spatial else ()), *xp.moveaxis(guide, -1, 0)]
    scaled = [
        xp.rint(feature.astype(np.float64) * scale).astype(np.int64)
        for feature, scale in zip(
            features, permutohedral.feature_scales(sigmas).tolist(), strict=False
        )
    ]
    positions, tail = xp.empty((d, *shape), np.int64), d * scaled[-1]
    for j in reversed(range(d)):
        tail = tail + scaled[j]
        positions[j] = tail - j * scaled[j - 1]
    positions, one = positions.reshape(d, -1), 1 << permutohedral.FRACTION_BITS
    steps = xp.asarray(permutohedral.axis_codes(d))
    cells = ((positions >> permutohedral.FRACTION_BITS) * steps[:d, None]).sum(axis=0)
    cells += xp.repeat(xp.arange(shape[0]) * permutohedral.item_code(), math.prod(shape[1:]))
    ranked = xp.sort((one - (positions & (one - 1))) * d + xp.arange(d)[:, None], axis=0)
    codes = xp.cumsum(xp.concatenate([cells[None], steps[ranked % d]]), axis=0)
    ends = xp.zeros_like(cells)[None]
    weights = xp.diff(xp.concatenate([ends, ranked // d, ends + one]), axis=0)
    return codes, weights.astype(np.float32) / one


def _blurred_corners(lattice: Permutohedral, plane: Array, is_transposed: bool = False) -> Array:
    """Splat ``(N,)`` values, blur them by (1/2, 1, 1/2) along each axis, and read the corners."""
    xp, n_vertices = arrays.namespace(plane), lattice.neighbours.shape[2]
    shares = (lattice.weights * plane).ravel()
    values = xp.bincount(lattice.corners.ravel(), shares, n_vertices + 1).astype(np.float32)
    for before, after in lattice.neighbours[:: -1 if is_transposed else 1]:
        values[:-1] += 0.5 * (values[before] + values[after])
    return values[lattice.corners]


def _filter_plane(lattice: Permutohedral, plane: Array) -> Array:
    return (_blurred_corners(lattice, plane) * lattice.weights).sum(axis=0)


def gaussian_filter(lattice: Permutohedral, values: Array) -> Array:
    """Return ``K @ values`` for values ``(B, H, W, L)``.

    ``K = G / sqrt(outer(G @ 1, G @ 1))``, where G is the lattice's Gaussian, diagonal included.
    """
    xp = arrays.namespace(values)
    planes = [_filter_plane(lattice, plane.ravel()) for plane in xp.moveaxis(values, 3, 0)]
    return xp.stack(planes, axis=1).reshape(values.shape)


def filter_backward(lattice: Permutohedral, values: Array, upstream: Array, slopes: Array) -> Array:
    """Differentiate ``sum(upstream * (K @ values))``, for two arrays ``(B, H, W, L)``.

    Return the gradient of `values`, ``K.T @ upstream``, and add that of the lattice's weights to
    `slopes` ``(d + 1, N)``. K is not quite symmetric: where vertices are missing, the order of the
    blur's axes matters.
    """
    xp, planes = arrays.namespace(values), []
    for label in range(values.shape[3]):
        sent, received = values[..., label].ravel(), upstream[..., label].ravel()
        returned = _blurred_corners(lattice, received, is_transposed=True)
        slopes += received * _blurred_corners(lattice, sent) + sent * returned
        planes.append((returned * lattice.weights).sum(axis=0))
    return xp.stack(planes, axis=1).reshape(values.shape)


def simplices(lattice: Permutohedral) -> tuple[Array, Array, Array]:
    """Return each pixel's vertices and weights, and the next vertex along each axis.

    The first two are ``(d + 1, N)``, in the order of `filter_backward`'s slopes. Each corner is one
    step beyond the one before, and the first is one step beyond the last. The third is
    ``(d + 1, M)``.
    """
    return lattice.corners, lattice.weights, lattice.neighbours[:, 1]


def start_field(
    values: Array,
    logits: bool,
    kernels: Sequence[tuple[Permutohedral, Array]],
    compatibility: Array | None,
    n_unread: int = 0,
) -> Field:
    """Start from ``Q = softmax(scores)``.

    The scores are `values` ``(B, H, W, L)`` if they are logits, which may be -inf but not for
    all of a pixel's labels, and else ``log(max(values, LEAST_PROBABILITY))``. `kernels` holds
    any number of lattices, each with a weight for each item, ``(B,)``. `compatibility` is a
    symmetric ``(L, L)`` table of costs, or None for Potts, which is minus the identity.

    The caller promises not to read Q, or to check against it, until after `n_unread` updates.
    """
    xp = arrays.namespace(values)
    require_memory(xp, 20 * values.size, f"refining {values.size:,} probabilities")
    scores = xp.moveaxis(values, 3, 0).copy()
    if not logits:
        scores = xp.log(xp.maximum(scores, np.float32(permutohedral.LEAST_PROBABILITY)))
    scores -= scores.max(axis=0)
    return Field(scores, _softmax(scores.copy()), kernels, compatibility)


def update_field(field: Field, check: bool, is_last: bool) -> Array | None:
    """Set ``Q = softmax(scores - sum(weight * K @ Q) @ compatibility)`` at all pixels at once.

    If told to `check`, return each item's largest change of a probability, as a host array.
    `is_last` promises that no update follows.
    """
    xp, old = arrays.namespace(field.scores), field.distributions
    support = xp.zeros_like(old)
    for lattice, weights in field.kernels:
        for total, plane in zip(support, old, strict=True):
            filtered = _filter_plane(lattice, plane.ravel()).reshape(plane.shape)
            total += weights[:, None, None] * filtered
    if field.compatibility is not None:
        support = xp.einsum("ab,bnyx->anyx", -field.compatibility, support)
    support += field.scores
    field.distributions = _softmax(support)
    if not check:
        return None
    return arrays.to_host(abs(field.distributions - old).max(axis=0).max(axis=2).max(axis=1))


def _softmax(scores: Array) -> Array:
    scores -= scores.max(axis=0)
    arrays.namespace(scores).exp(scores, out=scores)
    scores /= scores.sum(axis=0)
    return scores


def field_labels(field: Field) -> Array:
    """Return each pixel's first likeliest label, as a new int32 array ``(B, H, W)``."""
    return field.distributions.argmax(axis=0).astype(np.int32)


def field_probabilities(field: Field) -> Array:
    """Return Q as ``(B, H, W, L)``. The next update may overwrite it."""
    xp = arrays.namespace(field.distributions)
    return xp.ascontiguousarray(xp.moveaxis(field.distributions, 0, 3))
