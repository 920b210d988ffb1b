"""Hand a lattice to the kernels, and launch them over one colour."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from latticemrf.backends.cuda.launcher import SHARED_BYTES, Kernel
from latticemrf.grid.neighbourhood import NEIGHBOURHOODS, Neighbourhood
from latticemrf.grid.packed.lattice import Form, Lattice

# Struct Shape of kernels/grid/packed/lattice.cuh.
_INTEGERS = "batch depth height width pitch colour_rows slice_colour_rows colour n_labels periodic"
_INTEGERS += " form window repulsive edges_shared channels"
SHAPE = np.dtype(
    [(name, np.int32) for name in _INTEGERS.split()]
    + [(name, np.float32) for name in ("field", "weight", "cap")]
)
THREADS = 256  # per block; MAX_STRIP_THREADS in kernels/grid/packed/strips.cuh
FEW_DIRECTIONS = 8  # as in kernels/grid/packed/lattice.cuh
MAX_SHARED_LABELS = 64  # as in kernels/grid/packed/transfer.cuh


def lattice_kernel(
    file: str,
    name: str,
    signature: str,
    variants: Sequence[tuple[int | str, ...]] = ((),),
    neighbourhoods: Sequence[Neighbourhood] = NEIGHBOURHOODS,
) -> Kernel:
    """Declare a kernel that starts with LATTICE_PARAMETERS, for each neighbourhood."""
    every = [(each.n_directions, *variant) for each in neighbourhoods for variant in variants]
    return Kernel(file, name, f"struct float32* float32* float32* {signature}", every)


def lattice_arguments(lattice: Lattice, colour: int = 0) -> list[Any]:
    """Return the values of LATTICE_PARAMETERS."""
    if colour not in lattice.prepared:
        lattice.prepared[colour] = _shape_struct(lattice, colour)
    return [lattice.prepared[colour], lattice.costs, lattice.weights, lattice.table]


def _shape_struct(lattice: Lattice, colour: int) -> Any:
    edges = lattice.table if lattice.weights is None else lattice.weights
    extra = {"colour": colour, "edges_shared": edges is None or len(edges) == 1}
    fields = tuple(
        extra[name] if name in extra else getattr(lattice, name) for name in SHAPE.names or ()
    )
    return np.array([fields], SHAPE)


def fits_shared_memory(lattice: Lattice, columns: int) -> bool:
    """Tell whether one site's columns fit a block. If not, a step falls back to its reference."""
    return 4 * columns * lattice.n_labels <= SHARED_BYTES


def count_strips(lattice: Lattice) -> int:
    """Count the threads that share a site's labels in kernels/grid/packed/strips.cuh."""
    held = lattice.n_directions if lattice.n_directions <= FEW_DIRECTIONS else 2
    return -(-lattice.n_labels // (32 // held))


def fits_strips(lattice: Lattice) -> bool:
    """Tell whether one site's strips fit a block."""
    return count_strips(lattice) <= THREADS


def launch_colour(
    kernel: Kernel,
    lattice: Lattice,
    colour: int,
    *arguments: Any,
    variant: tuple[int, ...] = (),
    columns: int = 0,
    threads_per_site: int = 1,
    label_batch: int = 1,
    threads_per_item: int = 0,
    shares_table: bool = False,
) -> None:
    """Launch over a colour's sites, with `columns` of shared memory for each thread.

    A column's length is rounded up to a multiple of `label_batch`. On a binary lattice each thread
    takes four sites, unless `threads_per_item` says otherwise. These sizes must depend only on the
    kernel and the lattice, since they are read only at the first launch. `shares_table` adds
    the room that `share_table` of kernels/grid/packed/transfer.cuh takes.
    """
    key = kernel.name, variant, colour
    if key not in lattice.prepared:
        site_bytes = (
            4 * columns * threads_per_site * -(-lattice.n_labels // label_batch) * label_batch
        )
        is_shared = lattice.form is Form.TABLE and lattice.n_labels <= MAX_SHARED_LABELS
        table_bytes = 4 * lattice.n_labels**2 if shares_table and is_shared else 0
        # A power of two, so that a warp's loads are whole sectors.
        sites = 1 << (THREADS // threads_per_site).bit_length() - 1
        while sites * site_bytes + table_bytes > SHARED_BYTES and sites > 1:
            sites //= 2
        launch = kernel.prepare(
            (lattice.n_directions, *variant),
            (sites, threads_per_site),
            lattice_arguments(lattice, colour),
            sites * site_bytes + table_bytes,
        )
        usual = lattice.colour_rows * lattice.pitch // (4 if lattice.binary else 1)
        blocks = -(-lattice.batch * (threads_per_item or usual) // sites)
        lattice.prepared[key] = functools.partial(launch, blocks)
    lattice.prepared[key](*arguments)
