"""Launches of kernels/boltzmann/units.cu."""

from typing import Any

from latticemrf.backends.arrays import Array, namespace
from latticemrf.backends.cuda.launcher import Kernel
from latticemrf.boltzmann.units.reference import for_each_block, matmul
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

_LAYERS = "float32* float32* float32* int64"
_KINDS = (("MEANS",), ("BERNOULLI",), ("GAUSSIAN",))
_ACTIVATE = Kernel(
    "boltzmann/units", "activate", f"{_LAYERS} int32 uint32 uint32 uint32 uint64", _KINDS
)
_SOFTPLUS = Kernel(
    "boltzmann/units", "softplus_sums", "float32* float32* float64* int64 int32 float32"
)
_ASCEND = Kernel("boltzmann/units", "ascend", f"{_LAYERS} float32 float32 float32")
_BLOCK, _WARP = 128, 32


def sigmoid(inputs: Array, bias: Array) -> Array:
    return _activate("MEANS", inputs, bias, Draw((0, 0), 0), inputs)


def draw_binary(inputs: Array, bias: Array, draw: Draw, out: Array | None = None) -> Array:
    return _activate("BERNOULLI", inputs, bias, draw, out)


def draw_gaussian(inputs: Array, bias: Array, draw: Draw, out: Array | None = None) -> Array:
    return _activate("GAUSSIAN", inputs, bias, draw, out)


def softplus_sums(inputs: Array, bias: Array, scale: float = 1.0) -> Array:
    sums = namespace(inputs).empty(len(inputs))
    _launch(_SOFTPLUS, (), _WARP * len(inputs), [inputs, bias, sums, *inputs.shape, scale])
    return sums


def ascend(parameter: Array, velocity: Array, gradient: Array, update: Update) -> None:
    _launch(_ASCEND, (), parameter.size, [parameter, velocity, gradient, parameter.size, *update])


def _activate(kind: str, inputs: Array, bias: Array, draw: Draw, out: Array | None) -> Array:
    out = namespace(inputs).empty_like(inputs) if out is None else out
    arguments = [inputs, bias, out, *inputs.shape, *draw.key, draw.first_row, draw.step]
    _launch(_ACTIVATE, (kind,), len(inputs) * -(-len(bias) // 4), arguments)
    return out


def _launch(kernel: Kernel, variant: tuple[str, ...], n_threads: int, arguments: list[Any]) -> None:
    if n_threads:
        kernel.launch(variant, -(-n_threads // _BLOCK), (_BLOCK,), arguments)
