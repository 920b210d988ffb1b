"""The rows of the matting Laplacian that belong to a band."""

from itertools import product

import numpy as np

from latticemrf.backends.arrays import Array, namespace, on_gpu
from latticemrf.imaging.matting.morphology import dilate
from latticemrf.imaging.matting.photo import Photo

EPSILON = 1e-7
CENTRE = 12  # of a row's 5×5 entries
_WINDOW = list(product((-1, 0, 1), repeat=2))
# Few enough to stay in a CPU's cache. On a GPU each pass costs some 400 launches.
_WINDOWS_PER_PASS, _WINDOWS_PER_GPU_PASS = 1 << 13, 1 << 18


def laplacian_rows(photo: Photo, band: Array, numbers: Array) -> Array:
    """Return ``(25, n)``: the entries of L between each pixel of `band` and the 5×5 around it.

    `numbers` counts the band's pixels in raster order, and is n elsewhere.
    """
    xp, inside = namespace(band), np.zeros_like(band)
    per_pass = _WINDOWS_PER_GPU_PASS if on_gpu(band) else _WINDOWS_PER_PASS
    inside[1:-1, 1:-1] = dilate(band, 1, square=True)[1:-1, 1:-1]
    centres = np.flatnonzero(inside)
    steps = xp.array([y * band.shape[1] + x for y, x in _WINDOW])
    entries = xp.zeros((25, int(np.count_nonzero(band)) + 1))
    for first in range(0, len(centres), per_pass):
        some = centres[first : first + per_pass]
        places = steps[:, None] + some
        distinct, index = _distinct(places)
        whitened = _whiten(photo.colours(distinct).take(index, axis=1))
        for i, (y, x) in enumerate(_WINDOW):
            terms = -1 / 9 - np.einsum("cn,cjn->jn", whitened[:, i], whitened)
            terms[i] += 1
            rows = numbers.take(places[i]).astype(np.intp)
            for (v, u), term in zip(_WINDOW, terms, strict=True):
                xp.add.at(entries[CENTRE + 5 * (v - y) + u - x], rows, term)
    return entries[:, :-1]


def _distinct(places: Array) -> tuple[Array, Array]:
    """Do what `np.unique` does with `return_inverse`, without sorting."""
    xp, least = namespace(places), int(places[0, 0])
    used = xp.zeros(int(places[-1, -1]) + 1 - least, bool)
    used[places - least] = True
    distinct, ranks = np.flatnonzero(used), xp.empty(len(used), np.int32)
    ranks[distinct] = xp.arange(len(distinct))
    return distinct + least, ranks[places - least]


def _whiten(colours: Array) -> Array:
    """Turn ``(3, 9, n)`` into e, with ``e_i . e_j = (I_i - mu)' (9 Sigma + eps)^-1 (I_j - mu)``.

    This is Gram-Schmidt on the centred channels, each extended by a row of ``sqrt(eps) * eye(3)``.
    """
    columns = namespace(colours).zeros((3, 12, colours.shape[2]))
    columns[:, :9] = colours - colours.mean(axis=1, keepdims=True)
    for channel, column in enumerate(columns):
        column[9 + channel] = np.sqrt(EPSILON)
        for done in columns[:channel]:
            column -= done * np.einsum("jn,jn->n", done, column)
        column /= np.sqrt(np.einsum("jn,jn->n", column, column))
    return columns[:, :9]
