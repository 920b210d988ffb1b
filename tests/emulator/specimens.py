"""The kernels of specimens.cu, for the emulator's own tests."""

import functools
from pathlib import Path

import numpy as np

from tests.emulator import Kernel

SOURCE = Path(__file__).with_suffix(".cu").read_text()

LINE = np.dtype([("slope", "f4"), ("count", "i4"), ("start", "i8")], align=True)


@functools.cache
def specimen(name, portable_fibers=False):
    return Kernel(SOURCE, name, portable_fibers=portable_fibers)
