"""Launches of kernels/grid/belief_propagation/decode.cu: guesses, then a wavefront that mends."""

from latticemrf.backends.arrays import Array
from latticemrf.grid.packed.cuda.model import THREADS, lattice_arguments, lattice_kernel
from latticemrf.grid.packed.cuda.wavefronts import TILE, slice_lag, staggered_diagonals
from latticemrf.grid.packed.lattice import Lattice

_FILE, _WARP = "grid/belief_propagation/decode", 32
_GUESS_SPINS = lattice_kernel(_FILE, "guess_labels", f"float32* {'int8* ' * 3}", [("Spin",)])
_GUESS_LABELS = lattice_kernel(_FILE, "guess_labels", f"float32* {'uint16* ' * 3}", [("Label",)])
_PLACE = "int32 " * 7
_MEND_SPINS = lattice_kernel(_FILE, "mend_labels", f"float32* int8* int8* {_PLACE}", [("Spin",)])
_MEND_LABELS = lattice_kernel(
    _FILE, "mend_labels", f"float32* uint16* uint16* {_PLACE}", [("Label",)]
)
# A revision reads messages only where the last one changed a neighbour, and leaves less to mend.
_MAX_REVISIONS = 8
# With fewer labels than this, a thread would spend most of its time finding the neighbours.
_LABELS_PER_THREAD = 8


def decode(lattice: Lattice, messages: Array, labels: Array) -> None:
    diagonals = list(staggered_diagonals(lattice))
    variant = (lattice.n_directions, "Spin" if lattice.binary else "Label")
    given = _guess(lattice, variant, messages, labels, min(len(diagonals), _MAX_REVISIONS))
    lanes = min(_WARP, 1 << (lattice.planes - 1).bit_length())
    # A block of at most THREADS can be launched however many registers the compiler takes.
    threads = min(THREADS, -(-min(TILE, lattice.height) * lanes // _WARP) * _WARP)
    arguments = [*lattice_arguments(lattice), messages, given, labels, lanes, slice_lag(lattice)]
    kernel = _MEND_SPINS if lattice.binary else _MEND_LABELS
    launch = kernel.prepare(variant, (threads,), arguments)
    for diagonal, slices, tile_rows in diagonals:
        blocks = lattice.batch * len(slices) * len(tile_rows)
        launch(blocks, diagonal, slices.start, len(slices), tile_rows.start, len(tile_rows))


def _guess(
    lattice: Lattice, variant: tuple[int, str], messages: Array, labels: Array, n_revisions: int
) -> Array:
    """Leave the last guess in `labels`, and return the one from which it was found."""
    shares = min(THREADS // _WARP, 1 << (lattice.planes // (2 * _LABELS_PER_THREAD)).bit_length())
    sites, kernel = THREADS // shares, _GUESS_SPINS if lattice.binary else _GUESS_LABELS
    launch = kernel.prepare(variant, (sites, shares), [*lattice_arguments(lattice), messages])
    buffers = labels, lattice.xp.empty_like(labels), lattice.xp.empty_like(labels)
    older = given = None
    for remaining in range(n_revisions, -1, -1):
        guess = buffers[remaining % 3]
        launch(-(-labels.size // sites), older, given, guess)
        older, given = given, guess
    return older
