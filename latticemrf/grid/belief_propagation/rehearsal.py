"""A tiny model whose decoding compiles the steps that larger ones need."""

import numpy as np

from latticemrf.grid.model import GridMRF
from latticemrf.grid.neighbourhood import Neighbourhood
from latticemrf.grid.packed.call import open_packed_call
from latticemrf.grid.packed.lattice import Form
from latticemrf.grid.pairwise import Potts, TruncatedLinear


def rehearse_decoding(connectivity: int, form: Form, repulsive: bool, dtype: np.dtype) -> None:
    weight, n_labels = -1.0 if repulsive else 1.0, 2 if form == Form.BINARY else 4
    simple = Potts(weight) if form <= Form.POTTS else TruncatedLinear(weight, 2)
    unary = np.zeros((2,) * Neighbourhood.of(connectivity).n_axes + (n_labels,), dtype)
    mrf = GridMRF(unary, simple if form <= Form.LINEAR else np.tri(4), connectivity=connectivity)
    with open_packed_call(mrf, "numba", temperature=None, state_planes=connectivity) as call:
        lattice, steps = call.lattice, call.backend.steps("grid.belief_propagation")
        labels = lattice.zeros(1, lattice.label_dtype)
        steps.decode(lattice, lattice.zeros(connectivity * lattice.planes), labels)
        call.reduced_energy(labels)
