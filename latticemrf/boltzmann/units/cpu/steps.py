"""The steps on layers of Boltzmann units, which `reference` defines."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.blas import one_blas_thread
from latticemrf.backends.cpu.threads import for_each_band
from latticemrf.boltzmann.units.cpu import loops
from latticemrf.boltzmann.units.settings import Draw, Update

# BLAS does about this many products in the time that a step takes over one value.
_PRODUCTS_PER_VALUE = 16
_LEAST_BLOCK_PRODUCTS = 1 << 22
_PRODUCT_BLOCK = 256


def sigmoid(inputs: Array, bias: Array) -> Array:
    for_each_band(partial(loops.sigmoid, inputs, bias), len(inputs), max(1, len(bias)))
    return inputs


def draw_binary(inputs: Array, bias: Array, draw: Draw, out: Array | None = None) -> Array:
    out = np.empty_like(inputs) if out is None else out
    _over_rows(loops.draw_binary, inputs, bias, draw, out)
    return out


def draw_gaussian(inputs: Array, bias: Array, draw: Draw, out: Array | None = None) -> Array:
    out = np.empty_like(inputs) if out is None else out
    _over_rows(loops.draw_gaussian, inputs, bias, draw, out)
    return out


def softplus_sums(inputs: Array, bias: Array, scale: float = 1.0) -> Array:
    sums = np.empty(len(inputs))
    _over_rows(loops.softplus_sums, inputs, bias, float(scale), sums)
    return sums


def ascend(parameter: Array, velocity: Array, gradient: Array, update: Update) -> None:
    flat = parameter.reshape(-1), velocity.reshape(-1), gradient.reshape(-1)
    settings = float(update.rate), float(update.momentum), float(update.weight_decay)
    for_each_band(partial(loops.ascend, *flat, settings), parameter.size, 1)


def matmul(left: Array, right: Array) -> Array:
    out = np.empty((len(left), right.shape[1]), np.result_type(left, right))

    def by_rows(rows: slice) -> None:
        np.matmul(left[rows], right, out=out[rows])

    def by_columns(columns: slice) -> None:
        np.matmul(left, right[:, columns], out=out[:, columns])

    run_block, other = (by_rows, right) if len(left) >= right.shape[1] else (by_columns, left)
    for_each_block(run_block, max(out.shape), _PRODUCT_BLOCK, other.size)
    return out


def for_each_block(
    run_block: Callable[[slice], None], n_rows: int, block: int, row_work: int
) -> None:
    n_blocks = min(-(-n_rows // block), n_rows * row_work // _LEAST_BLOCK_PRODUCTS)

    @np.errstate(all="ignore")  # other threads do not inherit the caller's state
    def run_band(first: int, stop: int) -> None:
        for index in range(first, stop):
            run_block(slice(index * n_rows // n_blocks, (index + 1) * n_rows // n_blocks))

    with one_blas_thread():
        if n_blocks <= 1:
            run_block(slice(0, n_rows))
        else:
            for_each_band(run_band, n_blocks, n_rows * row_work // (n_blocks * _PRODUCTS_PER_VALUE))


def _over_rows(loop: Callable[..., None], layer: Array, *arguments: Any) -> None:
    def run_band(first: int, stop: int) -> None:
        loop(layer, *arguments, np.empty(loops.SCRATCH, np.float32), first, stop)

    for_each_band(run_band, len(layer), max(1, layer.shape[1]))
