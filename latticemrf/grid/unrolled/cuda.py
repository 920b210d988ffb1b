"""Launches of the kernels in kernels/grid/unrolled/."""

from typing import Any

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cuda.launcher import Kernel
from latticemrf.grid.unrolled.layout import WARP_SIZE
from latticemrf.grid.unrolled.model import MAX_PAIR_COST, Gradients, Model

__all__ = [
    "reverse_distributions",
    "reverse_messages",
    "send_messages",
    "table_sums",
    "update_distributions",
]

# `Colour` in sites.cuh.
_COLOUR = np.dtype(
    [(name, np.int64) for name in ("n_threads", "n_sites", "margin", "pitch")]
    + [
        (name, np.int32)
        for name in (
            "n_subgrids",
            "first_subgrid",
            "subgrids_per_colour",
            "n_labels",
            "n_directions",
            "n_features",
        )
    ]
)
_BLOCK = 128
# The colour, then links, scores, weights, tables, scratch and the two states.
_FORWARD = "struct int64*" + 6 * " float32*"
_BACKWARD = _FORWARD + 4 * " float32*" + " int32"
_UPDATE = Kernel("grid/unrolled/mean_field", "unrolled_distributions", f"{_FORWARD} float32*")
_REVERSE_UPDATE = Kernel("grid/unrolled/mean_field", "reverse_distributions", _BACKWARD)
_SEND = Kernel("grid/unrolled/sum_product", "unrolled_messages", f"{_FORWARD} float32")
_REVERSE_SEND = Kernel("grid/unrolled/sum_product", "reverse_messages", f"{_BACKWARD} float32")


def table_sums(model: Model) -> Array:
    assert model.tables is not None
    return model.xp.zeros((_count_threads(model) // WARP_SIZE, model.tables.size, 1), np.float32)


def update_distributions(
    model: Model, colour: int, old: Array | None, new: Array, beliefs: Array | None
) -> None:
    _launch(_UPDATE, model, colour, 2, old, new, beliefs)


def reverse_distributions(
    model: Model,
    colour: int,
    old: Array | None,
    new: Array,
    adjoints: Array,
    gradients: Gradients,
    is_last: bool,
) -> None:
    _launch(_REVERSE_UPDATE, model, colour, 2, old, new, adjoints, *gradients, is_last)


def send_messages(model: Model, colour: int, old: Array, new: Array) -> None:
    _launch(_SEND, model, colour, 2, old, new, MAX_PAIR_COST)


def reverse_messages(
    model: Model,
    colour: int,
    old: Array,
    new: Array,
    adjoints: Array,
    gradients: Gradients,
    is_last: bool,
) -> None:
    _launch(_REVERSE_SEND, model, colour, 4, old, new, adjoints, *gradients, is_last, MAX_PAIR_COST)


def _count_threads(model: Model) -> int:
    return model.batch * model.layout.subgrids_per_colour * model.layout.n_sites


def _launch(kernel: Kernel, model: Model, colour: int, n_columns: int, *arguments: Any) -> None:
    """Run one thread per site of a colour, with `n_columns` of L values as its scratch."""
    layout, n_threads = model.layout, _count_threads(model)
    sizes = n_threads, layout.n_sites, layout.margin, layout.pitch
    subgrids = layout.n_subgrids, layout.subgrids(colour).start, layout.subgrids_per_colour
    planes = model.n_labels, layout.neighbourhood.n_directions, model.n_features
    shape = np.array((*sizes, *subgrids, *planes), _COLOUR)
    scratch = model.xp.empty(n_columns * model.n_labels * n_threads, np.float32)
    weights = model.weights
    if model.tables is None and kernel in (_SEND, _REVERSE_SEND):
        weights = model.potts_factors
    first = shape, model.links, model.scores, weights, model.tables, scratch
    kernel.launch((), -(-n_threads // _BLOCK), (_BLOCK,), (*first, *arguments))
