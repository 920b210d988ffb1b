"""The pixels that the user labelled, at any scale."""

from dataclasses import dataclass

import numpy as np

from latticemrf.backends.arrays import Array, namespace
from latticemrf.imaging.segmentation.sizes import Shape, cells_at, mask_to_host

UNMARKED = -1
# The flat indices of the pixels that are marked as background, and of those marked as object.
Strokes = tuple[Array, Array]


@dataclass(frozen=True)
class Marks:
    """The `labels` of some pixels, kept as a list so that thin strokes survive any shrinking."""

    shape: Shape
    place: tuple[Array, ...]  # their coordinates along each axis
    labels: Array
    n_labels: int

    @classmethod
    def at(cls, marked: Array, labels: Array, n_labels: int) -> "Marks":
        """Give the True pixels of `marked` these labels, in raster order."""
        place = np.unravel_index(np.flatnonzero(marked), marked.shape)
        small = labels.astype(np.min_scalar_type(-n_labels))
        return cls(marked.shape, tuple(at.astype(np.int32) for at in place), small, n_labels)

    @classmethod
    def of(cls, strokes: Strokes, shape: Shape) -> "Marks":
        index = np.concatenate(strokes)
        labels = (namespace(index).arange(len(index)) >= len(strokes[0])).astype(np.int8)
        return cls(shape, np.unravel_index(index, shape), labels, 2)

    def places(self) -> list[Array]:
        """Return the flat indices of each label's pixels."""
        index: Array = np.ravel_multi_index(self.place, self.shape)
        ends = np.bincount(self.labels.astype(np.intp), minlength=self.n_labels).cumsum().tolist()
        return np.split(index[np.argsort(self.labels, kind="stable")], ends[:-1])

    def masks(self, shape: Shape) -> Array:
        """Return ``(L, *shape)`` on the host: whether each shrunken cell holds each label."""
        masks = namespace(self.labels).zeros((self.n_labels, *shape), bool)
        masks[self.labels, *cells_at(self.place, self.shape, shape)] = True
        return mask_to_host(masks)

    def image(self, shape: Shape) -> Array:
        """Return each cell's label, or `UNMARKED` if it holds none or several."""
        image = namespace(self.labels).full(shape, UNMARKED, self.labels.dtype)
        cells = cells_at(self.place, self.shape, shape)
        if shape == self.shape:
            image[cells] = self.labels
        else:
            # The mean, since a GPU would keep any one of several labels.
            index = np.ravel_multi_index(cells, shape)
            sums, counts = np.bincount(index, self.labels.astype(float)), np.bincount(index)
            image[cells] = (sums[index] / counts[index]).astype(image.dtype)
            mixed = image[cells] != self.labels
            image[tuple(at[mixed] for at in cells)] = UNMARKED
        return image
