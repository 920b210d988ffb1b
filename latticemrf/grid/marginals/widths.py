"""How large a junction tree may be, and the order that keeps a grid's small."""

import math

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.grid.terms import Terms

# A tree of up to this many entries, or this many variables, takes no longer than sampling would.
MOST_ENTRIES = 150_000_000
MOST_VARIABLES = 1 << 16


def may_be_narrow(terms: Terms) -> bool:
    """Tell from its shape alone whether a grid is worth planning for. A yes may be wrong."""
    n_pixels = math.prod(terms.sides)
    front = n_pixels // max(terms.sides) * (2 if terms.periodic else 1)
    is_small = (front + 1) * math.log(terms.n_labels) <= math.log(MOST_ENTRIES)
    return is_small and n_pixels <= MOST_VARIABLES


def sweep_order(terms: Terms) -> Array:
    """Return the pixels' raster numbers, in a sweep along the grid's longest axis."""
    axes = np.argsort([-side for side in terms.sides], kind="stable")
    return np.arange(math.prod(terms.sides)).reshape(terms.sides).transpose(axes).ravel()
