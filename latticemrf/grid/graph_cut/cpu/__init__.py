"""The steps, compiled by Numba."""

from latticemrf.grid.graph_cut.cpu.moves import cut_move, move_gains, rehearse_move
from latticemrf.grid.graph_cut.cpu.recutting import cut_again, keep_network
from latticemrf.maxflow.cpu.bands import rehearse_flow

__all__ = ["cut_again", "cut_move", "keep_network", "move_gains", "rehearse_flow", "rehearse_move"]
