"""Launch the kernels that include kernels/grid/energy/pixels.cuh, on unpacked arrays."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cuda import runtime
from latticemrf.backends.cuda.launcher import Kernel

# As in kernels/grid/energy/pixels.cuh.
GRID = np.dtype([(name, np.int32) for name in ("batch", "depth", "height", "width", "periodic")])
_AXES = ("item", "z", "y", "x", "row", "column")
STRIDES = np.dtype([(name, np.int64) for name in (*_AXES, "itemsize")])
_WARP, RUN = 32, 128

_WARPS_PER_BLOCK = 4


def grid_argument(shape: Sequence[int], periodic: bool = False) -> Array:
    """Return the struct for a grid of shape ``(batch, *sides)``."""
    batch, *sides = shape
    return np.array([(batch, *(1, *sides)[-3:], periodic)], GRID)


def compact(array: Array, skipped_axes: Sequence[str]) -> tuple[tuple[int, ...], Array]:
    """Return the fields of Strides, and `array` with its broadcast axes shrunk to length 1.

    Its axes are those of Strides, without the `skipped_axes` and any number of the last.
    """
    if not array.flags.c_contiguous:
        distinct = array[tuple(slice(None if stride else 1) for stride in array.strides)]
        array = runtime.cupy().ascontiguousarray(distinct)
    size, axes = array.itemsize, zip(array.shape, array.strides, strict=True)
    steps = (stride // size if length > 1 else 0 for length, stride in axes)
    return (*[0 if name in skipped_axes else next(steps, 0) for name in _AXES], size), array


def compact_grid(array: Array, n_axes: int) -> tuple[tuple[int, ...], Array]:
    """Do as `compact` does, for an array ``(batch, *sides, ...)`` with `n_axes` sides."""
    return compact(array, ("z",) if n_axes == 2 else ())


def strided_arguments(array: Array, n_axes: int = 2) -> tuple[Array, Array]:
    """Return the Strides and the pointer for an array ``(batch, *sides, ...)``."""
    strides, values = compact_grid(array, n_axes)
    return np.array([strides], STRIDES), values


def new_totals(shape: Sequence[int], count: int = 1) -> Array:
    """Return room for `count` launches' partial totals, as ``(count, batch, runs)``."""
    batch, *sides = shape
    return runtime.cupy().empty((count, batch, -(-math.prod(sides) // RUN)), np.float64)


def launch_runs(
    kernel: Kernel, variant: tuple[int, ...], arguments: Sequence[Any], totals: Array
) -> None:
    """Launch a warp for each of `totals`, which is the kernel's last parameter."""
    warps = min(totals.size, _WARPS_PER_BLOCK)
    kernel.launch(variant, -(-totals.size // warps), (warps * _WARP,), [*arguments, totals])
