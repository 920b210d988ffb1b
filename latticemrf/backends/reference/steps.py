"""The steps of the NumPy backend. Every backend offers these names and signatures.

A step works in place on packed arrays, and on one colour if it takes one. Figures that a
solver sums or compares are written a site, so that their reduction has a fixed order.
"""

from latticemrf.backends.reference.belief_propagation import beliefs, send_messages
from latticemrf.backends.reference.costs import pack_costs
from latticemrf.backends.reference.decode import decode
from latticemrf.backends.reference.gibbs import (
    draw_labels,
    draw_sweeps,
    improve_labels,
    label_energies,
)
from latticemrf.backends.reference.mean_field import free_energies, update_distributions
from latticemrf.backends.reference.moves import cut_move, move_gains
from latticemrf.backends.reference.tree_reweighted import (
    bound_chains,
    open_chains,
    round_chains,
    sweep_chains,
)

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
