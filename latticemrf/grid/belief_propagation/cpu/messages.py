"""Belief propagation steps for any number of labels."""

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import entry_point, inlined, subroutine
from latticemrf.backends.cpu.functions import decay, neg_log
from latticemrf.backends.cpu.lanes import (
    N_LANES,
    Lanes,
    View,
    absolute,
    get,
    maximum,
    minimum,
    put,
    spread,
    view,
)
from latticemrf.backends.cpu.short_loops import short_range
from latticemrf.grid.belief_propagation.cpu.binary_messages import (
    binary_beliefs,
    send_binary_messages,
)
from latticemrf.grid.packed.cpu.columns import (
    as_view,
    neighbour_column,
    normalise,
    site_column,
    smallest_of,
    write_back,
)
from latticemrf.grid.packed.cpu.lattice_tuple import LatticeTuple, for_each_half_row, or_absent
from latticemrf.grid.packed.cpu.sites import Run, edge_weight, half_row, link_to, run_at, write
from latticemrf.grid.packed.cpu.transfer import (
    EXP,
    LOG,
    MIN,
    POTTS,
    QUADRATIC,
    lower_envelope,
    needs_envelope,
    transfer,
)
from latticemrf.grid.packed.lattice import ROUNDING, Algebra, Lattice

# Up to this many directions, cavities are found four at a time.
_FEW = 8
# The scratch columns. The first four hold such cavities. With more directions, those from `_MANY`
# on hold the cavity and then the incoming message of each direction.
_BUFFER, _MESSAGE, _HULL, _MANY = range(4, 8)


def send_messages(
    lattice: Lattice,
    messages: Array,
    colour: int,
    soft: bool,
    damping: float,
    changes: Array | None,
) -> None:
    step = send_binary_messages if lattice.binary else _send
    algebra = int(lattice.sum_algebra if soft else Algebra.MIN)
    arguments = (messages, algebra, damping, or_absent(changes))
    for_each_half_row(step, lattice, colour, *arguments, columns=_count_columns(lattice))


def beliefs(
    lattice: Lattice, messages: Array, colour: int, probabilities: Array, energies: Array
) -> None:
    step = binary_beliefs if lattice.binary else _beliefs
    arguments = (messages, int(lattice.sum_algebra), probabilities, energies)
    for_each_half_row(step, lattice, colour, *arguments, columns=_count_columns(lattice))


def _count_columns(lattice: Lattice) -> int:
    return _MANY + (
        2 * lattice.n_directions if lattice.n_directions > _FEW and not lattice.binary else 0
    )


@entry_point
def _send(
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
    message, buffer, unit = (
        as_view(scratch[_MESSAGE]),
        scratch[_BUFFER],
        0.0 if algebra == MIN else 1.0,
    )
    compare = damping > 0 or changes.size > 0
    for index in range(first, stop):
        row = half_row(lattice, colour, index)
        for start in range(0, row.size, N_LANES):
            run, largest = run_at(row, start), spread(0.0)
            if lattice.n_directions > _FEW:
                _all_cavities(lattice, run, messages, scratch)
            for direction in range(lattice.n_directions):
                if direction % 4 == 0 and lattice.n_directions <= _FEW:
                    _four_cavities(lattice, run, messages, direction, scratch)
                target = site_column(lattice, messages, run, direction * lattice.n_labels, buffer)
                _message(lattice, run, direction, algebra, scratch, message if compare else target)
                for label in range(lattice.n_labels if compare else 0):
                    new = get(message, label)
                    change = get(target, label) - new
                    largest = maximum(largest, absolute(change) - ROUNDING * (new + unit))
                    put(target, label, new + change * damping)
                write_back(messages, run, direction * lattice.n_labels, buffer)
            if changes.size:
                write(changes, run, 0, largest)


@entry_point
def _beliefs(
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
    belief, buffer = scratch[_MESSAGE], scratch[_BUFFER]
    for index in range(first, stop):
        row = half_row(lattice, colour, index)
        for start in range(0, row.size, N_LANES):
            run, removed = run_at(row, start), spread(0.0)
            if lattice.n_directions > _FEW:
                _all_cavities(lattice, run, messages, scratch)
            for direction in range(lattice.n_directions):
                if direction % 4 == 0 and lattice.n_directions <= _FEW:
                    _four_cavities(lattice, run, messages, direction, scratch)
                removed += _message(lattice, run, direction, algebra, scratch, as_view(belief))
            _add_incoming(lattice, run, messages, 0, lattice.n_directions, belief, buffer)
            target = site_column(lattice, probabilities, run, 0, buffer)
            site_energy = normalise(belief, smallest_of(belief), target)
            write_back(probabilities, run, 0, buffer)
            write(energies, run, 0, site_energy * (1 - lattice.n_directions / 2) + 0.5 * removed)


@inlined
def _incoming(
    lattice: LatticeTuple, run: Run, messages: Array, direction: int, buffer: Array
) -> View:
    link = link_to(lattice, run, direction)
    return neighbour_column(
        lattice, messages, run.item, link, (direction ^ 1) * lattice.n_labels, buffer
    )


@subroutine
def _add_incoming(
    lattice: LatticeTuple,
    run: Run,
    messages: Array,
    first: int,
    stop: int,
    total: Array,
    buffer: Array,
) -> None:
    """Fill `total` with the unary costs plus the messages from directions `first` to `stop`."""
    costs = site_column(lattice, lattice.costs, run, 0, total)
    for direction in range(first, stop):
        incoming = _incoming(lattice, run, messages, direction, buffer)
        for label in range(lattice.n_labels):
            put(total, label, get(costs, label) + get(incoming, label))
        costs = as_view(total)


@subroutine
def _all_cavities(lattice: LatticeTuple, run: Run, messages: Array, scratch: Array) -> None:
    """Sum the costs and all messages but one by running sums, which suits many directions."""
    last = 2 * lattice.n_directions - 2
    for direction in short_range(lattice.n_directions, 1):
        copy = scratch[_MANY + 2 * direction + 1]
        incoming = _incoming(lattice, run, messages, direction, copy)
        for label in short_range(lattice.n_labels, 1):
            put(copy, label, get(incoming, label))
    costs = site_column(lattice, lattice.costs, run, 0, scratch[_BUFFER])
    for label in short_range(lattice.n_labels, 1):
        earlier, later = get(costs, label), spread(0.0)
        # One label's row of each column, viewed as a column.
        rows = view(scratch, (_MANY, label, 0))[0], scratch.strides[0]
        for place in short_range(2 * lattice.n_directions, 2):
            put(rows, place, earlier)
            earlier += get(rows, place + 1)
        for done in short_range(2 * lattice.n_directions, 2):
            place = last - done
            put(rows, place, get(rows, place) + later)
            later += get(rows, place + 1)


@inlined
def _four_cavities(
    lattice: LatticeTuple, run: Run, messages: Array, first: int, scratch: Array
) -> None:
    """Sum the costs and all messages but one, for the first four directions or else the last."""
    base = site_column(lattice, lattice.costs, run, 0, scratch[_MESSAGE])
    n_others = lattice.n_directions - 4
    first = min(first, n_others)
    if n_others:
        others = 0 if first else 4
        _add_incoming(
            lattice, run, messages, others, others + n_others, scratch[_MESSAGE], scratch[0]
        )
        base = as_view(scratch[_MESSAGE])
    from_a = _incoming(lattice, run, messages, first, scratch[0])
    from_b = _incoming(lattice, run, messages, first + 1, scratch[1])
    from_c = _incoming(lattice, run, messages, first + 2, scratch[2])
    from_d = _incoming(lattice, run, messages, first + 3, scratch[3])
    for label in range(lattice.n_labels):
        a, b, c, d = get(from_a, label), get(from_b, label), get(from_c, label), get(from_d, label)
        cost = get(base, label)
        with_ab, with_cd = cost + (a + b), cost + (c + d)
        put(scratch[0], label, with_cd + b)
        put(scratch[1], label, with_cd + a)
        put(scratch[2], label, with_ab + d)
        put(scratch[3], label, with_ab + c)


@inlined
def _message(
    lattice: LatticeTuple, run: Run, direction: int, algebra: int, scratch: Array, target: View
) -> Lanes:
    """Write one direction's message, and return the constant subtracted to normalise it."""
    if lattice.n_directions > _FEW:
        cavity = scratch[_MANY + 2 * direction]
    else:
        cavity = scratch[direction if direction < 4 else direction + 4 - lattice.n_directions]
    smallest = smallest_of(cavity)
    if lattice.form != POTTS or lattice.repulsive or algebra == LOG:
        message = scratch[_MESSAGE]
        _any_message(lattice, run, direction, algebra, smallest, cavity, message, scratch[_HULL])
        floor = smallest_of(message)
        for label in range(lattice.n_labels):
            put(target, label, get(message, label) - floor)
        return smallest + floor
    weight = edge_weight(lattice, run, link_to(lattice, run, direction))
    if algebra == MIN:
        for label in range(lattice.n_labels):
            put(target, label, minimum(get(cavity, label) - smallest, weight))
        return smallest
    total = spread(0.0)
    for label in range(lattice.n_labels):
        mass = decay(get(cavity, label) - smallest)
        put(cavity, label, mass)
        total += mass
    crossing = decay(weight)
    peak = 1.0 - crossing + crossing * total
    own_share, shared = (1.0 - crossing) / peak, crossing * total / peak
    for label in range(lattice.n_labels):
        put(target, label, neg_log(get(cavity, label) * own_share + shared))
    return smallest + neg_log(peak)


@subroutine
def _any_message(
    lattice: LatticeTuple,
    run: Run,
    direction: int,
    algebra: int,
    smallest: Lanes,
    cavity: Array,
    message: Array,
    hull: Array,
) -> None:
    link = link_to(lattice, run, direction)
    for label in range(lattice.n_labels):
        cost = get(cavity, label)
        put(cavity, label, decay(cost - smallest) if algebra == EXP else cost - smallest)
    if lattice.form == QUADRATIC and needs_envelope(lattice, algebra):
        lower_envelope(lattice, edge_weight(lattice, run, link), cavity, message, hull)
    else:
        transfer(lattice, run, link, algebra, True, cavity, message)
    for label in range(lattice.n_labels if algebra == EXP else 0):
        put(message, label, neg_log(get(message, label)))
