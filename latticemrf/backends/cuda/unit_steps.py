"""The steps on layers of Boltzmann units, which `reference.unit_steps` defines."""

from latticemrf.backends.reference.unit_steps import (
    ascend,
    draw_binary,
    draw_gaussian,
    for_each_block,
    matmul,
    sigmoid,
    softplus_sums,
    uniforms,
)

__all__ = [
    "ascend",
    "draw_binary",
    "draw_gaussian",
    "for_each_block",
    "matmul",
    "sigmoid",
    "softplus_sums",
    "uniforms",
]
