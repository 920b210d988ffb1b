"""Tree-reweighted steps on the chains that `chains` defines, all those of one kind at once."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.memory import require_memory
from latticemrf.grid.packed import layout
from latticemrf.grid.packed.lattice import Algebra, Lattice
from latticemrf.grid.packed.reference.sites import Edge, Sites
from latticemrf.grid.packed.reference.transfer import transfer
from latticemrf.grid.packed.reference.wavefronts import Wavefront, wavefronts
from latticemrf.grid.tree_reweighted.chains import (
    FLOAT32_ERROR,
    Blend,
    bounding_blend,
    chain_kinds,
    count_chains,
    count_steps,
    crossed_rows,
    sweeping_blend,
)

__all__ = ["bound_chains", "decode_chains", "open_chains", "sweep_chains"]


@dataclass(frozen=True)
class Chains:
    """The state of the steps. `sums` and `held` have an array like `costs` for each kind."""

    lattice: Lattice
    kinds: tuple[int, ...]
    costs: Array  # (batch, rows, width, labels)
    sums: Array
    held: Array  # the message from the next pixel; between two passes, from the previous one


def open_chains(lattice: Lattice) -> Chains:
    """Return zero messages, in the backend's layout, for a lattice with one plane per label."""
    xp, kinds = lattice.xp, chain_kinds(lattice)
    shape = (lattice.batch, lattice.rows, lattice.width, lattice.n_labels)
    require_memory(xp, 4.0 * (1 + 2 * len(kinds)) * np.prod(shape, dtype=float), "passing messages")
    sums, held = (xp.zeros((len(kinds), *shape), np.float32) for _ in range(2))
    return Chains(lattice, kinds, layout.unpack(lattice.costs, lattice.width), sums, held)


def sweep_chains(chains: Chains, kind: int) -> None:
    """Pass messages to the end of every chain of a kind, and back."""
    index, blend = chains.kinds.index(kind), sweeping_blend(chains.lattice)
    sums, held = chains.sums[index], chains.held[index]
    for y, x, message, _ in _walk(chains, 2 * kind, blend, held):
        held[:, y, x] = message
    for y, x, message, _ in _walk(chains, 2 * kind + 1, blend, held):
        sums[:, y, x] = held[:, y, x] + message
        held[:, y, x] = message


def bound_chains(chains: Chains, kind: int) -> Array:
    """Return float64 lower bounds on the minima of a kind's chains, as ``(batch, chains)``."""
    sums, totals = chains.sums[chains.kinds.index(kind)], 0.0
    for _, _, _, smallest in _walk(chains, 2 * kind, bounding_blend(chains.lattice), sums):
        # The margin covers the roundings of the total.
        totals = totals + (smallest.astype(np.float64) - abs(smallest) * FLOAT32_ERROR)
    return totals


def decode_chains(chains: Chains, labels: Array) -> None:
    """Write each site's first cheapest label to a packed array, as if in raster order.

    An earlier neighbour adds its pair cost, and a later one its message.
    """
    blend = sweeping_blend(chains.lattice)
    for sites in wavefronts(chains.lattice):
        y, x = sites.rows, sites.columns
        costs = chains.costs[:, y, x]
        for index in range(len(chains.kinds)):
            costs += chains.held[index][:, y, x]
        for kind in chains.kinds:
            earlier = sites.at_neighbours(labels, 2 * kind + 1)
            costs += _AnchoredEdge(sites, 2 * kind + 1, blend).given(earlier)[..., 0]
        labels[:, y, x & 1, 0, x >> 1] = costs.argmin(axis=2)


def _walk(
    chains: Chains, direction: int, blend: Blend, held: Array
) -> Iterator[tuple[Array, Array, Array, Array]]:
    """Yield each step's rows and columns, the message into them, and the least value sent."""
    lattice, xp, kind = chains.lattice, chains.lattice.xp, direction >> 1
    n_steps, n_chains = count_steps(lattice, kind), count_chains(lattice, kind)
    chain, shear = xp.arange(n_chains), lattice.offsets[2 * kind][2]
    sheet = chain // lattice.width
    message = xp.zeros((lattice.batch, n_chains, lattice.n_labels), np.float32)
    for step in range(n_steps)[:: -1 if direction & 1 else 1]:
        if kind:
            y, x = crossed_rows(lattice, kind, sheet, step), (chain + shear * step) % lattice.width
        else:
            y, x = chain, xp.full(n_chains, step)
        others = chains.costs[:, y, x]
        for index, other in enumerate(chains.kinds):
            if other != kind:
                others += chains.sums[index][:, y, x]
        values = blend.incoming * message + (blend.others * others - blend.held * held[:, y, x])
        smallest = values.min(axis=2, keepdims=True)
        yield y, x, message, smallest[..., 0]
        edge = _AnchoredEdge(Wavefront(lattice, y, x), direction, blend)
        sent = transfer(edge, (values - smallest)[..., None], Algebra.MIN, outward=True)
        message = sent[..., 0]


class _AnchoredEdge(Edge):
    """Edges whose costs follow a blend's anchors."""

    def __init__(self, sites: Sites, direction: int, blend: Blend) -> None:
        super().__init__(sites, direction)
        low, high = np.float32(blend.low_anchor), np.float32(blend.high_anchor)
        self.anchor = self.xp.where(self.weight < 0, high, low)

    def weigh(self, value: Array) -> Array:
        return self.xp.maximum(self.weight * (value - self.anchor), 0)
