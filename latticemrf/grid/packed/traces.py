"""What a sampler records after each sweep.

A trace is a float64 array ``(batch, sweeps, 1 + planes)``. It holds the energy on the lattice, and
then the number of sites with each label. A binary lattice counts only label 1.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from latticemrf.backends.arrays import Array, namespace, sum_items
from latticemrf.grid.packed.lattice import Lattice

# A backend's `label_energies`.
EnergyStep: TypeAlias = Callable[[Lattice, Array, int, Array], None]

# The most partial sums that are held at once.
_MAX_PARTS = 1 << 19


def measure(lattice: Lattice, labels: Array, label_energies: EnergyStep, entry: Array) -> None:
    """Fill one sweep's `entry` of a trace from packed labels."""
    xp, batch, n_labels = lattice.xp, lattice.batch, lattice.n_labels
    entry[:, 0] = _energy(lattice, labels, label_energies)
    if lattice.binary:
        entry[:, 1] = sum_items(labels > 0)
        return
    bins = lattice.unpack_labels(labels).reshape(batch, -1) + n_labels * xp.arange(batch)[:, None]
    entry[:, 1:] = xp.bincount(bins.ravel(), minlength=batch * n_labels).reshape(batch, n_labels)


def add_counts(lattice: Lattice, labels: Array, counts: Array) -> None:
    """Add packed labels to each site's `counts`: a spin, or 1 in the label's plane."""
    if lattice.binary:
        counts += labels
        return
    for parity in (0, 1):
        sites = np.s_[:, :, parity, :, : (lattice.width + 1 - parity) >> 1]
        counts[sites] += labels[sites] == lattice.xp.arange(lattice.n_labels)[:, None]


def trace_from_parts(
    run: Callable[[range, Array], None], n_parts: int, sweeps: range, trace: Array
) -> None:
    """Fill a trace by ``run(sweeps, parts)``, which adds to a trace with a last axis of `n_parts`.

    Each part belongs to a fixed set of sites, so the sums do not depend on the threads.
    """
    batch, _, width = trace.shape
    count = max(1, _MAX_PARTS // (batch * width * n_parts))
    for start in range(0, len(sweeps), count):
        group = sweeps[start : start + count]
        parts = namespace(trace).zeros((batch, len(group), width, n_parts), np.float64)
        run(group, parts)
        trace[:, start : start + count] = parts.sum(axis=3)


def trace_from_changes(
    run: Callable[[range, Array], None],
    n_parts: int,
    lattice: Lattice,
    labels: Array,
    label_energies: EnergyStep,
    sweeps: range,
    trace: Array,
) -> None:
    """Fill a trace from sweeps that know only by how much each draw changes the energy.

    `run` is as for `trace_from_parts`, but adds changes in place of energies. The energies are
    counted back from the last one, so a huge cost paid at the start does not round away the rest.
    """
    xp = lattice.xp
    trace_from_parts(run, n_parts, sweeps, trace)
    last = _energy(lattice, labels, label_energies)
    if len(sweeps) > 1:
        trace[:, :-1, 0] = last[:, None] - xp.cumsum(trace[:, :0:-1, 0], axis=1)[:, ::-1]
    trace[:, -1, 0] = last


def _energy(lattice: Lattice, labels: Array, label_energies: EnergyStep) -> Array:
    energies = lattice.zeros()
    for colour in lattice.colours:
        label_energies(lattice, labels, colour, energies)
    return sum_items(energies)
