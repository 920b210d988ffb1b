"""Functions that build a model from any part of an image."""

import dask.array as da
import numpy as np
from scipy.ndimage import gaussian_filter

import latticemrf as lm

TABLE = np.array([[0, 1.0, 0.3], [0.6, 0, 1.2], [0.9, 0.2, 0]])
LEVELS = np.array([0.2, 0.5, 0.8])
# Odd corners, a sliver, and chunks shorter than a halo.
RAGGED = ((23, 1, 26, 3, 18), (31, 19, 33))


def picture(shape=(71, 83), seed=0):
    rng = np.random.default_rng(seed)
    smooth = gaussian_filter(rng.normal(size=shape), 3)
    return 0.5 + 0.2 * smooth / smooth.std() + rng.normal(0, 0.15, shape)


def lazy(array, chunks=RAGGED):
    return da.from_array(array, chunks=(*chunks, *array.shape[2:]))


def costs(tile, levels=LEVELS):
    return 6 * (tile[..., None] - levels) ** 2


def ising(tile):
    return lm.GridMRF.ising(tile.shape, coupling=0.45, field=tile - 0.5)


def uniform_ising(tile):
    return lm.GridMRF.ising(tile.shape, coupling=0.45)


def contrast(tile, connectivity=4, levels=LEVELS):
    weights = lm.contrast_weights(tile, scale=0.1, connectivity=connectivity)
    return lm.GridMRF(
        costs(tile, levels), lm.Potts(1.5), weights=weights, connectivity=connectivity
    )


def eight_neighbours(tile):
    return contrast(tile, 8)


def table(tile):
    return lm.GridMRF(np.where(tile[..., None] > [9, 9, 0.7], np.inf, costs(tile)), TABLE)


def edge_tables(tile):
    right, down = lm.contrast_weights(tile, scale=0.1)
    tables = lm.EdgeTables(right[..., None, None] * TABLE, down[..., None, None] * TABLE.T)
    return lm.GridMRF(costs(tile), tables)


def seam(tile):
    return lm.GridMRF(costs(tile), lm.Seam(np.stack([tile, tile**2, 1 - tile])))


def truncated(tile):
    return lm.GridMRF(costs(tile, np.linspace(0, 1, 9)), lm.TruncatedLinear(0.4, 3))


FORMS = [ising, uniform_ising, contrast, eight_neighbours, table, edge_tables, seam, truncated]
