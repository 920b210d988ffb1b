"""The steps of the Numba backend, which `reference.steps` defines."""

from latticemrf.backends.numba.belief_propagation import beliefs, send_messages
from latticemrf.backends.numba.costs import pack_costs
from latticemrf.backends.numba.decode import decode
from latticemrf.backends.numba.gibbs import draw_labels, draw_sweeps, improve_labels, label_energies
from latticemrf.backends.numba.mean_field import free_energies, update_distributions
from latticemrf.backends.numba.moves import cut_move, move_gains
from latticemrf.backends.numba.strips import open_chains
from latticemrf.backends.numba.tree_reweighted import bound_chains, sweep_chains
from latticemrf.backends.numba.tree_rounding import round_chains

__all__ = [
    "beliefs",
    "bound_chains",
    "cut_move",
    "decode",
    "draw_labels",
    "draw_sweeps",
    "free_energies",
    "improve_labels",
    "label_energies",
    "move_gains",
    "open_chains",
    "pack_costs",
    "round_chains",
    "send_messages",
    "sweep_chains",
    "update_distributions",
]
