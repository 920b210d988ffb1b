"""Launches of kernels/grid/clusters/sweeps.cu."""

import math

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.philox import Key
from latticemrf.grid.clusters.solver import cluster_key
from latticemrf.grid.packed.cuda.energies import label_energies
from latticemrf.grid.packed.cuda.model import THREADS, lattice_arguments, lattice_kernel
from latticemrf.grid.packed.lattice import Lattice
from latticemrf.grid.packed.traces import measure

__all__ = ["draw_sweeps"]

_FILE, _STATE = "grid/clusters/sweeps", "void* uint32* float64* uint32 uint32"
_TYPES = [("Spin",), ("Label",)]
_BOND = lattice_kernel(_FILE, "bond_sites", f"{_STATE} uint32", _TYPES)
_FIND = lattice_kernel(_FILE, "find_roots", "uint32* uint32* float64*")
_DRAW = lattice_kernel(_FILE, "draw_clusters", f"{_STATE} uint32* float64* float32* uint32", _TYPES)


def draw_sweeps(
    lattice: Lattice,
    labels: Array,
    betas: Array,
    key: Key,
    sweeps: range,
    counts: Array | None,
    trace: Array | None,
) -> None:
    xp, batch, n_sites = lattice.xp, lattice.batch, math.prod(lattice.sides)
    parents = xp.tile(xp.arange(n_sites, dtype=np.uint32), batch)
    roots, sums = xp.empty(batch * n_sites, np.uint32), None
    if lattice.costs is not None or lattice.field:
        sums = xp.empty((batch, lattice.planes, n_sites), np.float64)
    model, state = lattice_arguments(lattice), (labels, parents, xp.asarray(betas))
    state += cluster_key(key)
    variant = lattice.n_directions, "Spin" if lattice.binary else "Label"
    bond = _BOND.prepare(variant, (THREADS,), (*model, *state))
    find = _FIND.prepare(variant[:1], (THREADS,), (*model, parents, roots, sums))
    draw = _DRAW.prepare(variant, (THREADS,), (*model, *state, roots, sums, counts))
    blocks = -(-batch * n_sites // THREADS)
    for index, sweep in enumerate(sweeps):
        if sums is not None:
            sums.fill(0)
        bond(-(-batch * -(-n_sites // 4) // THREADS), sweep)
        find(blocks)
        draw(blocks, sweep)
        if trace is not None:
            measure(lattice, labels, label_energies, trace[:, index])
