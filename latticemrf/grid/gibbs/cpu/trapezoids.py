"""Run many steps of checkerboard sweeps while seldom synchronising the threads.

A step draws one colour. Waking a thread takes longer than a small step. But a row needs only its
adjacent rows from the step before, so a band can run ahead alone if it drops one row at each end
each time, which makes a trapezoid. The triangles left between the bands are filled in afterwards.
No row is done twice, and the result is the same as that of whole steps in turn. In a volume a row
also needs the adjacent slices, so a band drops a slice's worth of rows each time.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import TypeAlias

from latticemrf.backends.cpu.threads import LARGEST_BAND, LEAST_SHARE, for_each_band, thread_count
from latticemrf.grid.packed.lattice import Lattice

# (item, first, stop, slope, first step, stop step). The rows from `first` to `stop` lose `slope`
# rows at each end after each step. Negative rows wrap round the item, and rows past its end belong
# to the next items. Step h draws colour h % colours of sweep h // colours.
Trapezoid: TypeAlias = tuple[int, int, int, int, int, int]

# A large lattice takes this many steps in a band, while the band is in the cache.
_LEAST_STEPS = 32


def for_each_trapezoid(
    visit: Callable[[Trapezoid], None], lattice: Lattice, row_work: int, steps: range
) -> None:
    """Call `visit` on trapezoids that cover every row in each of `steps`."""
    batch, rows, step_work = lattice.batch, lattice.rows, lattice.rows * row_work
    # A diagonal that wraps round a slice reaches almost two slices' worth of rows.
    reach = lattice.height * lattice.neighbourhood.row_step if lattice.is_volume else 1
    count = max(1, min(len(steps), max(_LEAST_STEPS, LARGEST_BAND // step_work)))

    def depth_of(n_bands: int) -> int:
        """Count the steps after which the triangles from the two ends of a band would meet."""
        return max(1, min(count, rows // n_bands // (2 * reach)))

    n_threads = -(-thread_count() // batch) if batch * step_work * count > LEAST_SHARE else 1
    while n_threads > 1 and step_work * depth_of(n_threads) < n_threads * LEAST_SHARE:
        n_threads -= 1
    # The same number for each thread, so that none waits for another's last band.
    n_bands = n_threads * -(-step_work * count // (n_threads * LARGEST_BAND))
    bands = list(pairwise(rows * index // n_bands for index in range(n_bands + 1)))

    def fill_items(group: range, first: int, stop: int) -> None:
        visit((first, 0, (stop - first) * rows, 0, group.start, group.stop))

    def fill(slope: int, group: range, first: int, stop: int) -> None:
        for index in range(first, stop):
            item, band = divmod(index, n_bands)
            top, bottom = bands[band]
            visit((item, top, bottom if slope > 0 else top, slope, group.start, group.stop))

    depth = count if n_bands == 1 else depth_of(n_bands)
    for start in range(0, len(steps), depth):
        group = steps[start : start + depth]
        if n_bands == 1:
            for_each_band(partial(fill_items, group), batch, step_work * len(group))
            continue
        band_work = max(1, rows // n_bands) * row_work * len(group)
        for_each_band(partial(fill, reach, group), batch * n_bands, band_work)
        if len(group) > 1:
            triangle_work = reach * row_work * len(group) ** 2
            for_each_band(partial(fill, -reach, group), batch * n_bands, triangle_work)
