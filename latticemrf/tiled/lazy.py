"""Take arrays in as Dask arrays, and read them without holding them whole."""

import math
import sys
import warnings
from collections.abc import Callable
from itertools import repeat
from typing import Any, TypeAlias

import dask
import dask.array as da
import numpy as np
from dask.array.overlap import ensure_minimum_chunksize
from numpy.typing import DTypeLike

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array, ArrayLike
from latticemrf.grid.outliers import Part
from latticemrf.imaging.access import Access

Lazy: TypeAlias = Any  # a Dask array
Sides: TypeAlias = tuple[int, ...]  # the chunks' lengths along one axis

# The chunk length for an array that is not already chunked, by the number of spatial axes.
_SIDES = {2: 2048, 3: 128}


def take_lazily(value: ArrayLike, name: str, least: int = 1, n_axes: int = 2) -> Lazy:
    """Return a Dask array of real numbers that has at least two axes.

    A stored array is read in whole chunks, at least `least` long. Long shards are split.
    """
    usual = _SIDES[n_axes]
    if dask.is_dask_collection(value):
        lazy = da.asarray(value)
    elif _is_stored(value):
        chunks = getattr(value, "chunks", None) or (usual,) * len(value.shape)
        shards = getattr(value, "shards", None) or chunks
        wanted = [max(least, min(shard, usual)) for shard in shards]
        sides = tuple(-(-want // side) * side for want, side in zip(wanted, chunks, strict=True))
        # A name derived from the path would match an earlier call's, even if the store had changed.
        lazy = da.from_array(_Stored(value), sides, name=False, meta=np.empty(0, value.dtype))
    elif hasattr(value, "shape") or isinstance(value, list | tuple):
        lazy = da.from_array(arrays.take_in(value, name)[0], chunks=usual)
    else:
        raise TypeError(
            f"{name} must be a Dask or Zarr array, not {type(value).__name__}. "
            "Open a store with zarr.open_array"
        )
    if lazy.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not dtype {lazy.dtype}")
    if math.isnan(lazy.size):
        raise ValueError(f"{name} has chunks of unknown size: call its compute_chunk_sizes() first")
    if lazy.ndim < 2 or 0 in lazy.shape:
        raise ValueError(f"{name} must have shape (H, W, ...), none of them 0, not {lazy.shape}")
    return lazy


def _is_stored(value: Any) -> bool:
    """Tell whether an array is on disk: in chunks, as with Zarr and h5py, or a memory map."""
    is_chunked = all(hasattr(value, name) for name in ("chunks", "shape", "dtype"))
    return is_chunked or isinstance(value, np.memmap)


class _Stored:
    """Expose only slicing, since Dask would copy the whole of an array that has `copy`."""

    def __init__(self, array: Any) -> None:
        self._array, self.shape, self.dtype = array, array.shape, array.dtype
        self.ndim = len(array.shape)

    def __getitem__(self, index: Any) -> Array:
        return np.asarray(self._array[index])


def in_chunks(lazy: Lazy, chunks: tuple[Sides, ...]) -> Lazy:
    """Rechunk the spatial axes, and make every further axis whole."""
    # By tasks, since a shuffle between workers would start over when one of them is lost.
    return lazy.rechunk((*chunks, *lazy.shape[len(chunks) :]), method="tasks")


def bounded(sides: Sides, least: int, most: float = math.inf) -> Sides:
    """Split the chunks that are longer than `most`, then merge those shorter than `least`."""
    counts = [max(1, math.ceil(side / most)) for side in sides]
    split = [(side + k) // n for side, n in zip(sides, counts, strict=True) for k in range(n)]
    merged: Sides = ensure_minimum_chunksize(min(least, sum(sides)), tuple(filter(None, split)))
    return merged


def empty_like(lazy: Lazy, ndim: int, dtype: DTypeLike) -> Array:
    """Return the `meta` of a result whose chunks are the same kind of array as those of `lazy`."""
    return arrays.namespace(lazy._meta).empty((0,) * ndim, dtype)


def warn(message: str) -> None:
    """Warn from a task. On a cluster, Dask then repeats the warning in the client."""
    sys.modules.get("distributed", warnings).warn(message, stacklevel=1)


class LazyAccess(Access):
    """Access to a Dask array, on whichever scheduler is configured."""

    def __init__(self, n_axes: int) -> None:
        self._n_axes = n_axes

    def namespace(self, image: Lazy) -> Any:
        return da

    def fetch(self, *values: Lazy) -> tuple[Array, ...]:
        return tuple(dask.compute(*values))

    def per_block(self, summarise: Callable[[Array, Array | None], Any], part: Part) -> list[Any]:
        blocks = (repeat(None) if lazy is None else lazy.to_delayed().ravel() for lazy in part)
        return list(dask.compute(*map(dask.delayed(summarise), *blocks)))

    def pick(self, image: Lazy, index: tuple[Array, ...]) -> Lazy:
        return image.vindex[index]

    def per_pixel(self, convert: Callable[[Array], Array], image: Lazy, dtype: DTypeLike) -> Lazy:
        channels, meta = range(self._n_axes, image.ndim), empty_like(image, self._n_axes, dtype)
        return image.map_blocks(convert, drop_axis=list(channels), meta=meta)

    def per_tile(
        self, total: Callable[[Array], Array], image: Lazy, tile_shape: tuple[int, ...]
    ) -> Lazy:
        # If every chunk holds whole tiles, the chunks' tiles together are exactly the image's.
        chunks, counts = [], []
        for sides, tile in zip(image.chunks, tile_shape, strict=True):
            side, length = -(-max(sides) // tile) * tile, sum(sides)
            whole = [side] * max(length // side, 1)
            rest = length - sum(whole)
            whole[-1:] = [side, rest] if rest >= tile else [side + rest]
            chunks.append(tuple(whole))
            counts.append(tuple(-(-side // tile) for side in whole))
        meta = empty_like(image, image.ndim, np.int64)
        return in_chunks(image, tuple(chunks)).map_blocks(total, chunks=tuple(counts), meta=meta)
