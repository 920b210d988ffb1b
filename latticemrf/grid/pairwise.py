"""The forms that the pair cost V(a, b) can take."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from latticemrf.backends.arrays import Array, ArrayLike, namespace
from latticemrf.backends.checks import real_number


@dataclass(frozen=True)
class Potts:
    """The pair cost ``V(a, b) = weight * [a != b]``.

    Parameters
    ----------
    weight : float
        The cost of unequal neighbours. A negative weight repels equal ones.
    """

    weight: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "weight", real_number(self.weight, "weight"))


@dataclass(frozen=True)
class Truncated:
    """The pair cost ``weight * min(|a - b| ** power, limit)``."""

    weight: float
    limit: float
    _power: ClassVar[int]

    def __post_init__(self) -> None:
        object.__setattr__(self, "weight", real_number(self.weight, "weight"))
        object.__setattr__(self, "limit", real_number(self.limit, "limit", finite=False))
        if self.limit < 0:
            raise ValueError(f"limit must be at least 0, not {self.limit}")

    def _costs(self, first: Array, second: Array) -> Array:
        distance = abs(first - second).astype(np.float64)
        return self.weight * namespace(distance).minimum(distance**self._power, self.limit)


class TruncatedLinear(Truncated):
    """The pair cost ``V(a, b) = weight * min(|a - b|, limit)``.

    Parameters
    ----------
    weight : float
        The cost of a step of one label, of either sign.
    limit : float
        The distance from which the cost stops growing. It may be ``inf``.
    """

    _power = 1


class TruncatedQuadratic(Truncated):
    """The pair cost ``V(a, b) = weight * min((a - b) ** 2, limit)``.

    Parameters
    ----------
    weight : float
        The cost of a step of one label, of either sign.
    limit : float
        The squared distance from which the cost stops growing. It may be ``inf``.
    """

    _power = 2


@dataclass(frozen=True, eq=False, init=False)
class EdgeTables:
    """A table ``V[a, b]`` for every edge.

    Row a is the label of the pixel that the edge leaves: the upper one, or the left one
    within a row. `GridMRF` checks and copies the arrays.

    Parameters
    ----------
    right, down : array_like
        Shapes ``(..., H, W - 1, L, L)`` and ``(..., H - 1, W, L, L)``.
    down_right, down_left : array_like, optional
        Shape ``(..., H - 1, W - 1, L, L)``, for eight neighbours.
    *more : array_like
        A volume has a table for each of `GridMRF.offsets`, in that order and not by name.

    Notes
    -----
    On a periodic grid every array has shape ``(..., H, W, L, L)``.
    """

    right: ArrayLike
    down: ArrayLike
    down_right: ArrayLike | None
    down_left: ArrayLike | None
    tables: tuple[ArrayLike, ...]

    def __init__(
        self,
        right: ArrayLike,
        down: ArrayLike,
        down_right: ArrayLike | None = None,
        down_left: ArrayLike | None = None,
        *more: ArrayLike,
    ) -> None:
        vars(self).update(right=right, down=down, down_right=down_right, down_left=down_left)
        tables = [right, down, down_right, down_left, *more]
        while tables and tables[-1] is None:
            tables.pop()
        vars(self).update(tables=tuple(tables))


@dataclass(frozen=True, eq=False)
class Seam:
    """The cost of a visible seam between two photos (Kwatra et al. 2003).

    Label a takes its pixel from photo ``I_a``, and the edge between p and q costs::

        V(a, b) = ||I_a(p) - I_b(p)|| + ||I_a(q) - I_b(q)||

    with the Euclidean norm over channels. It is computed as needed, and no table is built.
    `GridMRF` checks and copies the photos, and a batch shares them.

    Parameters
    ----------
    images : array_like of shape (L, H, W) or (L, H, W, C)
        Any real dtype. Costs are in the images' own units.
    """

    images: ArrayLike


def recognise(table: Array) -> Truncated | None:
    """Return the truncated form that equals a host table up to a constant, if one does."""
    table = table.astype(np.float64) - table[0, 0]
    if not table.any():
        return TruncatedLinear(0.0, 1.0)
    weight, labels = float(table[0, 1]), np.arange(len(table))
    limit = float(table[0, -1]) / weight if weight else 0.0
    if limit >= 1:
        for form in (TruncatedLinear(weight, limit), TruncatedQuadratic(weight, limit)):
            if np.allclose(form._costs(labels[:, None], labels), table, rtol=1e-12, atol=0):
                return form
    return None
