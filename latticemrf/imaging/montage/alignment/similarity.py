"""A shift, zoom and rotation, as a map of the complex plane."""

import math
from dataclasses import dataclass

import numpy as np

from latticemrf.backends.arrays import Array


@dataclass(frozen=True)
class Similarity:
    """The point ``z = x + iy`` of the first photo lies at ``factor * z + shift`` in another."""

    factor: complex = 1
    shift: complex = 0

    def __call__(self, points: Array) -> Array:
        return self.factor * points + self.shift

    @property
    def is_whole_shift(self) -> bool:
        return self.factor == 1 and self.shift == np.rint(self.shift)

    def distance(self, other: "Similarity", shape: tuple[int, ...]) -> float:
        """Return the root mean square distance between the two maps, over an image."""
        centre, spread = centre_of(shape), math.hypot(*shape) / math.sqrt(12)
        return math.hypot(
            abs(self(centre) - other(centre)), abs(self.factor - other.factor) * spread
        )

    def rescaled(self, scale: float, origin: complex = 0) -> "Similarity":
        """Return the same map in coordinates where the point z is called ``scale * z + origin``."""
        return Similarity(self.factor, scale * self.shift + (1 - self.factor) * origin)


def grid_points(rows: Array, columns: Array) -> Array:
    """Return the points ``(h, w)`` where rows and columns cross."""
    return columns + 1j * rows[:, None]


def centre_of(shape: tuple[int, ...]) -> complex:
    return complex(shape[1] - 1, shape[0] - 1) / 2
