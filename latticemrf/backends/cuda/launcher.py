"""Launch a kernel safely: CuPy checks neither the arguments' types nor their strides."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from latticemrf.backends.cuda import loader, runtime

# What every GPU gives a block without opting in.
SHARED_BYTES = 48 << 10
# Kernels number their threads along x in 32 bits.
_MAX_THREADS = 1 << 32
_MAX_BLOCKS = (1 << 31) - 1


@dataclass(frozen=True)
class Kernel:
    """A kernel in kernels/`file`.cu.

    `signature` has a word for each parameter: a dtype, with a star for a pointer, or "struct".
    `variants` lists every choice of template arguments that may be launched.
    """

    file: str
    name: str
    signature: str
    variants: Sequence[tuple[int | str, ...]] = ((),)

    def expression(self, variant: tuple[int | str, ...]) -> str:
        if variant not in self.variants:
            raise ValueError(f"{self.name} has no variant {variant}")
        words = [value if isinstance(value, str) else str(int(value)) for value in variant]
        return f"{self.name}<{', '.join(words)}>" if variant else self.name

    def launch(
        self,
        variant: tuple[int | str, ...],
        blocks: int,
        block: tuple[int, ...],
        arguments: Sequence[Any],
        shared_bytes: int = 0,
    ) -> None:
        """Run on the current device and stream. None is a null pointer."""
        if not 0 < blocks <= min(_MAX_BLOCKS, _MAX_THREADS // block[0]):
            raise ValueError(f"{blocks * block[0]:,} threads do not fit one launch of {self.name}")
        cupy = runtime.cupy()
        device = cupy.cuda.runtime.getDevice()
        words = zip(self.signature.split(), arguments, strict=True)
        checked = tuple(self._convert(word, value, cupy, device) for word, value in words)
        function = loader.load(cupy, device, self.file, self.expression(variant))
        function((blocks,), block, checked, shared_mem=shared_bytes)

    def _convert(self, word: str, value: Any, cupy: Any, device: int) -> Any:
        if word == "struct" or value is None:
            return value
        if not word.endswith("*"):
            return np.dtype(word).type(value)
        if not isinstance(value, cupy.ndarray) or value.device.id != device:
            raise TypeError(f"{self.name} needs an array on GPU {device}")
        if value.dtype != word[:-1] or not value.flags.c_contiguous:
            raise TypeError(f"{self.name} needs a contiguous array of {word[:-1]}")
        return value
