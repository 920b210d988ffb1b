"""Launches of kernels/grid/clusters/sweeps.cu."""

import math

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.philox import Key
from latticemrf.grid.clusters.solver import cluster_key
from latticemrf.grid.packed.cuda.model import THREADS, lattice_arguments, lattice_kernel
from latticemrf.grid.packed.lattice import Lattice
from latticemrf.grid.packed.traces import trace_from_parts

__all__ = ["draw_sweeps"]

_FILE, _STATE = "grid/clusters/sweeps", "void* uint32* float64* uint32 uint32"
_TYPES = [("Spin",), ("Label",)]
_BOND = lattice_kernel(_FILE, "bond_sites", f"{_STATE} uint32", _TYPES)
_FIND = lattice_kernel(_FILE, "find_roots", "uint32* uint32* float64*")
_DRAW = lattice_kernel(_FILE, "draw_clusters", f"{_STATE} uint32* float64* float32* uint32", _TYPES)
_MEASURE = lattice_kernel(_FILE, "measure_sites", "void* int32 float64* int32 int32", _TYPES)
# The most blocks that measure one item, which are enough to fill a GPU.
_MAX_PARTS = 1024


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
    model = lattice_arguments(lattice)
    state = labels, parents, xp.asarray(betas), *cluster_key(key)
    variant = lattice.n_directions, "Spin" if lattice.binary else "Label"
    bond = _BOND.prepare(variant, (THREADS,), (*model, *state))
    find = _FIND.prepare(variant[:1], (THREADS,), (*model, parents, roots, sums))
    draw = _DRAW.prepare(variant, (THREADS,), (*model, *state, roots, sums, counts))
    blocks, n_parts = -(-batch * n_sites // THREADS), min(-(-n_sites // THREADS), _MAX_PARTS)
    if trace is not None:
        measure = _MEASURE.prepare(variant, (THREADS,), (*model, labels, n_parts))

    def run(group: range, parts: Array | None) -> None:
        for index, sweep in enumerate(group):
            if sums is not None:
                sums.fill(0)
            bond(-(-batch * -(-n_sites // 4) // THREADS), sweep)
            find(blocks)
            draw(blocks, sweep)
            if parts is not None:
                measure(batch * n_parts, parts, len(group), index)

    if trace is None:
        run(sweeps, None)
    else:
        trace_from_parts(run, n_parts, sweeps, trace)
