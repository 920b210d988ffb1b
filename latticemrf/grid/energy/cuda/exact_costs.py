"""Hand a model's exact costs to the kernels that include kernels/grid/energy/exact_costs.cuh."""

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cuda.launcher import Kernel
from latticemrf.grid.energy.cuda.pixels import GRID, STRIDES, compact
from latticemrf.grid.neighbourhood import EIGHT_NEIGHBOURS, IMAGE_NEIGHBOURHOODS

_KINDS = EIGHT_NEIGHBOURS.n_kinds
_LAYOUT = np.dtype(
    [
        ("grid", GRID),
        ("table_kind", np.int32),
        ("channels", np.int32),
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

    def batch_sizes(self) -> set[int]:
        """Return the numbers of items that the arrays hold."""
        groups = ((self.unary,), 3), (self.weights, 2), (self.edge_tables, 4)
        return {math.prod(array.shape[:-n_axes]) for group, n_axes in groups for array in group}


def cost_kernel(file: str, name: str, signature: str) -> Kernel:
    """Declare a kernel that starts with COST_PARAMETERS, for each neighbourhood."""
    variants = [(neighbourhood.n_directions,) for neighbourhood in IMAGE_NEIGHBOURHOODS]
    return Kernel(file, name, f"struct {'void* ' * (1 + 2 * _KINDS)}{signature}", variants)


def cost_arguments(costs: ExactCosts, shape: Sequence[int], periodic: bool = False) -> list[Any]:
    """Return the values of COST_PARAMETERS for a grid of shape ``(batch, height, width)``."""
    kind, channels = TableKind.BY_LABELS, 0
    if costs.photos is not None:
        kind, channels = TableKind.BY_PHOTOS, costs.photos.shape[-1]
        tables = [compact(costs.photos, skipped_axes=1)] * _KINDS
    elif costs.table is not None:
        kind = TableKind.BY_DISTANCE if costs.table.ndim == 1 else kind
        tables = [compact(costs.table, skipped_axes=3)] * _KINDS
    else:
        tables = [_with_one_batch_axis(table, 4) for table in costs.edge_tables]
    entries = [_with_one_batch_axis(costs.unary, 3)]
    for group in ([_with_one_batch_axis(weight, 2) for weight in costs.weights], tables):
        entries += [*group, *[_ABSENT] * (_KINDS - len(group))]
    strides, pointers = zip(*entries, strict=True)
    return [np.array([((*shape, periodic), kind, channels, list(strides))], _LAYOUT), *pointers]


def _with_one_batch_axis(array: Array, n_axes: int) -> tuple[tuple[int, ...], Array]:
    return compact(array.reshape(math.prod(array.shape[:-n_axes]), *array.shape[-n_axes:]))
