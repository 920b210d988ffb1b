"""Reduce a model to the packed, non-negative float32 costs that the steps work on."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from latticemrf.backends import arrays, layout
from latticemrf.backends.arrays import Array
from latticemrf.backends.edges import leaving_pixels
from latticemrf.backends.lattice import MAX_STRENGTH, Form, Lattice
from latticemrf.backends.memory import require_memory
from latticemrf.backends.reference.costs import pack_costs
from latticemrf.backends.selection import Backend
from latticemrf.grid.pairwise import Seam, Truncated, recognise
from latticemrf.grid.terms import Terms, seam_ceiling

# The reference steps hold about this many half-grid temporaries of a plane a label.
_REFERENCE_TEMPORARIES = 16


@dataclass(frozen=True)
class Reduction:
    """The lattice's energy is ``scale * (E - offset)``, with one offset an item."""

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
    terms: Terms, backend: Backend, temperature: float | None, state_planes: int
) -> Reduction:
    """Pack `terms` for a solver that keeps `state_planes` values a site and label.

    With no temperature, only the order of energies matters, and the scale is a power of two.
    """
    xp, (height, width), batch = backend.xp, terms.shape[-2:], math.prod(terms.shape[:-2])
    per_edge = isinstance(terms.pairwise, tuple)
    pairs = _Pairs(Form.EDGE_TABLES, 1.0) if per_edge else _shared_pairs(terms)
    binary = pairs.form is Form.BINARY
    uniform = binary and terms.unary.size <= 2
    _require_room(terms, backend, pairs.form, state_planes + (not uniform))

    weights = terms.weights and [backend.asarray(weight) for weight in terms.weights]
    tables: list[Array] = []
    if per_edge:
        tables, offset = _weighted_tables(terms, backend, weights)
        weights, least, most = None, 0.0, _extremes(tables)[1]
    else:
        least, most = sorted(pairs.factor * end for end in _extremes(weights or [np.ones(1)]))
        offset = _pair_offset(terms, xp, pairs, weights)
    strength = max(-least, most) * pairs.cap
    scale = _choose_scale(strength, temperature)

    factor = pairs.factor * scale if strength else 0.0
    fields: dict[str, Any] = {"weight": factor, "cap": pairs.cap}
    if per_edge:
        flat = [table.reshape(*table.shape[:-2], terms.n_labels**2) for table in tables]
        fields.update(weight=1.0, table=_pack_edges(terms, xp, flat, scale))
    elif isinstance(terms.pairwise, Seam):
        fields.update(table=_pack_images(backend.asarray(terms.pairwise.images), pairs.factor))
    elif pairs.table is not None:
        fields.update(table=backend.asarray(pairs.table))
    if weights:
        planes = [weight[..., None] for weight in weights]
        fields.update(weight=0.0, weights=_pack_edges(terms, xp, planes, factor))

    if uniform:
        site = np.broadcast_to(arrays.to_host(terms.unary).ravel(), (1, 1, 1, 2))
        packed, floor = pack_costs(site, scale, binary)
        fields.update(costs=None, field=float(packed.flat[0]))
        floor = xp.full(batch, float(floor[0]) * height * width)
    else:
        unary = xp.broadcast_to(backend.asarray(terms.unary), (*terms.shape, terms.n_labels))
        unary = unary.reshape(batch, height, width, terms.n_labels)
        fields["costs"], floor = backend.steps.pack_costs(unary, scale, binary)

    lattice = Lattice(
        xp=xp,
        batch=batch,
        height=height,
        width=width,
        n_labels=terms.n_labels,
        n_directions=terms.connectivity,
        periodic=terms.periodic,
        form=pairs.form,
        strength=strength * scale,
        repulsive=least < 0,
        **fields,
    )
    return Reduction(lattice, scale, floor + xp.broadcast_to(offset, terms.shape[:-2]).ravel())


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
    differences = images - images[:, :, :1]
    differences /= factor
    return layout.pack(differences.reshape(1, *images.shape[:2], -1))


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


def _pair_offset(terms: Terms, xp: Any, pairs: _Pairs, weights: Any) -> Array:
    """Sum the least cost of every edge."""
    offset = xp.zeros(())
    for kind in terms.kinds:
        weight = weights[kind] if weights else xp.ones((1, 1))
        repelling = xp.minimum(weight, 0) if pairs.factor > 0 else xp.maximum(weight, 0)
        offset = offset + pairs.lowest * _sum_edges(terms, kind, weight)
        offset = offset + pairs.factor * pairs.cap * _sum_edges(terms, kind, repelling)
    return offset


def _weighted_tables(terms: Terms, backend: Backend, weights: Any) -> tuple[list[Array], Array]:
    """Fold the weights into the edge tables, and take each table's least cost out."""
    xp, square = backend.xp, (terms.n_labels, terms.n_labels)
    tables, offset = [], xp.zeros(())
    for kind, given in enumerate(terms.pairwise):  # type: ignore[arg-type]
        table = xp.broadcast_to(backend.asarray(given), (*given.shape[:-2], *square))
        if weights:
            table = table * weights[kind].astype(np.float64)[..., None, None]
        least = table.min(axis=(-2, -1), keepdims=True)
        tables.append(table - least)
        offset = offset + _sum_edges(terms, kind, least[..., 0, 0])
    return tables, offset


def _sum_edges(terms: Terms, kind: int, values: Array) -> Array:
    repeats = math.prod(terms.edge_shape(kind)) / max(1, math.prod(values.shape[-2:]))
    return values.sum(axis=(-2, -1), dtype=np.float64) * repeats


def _pack_edges(terms: Terms, xp: Any, values: list[Array], factor: float) -> Array:
    """Pack `factor` times arrays ``(..., h, w, planes)`` at the pixels that their edges leave."""
    shared = all(math.prod(array.shape[:-3]) == 1 for array in values)
    batch = (1,) * (len(terms.shape) - 2) if shared else terms.shape[:-2]
    height, width = terms.shape[-2:]
    planes = values[0].shape[-1]
    shape = (*batch, height, 2, len(values) * planes, layout.pitch_for(width))
    packed = xp.zeros(shape, np.float32)
    for kind, array in enumerate(values):
        array = xp.broadcast_to(array, (*batch, *terms.edge_shape(kind), planes))
        rows, columns = leaving_pixels(kind, terms.periodic)
        for edge in (0, 1):
            first = edge + (columns.start or 0)  # the column that this edge leaves
            half, parity = array[..., edge::2, :].swapaxes(-2, -1), first & 1
            places = slice(first >> 1, (first >> 1) + half.shape[-1])
            target = packed[..., rows, parity, kind * planes : (kind + 1) * planes, places]
            target[...] = half if factor == 1 else xp.multiply(half, factor, dtype=np.float64)
    return packed.reshape(-1, *shape[-4:])


def _require_room(terms: Terms, backend: Backend, form: Form, label_planes: int) -> None:
    n_labels, kinds = terms.n_labels, len(terms.kinds)
    if backend.name == "numpy":
        label_planes += _REFERENCE_TEMPORARIES // 2
    planes = label_planes * (1 if form is Form.BINARY else n_labels) + 6
    if form is Form.EDGE_TABLES:
        planes += 4 * kinds * n_labels**2
    elif terms.weights:
        planes += kinds
    if isinstance(terms.pairwise, Seam):
        planes += 2 * terms.pairwise.images.size // math.prod(terms.shape)
    sites = math.prod(terms.shape[:-1]) * 2 * layout.pitch_for(terms.shape[-1])
    size = "×".join(map(str, (*terms.shape, n_labels)))
    require_memory(backend.xp, 4.0 * planes * sites, f"solving this {size} model")
