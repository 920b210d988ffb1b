"""The steps of the Numba backend, which `reference.steps` defines."""

from latticemrf.backends.numba.belief_propagation import beliefs, send_messages
from latticemrf.backends.numba.costs import pack_costs
from latticemrf.backends.numba.decode import decode
from latticemrf.backends.numba.gibbs import draw_labels, improve_labels, label_energies
from latticemrf.backends.numba.mean_field import free_energies, update_distributions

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
