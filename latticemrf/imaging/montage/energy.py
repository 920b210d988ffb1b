"""The montage's energy, as a model of any window of the image."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from latticemrf.backends.arrays import Array, namespace
from latticemrf.grid.neighbourhood import FOUR_NEIGHBOURS
from latticemrf.imaging.montage.objectives import Objective
from latticemrf.imaging.montage.stack import Region, Stack
from latticemrf.imaging.montage.windows import for_each_window, window_side
from latticemrf.imaging.sums import squared_norms, sum_in_order

# Photos differ by at least this much, so that seams stay short where the photos are the same.
_LEAST_GAP = 1e-4
# A step in colour of this share of the range halves a seam's cost.
_EDGE_STEP = 0.05


@dataclass(frozen=True)
class Energy:
    """The terms of the energy. The seam terms are computed for one region at a time."""

    stack: Stack
    costs: Array  # float32 (L, H, W)
    pins: Array  # the label that a stroke demands, or -1
    objective: Objective
    smoothness: float

    @cached_property
    def covered(self) -> Array:
        """Where any photo has a pixel."""
        return self.stack.covers.any(axis=0)

    def unary(self, region: Region) -> Array:
        """Return the costs ``(L, h, w)``, infinite where coverage or a stroke forbids a label."""
        return forbid_labels(
            self.costs[:, *region], self.stack.covers[:, *region], self.pins[region]
        )

    def seams(self, region: Region) -> tuple[Array, list[Array]]:
        """Return the images ``(L, C + 1, h, w)`` that seams compare, and the edges' weights."""
        covers, n_colours = self.stack.covers[:, *region], self.stack.n_colours
        images = namespace(covers).empty(
            (len(covers), n_colours + 1, *covers.shape[1:]), np.float32
        )
        colours, tags = images[:, :-1], images[:, -1]
        for label in range(len(covers)):
            colours[label] = self.stack.colours(label, region)
            tags[label] = _LEAST_GAP * label
        colours /= math.sqrt(n_colours)
        if not covers.all():
            # The others' mean fills in for a missing photo, so that its border is not an edge.
            mean = sum_in_order(colours) / np.maximum(covers.sum(axis=0, dtype=np.float32), 1)
            np.copyto(colours, mean, where=~covers[:, None])
            tags -= np.float32(self.objective.border_gap) * ~covers
        return images, [self._weights(colours, self.covered[region], kind) for kind in range(2)]

    def total(self, labels: Array) -> float:
        """Return the energy of allowed labels ``(H, W)``."""

        def of_window(window: Region) -> float:
            return self._window_energy(labels[window], window)

        return math.fsum(for_each_window(of_window, labels, 1))

    def _window_energy(self, labels: Array, window: Region) -> float:
        """Sum the costs of a window's pixels, without its overlap, and of their edges."""
        own = (slice(window_side(labels)),) * 2
        total = at_labels(self.costs[:, *window], labels)[own].sum(dtype=float)
        if labels.min() == labels.max():
            return float(total)
        images, weights = self.seams(window)
        for kind in range(2):
            y, x = np.nonzero(np.not_equal(*FOUR_NEIGHBOURS.edge_ends(labels, kind))[own])
            ends = (y, x), (y + kind, x + 1 - kind)
            one, other = (labels[end] for end in ends)
            for end in ends:
                gaps = images[one, :, *end] - images[other, :, *end]
                distances = np.sqrt(squared_norms(gaps, 1))
                total += (distances * weights[kind][y, x]).sum(dtype=float)
        return float(total)

    def _weights(self, colours: Array, covered: Array, kind: int) -> Array:
        step = np.subtract(*FOUR_NEIGHBOURS.edge_ends(colours, kind))
        contrast = sum_in_order(np.sqrt(squared_norms(step, 1))) / len(step)
        inside = np.logical_and(*FOUR_NEIGHBOURS.edge_ends(covered, kind))
        return self.smoothness * self.objective.seam_weight / (1 + contrast / _EDGE_STEP) * inside


def forbid_labels(costs: Array, covers: Array, pins: Array) -> Array:
    """Give infinite cost to the labels that a pixel cannot take. An uncovered pixel takes 0."""
    pins = np.where(covers.any(axis=0), pins, np.maximum(pins, 0))
    labels = namespace(pins).arange(len(costs))[:, None, None]
    allowed = np.where(pins >= 0, pins == labels, covers)
    return np.where(allowed, costs, np.float32(np.inf))


def at_labels(values: Array, labels: Array) -> Array:
    """Return each pixel's entry of `values` ``(L, h, w)`` for its label."""
    return np.take_along_axis(values, labels[None], axis=0)[0]
