"""A batch of Markov chains, each at its own temperature, swept by either method."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array, ArrayLike
from latticemrf.backends.philox import draw_key
from latticemrf.backends.progress import progress_bar
from latticemrf.grid.call import Callback, Outcome, open_call
from latticemrf.grid.clusters.solver import require_clusters
from latticemrf.grid.gibbs.bit_planes.solver import is_uniform_ising
from latticemrf.grid.model import GridMRF
from latticemrf.grid.packed.call import PackedCall
from latticemrf.grid.packed.lattice import MAX_STRENGTH
from latticemrf.grid.packed.reduction import reduce_model

METHODS = ("heat_bath", "cluster")

# Sweeps go to the backend in groups of about this many values, so that Python's share is small.
_VALUES_PER_CALL = 1 << 29
_LEAST_SWEEPS_PER_CALL, _MOST_SWEEPS_PER_CALL = 16, 4096
_PROGRESS_STEPS = 100


@contextmanager
def open_chains(
    mrf: GridMRF,
    backend: str | None,
    *,
    temperature: ArrayLike,
    method: str,
    init: ArrayLike | None,
    rng: Any,
    state_planes: int = 0,
    site_bytes: int = 6,
) -> Iterator["Chains"]:
    """Start one chain for each item of the model's batch, broadcast with `temperature`.

    The memory asked for is that of `reduce_model`, and what `method` needs besides.
    """
    if not isinstance(method, str) or method not in METHODS:
        raise ValueError(f"method must be 'heat_bath' or 'cluster', not {method!r}")
    temperatures = _check_temperatures(temperature)
    with open_call(mrf, backend) as call:
        terms, chosen = call.terms, call.backend
        try:
            batch_shape = np.broadcast_shapes(terms.batch_shape, temperatures.shape)
        except ValueError:
            raise ValueError(
                f"temperature has shape {temperatures.shape}, which does not broadcast with the "
                f"model's batch of shape {terms.batch_shape}"
            ) from None
        terms = replace(terms, shape=(*batch_shape, *terms.sides))
        if method == "cluster":
            state_planes += 8 if chosen.name == "numpy" else 2
            site_bytes += 64 if chosen.name == "numpy" else 8
        # A power of two rounds no cost. Near the hottest, it keeps forbidden labels forbidden.
        unit = 2.0 ** (math.frexp(temperatures.max())[1] - 1)
        reduction = reduce_model(terms, chosen, unit, state_planes, site_bytes)
        betas = unit / np.broadcast_to(temperatures, batch_shape).ravel()
        if max(reduction.lattice.strength, 1) * betas.max() > MAX_STRENGTH:
            raise ValueError(
                f"temperature goes down to {temperatures.min():.3g}, and the other temperatures "
                f"and the pairwise costs may be at most {MAX_STRENGTH:g} times that: raise it"
            )
        yield Chains(PackedCall(terms, chosen, reduction), betas, method, init, rng)


def _check_temperatures(temperature: ArrayLike) -> Array:
    values = arrays.to_host(arrays.take_in(temperature, "temperature")[0]).astype(np.float64)
    if not values.size:
        raise ValueError(f"temperature has shape {values.shape}, and must hold at least one number")
    is_good = (values >= 1e-300) & (values < np.inf)
    checks.refuse_where(~is_good, values, "temperature", "it must be positive and finite")
    return values


class Chains:
    """The packed labels of a flat batch of chains, and their place in the random stream.

    Chain i samples from ``exp(-betas[i] * energy)``, with the energy of `call.lattice`. Its
    temperature is therefore ``1 / (betas[i] * call.scale)``. Between sweeps a caller may change
    `packed`, `method` and `betas`, which is a float64 array on the host.
    """

    def __init__(
        self, call: PackedCall, betas: Array, method: str, init: ArrayLike | None, rng: Any
    ) -> None:
        self.call, self.lattice, self.betas, self.method = call, call.lattice, betas, method
        self._key, self._n_drawn = draw_key(checks.generator(rng)), 0
        lattice, draw_sweeps = call.lattice, self._steps().draw_sweeps
        if init is not None:
            self.packed = lattice.pack_labels(call.initial_labels(init))
            return
        self.packed = lattice.zeros(1, lattice.label_dtype)
        draw_sweeps(lattice.uncoupled(), self.packed, betas, self._key, range(1), None, None)

    def sweep(
        self, n_sweeps: int = 1, counts: Array | None = None, trace: Array | None = None
    ) -> None:
        """Sweep every chain by `method`.

        Each sweep is added to `counts`, which is ``lattice.zeros(lattice.planes)`` at first, and
        written to a `trace` from `new_trace`.
        """
        sweeps = range(self._n_drawn + 1, self._n_drawn + 1 + n_sweeps)
        if sweeps:
            betas = np.array(self.betas, np.float64)
            self._steps().draw_sweeps(
                self.lattice, self.packed, betas, self._key, sweeps, counts, trace
            )
        self._n_drawn += n_sweeps

    def advance(
        self,
        name: str,
        n_sweeps: int,
        callback: Callback | None,
        progress: bool,
        counts: Array | None = None,
        trace: Array | None = None,
    ) -> Outcome:
        """Sweep as a public call does: with a callback and a bar, and open to Ctrl-C."""

        def sweep(first: int, stop: int) -> None:
            self.sweep(stop - first, counts, None if trace is None else trace[:, first:stop])

        lattice = self.lattice
        if callback is not None:
            return self.call.iterate(
                lambda n_iter, check: sweep(n_iter - 1, n_iter),
                self.labels,
                name=name,
                max_iter=n_sweeps,
                tol=None,
                callback=callback,
                progress=progress,
            )
        count = _VALUES_PER_CALL // (self.packed.size * lattice.planes)
        count = min(max(count, _LEAST_SWEEPS_PER_CALL), _MOST_SWEEPS_PER_CALL)
        if checks.flag(progress, "progress"):
            count = min(count, n_sweeps // _PROGRESS_STEPS + 1)
        with progress_bar(name, n_sweeps, progress) as advance_bar:
            for first in range(0, n_sweeps, count):
                stop = min(first + count, n_sweeps)
                sweep(first, stop)
                if progress or stop < n_sweeps:
                    self.call.backend.synchronize()
                for _ in range(stop - first if progress else 0):
                    advance_bar()
        return Outcome(n_sweeps, np.zeros(lattice.batch, bool))

    def labels(self) -> Array:
        """Return int32 labels ``(batch, *sides)``, on the backend."""
        return self.lattice.unpack_labels(self.packed)

    def energies(self) -> Array:
        """Return each chain's energy on the lattice, on the host. `betas` multiply it as it is."""
        return self.call.reduced_energy(self.packed)

    def new_trace(self, n_sweeps: int) -> Array:
        """Return room for the trace of `grid.packed.traces`, on the backend."""
        return self.lattice.xp.zeros((self.lattice.batch, n_sweeps, 1 + self.lattice.planes), "f8")

    def _steps(self) -> Any:
        if self.method == "cluster":
            require_clusters(self.lattice)
            return self.call.backend.steps("grid.clusters")
        uniform = is_uniform_ising(self.lattice)
        return self.call.backend.steps("grid.gibbs.bit_planes" if uniform else "grid.gibbs")
