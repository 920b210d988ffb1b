"""Run many checkerboard half sweeps while seldom synchronising the threads.

Waking a thread takes longer than a small half sweep. But a row needs only its adjacent rows from
the previous half sweep, so a band can run ahead alone if it drops one row at each end each time,
which makes a trapezoid. The triangles left between the bands are filled in afterwards. No row is
done twice, and the result is the same as that of whole half sweeps in turn. In a volume a row
also needs the adjacent slices, so a band drops a slice's worth of rows each time.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import TypeAlias

from latticemrf.backends.cpu.threads import LARGEST_BAND, LEAST_SHARE, for_each_band, thread_count
from latticemrf.grid.packed.lattice import Lattice

# Called with (item, first, stop, slope, half_sweeps). The rows from `first` to `stop` lose `slope`
# rows at each end after each half sweep. Negative rows wrap round the item, and rows past its end
# belong to the next items.
Trapezoid: TypeAlias = Callable[[int, int, int, int, range], None]


def for_each_trapezoid(
    visit: Trapezoid, lattice: Lattice, row_work: int, half_sweeps: range
) -> None:
    """Call `visit` on trapezoids that cover every row in each of `half_sweeps`."""
    batch, rows, reach = lattice.batch, lattice.rows, lattice.height if lattice.is_volume else 1
    work = rows * row_work * len(half_sweeps)
    shares = batch * work // LEAST_SHARE
    threads_per_item = max(1, -(-min(thread_count(), shares) // batch))
    # The same number for each thread, so that none waits for another's last band.
    n_bands = threads_per_item * -(-work // (threads_per_item * LARGEST_BAND))
    if n_bands == 1:
        for_each_band(lambda a, b: visit(a, 0, (b - a) * rows, 0, half_sweeps), batch, work)
        return
    # Triangles from the two ends of a band must not meet.
    n_steps = max(1, min(len(half_sweeps), rows // n_bands // (2 * reach)))
    bands = list(pairwise(rows * index // n_bands for index in range(n_bands + 1)))

    def fill(slope: int, steps: range, first: int, stop: int) -> None:
        for index in range(first, stop):
            item, band = divmod(index, n_bands)
            top, bottom = bands[band]
            visit(item, top, bottom if slope > 0 else top, slope, steps)

    for start in range(0, len(half_sweeps), n_steps):
        steps, count = half_sweeps[start : start + n_steps], batch * n_bands
        band_work = max(1, rows // n_bands) * row_work * len(steps)
        for_each_band(partial(fill, reach, steps), count, band_work)
        if len(steps) > 1:
            for_each_band(partial(fill, -reach, steps), count, reach * row_work * len(steps) ** 2)
