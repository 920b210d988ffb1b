"""Score given paths, and draw random ones."""

import functools
import math

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import entry_point
from latticemrf.backends.cpu.short_loops import short_range
from latticemrf.chain.cpu import blocks
from latticemrf.chain.cpu.blocks import LAST_ROW, NONE, ChainArrays, Workspace
from latticemrf.chain.cpu.doubles import N_DOUBLES, exp, get, put
from latticemrf.chain.cpu.tables import score_ahead
from latticemrf.chain.sequences import NO_TAG, Sequences

_SCORING_WORK = 8
# Draws advance together, and this many keep their rows in the cache.
_DRAWS_AT_ONCE = 1024


def score_paths(sequences: Sequences, tags: Array) -> Array:
    scores, totals, tags = (
        blocks.chain_arrays(sequences),
        np.zeros(sequences.batch),
        blocks.read_only(tags),
    )

    def run_piece(work: Workspace, block: int, item: int, first: int, stop: int) -> None:
        _score_rows(scores, work.cursor, tags, totals, item, first, stop)

    bounds = blocks.split(sequences, _SCORING_WORK)
    blocks.for_each_piece(run_piece, sequences, bounds, _SCORING_WORK, has_tables=False)
    return totals


def draw_paths(sequences: Sequences, alphas: Array, uniforms: Array) -> Array:
    scores, tags = blocks.chain_arrays(sequences), np.full(uniforms.shape, NO_TAG, np.int32)
    alphas, uniforms = blocks.read_only(alphas), blocks.read_only(uniforms)

    def run_piece(
        draws: slice, work: Workspace, block: int, item: int, first: int, stop: int
    ) -> None:
        _draw_rows(scores, work, alphas, uniforms[draws], tags[draws], item, first, stop)

    for first_draw in range(0, len(tags), _DRAWS_AT_ONCE):
        draws = slice(first_draw, first_draw + _DRAWS_AT_ONCE)
        row_work = len(tags[draws]) * (64 + 8 * sequences.n_labels)
        run, bounds = functools.partial(run_piece, draws), blocks.split(sequences, row_work)
        blocks.for_each_piece(run, sequences, bounds, row_work, backwards=True, has_tables=False)
    return tags


@entry_point
def _score_rows(
    chain: ChainArrays, cursor: Array, tags: Array, totals: Array, item: int, first: int, stop: int
) -> None:
    before = cursor[LAST_ROW]
    for row in range(first, stop):
        while row == chain.offsets[item + 1]:
            item += 1
        if len(chain.mask) == 0 or chain.mask[row]:
            tag = tags[row]
            if before == NONE:
                score = chain.start[item if len(chain.start) > 1 else 0, tag]
            else:
                score = score_ahead(chain, item, tags[before], row, tag)
            totals[item] += np.float64(score) + chain.emissions[row, tag]
            before = row
        if row + 1 == chain.offsets[item + 1] and before != NONE:
            totals[item] += chain.end[item if len(chain.end) > 1 else 0, tags[before]]
            before = NONE
    cursor[LAST_ROW] = before


@entry_point
def _draw_rows(
    chain: ChainArrays,
    work: Workspace,
    alphas: Array,
    uniforms: Array,
    tags: Array,
    item: int,
    first: int,
    stop: int,
) -> None:
    n_labels, later, running = alphas.shape[1], work.cursor[LAST_ROW], work.current
    for row in range(stop - 1, first - 1, -1):
        while row < chain.offsets[item]:
            item -= 1
        if len(chain.mask) == 0 or chain.mask[row]:
            for draw in range(len(tags)):
                tag, top = tags[draw, later], -math.inf
                for label in short_range(n_labels, 1):
                    work.scores[label] = alphas[row, label] + score_ahead(
                        chain, item, label, later, tag
                    )
                    top = max(top, work.scores[label])
                for at in short_range(n_labels, N_DOUBLES):
                    put(running, at, exp(get(work.scores, at) - top, uniforms))
                mass = 0.0
                for label in short_range(n_labels, 1):
                    running[label] = mass = mass + running[label]
                tag, drawn = 0, uniforms[draw, row] * mass
                for label in short_range(n_labels - 1, 1):
                    tag += running[label] <= drawn
                tags[draw, row] = tag
            later = row
        if row == chain.offsets[item]:
            later = NONE
    work.cursor[LAST_ROW] = later
