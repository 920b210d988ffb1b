"""Steps on layers of Boltzmann units. Every backend offers these names.

A layer is a C-contiguous float32 array ``(rows, units)``, and its `bias` is float32 ``(units,)``.
`inputs` is a layer that holds what each unit gets from the others, usually a fresh product.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from latticemrf.backends.arrays import Array, namespace
from latticemrf.backends.blas import one_blas_thread
from latticemrf.backends.philox import WORD, uniforms_of
from latticemrf.boltzmann.units.settings import Draw, Update

__all__ = [
    "ascend",
    "draw_binary",
    "draw_gaussian",
    "for_each_block",
    "matmul",
    "sigmoid",
    "softplus_sums",
]


def sigmoid(inputs: Array, bias: Array) -> Array:
    """Overwrite `inputs` with ``1 / (1 + exp(-inputs - bias))``, and return it."""
    xp = namespace(inputs)
    xp.subtract(-bias, inputs, out=inputs)
    xp.exp(xp.minimum(inputs, 88.0, out=inputs), out=inputs)
    inputs += 1
    return xp.reciprocal(inputs, out=inputs)


def draw_binary(inputs: Array, bias: Array, draw: Draw, out: Array | None = None) -> Array:
    """Overwrite `inputs` as `sigmoid` does, and return states of 0 and 1 with those probabilities.

    The states go to the layer `out`, which may be `inputs` itself, or to a new one.
    """
    xp = namespace(inputs)
    out = xp.empty_like(inputs) if out is None else out
    out[...] = uniforms(xp, inputs.shape, draw) < sigmoid(inputs, bias)
    return out


def draw_gaussian(inputs: Array, bias: Array, draw: Draw, out: Array | None = None) -> Array:
    """Overwrite `inputs` with the means ``inputs + bias``, and return states of variance 1.

    The states go to `out`, as in `draw_binary`. Units 2i and 2i + 1 share a Box-Muller pair.
    """
    xp, (n_rows, n_units) = namespace(inputs), inputs.shape
    pairs = uniforms(xp, (n_rows, n_units + n_units % 2), draw)
    radius, angle = xp.sqrt(-2 * xp.log(pairs[:, ::2])), (pairs[:, 1::2] - 0.5) * (2 * math.pi)
    pairs[:, ::2], pairs[:, 1::2] = radius * xp.cos(angle), radius * xp.sin(angle)
    inputs += bias
    return xp.add(inputs, pairs[:, :n_units], out=out)


def uniforms(xp: Any, shape: tuple[int, int], draw: Draw) -> Array:
    """Return the float32 numbers in (0, 1) that `draw` gives a layer of `shape`."""
    n_rows, n_quads = shape[0], (shape[1] + 3) // 4
    counter = [
        xp.arange(n_quads, dtype=np.uint64),
        xp.arange(draw.first_row, draw.first_row + n_rows, dtype=np.uint64)[:, None] & WORD,
        xp.full(1, draw.step & WORD, np.uint64),
        xp.full(1, draw.step >> 32, np.uint64),
    ]
    return uniforms_of(counter, draw.key)[:, : shape[1]]


def softplus_sums(inputs: Array, bias: Array, scale: float = 1.0) -> Array:
    """Return each row's float64 sum of ``log(1 + exp(scale * (inputs + bias)))``."""
    xp = namespace(inputs)
    totals = (inputs + bias) * np.float32(scale)
    terms = xp.maximum(totals, 0) + xp.log1p(xp.exp(-xp.abs(totals)))
    return terms.sum(axis=1, dtype=np.float64)


def ascend(parameter: Array, velocity: Array, gradient: Array, update: Update) -> None:
    """Take a step in place, on C-contiguous float32 arrays of any one shape.

    ``velocity = momentum * velocity + (1 - momentum) * (gradient - weight_decay * parameter)``,
    then ``parameter += rate * velocity``. With no momentum, `velocity` is not touched.
    """
    direction = gradient - np.float32(update.weight_decay) * parameter
    if update.momentum:
        velocity *= np.float32(update.momentum)
        velocity += np.float32(1 - update.momentum) * direction
        direction = velocity
    parameter += np.float32(update.rate) * direction


def matmul(left: Array, right: Array) -> Array:
    """Return the C-contiguous product of two matrices, the same on any number of threads."""
    with one_blas_thread():
        return left @ right


def for_each_block(
    run_block: Callable[[slice], None], n_rows: int, block: int, row_work: int
) -> None:
    """Call `run_block` on slices that cover `n_rows` independent rows, of `row_work` products each.

    A backend may take all rows at once, or blocks of about `block` on several threads. The slices
    never depend on the number of threads, and `run_block` may use ``@`` and the other steps.
    """
    with one_blas_thread():
        run_block(slice(0, n_rows))
