"""A call of a solver that works on the packed lattice."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.backends.selection import Backend
from latticemrf.grid.call import Call, Outcome, open_call
from latticemrf.grid.model import GridMRF
from latticemrf.grid.packed.reduction import Reduction, reduce_model
from latticemrf.grid.results import Labeling, Marginals
from latticemrf.grid.terms import Terms


@contextmanager
def open_packed_call(
    mrf: GridMRF,
    backend: str | None,
    *,
    temperature: float | None,
    state_planes: int,
    site_bytes: int = 0,
    levels: int = 1,
) -> Iterator["PackedCall"]:
    """Choose a backend and pack the model for it. See `reduce_model` for the options."""
    with open_call(mrf, backend) as call:
        terms, chosen = call.terms, call.backend
        reduction = reduce_model(terms, chosen, temperature, state_planes, site_bytes, levels)
        yield PackedCall(terms, chosen, reduction)


class PackedCall(Call):
    """A call whose model has been reduced to a packed `Lattice`."""

    def __init__(self, terms: Terms, backend: Backend, reduction: Reduction) -> None:
        super().__init__(terms, backend)
        self.lattice, self.scale = reduction.lattice, reduction.scale
        self._offset = reduction.offset

    def sweep(self, step: Callable[..., None], state: Array, *options: Any) -> None:
        """Apply a step to each colour in turn."""
        for colour in self.lattice.colours:
            step(self.lattice, state, colour, *options)

    def total(self, per_site: Array) -> Array:
        """Sum a packed array over each item's sites, on the host."""
        return arrays.to_host(arrays.sum_items(per_site))

    def largest(self, per_site: Array) -> Array:
        """Return each item's largest value in a packed array, on the host."""
        rows = per_site.reshape(*per_site.shape[:2], -1).max(axis=2)  # see `arrays.sum_items`
        return arrays.to_host(rows.max(axis=1)).astype(np.float64)

    def reduced_energy(self, packed_labels: Array) -> Array:
        """Return each item's energy on the lattice, which is free of constants."""
        energies = self.lattice.zeros()
        self.sweep(self.backend.steps("grid.packed").label_energies, packed_labels, energies)
        return self.total(energies)

    def labeling(self, packed_labels: Array, outcome: Outcome) -> Labeling:
        """Build the result of a solver that lowers the energy."""
        return self.result(self.lattice.unpack_labels(packed_labels), outcome)

    def marginals(self, packed: Array, free_energies: Array | None, outcome: Outcome) -> Marginals:
        """Build the result of a solver that estimates marginals."""
        log_partition = None
        if free_energies is not None:
            offset = arrays.to_host(self._offset) * self.scale
            log_partition = self.give_back(-self.total(free_energies) - offset)
        labels = self.give_back(self.lattice.likeliest_labels(packed))
        probabilities = self.give_back(self.lattice.unpack_probabilities(packed))
        return Marginals(
            probabilities=probabilities,
            labels=labels,
            log_partition=log_partition,
            **self.report(outcome),
        )
