"""The ``info`` command."""

import platform
import sys

import numpy as np

from latticemrf import __version__
from latticemrf.backends import selection
from latticemrf.cli.terminal import say


def info() -> None:
    """Say which backends work here, and why the others do not."""
    say(f"latticemrf {__version__}, Python {platform.python_version()}, {platform.platform()}")
    for name in selection.NAMES:
        reason = selection.failure(name)
        say(f"{name:<6} " + (f"not available: {reason}" if reason else f"works: {describe(name)}"))


def describe(name: str) -> str:
    """Name the library and the GPU behind a backend that is known to work."""
    if name == "numpy":
        return f"NumPy {np.__version__}"
    if name == "numba":
        return f"Numba {sys.modules['numba'].__version__}"
    cupy = selection.Backend(name).xp
    gpu = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()
    return f"CuPy {cupy.__version__} on {gpu}"
