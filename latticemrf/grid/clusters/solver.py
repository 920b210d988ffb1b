"""Which models take cluster moves, and the key of their random numbers."""

from latticemrf.backends.philox import WORD, Key
from latticemrf.grid.packed.lattice import Form, Lattice

# Sites are numbered in 32 bits.
MAX_SITES = 2**31 - 1


def obstacle(lattice: Lattice) -> str | None:
    """Say why a lattice takes no cluster moves, or return None if it does."""
    if lattice.form not in (Form.BINARY, Form.POTTS):
        return "pairwise is not a Potts cost, which is the same for all labels that differ"
    if lattice.repulsive:
        return "some neighbours repel, since the pair cost times a weight is negative"
    if lattice.rows * lattice.width > MAX_SITES:
        return f"the grid has more than {MAX_SITES:,} sites"
    if any(lattice.corner):
        return "the grid is one tile of an image, and clusters cross tiles"
    return None


def require_clusters(lattice: Lattice) -> None:
    if reason := obstacle(lattice):
        raise ValueError(
            f"method='cluster' needs an attractive Potts or Ising model, but {reason}: "
            "use method='heat_bath'"
        )


def cluster_key(key: Key) -> Key:
    """Return a key of its own, so that a chain can mix these sweeps with others."""
    return (key[0] + 2) & WORD, key[1]
