"""The random numbers of `reference.uniforms`, for one half row."""

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import subroutine
from latticemrf.backends.cpu.philox import BLOCK, fill_block
from latticemrf.grid.gibbs.site_keys import SiteKey
from latticemrf.grid.packed.cpu.sites import Run

# Callers fill this many numbers at a time.
CHUNK = 4 * BLOCK


@subroutine
def fill_uniforms(
    uniforms: Array, row: Run, height: int, start: int, key: SiteKey, sweep: int
) -> None:
    """Write the numbers of up to `CHUNK` sites of a half row, from site `start` on."""
    half_row = key[3] + 2 * (row.row - row.z * height) + row.parity
    for place in range(0, min(CHUNK, row.size - start), BLOCK):
        counter = key[2] + ((start + place) >> 2), half_row, sweep, row.item
        fill_block(uniforms, place, counter, (key[0], key[1] + row.z))
