"""Hand a lattice to compiled code, and run a step over its rows."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from latticemrf.backends.arrays import Array, aligned_zeros
from latticemrf.backends.cpu.dispatch import narrowed
from latticemrf.backends.cpu.lanes import N_LANES
from latticemrf.backends.cpu.threads import for_each_band
from latticemrf.grid.packed.lattice import Form, Lattice

# Stands for None, so that Numba does not compile a second version of a step for a missing array.
ABSENT = np.zeros((0,) * 5, np.float32)


class LatticeTuple(NamedTuple):
    """The fields of a `Lattice`, as a tuple that compiled code accepts."""

    is_volume: bool
    depth: int
    height: int
    width: int
    colour_rows: int
    slice_colour_rows: int
    n_labels: int
    n_directions: int
    row_step: int
    skew: int
    periodic: bool
    form: int
    costs: Array
    field: float
    weights: Array
    weight: float
    table: Array  # a shared table has shape (1, 1, 1, L, L)
    cap: float
    window: int
    repulsive: bool


_PLAIN_IMAGE = {"is_volume": [False], "n_directions": [4, 8], "repulsive": [False]}


class PottsImage(LatticeTuple):
    """The commonest models have classes of their own, whose steps compile without the rest."""

    possible: ClassVar = {"form": [int(Form.BINARY), int(Form.POTTS)], **_PLAIN_IMAGE}


class LinearImage(LatticeTuple):
    possible: ClassVar = {"form": [int(Form.LINEAR)], **_PLAIN_IMAGE}


def as_lattice_tuple(lattice: Lattice) -> LatticeTuple:
    table = lattice.table
    return narrowed(
        [PottsImage, LinearImage],
        LatticeTuple(
            lattice.is_volume,
            lattice.depth,
            lattice.height,
            lattice.width,
            lattice.colour_rows,
            lattice.slice_colour_rows,
            lattice.n_labels,
            lattice.n_directions,
            lattice.neighbourhood.row_step,
            lattice.neighbourhood.skew,
            lattice.periodic,
            int(lattice.form),
            or_absent(lattice.costs),
            lattice.field,
            or_absent(lattice.weights),
            lattice.weight,
            or_absent(table if table is None or table.ndim == 5 else table[None, None, None]),
            lattice.cap,
            lattice.window,
            lattice.repulsive,
        ),
    )


def or_absent(array: Array | None) -> Array:
    return ABSENT if array is None else array


def for_each_half_row(
    step: Callable[..., None], lattice: Lattice, colour: int, *arguments: Any, columns: int
) -> None:
    """Call ``step(lattice, colour, first, stop, scratch, *arguments)`` on a colour's half rows.

    The step gets the lattice as a `LatticeTuple`. `scratch` holds `columns` arrays with one row of
    lanes per label, or per direction if the lattice is binary.
    """
    lattice_tuple = as_lattice_tuple(lattice)

    def run_band(first: int, stop: int) -> None:
        step(lattice_tuple, colour, first, stop, scratch_for(lattice, columns), *arguments)

    for_each_band(run_band, lattice.batch * lattice.colour_rows, row_work(lattice))


def scratch_for(lattice: Lattice, columns: int) -> Array:
    rows = lattice.n_directions if lattice.binary else lattice.planes
    return aligned_zeros(np, (columns, rows, N_LANES))


def row_work(lattice: Lattice) -> int:
    """Count the values that a step touches in a half row."""
    reach = lattice.n_labels if lattice.form >= Form.TABLE else lattice.window
    return max(lattice.pitch, N_LANES) * lattice.planes * lattice.n_directions * reach
