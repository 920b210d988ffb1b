"""Reduce a model to the packed, non-negative float32 costs that the steps work on."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.backends.memory import require_memory
from latticemrf.backends.pieces import Piece, assemble, part, pieces, planes_first
from latticemrf.backends.selection import Backend
from latticemrf.grid.packed import layout
from latticemrf.grid.packed.lattice import MAX_STRENGTH, Form, Lattice
from latticemrf.grid.packed.reference.costs import pack_costs
from latticemrf.grid.packed.reference.sites import ALL, BAND
from latticemrf.grid.pairwise import Seam, Truncated, recognise
from latticemrf.grid.terms import Terms, seam_ceiling

# The NumPy steps hold about this many temporaries per band, each with one plane per label.
_REFERENCE_TEMPORARIES = 24


@dataclass(frozen=True)
class Reduction:
    """The lattice's energy is ``scale * (E - offset)``, with one offset per item."""

    lattice: Lattice
    scale: float
    offset: Array


@dataclass(frozen=True)
class _Pairs:
    """A shared V as ``lowest + factor * U``, where U has the given form and spans [0, cap]."""

    form: Form
    factor: float
    cap: float = 1.0
    lowest: float = 0.0
    table: Array | None = None


def reduce_model(
    terms: Terms,
    backend: Backend,
    temperature: float | None,
    state_planes: int,
    site_bytes: int = 0,
    levels: int = 1,
) -> Reduction:
    """Pack `terms` for a solver, if there is room for them, its state and its result.

    The state and the result take `state_planes` float32 values per site and label, and `site_bytes`
    more per site. `levels` counts the grids of a coarse-to-fine start, which are freed before the
    state is allocated.
    With no temperature, only the order of energies matters, and the scale is a power of two.
    """
    xp, batch = backend.xp, math.prod(terms.batch_shape)
    depth, height, width = (1, *terms.sides)[-3:]
    per_edge = isinstance(terms.pairwise, tuple)
    pairs = _Pairs(Form.EDGE_TABLES, 1.0) if per_edge else _shared_pairs(terms)
    binary = pairs.form is Form.BINARY
    uniform = binary and terms.unary.size <= 2
    _require_room(terms, backend, pairs.form, uniform, state_planes, site_bytes, levels)

    weights = terms.weights and [backend.asarray(weight) for weight in terms.weights]
    if per_edge:
        tables = [_EdgeTable(terms, backend, kind, weights) for kind in terms.kinds]
        weights, least, most = None, 0.0, max(table.span for table in tables)
        offset = xp.asarray(functools.reduce(xp.add, (table.offset for table in tables)))
    else:
        least, most = sorted(pairs.factor * end for end in _extremes(weights or [np.ones(1)]))
        offset = _pair_offset(terms, xp, pairs, weights, repulsive=least < 0)
    strength = max(-least, most) * pairs.cap
    scale = _choose_scale(strength, temperature)

    factor = pairs.factor * scale if strength else 0.0
    fields: dict[str, Any] = {"weight": factor, "cap": pairs.cap}
    if per_edge:
        shared = all(table.shared for table in tables)
        edges = _edge_zeros(terms, xp, terms.n_labels**2, shared)
        while tables:  # each frees its least costs
            _pack_edges(terms, len(tables) - 1, tables.pop().reduced, scale, edges)
        fields.update(weight=1.0, table=_flatten(terms, edges))
    elif isinstance(terms.pairwise, Seam):
        fields.update(table=_pack_images(backend.asarray(terms.pairwise.images), pairs.factor))
    elif pairs.table is not None:
        fields.update(table=backend.asarray(pairs.table))
    if weights:
        fields.update(weight=0.0, weights=_pack_weights(terms, xp, weights, factor))

    if uniform:
        site = np.broadcast_to(arrays.to_host(terms.unary).ravel(), (1, 1, 1, 2))
        packed, floor = pack_costs(site, scale, binary)
        fields.update(costs=None, field=float(packed.flat[0]))
        floor = xp.full(batch, float(floor[0]) * depth * height * width)
    else:
        unary = xp.broadcast_to(backend.asarray(terms.unary), (*terms.shape, terms.n_labels))
        unary = unary.reshape(batch, depth * height, width, terms.n_labels)
        fields["costs"], floor = backend.steps("grid.packed").pack_costs(unary, scale, binary)

    lattice = Lattice(
        xp=xp,
        batch=batch,
        depth=depth,
        height=height,
        width=width,
        n_labels=terms.n_labels,
        neighbourhood=terms.neighbourhood,
        periodic=terms.periodic,
        form=pairs.form,
        strength=strength * scale,
        repulsive=least < 0,
        corner=terms.corner,
        **fields,
    )
    return Reduction(lattice, scale, floor + xp.broadcast_to(offset, terms.batch_shape).ravel())


def _shared_pairs(terms: Terms) -> _Pairs:
    form, lowest = terms.pairwise, 0.0
    if isinstance(form, Seam):
        span = seam_ceiling(form.images)
        factor = _power_of_two_below(span)
        return _Pairs(Form.SEAM, factor, float(np.float32(span / factor)))
    if not isinstance(form, Truncated):
        table = arrays.to_host(form)
        lowest, span = float(table.min()), float(table.max()) - float(table.min())
        if math.isinf(span):
            raise ValueError("pairwise spans more than float64 can hold: scale the costs down")
        form = recognise(table)
        if form is None:
            factor = _power_of_two_below(span)
            reduced = ((table - lowest) / factor).astype(np.float32)
            return _Pairs(Form.TABLE, factor, float(reduced.max()), lowest, reduced)
        lowest = float(table[0, 0])
    cap = min(form.limit, float(terms.n_labels - 1) ** form._power)
    if cap <= 1:
        potts = Form.BINARY if terms.n_labels == 2 else Form.POTTS
        return _Pairs(potts, form.weight * cap, 1.0, lowest)
    return _Pairs(Form.LINEAR if form._power == 1 else Form.QUADRATIC, form.weight, cap, lowest)


def _power_of_two_below(number: float) -> float:
    """Return a factor that brings `number` into [1, 2), and keeps ties exact."""
    return 2.0 ** (math.frexp(number)[1] - 1)


def _pack_images(images: Array, factor: float) -> Array:
    """Pack each photo's difference from the first, which is all that a seam's cost needs."""
    rows = images.reshape(1, *images.shape)

    def pack(piece: Piece) -> Array:
        photos = planes_first(rows[piece], 2)
        differences = photos - photos[:1]
        differences /= factor
        planes = differences.reshape(-1, *differences.shape[2:])
        return layout.pack(planes.transpose(1, 2, 3, 0))

    return assemble(pack, rows, rows.shape[:2], math.prod(rows.shape[2:]))


def _extremes(values: Iterable[Array]) -> tuple[float, float]:
    """Return the least and the greatest of 0 and all the values."""
    ends = [float(end) for array in values if array.size for end in (array.min(), array.max())]
    return min([0.0, *ends]), max([0.0, *ends])


def _choose_scale(strength: float, temperature: float | None) -> float:
    if temperature is None:
        scale = 2.0 ** min(-math.frexp(strength)[1], 1000) if strength < 1 else 1.0
    else:
        scale = 1 / temperature
    if not strength * scale <= MAX_STRENGTH:
        divided = "" if scale == 1 else ", divided by the temperature,"
        raise ValueError(
            f"pairwise costs times weights{divided} reach {strength * scale:.3g}, "
            f"and the limit is {MAX_STRENGTH:g}: scale the costs down"
        )
    return scale


def _pair_offset(terms: Terms, xp: Any, pairs: _Pairs, weights: Any, repulsive: bool) -> Array:
    """Sum the least cost of every edge."""
    offset = xp.zeros(())
    for kind in terms.kinds if pairs.lowest or repulsive else ():
        weight = weights[kind] if weights else xp.ones((1,) * len(terms.sides))
        repelling = xp.minimum(weight, 0) if pairs.factor > 0 else xp.maximum(weight, 0)
        offset = offset + pairs.lowest * _sum_edges(terms, kind, weight)
        offset = offset + pairs.factor * pairs.cap * _sum_edges(terms, kind, repelling)
    return offset


class _EdgeTable:
    """The tables of one kind of edge, with the weights folded in and each least cost taken out."""

    def __init__(self, terms: Terms, backend: Backend, kind: int, weights: Any) -> None:
        given = backend.asarray(terms.pairwise[kind])  # type: ignore[index]
        self._tables = backend.xp.broadcast_to(given, (*given.shape[:-2], *[terms.n_labels] * 2))
        self._weights = weights[kind] if weights else None
        edges = np.broadcast_shapes(given.shape[:-2], weights[kind].shape if weights else ())
        self.shared, self.span = math.prod(edges[: -len(terms.sides)]) == 1, 0.0
        size = edges[-1] * terms.n_labels**2
        self._least = assemble(self._survey, given, edges[:-1], size)
        self.offset = _sum_edges(terms, kind, self._least)

    def reduced(self, piece: Piece) -> Array:
        """Return a piece of the tables, as ``(..., rows, columns, L * L)``."""
        return self._weighted(piece) - part(self._least, piece)[..., None]

    def _weighted(self, piece: Piece) -> Array:
        tables = part(self._tables, piece, 3)
        tables = tables.reshape(*tables.shape[:-2], math.prod(tables.shape[-2:]))
        if self._weights is None:
            return tables
        weights = part(self._weights, piece)[..., None]
        return arrays.namespace(tables).multiply(tables, weights, dtype=np.float64)

    def _survey(self, piece: Piece) -> Array:
        """Return each edge's least cost, and widen `span` to its range."""
        entries = planes_first(self._weighted(piece))
        least = entries.min(axis=0)
        if least.size:
            self.span = max(self.span, float((entries.max(axis=0) - least).max()))
        return least


def _sum_edges(terms: Terms, kind: int, values: Array) -> Array:
    n_axes = len(terms.sides)
    repeats = math.prod(terms.edge_shape(kind)) / max(1, math.prod(values.shape[-n_axes:]))
    return values.sum(axis=tuple(range(-n_axes, 0)), dtype=np.float64) * repeats


def _pack_weights(terms: Terms, xp: Any, weights: Any, factor: float) -> Array:
    shared = all(math.prod(weight.shape[: -len(terms.sides)]) == 1 for weight in weights)
    packed = _edge_zeros(terms, xp, 1, shared)
    for kind, weight in enumerate(weights):
        values = functools.partial(part, weight[..., None], row_axes=2)
        _pack_edges(terms, kind, values, factor, packed)
    return _flatten(terms, packed)


def _edge_zeros(terms: Terms, xp: Any, planes: int, shared: bool) -> Array:
    """Return packed zeros with `planes` for each kind of edge, and the model's leading axes."""
    batch, (*rows, width) = terms.batch_shape, terms.sides
    shape = (*rows, 2, len(terms.kinds) * planes, layout.pitch_for(width))
    return xp.zeros((*([1] * len(batch) if shared else batch), *shape), np.float32)


def _flatten(terms: Terms, edges: Array) -> Array:
    """Merge the leading axes of `_edge_zeros` into items and rows."""
    return edges.reshape(-1, math.prod(terms.sides[:-1]), *edges.shape[-3:])


def _pack_edges(
    terms: Terms, kind: int, values: Callable[[Piece], Array], factor: float, packed: Array
) -> None:
    """Write `factor` times values ``(..., h, w, planes)`` at the pixels that their edges leave."""
    xp, planes = arrays.namespace(packed), packed.shape[-2] // len(terms.kinds)
    *rows, columns = terms.neighbourhood.leaving_pixels(kind, terms.periodic)
    count = terms.edge_shape(kind)[-1]
    packed = packed[(..., *rows, ALL, slice(kind * planes, (kind + 1) * planes), ALL)]
    for piece in pieces(packed, packed.shape[:-3], count * planes):
        target = packed[piece]
        array = xp.broadcast_to(values(piece), (*target.shape[:-3], count, planes))
        for edge in (0, 1):
            first = edge + (columns.start or 0)  # the column that this edge leaves
            half = array[..., edge::2, :].swapaxes(-2, -1)
            places = target[..., first & 1, :, first >> 1 : (first >> 1) + half.shape[-1]]
            if factor == 1:
                places[...] = half
            else:
                xp.multiply(half, factor, out=places, dtype=np.float64)


def _require_room(
    terms: Terms,
    backend: Backend,
    form: Form,
    uniform: bool,
    state_planes: int,
    site_bytes: int,
    levels: int,
) -> None:
    """Refuse a job by the formulas of docs/backends.md."""
    n_labels, kinds = terms.n_labels, len(terms.kinds)
    label_planes = 1 if form is Form.BINARY else n_labels
    state, planes = state_planes * label_planes, 0 if uniform else label_planes
    if form is Form.EDGE_TABLES:  # the GPU makes temporaries of them whole
        planes += (3 if backend.name == "cuda" else 1) * kinds * n_labels**2
    elif terms.weights:
        planes += kinds
    if isinstance(terms.pairwise, Seam):
        photos = terms.pairwise.images.size // math.prod(terms.shape)
        planes += (2 if backend.name == "cuda" else 1) * photos
    sites, *coarser = _padded_sites(terms, levels)
    solving = max((4.0 * state + site_bytes) * sites, 4.0 * (planes + state) * sum(coarser))
    n_bytes = 4.0 * planes * sites + solving
    if backend.name == "numpy":  # a band has at least one row of every item
        band = min(sites / 4, max(BAND, sites / math.prod(terms.sides[:-1]) / 2))
        n_bytes += 4.0 * _REFERENCE_TEMPORARIES * n_labels * band
    size = "×".join(map(str, (*terms.shape, n_labels)))
    require_memory(backend.xp, n_bytes, f"solving this {size} model")


def _padded_sites(terms: Terms, levels: int) -> Iterator[int]:
    """Count the sites of up to `levels` packed grids, each with half the sides of the last."""
    for level in range(min(levels, (max(terms.sides) - 1).bit_length() + 1)):
        *rows, columns = (-(-side >> level) for side in terms.sides)
        yield math.prod((*terms.batch_shape, *rows)) * 2 * layout.pitch_for(columns)
