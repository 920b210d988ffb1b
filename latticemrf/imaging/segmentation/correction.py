"""Find, on a thumbnail, the whole mistake that a dab points at."""

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.imaging.segmentation.cuts import Cutter, RepeatedCut
from latticemrf.imaging.segmentation.thumbnail import Thumbnail, pieces_touching

_N_COMPONENTS = 5
_MIN_VARIANCE = 1.0
_COST_LIMIT = 30.0
_POTTS_FACTOR = 0.6
# Two guesses at what keeps its label. One is all but the share that is geodesically nearest to the
# dab. The other is the farthest share, and all that lies this many of the dab's depths away.
_NEAREST_SHARE, _FARTHEST_SHARE, _FAR_DEPTHS = 0.25, 0.15, 5
# The log odds of a change, for each unit of evidence from the colours and from geodesic nearness.
_COLOUR_WEIGHT, _NEARNESS_WEIGHT = 0.23, 0.5
_COLOUR_LIMIT, _NEARNESS_LIMIT = 6.0, 3.0
_INERTIA = 1.35
# People dab in the middle of a mistake, so it seldom reaches much further from the outline than the
# dab does. Only colours that leave no doubt outweigh this.
_DEPTH_WEIGHT, _DEPTH_LIMIT = 3.3, 1.2
_DECISIVE = 9.0
# So does a flat patch, if nearly all that borders on it differs by several times its own spread.
_PATCH_BONUS, _CRISP_SHARE, _CONTRAST, _LEAST_CONTRAST = 9.0, 0.97, 2.5, 20.0


class MistakeFinder:
    """Keeps a thumbnail's network, and its flow, from one dab to the next."""

    def __init__(self, thumbnail: Thumbnail, cutter: Cutter) -> None:
        self._thumbnail = thumbnail
        self._cut = RepeatedCut(cutter, thumbnail.weights, _POTTS_FACTOR)

    def find(self, settled: Array, dabbed: Array, opposed: Array) -> Array:
        """Return the `dabbed` cells, and those that should change along with them.

        The `settled` cells have the dab's label already. The `opposed` ones must not take it.
        """
        settled, opposed = settled & ~dabbed, opposed & ~dabbed
        free = ~(settled | dabbed | opposed) & self._thumbnail.counted
        if not free.any():
            return dabbed
        gains = self._log_odds(settled, dabbed, opposed, free)
        # The old outline is free, or a cut would gain by wiping out a thin part along with it.
        gains -= self._cut.outline_costs(settled)
        gains[~free] = np.where(settled | dabbed, np.inf, -np.inf)[~free]
        return pieces_touching(self._cut.solve(gains) & ~settled, dabbed)

    def _log_odds(self, settled: Array, dabbed: Array, opposed: Array, free: Array) -> Array:
        from scipy import ndimage

        graph, spacing = self._thumbnail.graph, self._thumbnail.spacing
        geodesic = graph.distance_from(dabbed)
        distance = ndimage.distance_transform_edt(~dabbed, spacing)
        depths = np.full(free.shape, max(free.shape) / 8)  # below the outline, if there is one
        if settled.any():
            depths = ndimage.distance_transform_edt(~settled, spacing)
        depth = depths[dabbed].max() + 1
        around = (free & (distance <= depth)) | dabbed
        typical = np.median(geodesic[around])
        least, most = np.quantile(geodesic[free], (_NEAREST_SHARE, 1 - _FARTHEST_SHARE))
        unlike = opposed | (free & (geodesic >= least))
        far = opposed | (
            free & ((distance + depths > _FAR_DEPTHS * depth + 3) | (geodesic >= most))
        )
        near = dabbed | (around & (geodesic <= typical))

        regions = unlike, far, near, settled | dabbed
        as_unlike, as_far, as_near, as_settled = self._thumbnail.colour_costs(
            regions, _N_COMPONENTS, _MIN_VARIANCE, _COST_LIMIT
        )
        evidence = np.stack(
            [as_far + np.logaddexp(-as_near, -as_settled) - np.log(2), as_unlike - as_settled]
        )
        nearness = np.log1p([graph.distance_from(each) for each in (unlike, far)]) - np.log1p(
            geodesic
        )
        return (
            _COLOUR_WEIGHT * evidence.clip(-_COLOUR_LIMIT, _COLOUR_LIMIT).sum(axis=0)
            + (evidence.max(axis=0) - _DECISIVE).clip(0)
            + _NEARNESS_WEIGHT * nearness.clip(-_NEARNESS_LIMIT, _NEARNESS_LIMIT).sum(axis=0)
            - _DEPTH_WEIGHT * np.log(depths.clip(depth) / depth).clip(None, _DEPTH_LIMIT)
            + _PATCH_BONUS * _flat_patch(self._thumbnail.colours, dabbed, free, opposed)
            - _INERTIA
        )


def _flat_patch(colours: Array, dabbed: Array, free: Array, opposed: Array) -> Array:
    """Return the patch of one colour that holds the dab, or nothing if it has no clear end."""
    from scipy import ndimage

    centre = np.median(colours[:, dabbed], axis=1).reshape(-1, *(1,) * dabbed.ndim)
    differences = np.linalg.norm(colours - centre, axis=0)
    spread = 3 * np.median(differences[dabbed]) + 2
    patch = pieces_touching((free & (differences < spread)) | dabbed, dabbed)
    # The first cells outside it are a blend of both sides.
    grown = ndimage.maximum_filter(patch, 3)
    border = ndimage.maximum_filter(grown, 3) & ~grown
    is_alike = differences < max(_CONTRAST * spread, _LEAST_CONTRAST)
    beyond = is_alike[border & free]
    has_end = beyond.size > 0 and beyond.mean() <= 1 - _CRISP_SHARE
    return patch & (has_end and not (opposed & is_alike & (grown | border)).any())
