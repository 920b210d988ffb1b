"""An object's mask at full size, and the corrections that are made to it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import reduce
from operator import and_
from typing import Any

import numpy as np

from latticemrf.backends.arrays import Array, on_gpu
from latticemrf.backends.rehearsals import rehearsed
from latticemrf.grid.graph_cut.rehearsal import rehearse_flow
from latticemrf.imaging.masks import fill_left_out
from latticemrf.imaging.segmentation.boundary import pyramid, sharpen
from latticemrf.imaging.segmentation.colours import ByteImage
from latticemrf.imaging.segmentation.correction import MistakeFinder
from latticemrf.imaging.segmentation.cuts import Cutter
from latticemrf.imaging.segmentation.from_box import find_in_box, overview_of
from latticemrf.imaging.segmentation.from_strokes import find_stroked_object
from latticemrf.imaging.segmentation.marks import UNMARKED, Marks, Strokes
from latticemrf.imaging.segmentation.sizes import Shape, box_mask, cells_at, mask_to_host, resample
from latticemrf.imaging.segmentation.thumbnail import Thumbnail
from latticemrf.imaging.windows import Window, bounds, within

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
        self.array.reshape(-1)[self.index] = self.old


class Selection:
    """The `mask` of an object. Only a `region` of the photo, around the box, is ever looked at.

    What has the size of the thumbnail is worked on by the host, and the rest where the photo is.
    """

    def __init__(self, photo: ByteImage, box: Window | None, cutter: Cutter) -> None:
        xp = cutter.backend.xp
        self.mask, self._cutter = xp.zeros(photo.shape, bool), cutter
        self._region, self._box = _with_context(
            box or tuple(slice(0, side) for side in photo.shape)
        )
        self._has_box, self._image = box is not None, photo.crop(self._region)
        self._cells = self._image.shape_within(_THUMBNAIL_PIXELS)
        self._marked = xp.full(self._image.shape, UNMARKED, np.int8)
        self._marks_per_cell = xp.zeros((2, *self._cells), np.int32)
        self._levels = pyramid(self._image, self._cells)
        self._thumbnail_source = self._levels[0]
        self._thumbnail: Thumbnail | None = None
        self._finder: MistakeFinder | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what holds a backend's state, which is made again when it is needed."""
        return vars(self) | {"_thumbnail": None, "_finder": None}

    def start_from_box(self) -> None:
        first, overview = self._levels[0], overview_of(self._levels[0])
        if on_gpu(first.pixels):  # spares a second copy to the host
            self._thumbnail_source = overview
        with self._flows_rehearsed():
            box = self._box_within(first.shape)
            found = find_in_box(first, overview, box, self._cutter.on_host)
        no_strokes = (self._cutter.backend.xp.zeros(0, int),) * 2
        self._start(resample(found, self._cells), Marks.of(no_strokes, self._image.shape))

    def start_from_strokes(self, strokes: Strokes) -> None:
        marks = Marks.of(strokes, self._image.shape)
        with self._flows_rehearsed():
            found = find_stroked_object(self._get_thumbnail(), marks, self._cutter.on_host)
        self._start(found, marks)

    def start_from_mask(self, mask: Array) -> None:
        inner = self.mask[self._region][self._box]
        inner[...] = mask[self._region][self._box]

    def prepare(self) -> None:
        """Do now what the first correction would have to."""
        self._get_finder()

    def correct(self, strokes: Strokes, edits: list[Edit]) -> None:
        """Mark some pixels, and relabel the mistakes that they lie in. Changes join `edits`."""
        if not any(map(len, strokes)):
            return
        places = [self._in_region(index) for index in strokes]
        for label, place in enumerate(places):
            self._mark(place, label, edits)
        for label in (1, 0):
            is_wrong = self.mask[self._region][places[label]] != label
            if is_wrong.any():
                self._relabel(self._cell_index(places[label])[is_wrong], label, edits)
            _set(self.mask, strokes[label], label, edits)

    # Not cached_property: in Python 3.11 all instances share its lock, which a fork can inherit.
    def _get_thumbnail(self) -> Thumbnail:
        if self._thumbnail is None:
            small = self._thumbnail_source.shrink(self._cells).on_host()
            self._thumbnail = Thumbnail(small, self._cutter.on_host.backend)
        return self._thumbnail

    def _get_finder(self) -> MistakeFinder:
        if self._finder is None:
            self._finder = MistakeFinder(self._get_thumbnail(), self._cutter.on_host)
        return self._finder

    @contextmanager
    def _flows_rehearsed(self) -> Iterator[None]:
        """A photo's thumbnails are cut with four neighbours, and then its outline with eight."""
        is_compiled = len(self._cells) == 2 and not on_gpu(self.mask)
        with ExitStack() as stack:
            for connectivity in (4, 8) if is_compiled else ():
                stack.enter_context(rehearsed(rehearse_flow, connectivity))
            yield

    def _start(self, coarse: Array, marks: Marks) -> None:
        found = sharpen(
            self._levels, coarse, marks, self._cutter, self._box if self._has_box else None
        )
        if not found.any():  # nothing stands out at full size, so the guess is the best there is
            backend, shape = self._cutter.backend, found.shape
            found = resample(backend.asarray(coarse), shape)
            found &= box_mask(self._box, shape, shape, backend.xp)
        self.mask[self._region] = fill_left_out(found == 1, self._image.counted, False)

    def _box_within(self, shape: Shape) -> Window:
        return bounds(box_mask(self._box, self._image.shape, shape))

    def _in_region(self, index: Array) -> tuple[Array, ...]:
        """Return the coordinates, within the region, of those pixels that lie in it."""
        whole = np.unravel_index(index, self.mask.shape)
        place = [at - side.start for at, side in zip(whole, self._region, strict=True)]
        spans = zip(place, self._image.shape, strict=True)
        inside = reduce(and_, ((at >= 0) & (at < length) for at, length in spans))
        return tuple(at[inside] for at in place)

    def _cell_index(self, place: tuple[Array, ...]) -> Array:
        return np.ravel_multi_index(cells_at(place, self._image.shape, self._cells), self._cells)

    def _mark(self, place: tuple[Array, ...], label: int, edits: list[Edit]) -> None:
        counts, n_cells = self._marks_per_cell, self._marks_per_cell[0].size
        cells, old = self._cell_index(place), self._marked[place].astype(np.intp)
        change = np.bincount(label * n_cells + cells, minlength=counts.size)
        change -= np.bincount((old * n_cells + cells)[old != UNMARKED], minlength=counts.size)
        index = np.flatnonzero(change)
        _set(counts, index, counts.take(index) + change[index], edits)
        _set(self._marked, np.ravel_multi_index(place, self._image.shape), label, edits)

    def _relabel(self, wrong_cells: Array, label: int, edits: list[Edit]) -> None:
        from scipy import ndimage

        dabbed = self._cutter.backend.xp.zeros(self._cells, bool)
        dabbed.reshape(-1)[wrong_cells] = True
        inside = box_mask(self._box, self._image.shape, self._cells)
        if not (dabbed := mask_to_host(dabbed) & inside).any():
            return
        settled = mask_to_host(resample(self.mask[self._region], self._cells)) == label
        opposed = mask_to_host(self._marks_per_cell[1 - label] > 0) | (~inside & bool(label))
        mistake = self._get_finder().find(settled, dabbed, opposed)
        redone = ndimage.maximum_filter(mistake, 2 * _REDONE_MARGIN + 1)
        cells = bounds(redone, _SEEN_MARGIN)

        windows = [_scaled(cells, self._cells, level.shape) for level in self._levels]
        levels = [level.crop(window) for level, window in zip(self._levels, windows, strict=True)]
        window, coarse = windows[-1], (settled | mistake)[cells] == label
        marked = self._marked[window]
        marks = Marks.at(marked != UNMARKED, marked[marked != UNMARKED], 2)
        box = within(self._box, window) if self._has_box else None
        found = sharpen(levels, coarse, marks, self._cutter, box, redone[cells])

        changes = (found == label) & (self.mask[self._region][window] != label)
        changes &= resample(self._cutter.backend.asarray(redone[cells]), changes.shape)
        place = np.nonzero(fill_left_out(changes, levels[-1].counted, False))
        for at, outer, inner in zip(place, self._region, window, strict=True):
            at += outer.start + inner.start
        _set(self.mask, np.ravel_multi_index(place, self.mask.shape), label, edits)


def _set(array: Array, index: Array, values: Array | int, edits: list[Edit]) -> None:
    edits.append(Edit(array, index, array.take(index)))
    array.reshape(-1)[index] = values


def _with_context(box: Window) -> tuple[Window, Window]:
    """Return the box with its surroundings, and the box's place in them."""
    outer, inner = [], []
    for side in box:
        margin = max(2, round(_CONTEXT * (side.stop - side.start)))
        start = max(side.start - margin, 0)
        outer.append(slice(start, side.stop + margin))
        inner.append(slice(side.start - start, side.stop - start))
    return tuple(outer), tuple(inner)


def _scaled(window: Window, shape: Shape, new_shape: Shape) -> Window:
    return tuple(
        slice(round(side.start * new / old), round(min(side.stop, old) * new / old))
        for side, old, new in zip(window, shape, new_shape, strict=True)
    )
