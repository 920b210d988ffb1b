"""The grid model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import ArrayLike
from latticemrf.backends.gradients import warn_of_lost_gradient
from latticemrf.backends.public_calls import public_methods
from latticemrf.grid.energy.totals import energy_of
from latticemrf.grid.neighbourhood import Neighbourhood
from latticemrf.grid.pairwise import EdgeTables, Potts, Seam, TruncatedLinear, TruncatedQuadratic
from latticemrf.grid.terms import check_terms


@public_methods
class GridMRF:
    """A Markov random field on a grid of pixels or voxels, or a batch of them.

    The energy of labels x, and their probability, are::

        E(x) = sum_p unary[p, x_p] + sum_(p,q) w_pq V(x_p, x_q)
        P(x) = exp(-E(x) / temperature) / Z

    The model keeps its own copy of the arrays, on the device of `unary`. Results come back
    as the same kind of array as `unary`: NumPy, CuPy or torch. They carry no gradient, so a tensor
    that requires one gets a warning: `latticemrf.torch.GridCRFLayer` passes gradients back.

    Parameters
    ----------
    unary : array_like of shape (..., H, W, L), or (..., D, H, W, L) for a volume
        The cost of each label at each pixel. Leading axes are a batch. ``+inf`` forbids a
        label.
    pairwise : Potts, TruncatedLinear, TruncatedQuadratic, EdgeTables, Seam or (L, L) array_like
        V. A table's row is the label of the upper pixel, or the left one within a row.
    weights : sequence of array_like, optional
        w, which is 1 by default: ``(right, down)`` of shapes ``(..., H, W - 1)`` and
        ``(..., H - 1, W)``, and for eight neighbours also ``(down_right, down_left)``, of
        shape ``(..., H - 1, W - 1)``. On a periodic grid each is ``(..., H, W)``, indexed
        by the pixel that the edge leaves. Batch axes may broadcast. A volume has one array for
        each of `offsets`, shorter by one along each axis that the offset moves on: for six
        neighbours ``(..., D, H, W - 1)``, ``(..., D, H - 1, W)`` and ``(..., D - 1, H, W)``.
    connectivity : {4, 8, 6, 26}
        The number of neighbours. 6 and 26 make the grid a volume.
    periodic : bool
        Whether the grid wraps around. All its sides must then be even.

    Examples
    --------
    >>> import latticemrf as lm
    >>> mrf = lm.GridMRF([[[0, 3], [2, 1], [0, 3]]], lm.Potts(2.0))
    >>> float(mrf.energy([[0, 1, 0]])), float(mrf.energy([[0, 0, 0]]))
    (5.0, 2.0)
    """

    def __init__(
        self,
        unary: ArrayLike,
        pairwise: Potts | TruncatedLinear | TruncatedQuadratic | EdgeTables | Seam | ArrayLike,
        *,
        weights: Sequence[ArrayLike] | None = None,
        connectivity: int = 4,
        periodic: bool = False,
    ) -> None:
        self._terms = check_terms(unary, pairwise, weights, connectivity, periodic)
        tables = pairwise.tables if isinstance(pairwise, EdgeTables) else pairwise
        given = {"unary": unary, "pairwise": tables, "weights": weights}
        warn_of_lost_gradient("GridMRF", "GridCRFLayer", **given)

    @classmethod
    def ising(
        cls,
        shape: Sequence[int],
        *,
        coupling: float = 1.0,
        field: ArrayLike = 0.0,
        connectivity: int = 4,
        periodic: bool = False,
    ) -> "GridMRF":
        """Build the Ising model, with label 1 as spin +1 and label 0 as spin -1.

        Its energy is ``E(s) = -coupling * sum_(p,q) s_p s_q - sum_p field_p s_p``.

        Parameters
        ----------
        shape : sequence of int
            ``(..., H, W)`` or ``(..., D, H, W)``. Leading axes are a batch of independent lattices.
        coupling : float
            Positive for a ferromagnet.
        field : float or array_like
            The external field, which broadcasts with `shape`. ``+inf`` or ``-inf`` pins a
            spin. A single number takes no memory per site.
        connectivity, periodic
            As for `GridMRF`.

        Returns
        -------
        GridMRF

        Examples
        --------
        >>> import latticemrf as lm
        >>> float(lm.GridMRF.ising((2, 2), coupling=0.5, field=1.0).energy([[1, 1], [1, 1]]))
        -6.0
        """
        neighbourhood = Neighbourhood.of(connectivity)
        n_axes, axes = neighbourhood.n_axes, neighbourhood.axis_names
        if np.ndim(shape) != 1 or len(shape) < n_axes:
            raise ValueError(f"shape must be ({axes}) or (..., {axes}), not {shape!r}")
        shape = tuple(checks.whole_number(size, "each side in shape", 1) for size in shape)
        coupling = checks.real_number(coupling, "coupling")
        warn_of_lost_gradient("GridMRF.ising", "GridCRFLayer", field=field)
        field, origin = arrays.take_in(field, "field")
        if not checks.broadcasts_to(field.shape[-n_axes:], shape[-n_axes:]) or _clash(
            field.shape, shape
        ):
            raise ValueError(f"field has shape {field.shape}, which does not broadcast to {shape}")
        xp, full = arrays.namespace(field), np.broadcast_shapes(field.shape, shape)
        with arrays.device_of(field):
            field = checks.exact_copy(field, "field")
            checks.refuse_where(xp.isnan(field), field, "field", "it must be a number")
            unary = xp.stack([field, -field], axis=-1)
            del field  # makes room for the model's copy
            xp.copyto(unary, 0, where=unary == -np.inf)  # a pinned spin costs nothing
            mrf = cls(
                xp.broadcast_to(unary, (*full, 2)),
                [[-coupling, coupling], [coupling, -coupling]],
                connectivity=connectivity,
                periodic=periodic,
            )
        mrf._terms = replace(mrf._terms, origin=origin)
        return mrf

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of a labeling, ``(..., H, W)`` or ``(..., D, H, W)``."""
        return self._terms.shape

    @property
    def n_labels(self) -> int:
        """The number of labels, L."""
        return self._terms.n_labels

    @property
    def connectivity(self) -> int:
        """The number of neighbours: 4, 8, 6 or 26."""
        return self._terms.neighbourhood.n_directions

    @property
    def offsets(self) -> tuple[tuple[int, ...], ...]:
        """The step along each kind of edge, in the order of `weights`."""
        return self._terms.neighbourhood.offsets[::2]

    @property
    def periodic(self) -> bool:
        """Whether the grid wraps around."""
        return self._terms.periodic

    def energy(self, labels: ArrayLike) -> ArrayLike:
        """Return E(labels), summed in float64 from the costs as they were given.

        Parameters
        ----------
        labels : array_like of shape (..., H, W)
            Whole numbers from 0 to L - 1. Leading axes broadcast with the model's batch.

        Returns
        -------
        float or array of shape (...)
            ``inf`` where a forbidden label is used.
        """
        terms = self._terms
        with arrays.device_of(terms.unary):
            labels = checks.label_array(labels, "labels", terms.unary, terms.n_labels)
            if labels.shape[-len(terms.sides) :] != terms.sides or _clash(labels.shape, self.shape):
                raise ValueError(f"labels must have shape {self.shape}, not {labels.shape}")
            shape = np.broadcast_shapes(labels.shape, self.shape)
            labels = arrays.namespace(labels).broadcast_to(labels, shape)
            return terms.origin.give_back(energy_of(terms, labels))

    def __repr__(self) -> str:
        return (
            f"GridMRF(shape={self.shape}, n_labels={self.n_labels}, "
            f"connectivity={self.connectivity}, periodic={self.periodic})"
        )


def _clash(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    """Tell whether two shapes fail to broadcast."""
    pairs = zip(reversed(first), reversed(second), strict=False)
    return any(1 not in pair and pair[0] != pair[1] for pair in pairs)
