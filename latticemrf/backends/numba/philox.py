"""The random numbers of `reference.philox`, for one half row."""

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.numba.compiling import subroutine
from latticemrf.backends.numba.sites import Run
from latticemrf.backends.reference.philox import KEY_STEPS, MULTIPLIERS, ROUNDS, WORD, Key

_FIRST, _SECOND = map(np.uint64, MULTIPLIERS)
_STEP_0, _STEP_1 = map(np.uint64, KEY_STEPS)
_WORD, _HALF, _DROPPED = np.uint64(WORD), np.uint64(32), np.uint64(9)
_UNIT, _MIDDLE = np.float32(2.0**-23), np.float32(2.0**-24)
# Callers fill this many at a time. It is long enough for the loop to be vectorised.
CHUNK = 256


@subroutine
def fill_uniforms(uniforms: Array, row: Run, start: int, key: Key, sweep: int) -> None:
    """Write the numbers of up to `CHUNK` sites of a half row, from site `start` on."""
    for group in range((min(CHUNK, row.size - start) + 3) >> 2):
        a, b = np.uint64((start >> 2) + group) & _WORD, np.uint64(2 * row.y + row.parity)
        c, d = np.uint64(sweep) & _WORD, np.uint64(row.item)
        key_0, key_1 = np.uint64(key[0]), np.uint64(key[1])
        for _ in range(ROUNDS):
            first, second = (a & _WORD) * _FIRST, (c & _WORD) * _SECOND
            a, b, c, d = (second >> _HALF) ^ b ^ key_0, second, (first >> _HALF) ^ d ^ key_1, first
            key_0, key_1 = key_0 + _STEP_0, key_1 + _STEP_1
        uniforms[4 * group] = np.float32(np.int32((a & _WORD) >> _DROPPED)) * _UNIT + _MIDDLE
        uniforms[4 * group + 1] = np.float32(np.int32((b & _WORD) >> _DROPPED)) * _UNIT + _MIDDLE
        uniforms[4 * group + 2] = np.float32(np.int32((c & _WORD) >> _DROPPED)) * _UNIT + _MIDDLE
        uniforms[4 * group + 3] = np.float32(np.int32((d & _WORD) >> _DROPPED)) * _UNIT + _MIDDLE
