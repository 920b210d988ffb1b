"""Belief propagation steps for two labels, where a message is one number."""

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import entry_point, inlined
from latticemrf.backends.cpu.functions import decay, neg_log, softmin
from latticemrf.backends.cpu.lanes import (
    N_LANES,
    Lanes,
    absolute,
    get,
    maximum,
    minimum,
    put,
    spread,
    times_sign,
    view,
    where,
)
from latticemrf.backends.cpu.prefetch import prefetch
from latticemrf.grid.packed.cpu.lattice_tuple import LatticeTuple
from latticemrf.grid.packed.cpu.sites import (
    STEP_X,
    STEP_Y,
    STEP_Z,
    Run,
    as_inner,
    at_neighbours,
    at_sites,
    binary_cost,
    edge_weight,
    half_row,
    is_inner,
    link_to,
    run_at,
    step_of,
    write,
)
from latticemrf.grid.packed.cpu.transfer import MIN
from latticemrf.grid.packed.lattice import ROUNDING


@entry_point
def send_binary_messages(
    lattice: LatticeTuple,
    colour: int,
    first: int,
    stop: int,
    scratch: Array,
    messages: Array,
    algebra: int,
    damping: float,
    changes: Array,
) -> None:
    cavities, weights, unit = scratch[0], scratch[1], 0.0 if algebra == MIN else 1.0
    for index in range(first, stop):
        row = half_row(lattice, colour, index)
        for start in range(0, row.size, N_LANES):
            run, largest = run_at(row, start), spread(0.0)
            if is_inner(lattice, run):
                _gather(lattice, as_inner(run), messages, scratch)
            else:
                _gather(lattice, run, messages, scratch)
            for direction in range(len(cavities)):
                if lattice.is_volume:
                    _prefetch_next_row(lattice, run, messages, direction)
                cavity, weight = get(cavities, direction), get(weights, direction)
                pull, limit = absolute(cavity), absolute(weight)
                size = minimum(pull, limit)
                if algebra != MIN:
                    apart, together = decay(absolute(pull - limit)), decay(pull + limit)
                    size += neg_log((1.0 + apart) / (1.0 + together))
                message = times_sign(times_sign(size, cavity), weight)
                if damping or changes.size:
                    change = at_sites(messages, run, direction) - message
                    largest = maximum(largest, absolute(change) - ROUNDING * (size + unit))
                    message += change * damping
                write(messages, run, direction, message)
            if changes.size:
                write(changes, run, 0, largest)


@entry_point
def binary_beliefs(
    lattice: LatticeTuple,
    colour: int,
    first: int,
    stop: int,
    scratch: Array,
    messages: Array,
    algebra: int,
    probabilities: Array,
    energies: Array,
) -> None:
    cavities, weights, incoming = scratch[0], scratch[1], scratch[2]
    for index in range(first, stop):
        row = half_row(lattice, colour, index)
        for start in range(0, row.size, N_LANES):
            run = run_at(row, start)
            field = _gather(lattice, run, messages, scratch)
            odds = decay(absolute(field))
            likelier = 1.0 / (1.0 + odds)
            write(probabilities, run, 0, where(field < 0.0, odds * likelier, likelier))
            write(probabilities, run, 1, where(field < 0.0, likelier, odds * likelier))

            # Each label's own total, with every term shifted to a smallest value of 0.
            cost = binary_cost(lattice, run)
            zero, one = maximum(0.0 - cost, 0.0), maximum(cost, 0.0)
            for direction in range(len(cavities)):
                zero += maximum(0.0 - get(incoming, direction), 0.0)
                one += maximum(get(incoming, direction), 0.0)
            energy = site_energy = minimum(zero, one) - neg_log(likelier)
            for direction in range(len(cavities)):
                message = get(incoming, direction)
                smallest = minimum(zero - maximum(0.0 - message, 0.0), one - maximum(message, 0.0))
                dearer = absolute(get(cavities, direction)) + absolute(get(weights, direction))
                energy += 0.5 * (smallest + softmin(spread(0.0), dearer) - site_energy)
            write(energies, run, 0, energy)


@inlined
def _prefetch_next_row(lattice: LatticeTuple, run: Run, messages: Array, direction: int) -> None:
    """Fetch what the next row exchanges. A volume has more streams than the processor follows."""
    step, ahead = step_of(lattice, direction), lattice.row_step
    row, parity = run.row + ahead, run.parity + ahead
    prefetch(view(messages, (run.item, row, parity & 1, 0, run.start)), direction)
    row += STEP_Z[step] * lattice.height + STEP_Y[step]
    parity += STEP_X[step]
    prefetch(view(messages, (run.item, row, parity & 1, 0, run.start)), direction ^ 1)


@inlined
def _gather(lattice: LatticeTuple, run: Run, messages: Array, scratch: Array) -> Lanes:
    """Fill the columns of cavities, weights and incoming messages, and return the belief."""
    cavities, weights, incoming = scratch[0], scratch[1], scratch[2]
    field = binary_cost(lattice, run)
    for direction in range(len(cavities)):
        link = link_to(lattice, run, direction)
        message = at_neighbours(messages, run.item, link, direction ^ 1)
        put(cavities, direction, field)
        put(weights, direction, edge_weight(lattice, run, link))
        put(incoming, direction, message)
        field += message
    later = spread(0.0)
    for direction in range(len(cavities) - 1, -1, -1):
        put(cavities, direction, get(cavities, direction) + later)
        later += get(incoming, direction)
    return field
