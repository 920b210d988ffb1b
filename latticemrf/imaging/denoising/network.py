"""The denoising network and its inputs. The script that trains it builds it from here too."""

import operator
from collections.abc import Callable

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.backends.selection import Backend
from latticemrf.grid.neighbourhood import FOUR_NEIGHBOURS, Neighbourhood
from latticemrf.imaging.network.solver import Architecture, Layer, UNet

# How far a doubtful pixel looks for support, in squares of side STRIDE. See `decisions`.
SUPPORT_RADIUS = 2
STRIDE = 8
REACH = 40 + SUPPORT_RADIUS * STRIDE
_LAYERS = (
    *[Layer("same", 16)] * 2,
    *[Layer("down", 32), Layer("same", 32)] * 3,
    *[Layer("same", 32)] * 2,
    *[Layer("up", 32), Layer("same", 32)] * 2,
    Layer("up", 16),
    *[Layer("same", 16)] * 2,
    Layer("out", 2),
)
ARCHITECTURE = Architecture(2, _LAYERS, REACH, __package__)
# Evidence is -1 at the paper's level and 1 at the ink's, and is clipped to this size.
MAX_EVIDENCE = 3.0


class Network(UNet):
    def __init__(self, backend: Backend) -> None:
        super().__init__(ARCHITECTURE, backend)

    def log_odds(self, evidence: Array, agreement: Array | float = 0.0) -> Array:
        """Return the log odds that each pixel is ink, for inputs of shape ``(H, W)``."""
        outputs = self.outputs([evidence, agreement])
        # What the surroundings say, and how far the pixel's own evidence can be trusted.
        return outputs[..., 0] + outputs[..., 1] * evidence


def agreement(labels: Array, mask: Array | None = None) -> Array:
    """Return a class map's second input: 1 amid a pixel's own class, and -1 if it is alone.

    Within `mask` it is never 0, which is the second input of a two-level image and of padding.
    """
    unlike = count_neighbours(labels, FOUR_NEIGHBOURS, operator.ne, mask)
    values = arrays.beside(np.array([1, 0.75, 0.5, -0.5, -1], np.float32), labels).take(unlike)
    return values if mask is None else values * mask


def count_neighbours(
    labels: Array,
    neighbourhood: Neighbourhood,
    compare: Callable[[Array, Array], Array],
    mask: Array | None = None,
) -> Array:
    """Count each pixel's neighbours in `mask` for whose label, and its own, `compare` holds."""
    counts = arrays.namespace(labels).zeros(labels.shape, np.uint8)
    for kind in neighbourhood.kinds:
        holds = compare(*neighbourhood.edge_ends(labels, kind))
        if mask is not None:
            holds &= operator.and_(*neighbourhood.edge_ends(mask, kind))
        for end in neighbourhood.edge_ends(counts, kind):
            end += holds
    return counts
