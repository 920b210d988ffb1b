"""A tiny model whose cuts compile the steps that larger ones need."""

import numpy as np

from latticemrf.backends.selection import Backend
from latticemrf.grid.graph_cut.moves import Moves
from latticemrf.grid.model import GridMRF
from latticemrf.grid.neighbourhood import Neighbourhood
from latticemrf.grid.pairwise import Potts


def rehearse_flow(connectivity: int) -> None:
    Backend("numba").steps("grid.graph_cut").rehearse_flow(Neighbourhood.of(connectivity).offsets)


def rehearse_expansion(connectivity: int) -> None:
    unary = np.zeros((2,) * (Neighbourhood.of(connectivity).n_axes + 1))
    mrf = GridMRF(unary, Potts(1.0), connectivity=connectivity)
    moves = Moves(mrf._terms, Backend("numba"))
    moves.steps.rehearse_move(moves.model)
