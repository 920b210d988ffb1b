"""The montage's energy, as a model of any window of the image."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.edges import edge_ends
from latticemrf.imaging.montage.stack import Region, Stack

# Photos differ by at least this much, so that seams stay short where the photos are the same.
_LEAST_GAP = 1e-4
# A step in colour of this share of the range halves a seam's cost.
_EDGE_STEP = 0.05


@dataclass(frozen=True)
class Energy:
    """The terms of the energy. Those of the seams are worked out a region at a time."""

    stack: Stack
    costs: Array  # float32 (L, H, W)
    pins: Array  # the label that a stroke demands, or -1
    seam_weight: float
    border_gap: float

    @cached_property
    def covered(self) -> Array:
        """Where any photo has a pixel."""
        return self.stack.covers.any(axis=0)

    def unary(self, region: Region) -> Array:
        """Return the costs ``(L, h, w)``, infinite where coverage or a stroke forbids a label."""
        return forbid(self.costs[:, *region], self.stack.covers[:, *region], self.pins[region])

    def seams(self, region: Region) -> tuple[Array, list[Array]]:
        """Return the images ``(L, C + 1, h, w)`` that seams compare, and the edges' weights."""
        covers, n_colours = self.stack.covers[:, *region], self.stack.n_colours
        images = np.empty((len(covers), n_colours + 1, *covers.shape[1:]), np.float32)
        colours, tags = images[:, :-1], images[:, -1]
        for label in range(len(covers)):
            colours[label] = self.stack.colours(label, region)
            tags[label] = _LEAST_GAP * label
        colours /= math.sqrt(n_colours)
        if not covers.all():
            # The others stand in for a missing photo, so that its border is not an edge.
            mean = colours.sum(axis=0) / np.maximum(covers.sum(axis=0, dtype=np.float32), 1)
            np.copyto(colours, mean, where=~covers[:, None])
            tags -= np.float32(self.border_gap) * ~covers
        return images, [self._weights(colours, self.covered[region], kind) for kind in range(2)]

    def _weights(self, colours: Array, covered: Array, kind: int) -> Array:
        step = np.subtract(*edge_ends(colours, kind, False))
        contrast = np.sqrt(np.einsum("lchw,lchw->lhw", step, step)).mean(axis=0)
        inside = np.logical_and(*edge_ends(covered, kind, False))
        return self.seam_weight / (1 + contrast / _EDGE_STEP) * inside


def forbid(costs: Array, covers: Array, pins: Array) -> Array:
    """Make the labels that a pixel cannot take infinite. One that nothing covers takes 0."""
    pins = np.where(covers.any(axis=0), pins, np.maximum(pins, 0))
    allowed = np.where(pins >= 0, pins == np.arange(len(costs))[:, None, None], covers)
    return np.where(allowed, costs, np.float32(np.inf))


def seam_energy(images: Array, weights: list[Array], labels: Array, size: int) -> float:
    """Sum the seams that leave the pixels of the first `size` rows and columns."""
    total = 0.0
    for kind, (down, right) in enumerate([(0, 1), (1, 0)]):
        y, x = np.nonzero(np.not_equal(*edge_ends(labels, kind, False))[:size, :size])
        one, other = labels[y, x], labels[y + down, x + right]
        for row, column in (y, x), (y + down, x + right):
            gaps = images[one, :, row, column] - images[other, :, row, column]
            total += float((np.linalg.norm(gaps, axis=1) * weights[kind][y, x]).sum(dtype=float))
    return total
