"""Take the background's share out of the colours of partly transparent pixels."""

from typing import Any

import numpy as np

from latticemrf.backends.arrays import Array, namespace
from latticemrf.backends.memory import require_memory
from latticemrf.imaging.matting import conjugate
from latticemrf.imaging.matting.morphology import dilate
from latticemrf.imaging.matting.photo import Photo

_SMOOTHNESS, _EDGE_SMOOTHNESS = 1e-2, 0.03
_INERTIA = 1e-6  # holds a colour that nothing else settles at the photo's
_TOL, _MAX_ITER = 3e-5, 200
_BYTES_PER_PIXEL = 800


def unmix(photo: Photo, alpha: Array, out: Array) -> None:
    """Write the object's colours in `out`, a copy of the photo's pixels, where 0 < alpha < 1.

    F and B minimise ``sum (a F + (1 - a) B - I)^2 + sum w_pq (|F_p - F_q|^2 + |B_p - B_q|^2)``
    on those pixels and their pure neighbours. w grows with ``|a_p - a_q|``.
    """
    soft = (alpha > 0) & (alpha < 1)
    places = np.flatnonzero(dilate(soft, 2))
    n = len(places)
    if not n:
        return
    require_memory(namespace(alpha), _BYTES_PER_PIXEL * n, f"the colours of a band of {n:,} pixels")
    shares, levels = alpha.take(places).astype(float), photo.levels(places)
    entries, columns = _smoothing(places, shares, alpha.shape[1])
    smooth = conjugate.sparse_matrix(entries, columns, 0)
    matrix = _normal_equations(entries, columns, shares)
    # The unknowns are the changes from F = B = I, which mix exactly but are not smooth.
    changes = np.stack(
        [
            conjugate.solve(matrix, np.tile(-(smooth @ row), 2), _TOL, _MAX_ITER)[:n]
            for row in levels
        ]
    )
    changes = changes.clip(np.minimum(-levels, 0), np.maximum(1 - levels, 0))
    is_soft = soft.take(places)
    where = np.divmod(places[is_soft], alpha.shape[1])
    half_span = photo.white / 2 - photo.black / 2
    out[where] = _as_dtype(out[where] + 2 * changes.T[is_soft] * half_span, out.dtype)


def _smoothing(places: Array, alpha: Array, width: int) -> tuple[Array, Array]:
    """Return the entries and columns of the Laplacian of four neighbours, its diagonal first."""
    xp, n, x = namespace(places), len(places), places % width
    entries, columns = xp.zeros((5, n)), xp.empty((5, n), np.int32)
    columns[0] = xp.arange(n)
    steps = (-width, True), (-1, x > 0), (1, x < width - 1), (width, True)
    for row, (step, is_inside) in enumerate(steps, 1):
        found = np.searchsorted(places, places + step) % n
        is_joined = (places[found] == places + step) & is_inside
        entries[row] = -(_SMOOTHNESS + _EDGE_SMOOTHNESS * abs(alpha - alpha[found])) * is_joined
        columns[row] = np.where(is_joined, found, n)
    entries[0] = -entries.sum(axis=0)
    return entries, columns


def _normal_equations(entries: Array, columns: Array, alpha: Array) -> Any:
    """Return the matrix for F and then B: each is smoothed, and mixed with the other."""
    n, mixed = len(alpha), alpha * (1 - alpha)
    own = np.concatenate([np.tile(entries, 2), np.tile(mixed, 2)[None]])
    own[0] += np.concatenate([alpha, 1 - alpha]) ** 2 + _INERTIA
    fore = np.concatenate([np.where(columns < n, columns, 2 * n), columns[:1] + n])
    back = np.concatenate([columns + n, columns[:1]])
    return conjugate.sparse_matrix(own, np.concatenate([fore, back], axis=1), 0)


def _as_dtype(values: Array, dtype: np.dtype[Any]) -> Array:
    if dtype.kind == "b":
        return values > 0.5
    if dtype.kind == "f":
        return values.clip(np.finfo(dtype).min, np.finfo(dtype).max)
    limits = np.iinfo(dtype)
    # As a float, the largest 64-bit integer rounds up and out of range.
    return np.rint(values.clip(limits.min, np.nextafter(float(limits.max), 0)))
