"""Start belief propagation from coarser grids (Felzenszwalb and Huttenlocher 2006).

A coarse pixel stands for a 2×2 block with one label. The block has four unary costs and two
edges to each side, so half its energy is a model with pair costs of the old size. Its messages
then suit the finer grid as they are. A 2×2×2 block has eight costs and four edges to each side, so
a volume takes a quarter of the energy.
"""

import itertools
import math
from dataclasses import replace

import numpy as np

from latticemrf.backends import checks
from latticemrf.backends.arrays import Array
from latticemrf.backends.pieces import pieces
from latticemrf.grid.model import GridMRF
from latticemrf.grid.neighbourhood import Offset
from latticemrf.grid.packed import layout
from latticemrf.grid.packed.call import PackedCall
from latticemrf.grid.packed.lattice import FORBIDDEN, Form, Lattice, in_three_axes

# Few enough that all the coarse grids together take less work than three full sweeps.
_SWEEPS_PER_LEVEL = 8


def check_levels(levels: int, mrf: GridMRF) -> int:
    """Return `levels`, if a torus still has even sides on the coarsest of them."""
    levels = checks.whole_number(levels, "levels", 1)
    if isinstance(mrf, GridMRF) and mrf.periodic:
        sides = mrf._terms.sides
        most = min((side & -side).bit_length() - 1 for side in sides)
        if levels > most:
            size = "×".join(map(str, sides))
            raise ValueError(
                f"levels must be at most {most} on a periodic {size} grid, not {levels}: "
                "each side must be a multiple of 2**levels"
            )
    return levels


def coarse_start(call: PackedCall, levels: int, soft: bool) -> Array:
    """Return initial messages from up to ``levels - 1`` coarser grids, coarsest first."""
    lattices = [call.lattice]
    while len(lattices) < levels and max(lattices[-1].sides) > 1:
        lattices.append(coarsen(lattices[-1]))
    lattice = lattices.pop()
    messages = lattice.zeros(lattice.n_directions * lattice.planes)
    steps = call.backend.steps("grid.belief_propagation")
    while lattices:
        for colour in [*lattice.colours] * _SWEEPS_PER_LEVEL:
            steps.send_messages(lattice, messages, colour, soft, 0.0, None)
        lattice = lattices.pop()
        messages = upsample_messages(messages, lattice)
    return messages


def coarsen(lattice: Lattice) -> Lattice:
    """Return the model of a lattice's blocks. The edges inside a block are left out."""
    coarse = _halved(lattice)
    if lattice.costs is None:
        coarse = replace(coarse, field=float(np.clip(2 * lattice.field, -FORBIDDEN, FORBIDDEN)))
    else:
        coarse = replace(coarse, costs=_block_costs(lattice, coarse))
    if lattice.weights is not None:
        coarse = replace(coarse, weights=_block_edges(lattice, lattice.weights, coarse))
    if lattice.form is Form.EDGE_TABLES:
        coarse = replace(coarse, table=_block_edges(lattice, lattice.table, coarse))
    if lattice.form is Form.SEAM:
        photos = _zeros_like(lattice.table, coarse)
        _add_pixels(lattice.by_slice(lattice.table), [(0, 0, 0)], coarse, coarse.by_slice(photos))
        coarse = replace(coarse, table=photos)
    return coarse


def upsample_messages(messages: Array, lattice: Lattice) -> Array:
    """Return messages in which each pixel of `lattice` sends what its block did."""
    fine, messages = lattice.zeros(messages.shape[3]), _halved(lattice).by_slice(messages)
    slices, count = lattice.by_slice(fine), layout.half_width(lattice.width, 0)
    for piece in pieces(messages, messages.shape[:3], math.prod(messages.shape[3:])):
        coarse = messages[piece]
        blocks = lattice.xp.empty((*coarse.shape[:3], coarse.shape[4], count), np.float32)
        for parity in (0, 1):
            blocks[..., parity::2] = coarse[..., parity, :, : layout.half_width(count, parity)]
        for z, y, x in _block_pixels(lattice):
            target = slices[:, z::2, y::2, x, :, : layout.half_width(lattice.width, x)][piece]
            target[...] = blocks[tuple(map(slice, target.shape))]
    return fine


def _halved(lattice: Lattice) -> Lattice:
    depth, height, width = ((n + 1) // 2 for n in (lattice.depth, lattice.height, lattice.width))
    return replace(lattice, depth=depth, height=height, width=width)


def _block_pixels(lattice: Lattice, leaving: Offset = (0, 0, 0)) -> list[Offset]:
    """Return the (z, y, x) of a block's pixels from which a step leads to the block that way."""
    choices = [(int(step > 0),) if step else (0, 1) for step in leaving[-len(lattice.sides) :]]
    return [in_three_axes(pixel) for pixel in itertools.product(*choices)]


def _block_costs(lattice: Lattice, coarse: Lattice) -> Array:
    xp, costs, pixels = lattice.xp, coarse.zeros(lattice.planes), _block_pixels(lattice)
    _add_pixels(lattice.by_slice(lattice.costs), pixels, coarse, coarse.by_slice(costs))
    if not lattice.binary:  # between them, a block's pixels may forbid every label
        costs -= costs.min(axis=3, keepdims=True)
    costs *= 2 / len(pixels)
    return xp.clip(costs, -FORBIDDEN, FORBIDDEN, out=costs)


def _block_edges(lattice: Lattice, packed: Array, coarse: Lattice) -> Array:
    """Average the weights or the tables of the edges between two blocks."""
    edges, planes = _zeros_like(packed, coarse), packed.shape[3] // coarse.neighbourhood.n_kinds
    for kind in coarse.neighbourhood.kinds:
        chosen = slice(kind * planes, (kind + 1) * planes)
        pixels = _block_pixels(lattice, lattice.offsets[2 * kind])
        target = coarse.by_slice(edges)[..., chosen, :]
        _add_pixels(lattice.by_slice(packed)[..., chosen, :], pixels, coarse, target)
        target /= len(pixels)
    return edges


def _zeros_like(packed: Array, coarse: Lattice) -> Array:
    return replace(coarse, batch=len(packed)).zeros(packed.shape[3])


def _add_pixels(slices: Array, pixels: list[Offset], coarse: Lattice, totals: Array) -> None:
    """Add the values at some `pixels` of each block to `totals`. Both arrays are `by_slice`."""
    for z, y, x in pixels:
        for parity in (0, 1):
            values = slices[:, z::2, y::2, x, :, parity : coarse.width : 2]
            target = totals[..., parity, :, :][tuple(map(slice, values.shape))]
            target += values
