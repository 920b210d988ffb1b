"""The Potts model of a two-level image under independent flips and Gaussian noise."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.backends.progress import progress_bar
from latticemrf.grid.belief_propagation.solver import sum_product
from latticemrf.grid.model import GridMRF
from latticemrf.grid.pairwise import Potts
from latticemrf.imaging.denoising.levels import Levels
from latticemrf.imaging.denoising.tiles import Tiles
from latticemrf.imaging.denoising.volumes import volume_model
from latticemrf.imaging.grey import N_SHADES, with_codes

# The least keeps every cost finite, and lets enough neighbours outvote any pixel.
_LEAST_RATE, MAX_RATE = 1e-5, 0.4
# From the weight at which the grid starts to order, to one that suits straight edges.
_WEIGHTS = (0.7, 0.85, 1.0, 1.2, 1.4, 1.7, 2.0, 2.4, 3.0, 4.0, 5.5)
_N_SWEEPS = 20


class FlipRates(NamedTuple):
    """The probabilities that a dark pixel shows bright, and that a bright one shows dark."""

    dark: float
    bright: float


@dataclass(frozen=True)
class PottsModel:
    """`costs` is on the host, and has a row for each shade and code. A volume has a `spacing`."""

    costs: Array
    smoothness: float
    spacing: tuple[float, ...] | None = None

    def model(self, shades: Array) -> GridMRF:
        unary = arrays.beside(self.costs, shades).take(shades, axis=0)
        if self.spacing is not None:
            return volume_model(unary, self.smoothness, self.spacing)
        return GridMRF(unary, Potts(self.smoothness))


def flip_rates(seen: Array, restored: Array, usual: Array) -> FlipRates:
    """Count the `usual` pixels of each level that a restoration changed. All are boolean."""
    changed, levels = seen != restored, (usual & ~restored, usual & restored)
    rates = (int((changed & level).sum()) / max(int(level.sum()), 1) for level in levels)
    return FlipRates(*(min(rate, MAX_RATE) for rate in rates))


def costs_by_shade(levels: Levels | None, rates: FlipRates) -> Array:
    """Return -log P(shade | dark) and -log P(shade | bright), less the smaller, for each shade."""
    flips, looks_bright = np.array(rates), np.arange(N_SHADES).clip(0, 1.0)
    if levels is not None:
        if levels.crossing_rate > max(rates):
            levels = levels.with_crossing_rate(max(rates))
        # Flips make up the errors that the Gaussian noise does not.
        flips = (flips - levels.crossing_rate) / (1 - 2 * levels.crossing_rate)
        looks_bright = levels.bright_probabilities()
    flips, looks_bright = np.maximum(flips, _LEAST_RATE), with_codes(looks_bright, 0.5, 0, 1)
    looks = np.stack([1 - looks_bright, looks_bright], axis=1)
    costs = -np.log((1 - flips) * looks + flips * looks[:, ::-1])
    return (costs - costs.min(axis=1, keepdims=True)).astype(np.float32)


def closest_smoothness(
    tiles: Tiles, costs: Array, restored: Array, progress: bool, backend: str
) -> float:
    """Return the weight whose result differs least from `restored`, which has the tiles' shape."""
    differences = []
    with progress_bar("smoothness", len(_WEIGHTS), progress) as advance:
        for weight in _WEIGHTS:
            mrf = PottsModel(costs, weight).model(tiles.shades)
            labels = sum_product(mrf, max_iter=_N_SWEEPS, tol=0, backend=backend).labels
            differences.append(tiles.mean(labels != restored))
            advance()
    return _WEIGHTS[np.argmin(differences)]
