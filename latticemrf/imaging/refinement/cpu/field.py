"""Mean-field in the fully connected CRF, on lattices that are split into tiles."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from latticemrf.backends.arrays import Array, aligned_zeros
from latticemrf.backends.cpu.compiling import entry_point
from latticemrf.backends.cpu.lanes import N_LANES
from latticemrf.backends.cpu.short_loops import short_range
from latticemrf.backends.cpu.threads import for_each_band
from latticemrf.backends.memory import require_memory
from latticemrf.imaging.refinement.cpu.binary import log_odds, update_binary_tiles
from latticemrf.imaging.refinement.cpu.filtering import FilterBuffers, blurred, padded, pixel_rows
from latticemrf.imaging.refinement.cpu.lattice import (
    GROUP,
    TILE_COLUMNS,
    TiledPermutohedral,
    empty_lattice,
    read_only,
    tiles_of,
    unnormalised_lattice,
)
from latticemrf.imaging.refinement.cpu.planes import PlaneBuffers, density
from latticemrf.imaging.refinement.cpu.update import GaussianTerm, Pass, likeliest, update_tiles


@dataclass
class Field:
    """The state of mean-field. Between updates, the filters' copies hold the splat of Q."""

    values: Array  # flat. If the field is binary, the log-odds
    logits: bool
    is_binary: bool
    distributions: Array
    tiles: Array
    # Each has a weight for each tile. The pass is compiled for their number, which is at least two.
    filters: list[tuple[FilterBuffers | PlaneBuffers, Array]]
    support: Array | None  # minus the compatibility, with padded rows
    spare_scratch: list[list[Array]]  # scratch arrays that finished bands left for reuse
    n_unread: int  # how many more passes need not store Q


def build_lattice(
    guide: Array, sigmas: Sequence[float], mask: Array | None = None, is_spatial: bool = True
) -> TiledPermutohedral:
    lattice = unnormalised_lattice(guide, sigmas, is_spatial)
    n_pixels, n_corners = lattice.weights.shape
    require_memory(np, PlaneBuffers.n_bytes(lattice) + 8 * n_pixels, "normalising a lattice")
    if mask is not None:
        lattice.weights[mask == 0] = 0
    sums = density(lattice)
    if mask is not None:
        sums[mask == 0] = 1
    normalisers = np.reciprocal(np.sqrt(sums, out=sums), out=sums)
    for_each_band(partial(_scale_rows, lattice.weights, normalisers), n_pixels, n_corners)
    return lattice


@entry_point
def _scale_rows(weights: Array, scales: Array, first: int, stop: int) -> None:
    for offset in short_range(stop - first, 1):
        pixel = np.uint64(first + offset)
        scale = scales[pixel]
        for group in short_range(weights.shape[1], GROUP):
            for member in range(GROUP):
                weights[pixel, np.uint64(group + member)] *= scale


def gaussian_filter(lattice: TiledPermutohedral, values: Array) -> Array:
    return blurred(lattice, pixel_rows(values)).slice(values.shape[3]).reshape(values.shape)


def start_field(
    values: Array,
    logits: bool,
    kernels: Sequence[tuple[TiledPermutohedral, Array]],
    compatibility: Array | None,
    n_unread: int = 0,
) -> Field:
    n_labels, tiles = values.shape[3], tiles_of(values.shape)
    is_binary = n_labels == 2 and compatibility is None
    n_bytes = (2 if is_binary else 1) * values.nbytes + sum(
        PlaneBuffers.n_bytes(lattice) if is_binary else FilterBuffers.n_bytes(lattice, n_labels)
        for lattice, _ in kernels
    )
    require_memory(np, n_bytes, f"refining {values.size:,} probabilities")
    unused = [(empty_lattice(tiles), np.zeros(len(values), np.float32))] * (2 - len(kernels))
    filters = [
        (
            PlaneBuffers(lattice) if is_binary else FilterBuffers(lattice, n_labels),
            np.repeat(weights, len(tiles) // len(values)),
        )
        for lattice, weights in (*kernels, *unused)
    ]
    support = None
    if compatibility is not None:
        support = np.pad(-compatibility, ((0, 0), (0, padded(n_labels) - n_labels)))
    given = read_only(log_odds(values, logits) if is_binary else values.ravel())
    field = Field(
        given, logits, is_binary, np.empty_like(values), tiles, filters, support, [], n_unread
    )
    _run_pass(field, slices=False, splats=True, checks=False)
    return field


def update_field(field: Field, check: bool, is_last: bool) -> Array | None:
    for buffers, _ in field.filters:
        buffers.blur()
        if field.support is not None and isinstance(buffers, FilterBuffers):
            buffers.mix(field.support)
    changes = _run_pass(field, slices=True, splats=not is_last, checks=check)
    return changes.reshape(len(field.distributions), -1).max(axis=1) if check else None


def _run_pass(field: Field, *, slices: bool, splats: bool, checks: bool) -> Array:
    """Update every tile, and return their largest changes."""
    tiles, n_labels = field.tiles, field.distributions.shape[3]
    width, changes = padded(n_labels), np.zeros((len(tiles), N_LANES), np.float32)
    is_label = (np.arange(width) < n_labels).astype(np.float32)
    job = Pass(
        field.values,
        field.distributions.ravel(),
        changes,
        is_label,
        n_labels,
        field.logits,
        slices,
        splats,
        field.n_unread <= 0,
        checks,
    )
    field.n_unread -= 1

    def run(first: int, stop: int) -> None:
        try:
            scratch = field.spare_scratch.pop()
        except IndexError:
            scratch = _new_scratch(field)
        *fetched, work, packed = scratch
        terms = tuple(
            GaussianTerm(buffers.lattice, weights, buffers.copies, buffers.vertices, tile_values)
            for (buffers, weights), tile_values in zip(field.filters, fetched, strict=True)
        )
        update = update_binary_tiles if field.is_binary else update_tiles
        update(job, terms, tiles, work, packed.ravel(), first, stop)
        field.spare_scratch.append(scratch)

    n_corners = sum(buffers.lattice.corners.shape[1] for buffers, _ in field.filters)
    tile_pixels = math.prod(field.distributions.shape[:3]) // len(tiles)
    for_each_band(run, len(tiles), tile_pixels * width * (2 + n_corners // 3))
    return changes


def _new_scratch(field: Field) -> list[Array]:
    """Allocate an array for a tile's vertices on each lattice, and two for a row of its pixels."""
    width = padded(field.distributions.shape[3])
    counts = [np.diff(buffers.lattice.first_copy).max() for buffers, _ in field.filters]
    if field.is_binary:
        shapes = [*((count,) for count in counts), (3, TILE_COLUMNS), (2, TILE_COLUMNS)]
    else:
        shapes = [(count, width) for count in counts + [field.tiles[:, 2].max() + 1] * 2]
    return [aligned_zeros(np, tuple(map(int, shape))) for shape in shapes]


def field_labels(field: Field) -> Array:
    *shape, n_labels = field.distributions.shape
    labels, bits = np.empty(shape, np.int32), field.distributions.view(np.int32)
    for_each_band(
        partial(likeliest, bits.reshape(-1, n_labels), labels.ravel()), labels.size, n_labels
    )
    return labels


def field_probabilities(field: Field) -> Array:
    return field.distributions
