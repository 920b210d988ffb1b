"""Solve for alpha on a band, with every other pixel held at its value."""

import numpy as np

from latticemrf.backends.arrays import Array, namespace
from latticemrf.backends.memory import require_memory
from latticemrf.imaging.matting import conjugate
from latticemrf.imaging.matting.laplacian import CENTRE, laplacian_rows
from latticemrf.imaging.matting.photo import Photo

_BYTES_PER_UNKNOWN = 600
_MAX_ITER = 500
# Holds a pixel that lies in no window, as in a photo of two rows, at its starting value.
_INERTIA = 1e-9


def solve_band(
    photo: Photo, band: Array, alpha: Array, tol: float, weights: Array = 0.0, targets: Array = 0.0
) -> None:
    """Minimise ``a' L a + sum(weights * (a - targets)^2)`` over `band`, in place in `alpha`.

    `weights` and `targets` have a value for each pixel of the band, in raster order.
    """
    xp, places = namespace(band), np.flatnonzero(band)
    n = len(places)
    if not n:
        return
    require_memory(xp, _BYTES_PER_UNKNOWN * n, f"matting a band of {n:,} pixels")
    numbers = xp.full(band.shape, n, np.int32)
    numbers.put(places, xp.arange(n, dtype=np.int32))
    entries = laplacian_rows(photo, band, numbers)

    start = alpha.take(places)
    residual = weights * (targets - start.astype(float))
    columns = xp.empty((25, n), np.int32)
    for entry, (y, x) in enumerate(np.ndindex(5, 5)):
        # An entry that reaches past the photo's border is 0, so any pixel serves there.
        neighbours = (places + ((y - 2) * band.shape[1] + x - 2)).clip(0, band.size - 1)
        residual -= entries[entry] * alpha.take(neighbours)
        columns[entry] = numbers.take(neighbours)
    entries[CENTRE] += weights + _INERTIA
    matrix = conjugate.sparse_matrix(entries, columns, CENTRE)
    solution = start + conjugate.solve(matrix, residual, tol, _MAX_ITER)
    alpha.put(places, solution.clip(0, 1).astype(alpha.dtype))
