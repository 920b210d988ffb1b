"""Find SciPy's functions, or CuPy's twins of them, for an array. Both are slow to import."""

import importlib
from typing import Any

from latticemrf.backends.arrays import Array, on_gpu
from latticemrf.backends.cuda import runtime


def scipy_for(array: Array, name: str = "ndimage") -> Any:
    """Return the module of `scipy` or `cupyx.scipy` whose functions take `array`."""
    # `cupyx` is the one that lies beside the `cupy` in use, which may be the emulator's.
    package = f"{runtime.cupy().__package__}x.scipy" if on_gpu(array) else "scipy"
    return importlib.import_module(f"{package}.{name}")
