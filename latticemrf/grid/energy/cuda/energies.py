"""Launches of kernels/grid/energy/energy.cu."""

import math

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.grid.energy import reference
from latticemrf.grid.energy.cuda import pixels
from latticemrf.grid.energy.cuda.exact_costs import ExactCosts, cost_arguments, cost_kernel
from latticemrf.grid.pairwise import Seam
from latticemrf.grid.terms import Terms

_ENERGY = cost_kernel("grid/energy/energy", "energy", "struct int32* float64*")


def energy(terms: Terms, labels: Array) -> Array:
    n_axes, costs = terms.neighbourhood.n_axes, _exact_costs(terms)
    batch_shape = labels.shape[:-n_axes]
    shape = (math.prod(batch_shape), *labels.shape[-n_axes:])
    # The kernel cannot read an array that is shared by only a part of the batch.
    if not shape[0] or not costs.batch_sizes(n_axes) <= {1, shape[0]}:
        return reference.energy(terms, labels)
    flat, totals = labels.reshape(shape).astype(np.int32, copy=False), pixels.new_totals(shape)[0]
    arguments = cost_arguments(costs, shape, terms.periodic)
    arguments += pixels.strided_arguments(flat, n_axes)
    pixels.launch_runs(_ENERGY, (terms.neighbourhood.n_directions,), arguments, totals)
    return totals.sum(axis=1).reshape(batch_shape)


def _exact_costs(terms: Terms) -> ExactCosts:
    tables = terms.pairwise if isinstance(terms.pairwise, tuple) else ()
    photos = terms.pairwise.images if isinstance(terms.pairwise, Seam) else None
    return ExactCosts(terms.unary, terms.weights or (), terms.shared_costs(), tables, photos)
