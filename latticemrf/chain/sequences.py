"""A batch of linear chains in the form that the steps take."""

from dataclasses import dataclass
from typing import Any

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array

# The tag of a row that the mask leaves out, or whose label is unknown.
NO_TAG = -1


@dataclass(frozen=True)
class Sequences:
    """Chains laid end to end, one row per token. Higher scores are likelier.

    Sequence b has the rows from ``offsets[b]`` to ``offsets[b + 1]``. Those that `mask` leaves
    out are skipped, whatever they hold. The transition into its row ``offsets[b] + t``, from the
    kept row before, is ``transitions[b, t - 1]``. An axis of length 1 serves every sequence or
    position.

    All arrays are C-contiguous, and the scores are all float32 or all float64. A score may be
    -inf. Only `emissions` may hold NaN or +inf.
    """

    xp: Any
    emissions: Array  # (rows, L)
    offsets: Array  # (B + 1,) int64
    mask: Array | None  # (rows,) bool; None keeps every row
    transitions: Array  # (B or 1, positions or 1, from, to)
    start: Array  # (B or 1, L), added at the first kept row
    end: Array  # (B or 1, L), added at the last

    @property
    def batch(self) -> int:
        return len(self.offsets) - 1

    @property
    def n_rows(self) -> int:
        return len(self.emissions)

    @property
    def n_labels(self) -> int:
        return int(self.emissions.shape[1])


def clamp(emissions: Array, allowed: Array) -> Array:
    """Return a copy of the emissions that forbids the labels which are not `allowed`."""
    return arrays.namespace(emissions).where(allowed, emissions, emissions.dtype.type("-inf"))
