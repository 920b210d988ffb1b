"""Hand a model's exact costs to the kernels that include kernels/exact_costs.cuh."""

from enum import IntEnum
from typing import Any

import numpy as np

from latticemrf.backends.cuda.launcher import Kernel
from latticemrf.backends.cuda.pixels import GRID, STRIDES, compact
from latticemrf.backends.moves import MoveModel

_KINDS = 4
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


def cost_kernel(file: str, name: str, signature: str) -> Kernel:
    """Declare a kernel that starts with COST_PARAMETERS, for 4 and for 8 neighbours."""
    return Kernel(file, name, f"struct {'void* ' * (1 + 2 * _KINDS)}{signature}", [(4,), (8,)])


def cost_arguments(model: MoveModel) -> list[Any]:
    """Return the values of COST_PARAMETERS."""
    kind, channels = TableKind.BY_LABELS, 0
    if model.photos is not None:
        kind, channels = TableKind.BY_PHOTOS, model.photos.shape[-1]
        tables = [compact(model.photos, skipped_axes=1)] * _KINDS
    elif model.table is not None:
        kind = TableKind.BY_DISTANCE if model.table.ndim == 1 else kind
        tables = [compact(model.table, skipped_axes=3)] * _KINDS
    else:
        tables = [compact(table) for table in model.edge_tables]
    entries = [compact(model.unary)]
    for group in ([compact(weight) for weight in model.weights], tables):
        entries += [*group, *[_ABSENT] * (_KINDS - len(group))]
    strides, pointers = zip(*entries, strict=True)
    return [np.array([((*model.shape, False), kind, channels, list(strides))], _LAYOUT), *pointers]
