"""Launches of kernels/belief_propagation.cu and kernels/binary_messages.cu."""

from enum import IntEnum

from latticemrf.backends.arrays import Array
from latticemrf.backends.cuda.model import fits_shared_memory, lattice_kernel, launch_colour
from latticemrf.backends.lattice import ENVELOPE_WINDOW, Algebra, Form, Lattice
from latticemrf.backends.reference import belief_propagation as reference


class Rule(IntEnum):
    """How a message is computed. The kernel uses the same numbers."""

    ATTRACTIVE_POTTS = 0
    DISTANCE_TRANSFORM = 1
    ANY_FORM = 2
    LOWER_ENVELOPE = 3

    @property
    def columns(self) -> int:
        return max(1, int(self))


_SENDING, _BELIEVING = "float32* float32 float32*", "float32* float32* float32*"
_SEND_BINARY = lattice_kernel(
    "binary_messages", "send_binary_messages", _SENDING, [(False,), (True,)]
)
_BINARY_BELIEFS = lattice_kernel("binary_messages", "binary_beliefs", _BELIEVING)
_SEND = lattice_kernel(
    "belief_propagation",
    "send_messages",
    _SENDING,
    [
        *((Algebra.MIN, rule) for rule in Rule),
        (Algebra.EXP, Rule.ATTRACTIVE_POTTS),
        (Algebra.EXP, Rule.ANY_FORM),
        (Algebra.LOG, Rule.ANY_FORM),
    ],
)
_BELIEFS = lattice_kernel(
    "belief_propagation", "beliefs", _BELIEVING, [(Algebra.EXP,), (Algebra.LOG,)]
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
    rule = _rule(lattice, algebra)
    if lattice.binary:
        launch_colour(_SEND_BINARY, lattice, colour, messages, damping, changes, variant=(soft,))
    elif fits_shared_memory(lattice, rule.columns * lattice.n_directions):
        launch_colour(
            _SEND,
            lattice,
            colour,
            *(messages, damping, changes),
            variant=(algebra, rule),
            columns=rule.columns,
            threads_a_site=lattice.n_directions,
        )
    else:
        reference.send_messages(lattice, messages, colour, soft, damping, changes)


def beliefs(
    lattice: Lattice, messages: Array, colour: int, probabilities: Array, energies: Array
) -> None:
    if lattice.binary:
        launch_colour(_BINARY_BELIEFS, lattice, colour, messages, probabilities, energies)
    elif fits_shared_memory(lattice, Rule.ANY_FORM.columns * lattice.n_directions):
        launch_colour(
            _BELIEFS,
            lattice,
            colour,
            *(messages, probabilities, energies),
            variant=(lattice.sum_algebra,),
            columns=Rule.ANY_FORM.columns,
            threads_a_site=lattice.n_directions,
        )
    else:
        reference.beliefs(lattice, messages, colour, probabilities, energies)


def _rule(lattice: Lattice, algebra: Algebra) -> Rule:
    if lattice.repulsive or algebra is Algebra.LOG:
        return Rule.ANY_FORM
    if lattice.form is Form.POTTS:
        return Rule.ATTRACTIVE_POTTS
    if algebra is Algebra.MIN and lattice.form is Form.LINEAR:
        return Rule.DISTANCE_TRANSFORM
    wide = lattice.form is Form.QUADRATIC and lattice.window > ENVELOPE_WINDOW
    return Rule.LOWER_ENVELOPE if wide and algebra is Algebra.MIN else Rule.ANY_FORM
