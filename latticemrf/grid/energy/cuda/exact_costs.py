"""Hand a model's exact costs to the kernels that include kernels/grid/energy/exact_costs.cuh."""

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cuda.launcher import Kernel
from latticemrf.grid.energy.cuda.pixels import GRID, STRIDES, compact, compact_grid, grid_argument
from latticemrf.grid.neighbourhood import NEIGHBOURHOODS

_KINDS = max(neighbourhood.n_kinds for neighbourhood in NEIGHBOURHOODS)
_LAYOUT = np.dtype(
    [
        ("grid", GRID),
        ("table_kind", np.int32),
        ("channels", np.int32),
        ("padding", np.int32),
        ("strides", STRIDES, 1 + 2 * _KINDS),
    ]
)
_ABSENT = (0,) * len(STRIDES.descr), None


class TableKind(IntEnum):
    """What V is looked up by. The kernels use the same numbers."""

    BY_LABELS = 0
    BY_DISTANCE = 1
    BY_PHOTOS = 2


class ExactCosts(NamedTuple):
    """The arrays of a `MoveModel`, but with any number of batch axes. Any axis may broadcast."""

    unary: Array
    weights: tuple[Array, ...]
    table: Array | None
    edge_tables: tuple[Array, ...]
    photos: Array | None

    def batch_sizes(self, n_axes: int) -> set[int]:
        """Return the numbers of items that the arrays hold, on a grid with `n_axes` sides."""
        groups = ((self.unary,), n_axes + 1), (self.weights, n_axes), (self.edge_tables, n_axes + 2)
        return {math.prod(array.shape[:-n_core]) for group, n_core in groups for array in group}


def cost_kernel(file: str, name: str, signature: str) -> Kernel:
    """Declare a kernel that starts with COST_PARAMETERS, for each neighbourhood."""
    variants = [(neighbourhood.n_directions,) for neighbourhood in NEIGHBOURHOODS]
    return Kernel(file, name, f"struct {'void* ' * (1 + 2 * _KINDS)}{signature}", variants)


def cost_arguments(costs: ExactCosts, shape: Sequence[int], periodic: bool = False) -> list[Any]:
    """Return the values of COST_PARAMETERS for a grid of shape ``(batch, *sides)``."""
    kind, channels, n_axes = TableKind.BY_LABELS, 0, len(shape) - 1

    def with_one_batch_axis(array: Array, label_axes: int) -> tuple[tuple[int, ...], Array]:
        split = -n_axes - label_axes
        flat = array.reshape(math.prod(array.shape[:split]), *array.shape[split:])
        return compact_grid(flat, n_axes)

    if costs.photos is not None:
        kind, channels = TableKind.BY_PHOTOS, costs.photos.shape[-1]
        tables = [compact(costs.photos, ("item", "z"))] * _KINDS
    elif costs.table is not None:
        kind = TableKind.BY_DISTANCE if costs.table.ndim == 1 else kind
        tables = [compact(costs.table, ("item", "z", "y", "x"))] * _KINDS
    else:
        tables = [with_one_batch_axis(table, 2) for table in costs.edge_tables]
    entries = [with_one_batch_axis(costs.unary, 1)]
    for group in ([with_one_batch_axis(weight, 0) for weight in costs.weights], tables):
        entries += [*group, *[_ABSENT] * (_KINDS - len(group))]
    strides, pointers = zip(*entries, strict=True)
    grid = grid_argument(shape, periodic)[0]
    return [np.array([(grid, kind, channels, 0, list(strides))], _LAYOUT), *pointers]
