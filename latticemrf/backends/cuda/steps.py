"""The steps of the CUDA backend, which `reference.steps` defines."""

from latticemrf.backends.cuda.belief_propagation import beliefs, send_messages
from latticemrf.backends.cuda.decode import decode
from latticemrf.backends.cuda.gibbs import draw_labels, improve_labels, label_energies
from latticemrf.backends.cuda.mean_field import free_energies, update_distributions
from latticemrf.backends.reference.costs import pack_costs

__all__ = [
    "beliefs",
    "decode",
    "draw_labels",
    "free_energies",
    "improve_labels",
    "label_energies",
    "pack_costs",
    "send_messages",
    "update_distributions",
]
