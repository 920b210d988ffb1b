"""Run a U-Net (Ronneberger et al. 2015), whose weights a script in scripts/networks/ makes."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from importlib.resources import files
from typing import Literal, NamedTuple

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.blas import one_blas_thread
from latticemrf.backends.selection import Backend
from latticemrf.imaging.network.filters import GROUP, Filters

Region = tuple[slice, slice]

_SIZES = {"same": 3, "down": 2, "up": 2, "out": 1}
# A block's features take about 250 bytes per pixel. Smaller blocks would be largely overlap.
_BLOCK_SIDE = 768


class Layer(NamedTuple):
    """A convolution, then a rectifier.

    "same" is 3×3, with zeros outside the image. "down" is 2×2 with a stride of 2. "up" is the
    transpose of that, and adds the input of the matching "down". "out" is 1×1 and not rectified.
    """

    kind: Literal["same", "down", "up", "out"]
    n_channels: int


class Block(NamedTuple):
    """The pixels of `core` depend on those of `seen`, within which they lie at `inner`."""

    core: Region
    seen: Region
    inner: Region


class Architecture(NamedTuple):
    """A network's layers, and the `package` that holds its weights.npy.

    A block whose edges are at multiples of `stride` depends on the pixels within `reach` of it.
    """

    n_inputs: int
    layers: tuple[Layer, ...]
    reach: int
    package: str

    @property
    def stride(self) -> int:
        return 1 << sum(layer.kind == "down" for layer in self.layers)

    def blocks(self, shape: tuple[int, ...]) -> Iterator[Block]:
        """Cover an image with blocks, which together give the result of the whole image."""
        longest = _BLOCK_SIDE**2 // min(max(min(shape), self.stride), _BLOCK_SIDE)
        for spans in itertools.product(*(self._spans(length, longest) for length in shape)):
            yield Block(*zip(*spans, strict=True))

    def _spans(self, length: int, longest: int) -> Iterator[tuple[slice, slice, slice]]:
        step = self.stride * math.ceil(length / math.ceil(length / longest) / self.stride)
        for start in range(0, length, step):
            first = max(start - self.reach, 0)
            yield (
                slice(start, start + step),
                slice(first, start + step + self.reach),
                slice(start - first, start - first + step),
            )


class UNet:
    """A network on one backend. Make it and call it inside `Backend.activate`."""

    def __init__(self, architecture: Architecture, backend: Backend) -> None:
        self._architecture = architecture
        self._xp, self._steps = backend.xp, backend.steps("imaging.network")
        self._layers = [self._steps.lay_out(self._xp, each) for each in _filters(architecture)]

    def outputs(self, inputs: Sequence[Array | float]) -> Array:
        """Return ``(H, W, outputs)`` for planes ``(H, W)``. All but the first may be numbers."""
        first: Array = inputs[0]
        height, width = first.shape
        sides = (side + -side % self._architecture.stride + 2 for side in first.shape)
        features = self._xp.zeros((*sides, len(inputs)), np.float32)
        image = np.s_[1 : 1 + height, 1 : 1 + width]
        for channel, plane in enumerate(inputs):
            features[(*image, channel)] = plane
        finer = []
        with one_blas_thread():
            for (kind, _), layer in zip(self._architecture.layers, self._layers, strict=True):
                if kind == "down":
                    finer.append(features)
                addend = finer.pop() if kind == "up" else None
                features = self._steps.convolve(layer, features, addend)
        return features[image][..., : self._architecture.layers[-1].n_channels]


@functools.cache
def _filters(architecture: Architecture) -> list[Filters]:
    """Read the float16 values: each layer's weights, then its biases."""
    with files(architecture.package).joinpath("weights.npy").open("rb") as file:
        values = np.load(file).astype(np.float32)
    found, n_inputs = [], architecture.n_inputs
    for kind, n_outputs in architecture.layers:
        size = _SIZES[kind]
        rows, values = np.split(values, [(size * size * n_inputs + 1) * n_outputs])
        rows = np.pad(rows.reshape(-1, n_outputs), [(0, 0), (0, -n_outputs % GROUP)])
        weights = rows[:-1].reshape(size, size, n_inputs, -1)
        found.append(Filters(weights, rows[-1], -np.inf if kind == "out" else 0.0, kind == "up"))
        n_inputs = n_outputs
    return found
