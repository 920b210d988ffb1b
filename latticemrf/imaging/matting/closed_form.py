"""Solve for alpha on a band, with every other pixel held at its value."""

import numpy as np

from latticemrf.backends.arrays import Array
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
    from scipy import sparse  # slow to import

    places = np.flatnonzero(band)
    n = len(places)
    if not n:
        return
    require_memory(np, _BYTES_PER_UNKNOWN * n, f"matting a band of {n:,} pixels")
    numbers = np.full(band.shape, n, np.int32)
    numbers.put(places, np.arange(n))
    entries = laplacian_rows(photo, band, numbers)

    start = alpha.take(places)
    residual = weights * (targets - start.astype(float))
    columns = np.empty((25, n), np.int32)
    for entry, (y, x) in enumerate(np.ndindex(5, 5)):
        # An entry that reaches past the photo's border is 0, so any pixel serves there.
        neighbours = places + ((y - 2) * band.shape[1] + x - 2)
        residual -= entries[entry] * alpha.take(neighbours, mode="clip")
        columns[entry] = numbers.take(neighbours, mode="clip")
    entries[CENTRE] += weights + _INERTIA
    is_free = n > columns.T
    starts = np.append(0, is_free.sum(axis=1).cumsum())
    starts = starts.astype(np.min_scalar_type(-max(starts[-1] + 1, 1 << 16)))  # int32 if it fits
    matrix = sparse.csr_array((entries.T[is_free], columns.T[is_free], starts), shape=(n, n))
    alpha.put(places, (start + conjugate.solve(matrix, residual, tol, _MAX_ITER)).clip(0, 1))
