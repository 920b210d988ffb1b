"""A grid model as the steps see it: packed, in float32, with every cost at least 0."""

import functools
import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from latticemrf.backends.arrays import Array, aligned_zeros
from latticemrf.backends.pieces import assemble
from latticemrf.grid.neighbourhood import Neighbourhood, Offset
from latticemrf.grid.packed import layout

# Stands for an infinite unary cost. Being finite, it makes no NaN in 0 * cost or cost - cost.
FORBIDDEN = 1e36
# Pair costs stay this far below it, so that no neighbours can outweigh a forbidden label.
MAX_STRENGTH = 1e30
# Up to this pair cost, exp(-cost) is far above float32's underflow.
MAX_EXP_STRENGTH = 60.0
# A quadratic's lower envelope is O(L) but branches, so a scan is faster up to this window.
ENVELOPE_WINDOW = 32
# This share of a message's size is subtracted from its change, since float32 cannot resolve it.
ROUNDING = 2.0**-20


def in_three_axes(coordinates: Offset) -> Offset:
    """Return (z, y, x), where an image's z is 0."""
    return (0, *coordinates)[-3:]


class Form(IntEnum):
    """How the table V is given. The kernels use the same numbers."""

    BINARY = 0  # Potts with two labels
    POTTS = 1
    LINEAR = 2
    QUADRATIC = 3
    TABLE = 4
    EDGE_TABLES = 5
    SEAM = 6


class Algebra(IntEnum):
    """How values h(a) cross an edge with costs c(a, b). The kernels use the same numbers."""

    MIN = 0  # min_a h + c
    LOG = 1  # -log sum_a exp(-h - c), for any costs
    EXP = 2  # sum_a h exp(-c), where h is already exponentiated
    MEAN = 3  # sum_a h c, where h is a distribution


@dataclass(frozen=True)
class Lattice:
    """A batch of grid models on one backend.

    V lies in [0, `cap`]. An edge of weight w costs w V if w is positive and -w (cap - V)
    otherwise, so that the likely pairs keep their precision under a large weight of either sign.

    The `BINARY` form keeps one plane where the others keep one per label. A cost or a message is
    then that of label 1 minus that of label 0, a label is a spin of -1 or +1, and a distribution is
    its mean spin.
    """

    xp: Any
    batch: int
    depth: int  # 1 for an image
    height: int  # of one slice
    width: int
    n_labels: int
    neighbourhood: Neighbourhood
    periodic: bool
    form: Form
    costs: Array | None  # packed unary costs; None if a binary `field` serves every site
    field: float = 0.0
    weights: Array | None = None  # packed, one plane per kind of edge; None if `weight` serves all
    weight: float = 0.0
    # (L, L); or packed, with one plane per (edge kind, row, column) or a seam's (label, channel)
    table: Array | None = None
    cap: float = 1.0
    strength: float = 0.0  # the largest pair cost
    repulsive: bool = False  # whether any weight is negative
    corner: tuple[int, ...] = (0, 0)  # a tile's position, which keys its random numbers

    @property
    def binary(self) -> bool:
        return self.form is Form.BINARY

    @property
    def is_volume(self) -> bool:
        return self.neighbourhood.n_axes == 3

    @property
    def sides(self) -> tuple[int, ...]:
        return (self.depth, self.height, self.width)[-self.neighbourhood.n_axes :]

    @property
    def rows(self) -> int:
        """The rows of all slices."""
        return self.depth * self.height

    @property
    def is_line(self) -> bool:
        """Whether the sites lie along one axis."""
        return math.prod(self.sides) == max(self.sides)

    @functools.cached_property
    def offsets(self) -> tuple[Offset, ...]:
        """Each direction's (dz, dy, dx), also for an image."""
        return tuple(map(in_three_axes, self.neighbourhood.offsets))

    @property
    def planes(self) -> int:
        return 1 if self.binary else self.n_labels

    @property
    def channels(self) -> int:
        """The channels of a seam's photos."""
        table: Array = self.table
        return int(table.shape[3] // self.n_labels) if self.form is Form.SEAM else 0

    @property
    def n_directions(self) -> int:
        return self.neighbourhood.n_directions

    @property
    def colours(self) -> range:
        return self.neighbourhood.colours

    @functools.cached_property
    def prepared(self) -> dict[Hashable, Any]:
        """A cache for what a backend computes once per lattice, and not at each step."""
        return {}

    @functools.cached_property
    def pitch(self) -> int:
        return layout.pitch_for(self.width)

    @property
    def slice_colour_rows(self) -> int:
        """The most rows of a slice that hold one colour. With diagonals, every second row does."""
        return -(-self.height // self.neighbourhood.row_step)

    @property
    def colour_rows(self) -> int:
        """The most rows that hold one colour. With diagonals, only every second slice has any."""
        return -(-self.depth // self.neighbourhood.row_step) * self.slice_colour_rows

    @property
    def window(self) -> int:
        """The least distance between labels at which a truncated V reaches `cap`."""
        return math.ceil(math.sqrt(self.cap) if self.form is Form.QUADRATIC else self.cap)

    @property
    def sum_algebra(self) -> Algebra:
        """The fastest algebra in which sum-product is accurate."""
        return Algebra.EXP if self.strength <= MAX_EXP_STRENGTH else Algebra.LOG

    def uncoupled(self) -> "Lattice":
        """Return the same unary costs with no pair costs."""
        form = Form.BINARY if self.binary else Form.POTTS
        return replace(self, form=form, weights=None, weight=0.0, table=None, cap=1.0)

    def zeros(self, planes: int = 1, dtype: DTypeLike = np.float32) -> Array:
        """Return a packed array of zeros."""
        return aligned_zeros(self.xp, (self.batch, self.rows, 2, planes, self.pitch), dtype)

    def by_slice(self, packed: Array) -> Array:
        """View a packed array as ``(batch, depth, height, 2, planes, pitch)``."""
        return packed.reshape(len(packed), self.depth, self.height, *packed.shape[2:])

    @property
    def label_dtype(self) -> type:
        return np.int8 if self.binary else np.uint16

    def pack_labels(self, labels: Array) -> Array:
        """Pack labels of shape ``(batch, *sides)``."""
        values = 2 * labels.astype(np.int8) - 1 if self.binary else labels
        return layout.pack(self._as_rows(values[..., None]), self.label_dtype)

    def unpack_labels(self, packed: Array) -> Array:
        """Return int32 labels of shape ``(batch, *sides)``."""
        labels = layout.unpack(packed > 0 if self.binary else packed, self.width, np.int32)
        return self._as_grid(labels)[..., 0]

    def pack_probabilities(self, probabilities: Array) -> Array:
        """Pack probabilities of shape ``(batch, *sides, labels)``."""
        if self.binary:
            probabilities = probabilities[..., 1:] - probabilities[..., :1]
        return layout.pack(self._as_rows(probabilities))

    def unpack_probabilities(self, packed: Array) -> Array:
        """Return probabilities of shape ``(batch, *sides, labels)``."""
        if packed.shape[3] == self.n_labels:
            return self._as_grid(layout.unpack(packed, self.width))
        return self._unpack_with(self._spin_probabilities, packed, np.float32)

    def likeliest_labels(self, packed: Array) -> Array:
        """Return each site's first most probable label, from packed probabilities."""
        return self._unpack_with(self._likeliest, packed, np.int32)[..., 0]

    def _as_rows(self, values: Array) -> Array:
        return values.reshape(len(values), self.rows, self.width, values.shape[-1])

    def _as_grid(self, values: Array) -> Array:
        return values.reshape(len(values), *self.sides, values.shape[-1])

    def _spin_probabilities(self, spins: Array) -> Array:
        probabilities = self.xp.concatenate([1 - spins, 1 + spins], axis=3)
        probabilities *= 0.5
        return probabilities

    def _likeliest(self, packed: Array) -> Array:
        if self.n_labels == 2:
            if packed.shape[3] == 2:
                return packed[:, :, :, 1:] > packed[:, :, :, :1]
            return 1 + packed > 1 - packed
        if self.xp is not np:
            return packed.argmax(axis=3)[:, :, :, None]
        # NumPy's argmax would transpose the planes, which takes several times as long as this.
        countdown = np.arange(self.n_labels, dtype=np.uint16)[::-1, None]
        likeliest = packed == packed.max(axis=3, keepdims=True)
        return countdown[0] - (likeliest * countdown).max(axis=3, keepdims=True)

    def _unpack_with(
        self, convert: Callable[[Array], Array], packed: Array, dtype: DTypeLike
    ) -> Array:
        values = assemble(
            lambda piece: layout.unpack(convert(packed[piece]), self.width, dtype),
            packed,
            packed.shape[:2],
            math.prod(packed.shape[2:]),
        )
        return self._as_grid(values)
