"""Take the background's share out of the colours of partly transparent pixels."""

from typing import Any

import numpy as np

from latticemrf.backends.arrays import Array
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
    from scipy import sparse  # slow to import

    soft = (alpha > 0) & (alpha < 1)
    places = np.flatnonzero(dilate(soft, 2))
    n = len(places)
    if not n:
        return
    require_memory(np, _BYTES_PER_PIXEL * n, f"the colours of a band of {n:,} pixels")
    shares, levels = alpha.take(places).astype(float), photo.levels(places)
    smooth = _smoothing(places, shares, alpha.shape[1])
    mixing = sparse.hstack([sparse.diags_array(shares), sparse.diags_array(1 - shares)])
    matrix = (
        mixing.T @ mixing + sparse.block_diag([smooth] * 2) + _INERTIA * sparse.eye_array(2 * n)
    )
    matrix = matrix.tocsr()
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


def _smoothing(places: Array, alpha: Array, width: int) -> Any:
    """Return the Laplacian of the graph of four neighbours."""
    from scipy import sparse

    ends = []
    for step, has_next in ((1, places % width < width - 1), (width, True)):
        found = np.searchsorted(places, places + step).clip(max=len(places) - 1)
        first = np.flatnonzero((places[found] == places + step) & has_next)
        ends.append([first, found[first]])
    first, second = np.hstack(ends)
    weights = _SMOOTHNESS + _EDGE_SMOOTHNESS * abs(alpha[first] - alpha[second])
    upper = sparse.csr_array((weights, (first, second)), shape=(len(places),) * 2)
    graph = upper + upper.T
    return sparse.diags_array(graph.sum(axis=1)) - graph


def _as_dtype(values: Array, dtype: np.dtype[Any]) -> Array:
    if dtype.kind == "b":
        return values > 0.5
    if dtype.kind == "f":
        return values.clip(np.finfo(dtype).min, np.finfo(dtype).max)
    limits = np.iinfo(dtype)
    # As a float, the largest 64-bit integer rounds up and out of range.
    return np.rint(values.clip(limits.min, np.nextafter(float(limits.max), 0)))
