"""Launches of kernels/grid/packed/costs.cu."""

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cuda import runtime
from latticemrf.backends.cuda.launcher import SHARED_BYTES, Kernel
from latticemrf.grid.energy.cuda import pixels
from latticemrf.grid.packed import layout
from latticemrf.grid.packed.cuda.model import THREADS
from latticemrf.grid.packed.lattice import FORBIDDEN
from latticemrf.grid.packed.reference import costs as reference

_PACK = Kernel(
    "grid/packed/costs",
    "pack_costs",
    "struct struct void* int32 int32 int32 int32 float64 float64 float32* float64*",
)
_WARP = 32
_STAGING_BYTES = SHARED_BYTES - 8 * _WARP  # the rest is for the block's sum


def pack_costs(unary: Array, scale: float, binary: bool) -> tuple[Array, Array]:
    batch, rows, width, n_labels = unary.shape
    pixel_bytes = 8 * (((n_labels + 1) | 1) + 2)
    if pixel_bytes > _STAGING_BYTES:
        return reference.pack_costs(unary, scale, binary)
    most = min(_STAGING_BYTES // pixel_bytes, 2 * THREADS, 2 * rows * width - 1)
    span = 1 << most.bit_length() - 1
    threads = min(THREADS, max(_WARP, span << n_labels.bit_length() >> 2))

    cupy, n_planes, pitch = runtime.cupy(), 1 if binary else n_labels, layout.pitch_for(width)
    packed = cupy.zeros((batch, rows, 2, n_planes, pitch), np.float32)
    floors = cupy.empty((batch, -(-rows * width // span)), np.float64)
    source = pixels.grid_argument(unary.shape[:3]), *pixels.strided_arguments(unary)
    arguments = [*source, n_labels, n_planes, pitch, span, scale, FORBIDDEN, packed, floors]
    _PACK.launch((), floors.size, (threads,), arguments, span * pixel_bytes)
    return packed, floors.sum(axis=1)
