"""The steps, compiled by Numba."""

from latticemrf.boltzmann.units.cpu.steps import (
    ascend,
    draw_binary,
    draw_gaussian,
    for_each_block,
    matmul,
    sigmoid,
    softplus_sums,
)

__all__ = [
    "ascend",
    "draw_binary",
    "draw_gaussian",
    "for_each_block",
    "matmul",
    "sigmoid",
    "softplus_sums",
]
