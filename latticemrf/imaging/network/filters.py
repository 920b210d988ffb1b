"""One layer of a convolutional network, as every backend's `convolve` takes it.

Features are float32 of shape ``(H + 2, W + 2, C)``, and their outermost pixels are 0.
"""

from dataclasses import dataclass

import numpy as np

from latticemrf.backends.arrays import Array

# A layer's outputs come in groups of this many channels, and its inputs in pairs.
GROUP = 16


@dataclass(frozen=True)
class Filters:
    """`weights` has shape ``(size, size, inputs, outputs)``.

    A size of 1 or 3 keeps the image's shape. A size of 2 halves its sides, or doubles them if the
    layer is `transposed`. Outputs are raised to `floor`, which is 0 for a rectifier.
    """

    weights: Array
    biases: Array
    floor: float
    transposed: bool = False

    @property
    def stride(self) -> int:
        """The input pixels from one window to the next."""
        return 2 if len(self.weights) == 2 and not self.transposed else 1

    def output_shape(self, features: Array) -> tuple[int, int, int]:
        height, width = (
            (side - 2) * (1 + self.transposed) // self.stride + 2 for side in features.shape[:2]
        )
        return height, width, len(self.biases)

    def by_group(self) -> Array:
        """Return ``(phases, groups, 1 + terms, GROUP)``: each group's biases, then its weights.

        An ordinary layer has one phase. A transposed one has four, one for each place in a 2×2
        block of its output, and each is a 1×1 layer.
        """
        n_phases, n_groups = 4 if self.transposed else 1, len(self.biases) // GROUP
        weights = self.weights.reshape(n_phases, -1, n_groups, GROUP)
        biases = np.broadcast_to(
            self.biases.reshape(n_groups, GROUP), (n_phases, 1, n_groups, GROUP)
        )
        return np.ascontiguousarray(np.concatenate([biases, weights], axis=1).swapaxes(1, 2))
