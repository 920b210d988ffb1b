"""The checked copy of a model's arrays, and the energy that they define."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array, ArrayLike, Origin
from latticemrf.backends.pieces import Piece, assemble, part, pieces, planes_first
from latticemrf.grid.last_axis.reductions import reduce_last_axis
from latticemrf.grid.neighbourhood import Neighbourhood, require_even_sides, with_edge_kinds
from latticemrf.grid.pairwise import EdgeTables, Potts, Seam, Truncated, TruncatedLinear

MAX_LABELS = 1 << 16


@dataclass(frozen=True, eq=False)
class Terms:
    """A model's arrays, exact and on one device. Axes that were broadcast have length 1."""

    origin: Origin
    shape: tuple[int, ...]  # (..., H, W), or (..., D, H, W) for a volume
    n_labels: int
    neighbourhood: Neighbourhood
    periodic: bool
    unary: Array
    # A form, edge tables or one table. A seam's images have shape (H, W, L, C).
    pairwise: Truncated | Seam | tuple[Array, ...] | Array
    weights: tuple[Array, ...] | None
    corner: tuple[int, ...] = (0, 0)  # as in `Lattice`

    @property
    def kinds(self) -> range:
        return self.neighbourhood.kinds

    @property
    def sides(self) -> tuple[int, ...]:
        return self.shape[-self.neighbourhood.n_axes :]

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.shape[: -self.neighbourhood.n_axes]

    def edge_shape(self, kind: int) -> tuple[int, ...]:
        return self.neighbourhood.edge_shape(kind, self.shape, self.periodic)

    def edge_ends(self, image: Array, kind: int) -> tuple[Array, Array]:
        return self.neighbourhood.edge_ends(image, kind, self.periodic)

    def unary_costs(self, labels: Array) -> Array:
        """Return the unary cost of each pixel's label."""
        return by_rows(lambda piece: self.unary_costs_of_piece(labels, piece), labels)

    def pair_costs(self, kind: int, first: Array, second: Array, piece: Piece = ()) -> Array:
        """Return the weighted float64 cost of each edge of a kind, given its ends' labels.

        The labels may be those of a `piece` of the edges.
        """
        costs = self.unweighted_costs(kind, first, second, piece).astype(np.float64, copy=False)
        if self.weights is not None:
            costs *= part(self.weights[kind], piece)
        return costs

    def unary_costs_of_piece(self, labels: Array, piece: Piece) -> Array:
        return _pick(part(self.unary, piece, 2), labels[piece])

    def shared_costs(self) -> Array | None:
        """Return V if all edges share it: ``(L, L)``, or ``(L,)`` by the labels' distance."""
        if isinstance(self.pairwise, Truncated):
            return arrays.beside(self.shared_host_costs(), self.unary)
        return None if isinstance(self.pairwise, tuple | Seam) else self.pairwise

    def shared_host_costs(self) -> Array | None:
        """Return `shared_costs` on the host, where work on so small an array is cheaper."""
        if isinstance(self.pairwise, Truncated):
            return self.pairwise._costs(np.arange(self.n_labels), 0)
        return None if isinstance(self.pairwise, tuple | Seam) else arrays.to_host(self.pairwise)

    def unweighted_costs(self, kind: int, first: Array, second: Array, piece: Piece = ()) -> Array:
        """Return V on each edge of a kind."""
        pairwise, xp = self.pairwise, arrays.namespace(first)
        if isinstance(pairwise, Truncated):
            return pairwise._costs(xp.arange(self.n_labels), 0).take(abs(first - second))
        if isinstance(pairwise, Seam):
            return self._seam_costs(pairwise.images, kind, first, second, piece)
        entry = first.astype(np.intp) * self.n_labels + second
        if isinstance(pairwise, tuple):
            tables = part(pairwise[kind], piece, 3)
            tables = xp.broadcast_to(tables, (*tables.shape[:-2], self.n_labels, self.n_labels))
            return _pick(tables.reshape(*tables.shape[:-2], self.n_labels**2), entry)
        return pairwise.take(entry)

    def _seam_costs(
        self, images: Array, kind: int, first: Array, second: Array, piece: Piece
    ) -> Array:
        xp, costs = arrays.namespace(first), 0.0
        height, width, n_labels, channels = images.shape
        dy, dx = self.neighbourhood.edge_offset(kind)
        rows, columns = self.neighbourhood.leaving_pixels(kind, self.periodic)
        y, x = part(xp.arange(height)[rows, None], piece), xp.arange(width)[columns]
        colours = images.reshape(-1, channels)
        for end in (y * width + x, (y + dy) % height * width + (x + dx) % width):
            end = end * n_labels
            gaps = colours.take(end + first, axis=0).astype(np.float64, copy=False)
            gaps -= colours.take(end + second, axis=0)
            gaps *= gaps
            costs = costs + xp.sqrt(planes_first(gaps).sum(axis=0))
        return costs


def seam_ceiling(images: Array) -> float:
    """Return an upper bound on the cost of any seam between images ``(H, W, L, C)``."""
    largest = 0.0
    for piece in pieces(images, images.shape[:1], math.prod(images.shape[1:])):
        photos = planes_first(images[piece], 2)
        spans = photos.max(axis=0).astype(np.float64) - photos.min(axis=0)
        largest = max(largest, float((spans * spans).sum(axis=0).max()))
    ceiling = 2 * math.sqrt(largest)
    if math.isinf(ceiling):
        raise ValueError("Seam's images span more than float64 can square: scale them down")
    return ceiling


def check_terms(
    unary: ArrayLike, pairwise: Any, weights: Any, connectivity: int, periodic: bool
) -> Terms:
    """Check and copy the arguments of `GridMRF`."""
    neighbourhood, periodic = Neighbourhood.of(connectivity), checks.flag(periodic, "periodic")
    unary, origin = arrays.take_in(unary, "unary")
    if unary.ndim <= neighbourhood.n_axes or 0 in unary.shape:
        raise ValueError(
            f"unary must have shape (..., {neighbourhood.axis_names}, L), none of them 0, "
            f"not {unary.shape}"
            + (
                f", since connectivity={connectivity} makes a volume"
                if neighbourhood.n_axes > 2
                else ""
            )
        )
    shape, n_labels = unary.shape[:-1], unary.shape[-1]
    if n_labels > MAX_LABELS:
        raise ValueError(f"unary has {n_labels:,} labels, and the limit is {MAX_LABELS:,}")
    sides = shape[-neighbourhood.n_axes :]
    if periodic:
        require_even_sides(*sides)
    edges = edge_shapes(neighbourhood, shape, periodic)
    with arrays.device_of(unary):
        unary = _check_unary(unary)
        pairwise = _check_pairwise(pairwise, unary, edges, (*sides, n_labels))
        if weights is not None:
            weights = check_edge_arrays(weights, "weights", unary, edges, ())
    return Terms(origin, shape, n_labels, neighbourhood, periodic, unary, pairwise, weights)


def edge_shapes(
    neighbourhood: Neighbourhood, shape: tuple[int, ...], periodic: bool
) -> dict[str, tuple[int, ...]]:
    """Return the shape of each kind of edge, by name, with the batch axes of `shape`."""
    return {
        name: (*shape[: -neighbourhood.n_axes], *neighbourhood.edge_shape(kind, shape, periodic))
        for kind, name in enumerate(neighbourhood.edge_names)
    }


def _check_unary(unary: Array) -> Array:
    unary = checks.exact_copy(unary, "unary")
    require_valid_unary(unary)
    return unary


def require_valid_unary(unary: Array, site: str = "pixel") -> None:
    """Raise about NaN, -inf, or a pixel with no label left."""
    if not float(unary.min()) > -math.inf:
        rule = "a cost is a number, or +inf to forbid a label"
        checks.refuse_where(~(unary > -math.inf), unary, "unary", rule)
    if float(unary.max()) == math.inf:
        rows, size = unary.shape[:-2], math.prod(unary.shape[-2:])
        all_forbidden = assemble(
            lambda piece: reduce_last_axis(unary[piece], "min") == math.inf, unary, rows, size
        )
        pixel = arrays.first_index(all_forbidden)
        if pixel is not None:
            raise ValueError(f"unary forbids every label of {site} {pixel}: all its costs are +inf")


def _check_pairwise(
    pairwise: Any, unary: Array, edges: dict[str, tuple[int, ...]], shape: tuple[int, ...]
) -> Truncated | Seam | tuple[Array, ...] | Array:
    if isinstance(pairwise, Potts):
        return TruncatedLinear(pairwise.weight, 1.0)
    if isinstance(pairwise, Truncated):
        return pairwise
    if isinstance(pairwise, Seam):
        if len(shape) > 3:
            raise ValueError("Seam joins photos, and does not take a volume: use EdgeTables")
        return Seam(arrays.beside(_check_images(pairwise.images, *shape), unary))
    square = (shape[-1], shape[-1])
    if isinstance(pairwise, EdgeTables):
        return check_edge_arrays(pairwise.tables, "EdgeTables", unary, edges, square)
    table, _ = arrays.take_in(pairwise, "pairwise")
    if table.shape != square:
        raise ValueError(
            f"pairwise must be a form such as Potts(weight), or a table of shape {square} "
            f"to match the last axis of unary, not an array of shape {table.shape}"
        )
    table = arrays.beside(table, unary).astype(np.float64, order="C", copy=True)
    checks.require_finite(table, "pairwise")
    return table


def _check_images(value: ArrayLike, height: int, width: int, n_labels: int) -> Array:
    images, _ = arrays.take_in(value, "Seam's images")
    wanted = (n_labels, height, width)
    if images.shape[:3] != wanted or images.ndim > 4 or images.size == 0:
        raise ValueError(
            f"Seam's images must have shape (L, H, W) = {wanted} to match unary, and perhaps an "
            f"axis of channels, not {images.shape}"
        )
    xp = arrays.namespace(images)
    with arrays.device_of(images):
        checks.require_finite(images, "Seam's images")
        images = xp.moveaxis(images if images.ndim == 4 else images[..., None], 0, 2)
        copy = checks.exact_copy(images, "Seam's images")
        return xp.ascontiguousarray(xp.broadcast_to(copy, images.shape))


def check_edge_arrays(
    values: Any,
    argument: str,
    like: Array,
    edges: dict[str, tuple[int, ...]],
    tail: tuple[int, ...],
) -> tuple[Array, ...]:
    """Return finite copies of the arrays ``(*edges[kind], *tail)``, on the device of `like`."""
    wanted = f"{len(edges)} arrays ({', '.join(edges)})"
    try:
        count = len(values)
    except TypeError:
        raise TypeError(f"{argument} must be {wanted}, not {type(values).__name__}") from None
    if count != len(edges):
        raise ValueError(
            f"{argument} must be {wanted} for connectivity={2 * len(edges)}, but has {count}"
        )
    checked, n_axes = [], with_edge_kinds(len(edges)).n_axes
    for (kind, shape), value in zip(edges.items(), values, strict=True):
        name, batch, core = f"{argument} ({kind})", shape[:-n_axes], (*shape[-n_axes:], *tail)
        array, _ = arrays.take_in(value, name)
        if array.size == 0 and 0 in core:  # an empty nested list cannot show its shape
            array = np.zeros(core)
        leading = array.shape[: -len(core)]
        if array.shape[-len(core) :] != core or not checks.broadcasts_to(leading, batch):
            batched = f", after batch axes that broadcast to {batch}" if batch else ""
            raise ValueError(f"{name} must have shape {core}{batched}, not {array.shape}")
        with arrays.device_of(array):
            array = checks.exact_copy(array, name)
            checks.require_finite(array, name)
        checked.append(arrays.beside(array, like))
    return tuple(checked)


def by_rows(compute: Callable[[Piece], Array], labels: Array) -> Array:
    """Assemble ``compute(piece)`` in pieces small enough for several float64 temporaries."""
    return assemble(compute, labels, labels.shape[:-1], 4 * labels.shape[-1])


def _pick(values: Array, index: Array) -> Array:
    """Return ``values[..., index]`` pixel by pixel, where `values` may be broadcast."""
    xp, depth = arrays.namespace(values), values.shape[-1]
    if depth == 2:  # this needs no array of addresses
        return xp.where(index, values[..., 1], values[..., 0])
    starts = xp.arange(0, values.size, depth).reshape(values.shape[:-1])
    return values.take(starts + (index if depth > 1 else 0 * index))
