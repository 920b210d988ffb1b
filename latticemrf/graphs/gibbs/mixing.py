"""Test whether a chain forgets its start, by running a second one from the opposite states."""

import numpy as np

from latticemrf.backends.arrays import Array, to_host
from latticemrf.graphs.gibbs.chain import GibbsChain

_FIRST_WINDOW = 16
# Two chains disagree on a variable if its frequencies differ by more, in total variation.
_MOST_DISTANCE = 0.5


def find_stuck(
    chain: GibbsChain, watched: Array, n_sweeps: int, generator: np.random.Generator, advice: str
) -> int | None:
    """Return a watched variable on which two chains disagree even over `n_sweeps` or more.

    They are compared over windows that double, so a chain that mixes well is soon cleared.
    `chain` is left where the first has got to.
    """
    model = chain.model

    def frequencies(window: int) -> Array:
        counts = chain.backend.xp.zeros(model.n_states)
        for _ in range(window):
            chain.tally(counts)
        return to_host(counts) / window

    seen, first = frequencies(_FIRST_WINDOW), chain.labels.copy()
    owners = np.arange(len(model.sizes)).repeat(model.sizes)
    rarest = np.lexsort((generator.random(len(seen)), seen, owners))[model.starts] - model.starts
    chain.start_near(rarest, advice)
    window, second = _FIRST_WINDOW, chain.labels.copy()
    while True:
        chain.start_at(second)
        theirs, second = frequencies(window), chain.labels.copy()
        chain.start_at(first)
        ours, first = frequencies(window), chain.labels.copy()
        distances = np.add.reduceat(abs(ours - theirs), model.starts)[watched] / 2
        if distances.max() <= _MOST_DISTANCE:
            return None
        if window >= n_sweeps:
            return int(watched[distances.argmax()])
        window *= 2
