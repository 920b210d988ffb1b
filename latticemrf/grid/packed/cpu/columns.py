"""View a run's planes as a column, which has one row of lanes per label.

Inside the grid the column is the packed array itself, so the loops over labels test for no
border. At a border it is a copy in a scratch column, the `buffer`.

A run touches more planes at once than the processor's prefetcher follows. So each access to a
column also prefetches a cache line of the next half row, in address order.
"""

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import inlined, subroutine
from latticemrf.backends.cpu.functions import decay, neg_log
from latticemrf.backends.cpu.lanes import N_LANES, Lanes, View, get, minimum, put, spread, view
from latticemrf.backends.cpu.short_loops import short_range
from latticemrf.grid.packed.cpu.lattice_tuple import LatticeTuple
from latticemrf.grid.packed.cpu.sites import Link, Run, at_neighbours, link_to_itself, write


@inlined
def as_view(column: Array) -> View:
    address, stride = view(column, (0, 0))
    return address, stride, address


@inlined
def neighbour_column(
    lattice: LatticeTuple, packed: Array, item: int, link: Link, first_plane: int, buffer: Array
) -> View:
    """Return the neighbours' planes from `first_plane` on."""
    address, stride = view(packed, (item, link.row, link.parity, first_plane, link.start))
    if link.stop - link.first < N_LANES:
        _copy_neighbours(packed, item, link, first_plane, buffer)
        address, stride = view(buffer, (0, 0))
    step = lattice.row_step  # to the colour's next half row
    ahead, _ = view(packed, (item, link.row + step, (link.parity + step) & 1, first_plane, 0))
    return address, stride, ahead + ((link.start + 1) & -N_LANES) * 4 * len(buffer)


@inlined
def site_column(
    lattice: LatticeTuple, packed: Array, run: Run, first_plane: int, buffer: Array
) -> View:
    """Return the run's planes from `first_plane` on. After writing to them, call `write_back`."""
    return neighbour_column(lattice, packed, run.item, link_to_itself(run), first_plane, buffer)


@inlined
def write_back(packed: Array, run: Run, first_plane: int, buffer: Array) -> None:
    for label in range(len(buffer) if run.size < N_LANES else 0):
        write(packed, run, first_plane + label, get(buffer, label))


@subroutine
def _copy_neighbours(packed: Array, item: int, link: Link, first_plane: int, buffer: Array) -> None:
    for label in short_range(len(buffer), 1):
        put(buffer, label, at_neighbours(packed, item, link, first_plane + label))


@inlined
def smallest_of(column: Array) -> Lanes:
    smallest = get(column, 0)
    for label in range(1, len(column)):
        smallest = minimum(smallest, get(column, label))
    return smallest


@inlined
def normalise(costs: Array, smallest: Lanes, result: View) -> Lanes:
    """Write the distribution exp(-costs) / Z, and return -log Z. `costs` is overwritten."""
    total = spread(0.0)
    for label in range(len(costs)):
        mass = decay(get(costs, label) - smallest)
        put(costs, label, mass)
        total += mass
    share = 1.0 / total
    for label in range(len(costs)):
        put(result, label, get(costs, label) * share)
    return smallest + neg_log(total)
