"""The pixels that the user labelled, at any scale."""

from dataclasses import dataclass

import numpy as np

from latticemrf.backends.arrays import Array

UNMARKED = -1
# The flat indices of the pixels that are marked as background, and of those marked as object.
Strokes = tuple[Array, Array]


@dataclass(frozen=True)
class Marks:
    """The `labels` of some pixels, kept as a list so that thin strokes survive any shrinking."""

    shape: tuple[int, int]
    rows: Array
    columns: Array
    labels: Array
    n_labels: int

    @classmethod
    def at(cls, marked: Array, labels: Array, n_labels: int) -> "Marks":
        """Give the True pixels of `marked` these labels, in raster order."""
        rows, columns = np.divmod(np.flatnonzero(marked), marked.shape[1])
        small = labels.astype(np.min_scalar_type(-n_labels))
        return cls(marked.shape, rows.astype(np.int32), columns.astype(np.int32), small, n_labels)

    @classmethod
    def of(cls, strokes: Strokes, shape: tuple[int, int]) -> "Marks":
        rows, columns = np.divmod(np.concatenate(strokes), shape[1])
        return cls(
            shape, rows, columns, np.arange(2, dtype=np.int8).repeat([*map(len, strokes)]), 2
        )

    def places(self) -> list[Array]:
        """Return the flat indices of each label's pixels."""
        index = self.rows.astype(np.intp) * self.shape[1] + self.columns
        ends = np.bincount(self.labels, minlength=self.n_labels).cumsum()
        return np.split(index[np.argsort(self.labels, kind="stable")], ends[:-1])

    def masks(self, shape: tuple[int, int]) -> Array:
        """Return ``(L, *shape)``: whether each cell of a shrunken image holds each label."""
        masks = np.zeros((self.n_labels, *shape), bool)
        masks[self.labels, *self._cells(shape)] = True
        return masks

    def image(self, shape: tuple[int, int]) -> Array:
        """Return each cell's label, or `UNMARKED` if it holds none or several."""
        image = np.full(shape, UNMARKED, self.labels.dtype)
        rows, columns = self._cells(shape)
        image[rows, columns] = self.labels
        if shape != self.shape:
            mixed = image[rows, columns] != self.labels
            image[rows[mixed], columns[mixed]] = UNMARKED
        return image

    def _cells(self, shape: tuple[int, int]) -> tuple[Array, Array]:
        rows, columns = (cell_of(*sizes) for sizes in zip(self.shape, shape, strict=True))
        return rows[self.rows], columns[self.columns]


def cell_of(n_pixels: int, n_cells: int) -> Array:
    """Return the cell that holds each pixel's centre, when both span the same length."""
    return ((2 * np.arange(n_pixels) + 1) * n_cells // (2 * n_pixels)).astype(np.int32)


def resample(image: Array, shape: tuple[int, int]) -> Array:
    """Resize the last two axes to `shape`, by nearest neighbours."""
    rows, columns = (cell_of(*sizes) for sizes in zip(shape, image.shape[-2:], strict=True))
    return image.take(columns, axis=-1).take(rows, axis=-2)


def shape_within(shape: tuple[int, int], n_pixels: float) -> tuple[int, int]:
    """Shrink `shape` to about `n_pixels`, if it has more."""
    scale = min(1.0, (n_pixels / (shape[0] * shape[1])) ** 0.5)
    height, width = (max(round(size * scale), min(size, 16)) for size in shape)
    return height, width
