"""Launches of the kernels that send messages, in kernels/grid/belief_propagation/."""

from latticemrf.backends.arrays import Array
from latticemrf.grid.belief_propagation.reference import messages as reference
from latticemrf.grid.neighbourhood import NEIGHBOURHOODS
from latticemrf.grid.packed.cuda.model import (
    FEW_DIRECTIONS,
    count_strips,
    fits_shared_memory,
    fits_strips,
    lattice_kernel,
    launch_colour,
)
from latticemrf.grid.packed.lattice import ENVELOPE_WINDOW, Algebra, Form, Lattice

_COLUMNS = 2  # a cavity and a result
_SENDING, _BELIEVING = "float32* float32 float32*", "float32* float32* float32*"
_SEND_BINARY = lattice_kernel(
    "grid/belief_propagation/binary_messages", "send_binary_messages", _SENDING, [(False,), (True,)]
)
_BINARY_BELIEFS = lattice_kernel(
    "grid/belief_propagation/binary_messages", "binary_beliefs", _BELIEVING
)
_SEND_STRIPS = lattice_kernel(
    "grid/belief_propagation/strip_messages",
    "send_strip_messages",
    _SENDING,
    [(False,), (True,)],
    neighbourhoods=[each for each in NEIGHBOURHOODS if each.n_directions <= FEW_DIRECTIONS],
)
_SEND = lattice_kernel(
    "grid/belief_propagation/messages",
    "send_messages",
    _SENDING,
    [(Algebra.MIN, False), (Algebra.MIN, True), (Algebra.EXP, False), (Algebra.LOG, False)],
)
_BELIEFS = lattice_kernel(
    "grid/belief_propagation/messages", "beliefs", _BELIEVING, [(Algebra.EXP,), (Algebra.LOG,)]
)


def send_messages(
    lattice: Lattice,
    messages: Array,
    colour: int,
    soft: bool,
    damping: float,
    changes: Array | None,
) -> None:
    algebra = lattice.sum_algebra if soft else Algebra.MIN
    envelope = _needs_envelope(lattice, algebra)
    columns = _COLUMNS + envelope
    if lattice.binary:
        launch_colour(
            _SEND_BINARY,
            lattice,
            colour,
            *(messages, damping, changes),
            variant=(soft,),
            columns=_binary_columns(lattice),
        )
    elif _has_strip_rule(lattice, algebra) and fits_strips(lattice):
        launch_colour(
            _SEND_STRIPS,
            lattice,
            colour,
            *(messages, damping, changes),
            variant=(soft,),
            threads_per_site=count_strips(lattice),
        )
    elif fits_shared_memory(lattice, columns * lattice.n_directions):
        launch_colour(
            _SEND,
            lattice,
            colour,
            *(messages, damping, changes),
            variant=(algebra, envelope),
            columns=columns,
            shares_table=True,
            threads_per_site=lattice.n_directions,
        )
    else:
        reference.send_messages(lattice, messages, colour, soft, damping, changes)


def beliefs(
    lattice: Lattice, messages: Array, colour: int, probabilities: Array, energies: Array
) -> None:
    if lattice.binary:
        launch_colour(
            _BINARY_BELIEFS,
            lattice,
            colour,
            *(messages, probabilities, energies),
            columns=_binary_columns(lattice),
        )
    elif fits_shared_memory(lattice, _COLUMNS * lattice.n_directions):
        launch_colour(
            _BELIEFS,
            lattice,
            colour,
            *(messages, probabilities, energies),
            variant=(lattice.sum_algebra,),
            columns=_COLUMNS,
            shares_table=True,
            threads_per_site=lattice.n_directions,
        )
    else:
        reference.beliefs(lattice, messages, colour, probabilities, energies)


def _binary_columns(lattice: Lattice) -> int:
    """Count the columns of two values that hold a thread's four cavities in each direction."""
    return 0 if lattice.n_directions <= FEW_DIRECTIONS else 2 * lattice.n_directions


def _has_strip_rule(lattice: Lattice, algebra: Algebra) -> bool:
    if lattice.repulsive or algebra is Algebra.LOG or lattice.n_directions > FEW_DIRECTIONS:
        return False
    return lattice.form is Form.POTTS or (algebra is Algebra.MIN and lattice.form is Form.LINEAR)


def _needs_envelope(lattice: Lattice, algebra: Algebra) -> bool:
    wide = lattice.form is Form.QUADRATIC and lattice.window > ENVELOPE_WINDOW
    return wide and algebra is Algebra.MIN and not lattice.repulsive
