"""Launches of kernels/energy.cu."""

import math

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cuda import pixels, runtime
from latticemrf.backends.cuda.exact_costs import ExactCosts, cost_arguments, cost_kernel

_ENERGY = cost_kernel("energy", "energy", "struct int32* float64*")


def energy(costs: ExactCosts, labels: Array, n_kinds: int, periodic: bool) -> Array | None:
    """Return the float64 energy of checked labels, ``(..., H, W)``.

    Returns None if no kernel can run, or if an array is shared by only a part of the batch.
    """
    shape = (math.prod(labels.shape[:-2]), *labels.shape[-2:])
    if runtime.failure() or not shape[0] or not costs.batch_sizes() <= {1, shape[0]}:
        return None
    flat, totals = labels.reshape(shape).astype(np.int32, copy=False), pixels.new_totals(shape)[0]
    arguments = [*cost_arguments(costs, shape, periodic), *pixels.strided_arguments(flat)]
    pixels.launch_runs(_ENERGY, (2 * n_kinds,), arguments, totals)
    return totals.sum(axis=1).reshape(labels.shape[:-2])
