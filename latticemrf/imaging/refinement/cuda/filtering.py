"""Launches of kernels/imaging/refinement/filtering.cu."""

from dataclasses import dataclass

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.backends.cuda.launcher import Kernel

SIMPLICES = "int32* float32* int32"
BLOCK = 128
# What `blurred` allocates per vertex and label: a sum in fixed point, and two floats.
VERTEX_BYTES = 16

_SUMS, _FLOATS = ("long long",), ("float",)
_SPLAT = Kernel(
    "imaging/refinement/filtering",
    "splat",
    f"{SIMPLICES} int64 int64 int32 float32* int32 float32 uint64*",
)
_BLUR = Kernel(
    "imaging/refinement/filtering",
    "blur",
    "int32* int64 int32 int32 float32 void* float32*",
    (_SUMS, _FLOATS),
)
_SLICE = Kernel(
    "imaging/refinement/filtering", "slice", f"{SIMPLICES} int64 float32* int32 float32*"
)
_SLOPES = Kernel(
    "imaging/refinement/filtering",
    "add_slopes",
    "int32* int32 int64 int32 int32 float32* float32* float32* float32* float32* float32*",
)
_STRETCH, _MAX_BLOCKS = 32, 1 << 20
_WARP, _LABELS_PER_LANE = 32, 4


@dataclass(frozen=True)
class DevicePermutohedral:
    """The simplices of the N pixels of a batch, and their M vertices."""

    corners: Array  # (d + 1, N): vertex indices
    weights: Array  # (d + 1, N): barycentric, times the pixel's normaliser, and at most 1
    neighbours: Array  # (d + 1, M, 2): along each axis, and -1 where there is none

    @property
    def simplices(self) -> tuple[Array, Array, int]:
        """The arguments that `SIMPLICES` declares."""
        return self.corners, self.weights, len(self.corners)

    @property
    def n_vertices(self) -> int:
        return int(self.neighbours.shape[1])


def blocks_for(n_tasks: int) -> int:
    """Return the blocks for a kernel whose threads stride over its tasks."""
    return min(max(-(-n_tasks // BLOCK), 1), _MAX_BLOCKS)


def team_size(n_labels: int) -> int:
    """Return how many threads of a warp share one pixel's labels."""
    return min(1 << ((n_labels - 1) // _LABELS_PER_LANE).bit_length(), _WARP)


def gaussian_filter(lattice: DevicePermutohedral, values: Array) -> Array:
    values, unit = _within_one(values)
    return filtered(lattice, values) * unit


def filter_backward(
    lattice: DevicePermutohedral, values: Array, upstream: Array, slopes: Array
) -> Array:
    (values, unit), (upstream, upstream_unit) = _within_one(values), _within_one(upstream)
    sent, returned = blurred(lattice, values), blurred(lattice, upstream, is_transposed=True)
    lanes = team_size(values.shape[3])
    arguments = [lattice.corners, *slopes.shape, values.shape[3], lanes, values, upstream]
    arguments += [sent, returned, unit * upstream_unit, slopes]
    _SLOPES.launch((), blocks_for(slopes.size * lanes), (BLOCK,), arguments)
    return _sliced(lattice, returned, values.shape) * upstream_unit


def simplices(lattice: DevicePermutohedral) -> tuple[Array, Array, Array]:
    return lattice.corners, lattice.weights, lattice.neighbours[:, :, 1]


def _within_one(values: Array) -> tuple[Array, Array]:
    """Scale values for the splat's fixed point, and return their unit as an array ``(1,)``."""
    largest = abs(values).max().reshape(1)
    unit = arrays.namespace(values).maximum(largest, np.finfo(np.float32).tiny)
    return values / unit, unit


def filtered(lattice: DevicePermutohedral, values: Array) -> Array:
    """Splat, blur and slice values ``(B, H, W, L)`` that are at most 1 in magnitude."""
    return _sliced(lattice, blurred(lattice, values), values.shape)


def _sliced(lattice: DevicePermutohedral, vertices: Array, shape: tuple[int, ...]) -> Array:
    result = arrays.namespace(vertices).empty(shape, np.float32)
    arguments = [*lattice.simplices, lattice.corners.shape[1], vertices, shape[3], result]
    _SLICE.launch((), blocks_for(result.size), (BLOCK,), arguments)
    return result


def blurred(lattice: DevicePermutohedral, values: Array, is_transposed: bool = False) -> Array:
    """Splat and blur values ``(B, H, W, L)`` that are at most 1 in magnitude, to ``(M, L)``."""
    xp, (n_items, height, width, n_labels) = arrays.namespace(values), values.shape
    item_pixels, n_axes = height * width, len(lattice.corners)
    # A pixel adds at most 1 to a vertex, so the sums fit int64 with a bit to spare.
    scale = 2.0 ** (62 - item_pixels.bit_length())
    sums = xp.zeros((lattice.n_vertices, n_labels), np.uint64)
    n_tasks = n_items * -(-item_pixels // _STRETCH) * n_axes * n_labels
    pixels = n_items, item_pixels, _STRETCH, values, n_labels
    _SPLAT.launch((), blocks_for(n_tasks), (BLOCK,), [*lattice.simplices, *pixels, scale, sums])

    result, spare = xp.empty(sums.shape, np.float32), xp.empty(sums.shape, np.float32)
    blocks, first = blocks_for(sums.size), [lattice.neighbours, lattice.n_vertices, n_labels]
    axes = range(n_axes)[:: -1 if is_transposed else 1]
    _BLUR.launch(_SUMS, blocks, (BLOCK,), [*first, axes[0], 1 / scale, sums.view(np.int64), result])
    blur = _BLUR.prepare(_FLOATS, (BLOCK,), first)
    for axis in axes[1:]:
        blur(blocks, axis, 1, result, spare)
        result, spare = spare, result
    return result
