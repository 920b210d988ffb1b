"""Cut arrays into overlapping tiles, and put the tiles' results together."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import accumulate
from typing import Any

import dask.array as da
import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.grid.gibbs.site_keys import CORNER_STEPS
from latticemrf.imaging.windows import Window, within
from latticemrf.tiled.lazy import Lazy, Sides, bounded, in_chunks


@dataclass(frozen=True)
class Tile:
    """Three nested regions of an image of the given `shape`, in its coordinates."""

    shape: tuple[int, ...]
    core: Window  # whose results are kept
    solved: Window  # with the halo
    seen: Window  # with the margin too

    @property
    def is_whole(self) -> bool:
        return size_of(self.solved) == self.shape

    def far_from_seams(self, distance: int, xp: Any) -> Array:
        """Mark the solved pixels at least `distance` from every side that borders another tile."""
        marks = []
        for span, length in zip(self.solved, self.shape, strict=True):
            first = span.start + distance if span.start else 0
            stop = span.stop - distance if span.stop < length else length
            places = xp.arange(span.start, span.stop)
            marks.append((places >= first) & (places < stop))
        return reduce(lambda outer, inner: outer[..., None] & inner, marks)

    def __str__(self) -> str:
        spans = (f"{span.start}:{span.stop}" for span in self.seen)
        return f"the tile [{', '.join(spans)}]"


def size_of(region: Window) -> tuple[int, ...]:
    return tuple(span.stop - span.start for span in region)


class Tiling:
    """One tile per chunk of the spatial axes. Chunks shorter than the overlap are merged first."""

    def __init__(
        self, chunks: tuple[Sides, ...], halo: int, margin: int, steps: Sides | None = None
    ) -> None:
        steps = steps or (*[2] * (len(chunks) - 2), *CORNER_STEPS)
        self.halo, self.margin, self._steps, self.n_axes = halo, margin, steps, len(chunks)
        # A halo grows until its corner is at a multiple of `steps`, as the image's corner is.
        overlaps = [halo + step - 1 + margin for step in steps]
        self.chunks = tuple(map(bounded, chunks, overlaps))
        self.shape = tuple(map(sum, self.chunks))
        self._depths = [o * (len(s) > 1) for o, s in zip(overlaps, self.chunks, strict=True)]
        self._edges = [(0, *accumulate(sides)) for sides in self.chunks]

    def map(self, job: Callable[..., Any], images: Sequence[Lazy], shared: Any = None) -> Lazy:
        """Return an array whose blocks are ``job(tile, shared, *pixels)``. `shared` may be lazy."""
        ndim, depths = max(image.ndim for image in images), dict(enumerate(self._depths))
        # Dask aligns axes from the end, so every image is given the same number of axes.
        padded = [
            da.overlap.overlap(in_chunks(image, self.chunks), depths, "none", allow_rechunk=False)[
                (..., *[None] * (ndim - image.ndim))
            ]
            for image in images
        ]
        return da.map_blocks(
            partial(self._run_tile, job, [image.ndim for image in images]),
            shared,
            *padded,
            chunks=self.chunks,
            drop_axis=list(range(self.n_axes, ndim)),
            meta=np.empty((0,) * self.n_axes, object),
        )

    def part(self, results: Lazy, index: int, meta: Array, *tail: int) -> Lazy:
        """Join the arrays at `index` in the tiles' results. `tail` is their further axes."""
        return results.map_blocks(
            operator.itemgetter(index),
            chunks=(*self.chunks, *((length,) for length in tail)),
            new_axis=list(range(self.n_axes, self.n_axes + len(tail))) or None,
            meta=meta,
        )

    def _run_tile(
        self,
        job: Callable[..., Any],
        ndims: list[int],
        shared: Any,
        *blocks: Array,
        block_id: tuple[int, ...] = (),
    ) -> Any:
        spans = map(self._spans, range(self.n_axes), block_id)
        core, solved, seen, given = zip(*spans, strict=True)
        tile, wanted = Tile(self.shape, core, solved, seen), within(seen, given)
        pixels = [
            block.reshape(block.shape[:ndim])[wanted]
            for block, ndim in zip(blocks, ndims, strict=True)
        ]
        try:
            return job(tile, shared, *pixels)
        except Exception as error:
            error.add_note(f"This happened in {tile}, and any index is relative to its corner.")
            raise

    def _spans(self, axis: int, index: int) -> list[slice]:
        """Return the spans of a tile's core, halo, margin and Dask's block along one axis."""
        start, stop = self._edges[axis][index : index + 2]
        before = self.halo + (start - self.halo) % self._steps[axis]
        rims = [
            (0, 0),
            (before, self.halo),
            (before + self.margin, self.halo + self.margin),
            (self._depths[axis],) * 2,
        ]
        return [slice(max(start - a, 0), min(stop + b, self.shape[axis])) for a, b in rims]
