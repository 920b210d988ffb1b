"""The steps of the CUDA backend, which `reference.steps` defines."""

from latticemrf.backends.cuda.belief_propagation import beliefs, send_messages
from latticemrf.backends.cuda.costs import pack_costs
from latticemrf.backends.cuda.decode import decode
from latticemrf.backends.cuda.gibbs import draw_labels, draw_sweeps, improve_labels, label_energies
from latticemrf.backends.cuda.mean_field import free_energies, update_distributions
from latticemrf.backends.cuda.moves import cut_move, move_gains
from latticemrf.backends.cuda.tree_reweighted import bound_chains, round_chains, sweep_chains
from latticemrf.backends.reference.tree_reweighted import open_chains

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
