"""How large a junction tree may be, and the order that keeps a grid's small."""

import math

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.memory import TooLargeError, require_memory
from latticemrf.grid.terms import Terms

# A tree of up to this many entries, or this many variables, takes no longer than sampling would.
MOST_ENTRIES = 150_000_000
MOST_VARIABLES = 1 << 16
# One message of more entries passes the limit of exact inference.
_LARGEST_MESSAGE = 1 << 30
_PLAN_BYTES_PER_PIXEL = 2000


def may_be_narrow(terms: Terms) -> bool:
    """Tell from its shape alone whether a grid is worth planning for. A yes may be wrong."""
    n_pixels = math.prod(terms.sides)
    front = n_pixels // max(terms.sides) * (2 if terms.periodic else 1)
    # At least a quarter of the cliques have the whole front in them.
    log_entries = math.log(n_pixels / 4) + (front + 1) * math.log(terms.n_labels)
    return log_entries <= math.log(MOST_ENTRIES) and n_pixels <= MOST_VARIABLES


def require_narrow(terms: Terms) -> None:
    """Refuse a grid whose shape alone rules out exact inference, before any work on its pixels."""
    n_pixels = math.prod(terms.sides)
    front = n_pixels // max(terms.sides)
    if front * math.log(terms.n_labels) > math.log(_LARGEST_MESSAGE):
        raise TooLargeError(
            f"the grid is {front:,} pixels across, so method='exact' needs tables of "
            f"{terms.n_labels}**{front} entries: leave out method"
        )
    require_memory(np, _PLAN_BYTES_PER_PIXEL * n_pixels, f"exact inference on {n_pixels:,} pixels")


def sweep_order(terms: Terms) -> Array:
    """Return the pixels' raster numbers, in a sweep along the grid's longest axis."""
    axes = np.argsort([-side for side in terms.sides], kind="stable")
    return np.arange(math.prod(terms.sides)).reshape(terms.sides).transpose(axes).ravel()
