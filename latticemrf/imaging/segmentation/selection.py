"""An object's mask at full size, and the corrections that are made to it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.imaging.masks import fill_left_out
from latticemrf.imaging.segmentation.boundary import Window, bounds, box_mask, pyramid, sharpen
from latticemrf.imaging.segmentation.colours import ByteImage
from latticemrf.imaging.segmentation.correction import MistakeFinder
from latticemrf.imaging.segmentation.cuts import Cutter
from latticemrf.imaging.segmentation.from_box import find_in_box
from latticemrf.imaging.segmentation.from_strokes import find_stroked_object
from latticemrf.imaging.segmentation.marks import (
    UNMARKED,
    Marks,
    Strokes,
    cell_of,
    resample,
    shape_within,
)
from latticemrf.imaging.segmentation.thumbnail import Thumbnail

_CONTEXT = 0.3  # the margin on each side of the box, as a share of its size
_THUMBNAIL_PIXELS = 24_000
# In cells of the thumbnail: how far around a mistake the outline is redone, and how much more is
# looked at for the colours on its two sides.
_REDONE_MARGIN, _SEEN_MARGIN = 2, 4


@dataclass(frozen=True)
class Edit:
    """The flat `index` of some entries of one of a selection's arrays, and their `old` values."""

    array: Array
    index: Array
    old: Array

    def undo(self) -> None:
        self.array.put(self.index, self.old)


class Selection:
    """The `mask` of an object. Only a `region` of the photo, around the box, is ever looked at."""

    def __init__(self, photo: ByteImage, box: Window | None, cutter: Cutter) -> None:
        self.mask, self._cutter = np.zeros(photo.shape, bool), cutter
        self._region, self._box = _with_context(
            box or np.s_[0 : photo.shape[0], 0 : photo.shape[1]]
        )
        self._has_box, self._image = box is not None, photo.crop(self._region)
        self._cells = shape_within(self._image.shape, _THUMBNAIL_PIXELS)
        self._marked = np.full(self._image.shape, UNMARKED, np.int8)
        self._marks_per_cell = np.zeros((2, *self._cells), np.int32)

    def start_from_box(self) -> None:
        found = find_in_box(self._levels[0], self._box_within(self._levels[0].shape), self._cutter)
        self._start(
            resample(found, self._cells), Marks.of((np.zeros(0, int),) * 2, self._image.shape)
        )

    def start_from_strokes(self, strokes: Strokes) -> None:
        marks = Marks.of(strokes, self._image.shape)
        self._start(find_stroked_object(self._thumbnail, marks, self._cutter), marks)

    def start_from_mask(self, mask: Array) -> None:
        inner = self.mask[self._region][self._box]
        inner[...] = mask[self._region][self._box]

    def prepare(self) -> None:
        """Do now what the first correction would have to."""
        _ = self._finder

    def correct(self, strokes: Strokes, edits: list[Edit]) -> None:
        """Mark some pixels, and relabel the mistakes that they lie in. Changes join `edits`."""
        places = [self._in_region(index) for index in strokes]
        for label, (rows, columns) in enumerate(places):
            self._mark(rows, columns, label, edits)
        for label in (1, 0):
            rows, columns = places[label]
            is_wrong = self.mask[self._region][rows, columns] != label
            if is_wrong.any():
                self._relabel(self._cell_index(rows[is_wrong], columns[is_wrong]), label, edits)
            _set(self.mask, strokes[label], label, edits)

    @cached_property
    def _levels(self) -> list[ByteImage]:
        return pyramid(self._image, self._cells)

    @cached_property
    def _thumbnail(self) -> Thumbnail:
        return Thumbnail(self._levels[0].shrink(self._cells), self._cutter.on_host)

    @cached_property
    def _finder(self) -> MistakeFinder:
        return MistakeFinder(self._thumbnail, self._cutter)

    def _start(self, coarse: Array, marks: Marks) -> None:
        found = sharpen(
            self._levels, coarse, marks, self._cutter, self._box if self._has_box else None
        )
        if not found.any():  # nothing stands out at full size, so the guess is the best there is
            found = resample(coarse, found.shape) & box_mask(self._box, found.shape, found.shape)
        self.mask[self._region] = fill_left_out(found == 1, self._image.counted, False)

    def _box_within(self, shape: tuple[int, int]) -> Window:
        return bounds(box_mask(self._box, self._image.shape, shape))

    def _in_region(self, index: Array) -> tuple[Array, Array]:
        """Return the rows and columns, within the region, of those pixels that lie in it."""
        rows, columns = np.divmod(index, self.mask.shape[1])
        rows, columns = rows - self._region[0].start, columns - self._region[1].start
        height, width = self._image.shape
        lies_in = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        return rows[lies_in], columns[lies_in]

    def _cell_index(self, rows: Array, columns: Array) -> Array:
        by_row, by_column = (
            cell_of(*sizes) for sizes in zip(self._image.shape, self._cells, strict=True)
        )
        return by_row[rows] * self._cells[1] + by_column[columns]

    def _mark(self, rows: Array, columns: Array, label: int, edits: list[Edit]) -> None:
        counts, n_cells = self._marks_per_cell, self._marks_per_cell[0].size
        cells, old = self._cell_index(rows, columns), self._marked[rows, columns].astype(np.intp)
        change = np.bincount(label * n_cells + cells, minlength=counts.size)
        change -= np.bincount((old * n_cells + cells)[old != UNMARKED], minlength=counts.size)
        index = np.flatnonzero(change)
        _set(counts, index, counts.take(index) + change[index], edits)
        _set(self._marked, rows * self._image.shape[1] + columns, label, edits)

    def _relabel(self, wrong_cells: Array, label: int, edits: list[Edit]) -> None:
        from scipy import ndimage

        dabbed, inside = (
            np.zeros(self._cells, bool),
            box_mask(self._box, self._image.shape, self._cells),
        )
        dabbed.put(wrong_cells, True)
        if not (dabbed := dabbed & inside).any():
            return
        settled = resample(self.mask[self._region], self._cells) == label
        opposed = (self._marks_per_cell[1 - label] > 0) | (~inside & bool(label))
        mistake = self._finder.find(settled, dabbed, opposed)
        redone = ndimage.maximum_filter(mistake, 2 * _REDONE_MARGIN + 1)
        cells = bounds(redone, _SEEN_MARGIN)

        windows = [_scaled(cells, self._cells, level.shape) for level in self._levels]
        levels = [level.crop(window) for level, window in zip(self._levels, windows, strict=True)]
        window, coarse = windows[-1], (settled | mistake)[cells] == label
        marked = self._marked[window]
        marks = Marks.at(marked != UNMARKED, marked[marked != UNMARKED], 2)
        box = _overlap(self._box, window) if self._has_box else None
        found = sharpen(levels, coarse, marks, self._cutter, box, redone[cells])

        changes = (found == label) & (self.mask[self._region][window] != label)
        changes &= resample(redone[cells], changes.shape)
        rows, columns = np.nonzero(fill_left_out(changes, levels[-1].counted, False))
        top, left = (
            outer.start + inner.start for outer, inner in zip(self._region, window, strict=True)
        )
        _set(self.mask, (rows + top) * self.mask.shape[1] + columns + left, label, edits)


def _set(array: Array, index: Array, values: Array | int, edits: list[Edit]) -> None:
    edits.append(Edit(array, index, array.take(index)))
    array.put(index, values)


def _with_context(box: Window) -> tuple[Window, Window]:
    """Return the box with its surroundings, and the box's place in them."""
    outer, inner = [], []
    for side in box:
        margin = max(2, round(_CONTEXT * (side.stop - side.start)))
        start = max(side.start - margin, 0)
        outer.append(slice(start, side.stop + margin))
        inner.append(slice(side.start - start, side.stop - start))
    return (outer[0], outer[1]), (inner[0], inner[1])


def _scaled(window: Window, shape: tuple[int, int], new_shape: tuple[int, int]) -> Window:
    rows, columns = (
        slice(round(side.start * new / old), round(min(side.stop, old) * new / old))
        for side, old, new in zip(window, shape, new_shape, strict=True)
    )
    return rows, columns


def _overlap(box: Window, window: Window) -> Window:
    """Return the part of `box` in `window`, counted from the window's corner."""
    rows, columns = (
        slice(max(side.start - frame.start, 0), side.stop - frame.start)
        for side, frame in zip(box, window, strict=True)
    )
    return rows, columns
