"""Launches of the kernels in kernels/grid/gibbs/."""

import functools

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cuda.launcher import SHARED_BYTES
from latticemrf.backends.philox import Key
from latticemrf.grid.gibbs import reference
from latticemrf.grid.gibbs.site_keys import site_key
from latticemrf.grid.neighbourhood import FOUR_NEIGHBOURS, SIX_NEIGHBOURS
from latticemrf.grid.packed.cuda.energies import label_energies
from latticemrf.grid.packed.cuda.model import (
    THREADS,
    lattice_arguments,
    lattice_kernel,
    launch_colour,
)
from latticemrf.grid.packed.lattice import Form, Lattice
from latticemrf.grid.packed.traces import trace_from_changes

__all__ = ["draw_sweeps", "improve_labels"]

SPAN, ROWS = 16, 4  # the sites per thread in kernels/grid/gibbs/spans.cu
POTTS_BATCH = 8  # BATCH in kernels/grid/gibbs/draws.cuh
# One block runs all of an item's sweeps if each thread has at most this many turns in a sweep.
# With more, two launches that fill the GPU should be quicker.
MAX_TURNS = 16
# A launch's steps times their planes. It must end well within a display driver's time limit.
_PLANES_PER_LAUNCH = 1 << 15
_WARP = 32
# The shared memory that a sum over a block takes.
_SUM_BYTES = 512

_DRAW = "float32 uint32 uint32 uint32 uint32 uint32"
_DRAW_SPANS = lattice_kernel(
    "grid/gibbs/spans",
    "draw_spin_spans",
    f"int8* {_DRAW}",
    neighbourhoods=[FOUR_NEIGHBOURS, SIX_NEIGHBOURS],
)
_DRAW_SPINS = lattice_kernel("grid/gibbs/updates", "draw_spins", f"int8* {_DRAW} float32*")
_DRAW_LABELS = lattice_kernel(
    "grid/gibbs/updates", "draw_labels", f"uint16* {_DRAW} float32*", [(False,), (True,)]
)
_DRAW_STEPS = lattice_kernel(
    "grid/gibbs/steps",
    "draw_steps",
    f"void* float32* {_DRAW} float32* float64* int32 int32 int32 int32",
    [("BINARY",), ("POTTS",), ("TABLE",)],
)
_IMPROVE_SPINS = lattice_kernel("grid/gibbs/updates", "improve_spins", "int8* float32*")
_IMPROVE_LABELS = lattice_kernel("grid/gibbs/updates", "improve_labels", "uint16* float32*")


def draw_sweeps(
    lattice: Lattice,
    labels: Array,
    betas: Array,
    key: Key,
    sweeps: range,
    counts: Array | None,
    trace: Array | None,
) -> None:
    label_batch = POTTS_BATCH if lattice.form is Form.POTTS else 1
    column_bytes = 0 if lattice.binary else 4 * -(-lattice.n_labels // label_batch) * label_batch
    if column_bytes > SHARED_BYTES - _SUM_BYTES:
        reference.draw_sweeps(lattice, labels, betas, key, sweeps, counts, trace)
        return
    n_colours = len(lattice.colours)
    turns = lattice.colour_rows * lattice.pitch // (4 if lattice.binary else 1)
    threads, blocks_per_item, fits_block = share_out(turns, n_colours, column_bytes)
    shares_beta = bool((betas == betas[0]).all())
    if shares_beta and trace is None and not fits_block:
        for sweep in sweeps:
            for colour in lattice.colours:
                _draw_colour(lattice, labels, colour, betas[0], key, sweep, counts)
        return

    form = lattice.form.name if lattice.form <= Form.POTTS else "TABLE"
    own_betas = None if shares_beta else lattice.xp.asarray(betas.astype(np.float32))
    state = labels, own_betas, betas[0], *site_key(lattice, key)
    launch = _DRAW_STEPS.prepare(
        (lattice.n_directions, form),
        (threads, 1),
        (*lattice_arguments(lattice), *state),
        threads * column_bytes,
    )

    def run(group: range, parts: Array | None) -> None:
        steps = functools.partial(
            launch, lattice.batch * blocks_per_item, group.start, counts, parts, len(group)
        )
        n_steps = n_colours * len(group)
        stride = max(1, _PLANES_PER_LAUNCH // lattice.planes) if fits_block else 1
        for step in range(0, n_steps, stride):
            steps(blocks_per_item, step, min(step + stride, n_steps))

    if trace is None:
        run(sweeps, None)
    else:
        trace_from_changes(run, blocks_per_item, lattice, labels, label_energies, sweeps, trace)


def share_out(turns: int, n_colours: int, thread_bytes: int = 0) -> tuple[int, int, bool]:
    """Return a block's threads, an item's blocks, and whether one runs many steps in a launch.

    One colour of one item has work for `turns` threads, each with some shared memory.
    """
    threads = min(THREADS, max(_WARP, 1 << (turns - 1).bit_length()))
    while threads * thread_bytes > SHARED_BYTES - _SUM_BYTES:
        threads //= 2
    blocks = -(-turns // threads)
    fits_block = blocks * n_colours <= MAX_TURNS
    return threads, 1 if fits_block else blocks, fits_block


def _draw_colour(
    lattice: Lattice,
    labels: Array,
    colour: int,
    beta: float,
    key: Key,
    sweep: int,
    counts: Array | None,
) -> None:
    arguments = (labels, beta, *site_key(lattice, key), sweep)
    if _fits_spans(lattice) and counts is None:
        launch_colour(
            _DRAW_SPANS,
            lattice,
            colour,
            *arguments,
            threads_per_item=lattice.depth * (lattice.height // ROWS + 1) * (lattice.pitch // SPAN),
        )
    elif lattice.binary:
        launch_colour(_DRAW_SPINS, lattice, colour, *arguments, counts)
    else:
        potts = lattice.form is Form.POTTS
        launch_colour(
            _DRAW_LABELS,
            lattice,
            colour,
            *(*arguments, counts),
            variant=(potts,),
            columns=1,
            label_batch=POTTS_BATCH if potts else 1,
        )


def improve_labels(lattice: Lattice, labels: Array, colour: int, gains: Array | None) -> None:
    kernel = _IMPROVE_SPINS if lattice.binary else _IMPROVE_LABELS
    launch_colour(kernel, lattice, colour, labels, gains)


def _fits_spans(lattice: Lattice) -> bool:
    plain = lattice.binary and len(lattice.colours) == 2 and lattice.weights is None
    return plain and lattice.costs is not None and lattice.pitch % SPAN == 0
