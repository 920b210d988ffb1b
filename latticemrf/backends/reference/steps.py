"""The steps of the NumPy backend. Every backend offers these names and signatures.

A step works in place on packed arrays, and on one colour if it takes one. Figures that a
solver sums or compares are written a site, so that their reduction has a fixed order.
"""

from latticemrf.backends.reference.belief_propagation import beliefs, send_messages
from latticemrf.backends.reference.costs import pack_costs
from latticemrf.backends.reference.decode import decode
from latticemrf.backends.reference.gibbs import draw_labels, improve_labels, label_energies
from latticemrf.backends.reference.mean_field import free_energies, update_distributions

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
