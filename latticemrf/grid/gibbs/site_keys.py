"""Key each site's random numbers by its place in the image, and never by thread or tile."""

from typing import TypeAlias

from latticemrf.backends.philox import Key
from latticemrf.grid.packed.lattice import Lattice, in_three_axes

# A Philox key, then the first two words of the counter at a lattice's corner.
SiteKey: TypeAlias = tuple[int, int, int, int]
# A tile's corner has a row and a column that are multiples of these. The tile then has the image's
# colours, and each of its half rows starts at the first word of a counter. In a volume, the
# corner's slice is even too.
CORNER_STEPS = (2, 8)


def site_key(lattice: Lattice, key: Key) -> SiteKey:
    """Offset a key by the lattice's corner, so that a tile draws the same numbers as its image.

    The counter has no word to spare, so slice z of a volume adds z to the key's second word.
    """
    z, row, column = in_three_axes(lattice.corner)
    return key[0], (key[1] + z) % 2**32, column >> 3, 2 * row
