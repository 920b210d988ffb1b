"""A tiny model whose cuts compile the steps that larger ones need."""

import numpy as np

from latticemrf.backends.selection import Backend
from latticemrf.grid.graph_cut.expansion import Expansion
from latticemrf.grid.graph_cut.moves import Moves
from latticemrf.grid.model import GridMRF
from latticemrf.grid.neighbourhood import Neighbourhood
from latticemrf.grid.pairwise import Potts


def rehearse_cut(connectivity: int, with_gains: bool) -> None:
    unary = np.zeros((2,) * (Neighbourhood.of(connectivity).n_axes + 1))
    moves = Moves(GridMRF(unary, Potts(1.0), connectivity=connectivity)._terms, Backend("numba"))
    if with_gains:
        Expansion(moves).expand(1)
    else:
        moves.cut_at_one_scale(np.ones(1))
