"""What the sampling loop needs from a model."""

from typing import Protocol

from latticemrf.backends.arrays import Array

# Temperatures and labels are exchanged once in this many sweeps.
SWEEPS_PER_STEP = 4
# In ranking the labels for ordered starts, no variable counts for more than this against one.
LARGEST_PENALTY = 30.0


class Ensemble(Protocol):
    """Replicas of one model, which start from its unary costs alone.

    Replica ``chain * n_rungs + rung`` is a rung of a chain's ladder. Rung 0 is the cold one, whose
    labels are counted. Energies are divided by the model's temperature, so its beta is 1. Arrays
    are on the host, but for those with one value per state.
    """

    cost: float  # of one replica's sweep, in updates of a two-label pixel
    coupling: float  # a bound on what its neighbours can add to the cost of a variable's state
    n_swappable: int  # `swap_labels` takes labels below this

    def start_ordered(self, replicas: Array, ranks: Array) -> None:
        """Give each of `replicas` one label throughout. That of rank 0 has the least unary cost."""

    def step(self, betas: Array, counted: bool) -> None:
        """Sweep `SWEEPS_PER_STEP` times."""

    def energies(self) -> Array:
        """Return each replica's energy, up to a constant."""

    def swap_labels(self, first: int, second: int, chosen: Array) -> None:
        """Exchange two labels throughout the replicas of a mask. A second call undoes it."""

    def permute(self, sources: Array) -> None:
        """Give each replica the labels of its source."""

    def clear_counts(self) -> None:
        """Forget the sweeps that were counted."""

    def frequencies(self, chain: int) -> Array:
        """Return a chain's share of each state, or NaN if it has no sample that is allowed."""

    def is_certain(self) -> Array:
        """Tell for each state whether it is forbidden, or the only one that is not."""
