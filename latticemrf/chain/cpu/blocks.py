"""Run a step over blocks of sequences on threads, in pieces short enough for Ctrl-C."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu import threads
from latticemrf.backends.memory import require_memory
from latticemrf.chain.cpu.doubles import N_DOUBLES
from latticemrf.chain.sequences import Sequences

_MOST_BLOCKS = 128

# Indices into `Workspace.cursor`, which holds the flat index of the loaded table, the last kept row
# processed in this sequence, and the number of pending rows. The first two may be NONE.
TABLE, LAST_ROW, N_PENDING = 0, 1, 2
MOST_PENDING = 4  # the backward sweep is unrolled for this many pending rows
NONE = -1


class ChainArrays(NamedTuple):
    """`Sequences` for compiled code. An empty mask keeps every row."""

    emissions: Array
    offsets: Array
    mask: Array
    transitions: Array
    start: Array
    end: Array


class Workspace(NamedTuple):
    """What a thread carries from row to row.

    Labels are padded to whole vectors, and tables are laid out as `tables.table_cell` says.
    """

    table: Array  # the transition scores
    factors: Array  # exp(table - tops)
    pairs: Array  # gradients by transition that are not yet written out
    tops: Array  # the largest score into each label
    scores: Array  # a row's log forward scores
    masses: Array  # exp(scores)
    sums: Array  # masses @ factors
    current: Array  # the row that is being computed
    ratios: Array  # marginals / sums
    marginals: Array
    pending: Array  # (MOST_HELD, 2, labels): masses and weighted ratios that `pairs` still lacks
    history: Array  # `scores` for all rows of a sequence, end to end
    cursor: Array


# Its arguments are a workspace, the block, the starting row's sequence, and the rows' bounds.
PieceFunction = Callable[[Workspace, int, int, int, int], None]


def read_only(array: Array) -> Array:
    """Numba would compile once more for each mix of read-only and writable arguments."""
    view = array.view()
    view.setflags(write=False)
    return view


def chain_arrays(sequences: Sequences) -> ChainArrays:
    mask = np.empty(0, bool) if sequences.mask is None else sequences.mask
    tables = sequences.transitions, sequences.start, sequences.end
    return ChainArrays(*map(read_only, (sequences.emissions, sequences.offsets, mask, *tables)))


def table_work(sequences: Sequences) -> int:
    """Return the work of a row that goes through a whole table, as `threads` counts it."""
    by_position = sequences.transitions.shape[1] > 1
    return 64 + sequences.n_labels**2 * (8 if by_position else 1) // 4


def split(sequences: Sequences, row_work: int, most: int = _MOST_BLOCKS) -> list[int]:
    """Return the rows that bound blocks of whole sequences. The thread count plays no part."""
    n_rows, offsets = sequences.n_rows, sequences.offsets
    count = min(n_rows * row_work // threads.LEAST_SHARE, sequences.batch, most, _MOST_BLOCKS)
    if count <= 1:
        return [0, n_rows]
    return sorted({*offsets[offsets.searchsorted(np.arange(count + 1) * n_rows // count)].tolist()})


def for_each_piece(
    run_piece: PieceFunction,
    sequences: Sequences,
    bounds: list[int],
    row_work: int,
    *,
    backwards: bool = False,
    has_tables: bool = True,
    history: int = 0,
) -> None:
    """Cover each block's rows in order, with one workspace from its start to its end."""
    n_blocks, piece_rows = len(bounds) - 1, max(1, threads.LARGEST_BAND // row_work)
    idle: list[Workspace] = []
    is_abandoned = False

    def run_blocks(first_block: int, stop_block: int) -> None:
        nonlocal is_abandoned
        try:
            work = idle.pop()
        except IndexError:
            work = _new_workspace(sequences.n_labels, has_tables, history)
        try:
            for block in range(first_block, stop_block):
                cuts = [*range(bounds[block], bounds[block + 1], piece_rows), bounds[block + 1]]
                for first, stop in [*itertools.pairwise(cuts)][:: -1 if backwards else 1]:
                    if is_abandoned:
                        return
                    after = sequences.offsets.searchsorted(
                        stop - 1 if backwards else first, "right"
                    )
                    run_piece(work, block, int(after) - 1, first, stop)
        except BaseException:
            is_abandoned = True  # or the other threads would first finish their long sequences
            raise
        idle.append(work)

    try:
        threads.for_each_band(run_blocks, n_blocks, max(1, sequences.n_rows * row_work // n_blocks))
    finally:
        is_abandoned = True


def _new_workspace(n_labels: int, has_tables: bool, history: int) -> Workspace:
    width = -(-n_labels // N_DOUBLES) * N_DOUBLES
    height = width if has_tables else 0
    size = (7 + 2 * MOST_PENDING + 3 * height) * width
    require_memory(np, 8 * (size + history), f"a chain of {n_labels:,} labels")
    memory = np.zeros(size + N_DOUBLES)
    rows = memory[-memory.ctypes.data // 8 % N_DOUBLES :][:size].reshape(-1, width)  # aligned
    vectors, pending, tables = (
        rows[:7],
        rows[7 : 7 + 2 * MOST_PENDING],
        rows[7 + 2 * MOST_PENDING :],
    )
    rest = (
        pending.reshape(MOST_PENDING, 2, width),
        np.empty(history + width),
        np.array([NONE, NONE, 0], np.int64),
    )
    return Workspace._make([*tables.reshape(3, height * width), *vectors, *rest])
