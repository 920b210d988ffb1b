"""A shrunken copy of the photo, on which the regions are found."""

from collections.abc import Sequence

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.imaging.segmentation.colours import Picture
from latticemrf.imaging.segmentation.cuts import edge_weights
from latticemrf.imaging.segmentation.mixture import fit_mixture, monomials, spread_sample

EIGHT_NEIGHBOURS = np.ones((3, 3), bool)


class Sketch:
    """A small picture's `colours` ``(C, H, W)``, its edge `weights` and its colour models."""

    def __init__(self, picture: Picture) -> None:
        self.shape = picture.shape
        self.colours = picture.colours()
        self.weights = edge_weights(self.colours)
        self._terms = monomials(self.colours)

    def colour_cost(self, region: Array, n_components: int, min_variance: float) -> Array:
        """Return ``-log p(colour)`` ``(H, W)`` under a mixture fitted to a mask's pixels."""
        samples = self.colours.reshape(len(self.colours), -1)[:, spread_sample(region)]
        mixture = fit_mixture(samples, n_components, min_variance)
        return mixture.cost(self._terms).reshape(self.shape)

    def frame(self) -> Array:
        """Return the mask of the outermost pixels."""
        frame = np.ones(self.shape, bool)
        frame[1:-1, 1:-1] = False
        return frame


def clipped_costs(costs: Sequence[Array], limit: float) -> Array:
    """Stack each label's costs, at most `limit` above the best, so that no pixel is certain."""
    stacked = np.stack(costs)
    return np.minimum(stacked - stacked.min(axis=0), limit)


def pieces_touching(region: Array, anchors: Array) -> Array:
    """Return the connected pieces of `region` that hold a pixel of `anchors`."""
    from scipy import ndimage

    pieces, n_pieces = ndimage.label(region, EIGHT_NEIGHBOURS)
    kept = np.zeros(n_pieces + 1, bool)
    kept[pieces[anchors & region]] = True
    return kept[pieces]
