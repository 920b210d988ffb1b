"""Which pixels of a grid are neighbours: their offsets, the kinds of edge, and a colouring."""

import functools
import itertools
import math
import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np

from latticemrf.backends import checks
from latticemrf.backends.arrays import Array, ArrayLike, namespace, take_in, to_host

Offset = tuple[int, ...]


@dataclass(frozen=True)
class Neighbourhood:
    """The geometry of a grid.

    A direction is an index into `offsets`, and ``direction ^ 1`` is its opposite. An edge of kind
    k leaves its pixel in direction 2k. No two pixels of one colour are neighbours, so a sweep can
    update them all at once. kernels/grid/packed/lattice.cuh follows the same order.
    """

    edge_names: tuple[str, ...]
    offsets: tuple[Offset, ...]
    # For each colour, the parities of its pixels' coordinates.
    colouring: tuple[tuple[Offset, ...], ...]

    @staticmethod
    def of(connectivity: Any) -> "Neighbourhood":
        """Check a user's `connectivity`, and return its neighbourhood."""
        for known in NEIGHBOURHOODS if isinstance(connectivity, numbers.Integral) else ():
            if known.n_directions == int(connectivity):
                return known
        raise ValueError(
            f"connectivity must be 4 or 8, not {connectivity!r}. A volume's is 6 or 26"
        )

    @property
    def n_axes(self) -> int:
        """The number of spatial axes: 2 for an image, and 3 for a volume."""
        return len(self.offsets[0])

    @property
    def axis_names(self) -> str:
        """The spatial axes, as messages write them."""
        return ", ".join("DHW"[-self.n_axes :])

    @property
    def n_directions(self) -> int:
        """The number of neighbours of a pixel, which users call the connectivity."""
        return len(self.offsets)

    @property
    def n_kinds(self) -> int:
        return len(self.edge_names)

    @property
    def kinds(self) -> range:
        return range(self.n_kinds)

    @property
    def colours(self) -> range:
        return range(len(self.colouring))

    @functools.cached_property
    def row_step(self) -> int:
        """The distance between the rows that hold one colour."""
        return 2 // len({parities[-2] for parities in self.colouring[0]})

    @functools.cached_property
    def skew(self) -> int:
        """How many columns to the right a pixel's neighbours in the row above can lie."""
        return max(offset[-1] for offset in self.offsets if offset[-2] < 0)

    def edge_offset(self, kind: int) -> Offset:
        return self.offsets[2 * kind]

    def edge_length(self, kind: int, spacing: tuple[float, ...] | None = None) -> float:
        sides = spacing or (1.0,) * self.n_axes
        return math.hypot(
            *(step * side for step, side in zip(self.edge_offset(kind), sides, strict=True))
        )

    def edge_shape(self, kind: int, shape: tuple[int, ...], periodic: bool = False) -> Offset:
        """Return the shape of one value per edge of a kind. `shape` ends in the grid's sides."""
        offset = self._cut_off(kind, periodic)
        sides = shape[-len(offset) :]
        return tuple(side - abs(step) for side, step in zip(sides, offset, strict=True))

    def leaving_pixels(self, kind: int, periodic: bool = False) -> tuple[slice, ...]:
        """Return the span, along each axis, of the pixels that the edges of a kind leave."""
        return tuple(map(_with_neighbour, self._cut_off(kind, periodic)))

    def edge_ends(self, image: Array, kind: int, periodic: bool = False) -> tuple[Array, Array]:
        """Return the values of `image` that each edge leaves and enters."""
        back = self.offsets[2 * kind + 1]
        if periodic:
            return image, namespace(image).roll(image, back, axis=tuple(range(-len(back), 0)))
        return image[(..., *self.leaving_pixels(kind))], image[(..., *map(_with_neighbour, back))]

    def _cut_off(self, kind: int, periodic: bool) -> Offset:
        """Return how many pixels lack such an edge on each axis. Negative means at its start."""
        return tuple(0 if periodic else step for step in self.edge_offset(kind))


FOUR_NEIGHBOURS = Neighbourhood(
    ("right", "down"),
    ((0, 1), (0, -1), (1, 0), (-1, 0)),
    (((0, 0), (1, 1)), ((0, 1), (1, 0))),
)
EIGHT_NEIGHBOURS = Neighbourhood(
    (*FOUR_NEIGHBOURS.edge_names, "down_right", "down_left"),
    (*FOUR_NEIGHBOURS.offsets, (1, 1), (-1, -1), (1, -1), (-1, 1)),
    (((0, 0),), ((0, 1),), ((1, 0),), ((1, 1),)),
)


def _in_volume(forward: list[Offset], colouring: tuple[tuple[Offset, ...], ...]) -> Neighbourhood:
    words = ({1: "behind"}, {1: "down", -1: "up"}, {1: "right", -1: "left"})
    names = (
        "_".join(word[step] for word, step in zip(words, each, strict=True) if step)
        for each in forward
    )
    offsets = (tuple(sign * step for step in each) for each in forward for sign in (1, -1))
    return Neighbourhood(tuple(names), tuple(offsets), colouring)


_CORNERS = list(itertools.product((0, 1), repeat=3))
_FACES: list[Offset] = [(0, 0, 1), (0, 1, 0), (1, 0, 0)]
_DIAGONALS = [
    each
    for each in itertools.product((0, 1), (1, 0, -1), (1, 0, -1))
    if each > (0, 0, 0) and each not in _FACES
]
SIX_NEIGHBOURS = _in_volume(
    _FACES, tuple(tuple(each for each in _CORNERS if sum(each) % 2 == colour) for colour in (0, 1))
)
TWENTY_SIX_NEIGHBOURS = _in_volume([*_FACES, *_DIAGONALS], tuple((each,) for each in _CORNERS))
NEIGHBOURHOODS = (FOUR_NEIGHBOURS, EIGHT_NEIGHBOURS, SIX_NEIGHBOURS, TWENTY_SIX_NEIGHBOURS)


def with_edge_kinds(n_kinds: int) -> Neighbourhood:
    """Return the neighbourhood of a model that has this many arrays of edges."""
    return Neighbourhood.of(2 * n_kinds)


def require_even_sides(*sides: int) -> None:
    """Raise unless a torus of this size can be coloured as a checkerboard."""
    if any(side % 2 for side in sides):
        raise ValueError(f"a periodic grid needs even sides, not {'×'.join(map(str, sides))}")


def check_spacing(spacing: ArrayLike | None, n_axes: int) -> tuple[float, ...] | None:
    """Return a pixel's side along each axis, in units of the shortest."""
    if spacing is None:
        return None
    sides = to_host(take_in(spacing, "spacing")[0]).astype(np.float64)
    if sides.shape != (n_axes,):
        raise ValueError(f"spacing must be {n_axes} numbers, one per spatial axis, not {spacing!r}")
    is_bad = ~(np.isfinite(sides) & (sides > 0))
    checks.refuse_where(is_bad, sides, "spacing", "a side must be positive and finite")
    return tuple((sides / sides.min()).tolist())


def _with_neighbour(step: int) -> slice:
    return slice(1 if step < 0 else None, -1 if step > 0 else None)
