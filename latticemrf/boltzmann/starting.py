"""Where an RBM's training starts, and what it keeps so that it can go on."""

import math
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.backends.units import Stream
from latticemrf.boltzmann.bipartite import Bipartite
from latticemrf.boltzmann.contrastive import Learner

# Little data does not cut the persistent chains below this many.
USUAL_CHAINS = 100
_WEIGHT_DEVIATION = 0.01

# The chains, the two centres and the velocities of a `Learner`.
State: TypeAlias = tuple[Array, Array, Array, list[Array]]


class Carried(NamedTuple):
    """What `partial_fit` needs beside the public attributes, on the host."""

    seed: int
    visible_centre: Array
    hidden_centre: Array
    velocities: list[Array]  # none without momentum

    @classmethod
    def after(cls, learner: Learner, rng: np.random.Generator, has_momentum: bool) -> Self:
        return cls(
            int(rng.integers(2**53)),
            arrays.to_host(learner.visible_centre),
            arrays.to_host(learner.hidden_centre),
            [arrays.to_host(each) for each in learner.velocities if has_momentum],
        )

    def resume(self, model: Bipartite, chains: Array) -> State:
        xp = model.backend.xp
        velocities = [xp.array(each) for each in self.velocities] or _at_rest(model)
        centres = xp.array(self.visible_centre), xp.array(self.hidden_centre)
        return xp.array(chains), *centres, velocities


def default_rate(n_hidden: int, n_visible: int, *, gaussian: bool) -> float:
    """Return a learning rate. Gaussian means are unbounded, and every hidden unit moves them."""
    if gaussian:
        return 0.01 * min(1, 256 / n_hidden)
    return min(0.5, 60 / math.sqrt(n_hidden * n_visible))


def parameters(
    data: Array, n_hidden: int, rng: np.random.Generator, *, gaussian: bool
) -> tuple[Array, Array, Array]:
    """Return small random weights, and the biases of independent units that fit `data`."""
    means = arrays.to_host(data.mean(axis=0, dtype=np.float64))
    weights = _WEIGHT_DEVIATION * rng.standard_normal((n_hidden, len(means)), np.float32)
    rates = (len(data) * means.clip(0, 1) + 0.5) / (len(data) + 1)
    visible_bias = means if gaussian else np.log(rates / (1 - rates))
    # Each layer's biases cancel what the other's means give it.
    biases = -weights @ means, visible_bias - 0.5 * weights.sum(axis=0)
    return weights, biases[0].astype(np.float32), biases[1].astype(np.float32)


def first_state(model: Bipartite, data: Array, n_chains: int, stream: Stream) -> State:
    """Start the chains at samples spread over `data`, and the centres at its means."""
    spread = data[model.backend.xp.arange(n_chains) * len(data) // n_chains]
    visible_centre = data.mean(axis=0, dtype=np.float64).astype(np.float32)
    hidden_centre = model.hidden_means(spread).mean(axis=0)
    return model.draw_hidden(spread, stream.take()), visible_centre, hidden_centre, _at_rest(model)


def _at_rest(model: Bipartite) -> list[Array]:
    return [model.backend.xp.zeros_like(each) for each in model.parameters]
