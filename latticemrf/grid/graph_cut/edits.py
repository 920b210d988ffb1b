"""Check and make a user's change to some unary costs, and find out how far it goes."""

import math
from typing import Any

import numpy as np

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array, ArrayLike
from latticemrf.grid.graph_cut.move_model import Changes
from latticemrf.grid.terms import require_valid_unary

_SAMPLE_PIXELS = 1000
# Finding the rows of more than this share of the costs would take longer than it saves.
_MOST_TRACED = 1 / 4
# Past this change in the preferences for a label, relative to their size, an old flow is no help.
_MOST_DRIFT = 0.5


def edit_unary(unary: Array, index: Any, values: ArrayLike) -> tuple[Array, Changes]:
    """Set ``unary[index] = values``, in place unless they need a wider dtype, or not at all."""
    host_index = tuple(map(_on_host, index if isinstance(index, tuple) else (index,)))
    n_rows = math.prod(unary.shape[:-2])
    row_numbers = np.arange(n_rows, dtype=np.int32).reshape(*unary.shape[:-2], 1, 1)
    try:  # on the host, since CuPy lets an index wrap around
        rows = np.broadcast_to(row_numbers, unary.shape)[host_index]
    except IndexError as error:
        raise IndexError(f"index does not fit costs of shape {unary.shape}: {error}") from None
    values = arrays.beside(arrays.take_in(values, "unary")[0], unary)
    while values.ndim > rows.ndim and len(values) == 1:  # as NumPy's assignment allows
        values = values.reshape(values.shape[1:])
    if not checks.broadcasts_to(values.shape, rows.shape):
        raise ValueError(f"index selects costs of shape {rows.shape}, but unary has {values.shape}")
    if unary.dtype == np.float32 and not _fits_float32(values):
        unary = unary.astype(np.float64)

    index = tuple(arrays.beside(at, unary) if np.ndim(at) else at for at in host_index)
    differs, before = unary[index] != values, _preferences(unary)
    is_finite = bool(arrays.namespace(values).isfinite(values).all())
    old = None if is_finite or not rows.size else unary[index].copy()
    unary[index] = values
    if old is not None and not _are_valid(unary, rows):
        try:
            require_valid_unary(unary)  # for its message
        finally:
            unary[index] = old

    n_costs, changed_rows = (
        int(arrays.namespace(unary).count_nonzero(differs)),
        np.ones(n_rows, bool),
    )
    if n_costs > _MOST_TRACED * unary.size:
        after = _preferences(unary)
        is_afresh = np.median(abs(after - before)) > _MOST_DRIFT * np.median(abs(after))
        return unary, Changes(changed_rows, n_costs, bool(is_afresh))
    changed_rows[:] = False
    changed_rows[rows[arrays.to_host(differs)]] = True
    return unary, Changes(changed_rows, n_costs)


def _on_host(part: Any) -> Any:
    is_sequence = isinstance(part, list | tuple | range)
    is_array = is_sequence or hasattr(part, "shape")
    found = arrays.to_host(arrays.take_in(part, "index")[0]) if is_array else part
    return found.astype(np.intp) if is_sequence and not found.size else found


def _fits_float32(values: Array) -> bool:
    return np.can_cast(values.dtype, np.float32) or bool(
        (values.astype(np.float32) == values).all()
    )


def _are_valid(unary: Array, rows: Array) -> bool:
    edited = unary.reshape(-1, *unary.shape[-2:])[int(rows.min()) : int(rows.max()) + 1]
    least = arrays.namespace(unary).minimum(edited[..., 0], edited[..., 1])
    return bool(arrays.namespace(unary).isfinite(least).all())


def _preferences(unary: Array) -> Array:
    """Return the difference between the labels' costs at a sample of the pixels."""
    pixels = unary.reshape(-1, 2)
    sample = arrays.to_host(pixels[:: len(pixels) // _SAMPLE_PIXELS | 1]).astype(np.float64)
    return np.clip(sample[:, 1] - sample[:, 0], -1e300, 1e300)
