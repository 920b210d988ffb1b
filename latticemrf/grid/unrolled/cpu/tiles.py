"""Share a colour's sites among threads, and find a tile of sites in the layout.

A chunk is a fixed span of one subgrid. It has its own sums of the tables' gradient, so no result
depends on the number of threads. A step takes a chunk one tile at a time, in several short passes.
The vectors of a pass are independent, so the processor overlaps them, and few planes are in use.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from latticemrf.backends.arrays import Array, aligned_zeros
from latticemrf.backends.cpu.compiling import inlined
from latticemrf.backends.cpu.functions import decay
from latticemrf.backends.cpu.lanes import N_LANES, Lanes, View, get, put, view, where
from latticemrf.backends.cpu.prefetch import prefetch
from latticemrf.backends.cpu.threads import for_each_band
from latticemrf.grid.unrolled.model import Model

_CHUNK_SITES = 4096
# A tile's sites times its labels, within these bounds on the sites. Its columns stay in the cache.
_TILE_VALUES, _LEAST_TILE, _LARGEST_TILE = 3000, 64, 256
_N_COLUMNS = 3
# Shares that cost more than this count as 0, so that few products are slow, subnormal numbers.
_NEGLIGIBLE_COST = 72.0
# An exponential takes about as long as touching this many values.
EXP_WORK = 4
# These stand for None, so that each step is compiled once.
ABSENT, NO_SUMS = np.zeros((0, 0, 0, 0), np.float32), np.zeros((0, 0, N_LANES), np.float32)


class Colour(NamedTuple):
    """A model, and the subgrids that one step updates."""

    scores: Array
    weights: Array
    tables: Array
    links: Array
    n_features: int
    first_subgrid: int
    n_subgrids: int
    margin: int
    n_sites: int
    tile_size: int


class Tile(NamedTuple):
    """Adjacent sites of a subgrid, which fill whole vectors."""

    item: int
    subgrid: int
    first: int
    size: int


def table_sums(model: Model) -> Array:
    assert model.tables is not None
    return aligned_zeros(np, (_count_chunks(model), model.tables.size, N_LANES))


def for_each_chunk(
    step: Callable[..., None],
    model: Model,
    weights: Array,
    colour: int,
    site_work: int,
    *arguments: Any,
) -> None:
    """Call ``step(colour, first, stop, scratch, *arguments)`` on spans of chunks."""
    layout = model.layout
    fitting = _TILE_VALUES // model.n_labels // N_LANES * N_LANES
    part = Colour(
        model.scores,
        weights,
        ABSENT if model.tables is None else model.tables,
        layout.links,
        model.n_features,
        layout.subgrids(colour).start,
        layout.subgrids_per_colour,
        layout.margin,
        layout.n_sites,
        min(max(fitting, _LEAST_TILE), _LARGEST_TILE),
    )

    def run_band(first: int, stop: int) -> None:
        # The spare vector keeps the planes out of each other's cache sets.
        scratch = aligned_zeros(np, (_N_COLUMNS, model.n_labels, part.tile_size | N_LANES))
        step(part, first, stop, scratch, *arguments)

    for_each_band(run_band, _count_chunks(model), site_work * min(layout.n_sites, _CHUNK_SITES))


def _count_chunks(model: Model) -> int:
    layout = model.layout
    return model.batch * layout.subgrids_per_colour * -(-layout.n_sites // _CHUNK_SITES)


@inlined
def chunk_at(colour: Colour, chunk: int) -> Tile:
    per_subgrid = (colour.n_sites + _CHUNK_SITES - 1) // _CHUNK_SITES
    row, first = chunk // per_subgrid, chunk % per_subgrid * _CHUNK_SITES
    item, subgrid = row // colour.n_subgrids, colour.first_subgrid + row % colour.n_subgrids
    return Tile(item, subgrid, colour.margin + first, min(_CHUNK_SITES, colour.n_sites - first))


@inlined
def tile_at(colour: Colour, chunk: Tile, start: int) -> Tile:
    size = min(colour.tile_size, chunk.size - start)
    return Tile(chunk.item, chunk.subgrid, chunk.first + start, size)


@inlined
def neighbours(colour: Colour, tile: Tile, direction: int) -> Tile:
    shift = colour.links[tile.subgrid, direction, 1]
    return Tile(tile.item, colour.links[tile.subgrid, direction, 0], tile.first + shift, tile.size)


@inlined
def column(array: Array, tile: Tile, plane: int) -> View:
    """Return the planes of a tile from `plane` on, at its first vector."""
    return view(array, (tile.item, tile.subgrid, plane, tile.first))


@inlined
def at(planes: View, x: int) -> View:
    """Move a column along by x sites."""
    return planes[0] + 4 * x, planes[1]


@inlined
def fetch_next(planes: View, tile: Tile, x: int, row: int) -> None:
    """Ask for the next tile's values. A step reads more planes than the processor can follow."""
    prefetch(at(planes, x + tile.size), row)


@inlined
def latest(old: Array, new: Array, tile: Tile, others: Tile, plane: int) -> View:
    """Return the planes of the neighbours `others`, as they were when `tile` was updated."""
    return column(new if others.subgrid < tile.subgrid else old, others, plane)


@inlined
def edge_column(colour: Colour, array: Array, tile: Tile, others: Tile, direction: int) -> View:
    """Return the weights, or their gradients, of the edges from `tile` to `others`."""
    return column(array, others if direction & 1 else tile, (direction >> 1) * colour.n_features)


@inlined
def add(target: View, row: int, value: Lanes) -> None:
    put(target, row, get(target, row) + value)


@inlined
def share_of(cost: Lanes) -> Lanes:
    """Return exp(-cost)."""
    return where(cost > _NEGLIGIBLE_COST, 0.0, decay(cost))
