"""The steps of unrolled sweeps, compiled by Numba."""

from latticemrf.grid.unrolled.cpu.mean_field import reverse_distributions, update_distributions
from latticemrf.grid.unrolled.cpu.sum_product import reverse_messages, send_messages
from latticemrf.grid.unrolled.cpu.tiles import table_sums

__all__ = [
    "reverse_distributions",
    "reverse_messages",
    "send_messages",
    "table_sums",
    "update_distributions",
]
