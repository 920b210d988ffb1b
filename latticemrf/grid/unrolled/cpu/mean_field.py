"""Mean-field's step and its reverse."""

import math

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import entry_point, inlined, subroutine
from latticemrf.backends.cpu.functions import neg_log
from latticemrf.backends.cpu.lanes import N_LANES, View, get, maximum, put, spread, view
from latticemrf.backends.cpu.short_loops import short_range
from latticemrf.grid.unrolled.cpu.tiles import (
    ABSENT,
    EXP_WORK,
    NO_SUMS,
    Colour,
    Tile,
    at,
    chunk_at,
    column,
    edge_column,
    fetch_next,
    for_each_chunk,
    latest,
    neighbours,
    share_of,
    tile_at,
)
from latticemrf.grid.unrolled.model import Gradients, Model


def update_distributions(
    model: Model, colour: int, old: Array | None, new: Array, beliefs: Array | None
) -> None:
    arguments = ABSENT if old is None else old, new, ABSENT if beliefs is None else beliefs
    for_each_chunk(_update, model, model.weights, colour, _site_work(model), *arguments)


def reverse_distributions(
    model: Model,
    colour: int,
    old: Array | None,
    new: Array,
    adjoints: Array,
    gradients: Gradients,
    is_last: bool,
) -> None:
    sums = NO_SUMS if gradients.tables is None else gradients.tables
    arguments = ABSENT if old is None else old, new, adjoints, *gradients[:2], sums, is_last
    for_each_chunk(_reverse, model, model.weights, colour, _site_work(model), *arguments)


def _site_work(model: Model) -> int:
    per_label = model.layout.neighbourhood.n_directions + EXP_WORK
    return model.n_labels * (per_label + (0 if model.tables is None else model.n_labels // 4))


@entry_point
def _update(
    colour: Colour, first: int, stop: int, scratch: Array, old: Array, new: Array, beliefs: Array
) -> None:
    n_labels = colour.scores.shape[2]
    support, rewards = view(scratch, (0, 0, 0)), view(scratch, (1, 0, 0))
    has_table = colour.tables.size > 0 and old.size > 0
    for index in range(first, stop):
        chunk = chunk_at(colour, index)
        for start in short_range(chunk.size, colour.tile_size):
            tile = tile_at(colour, chunk, start)
            if old.size:
                _find_support(colour, tile, old, new, support)
            if has_table:
                _reward(colour.tables, tile.size, support, rewards)
            scores, q = column(colour.scores, tile, 0), column(new, tile, 0)
            given = rewards if has_table else support
            totals = column(beliefs, tile, 0) if beliefs.size else rewards
            for x in short_range(tile.size, N_LANES):
                top, mass = spread(-math.inf), spread(0.0)
                for label in short_range(n_labels, 1):
                    total = get(at(scores, x), label) + get(at(given, x), label)
                    put(at(totals, x), label, total)
                    top = maximum(top, total)
                for label in short_range(n_labels, 1):
                    share = share_of(top - get(at(totals, x), label))
                    put(at(rewards, x), label, share)
                    mass += share
                    fetch_next(scores, tile, x, label)
                    fetch_next(q, tile, x, label)
                scale = 1.0 / mass
                for label in short_range(n_labels, 1):
                    put(at(q, x), label, get(at(rewards, x), label) * scale)
                if beliefs.size:
                    shift = neg_log(mass)
                    for label in short_range(n_labels, 1):
                        put(at(totals, x), label, get(at(totals, x), label) - top + shift)
                        fetch_next(totals, tile, x, label)


@entry_point
def _reverse(
    colour: Colour,
    first: int,
    stop: int,
    scratch: Array,
    old: Array,
    new: Array,
    adjoints: Array,
    by_scores: Array,
    by_weights: Array,
    table_sums: Array,
    is_last: bool,
) -> None:
    n_labels = colour.scores.shape[2]
    slopes, support = view(scratch, (0, 0, 0)), view(scratch, (1, 0, 0))
    has_table = colour.tables.size > 0 and old.size > 0
    for index in range(first, stop):
        chunk = chunk_at(colour, index)
        for start in short_range(chunk.size, colour.tile_size):
            tile = tile_at(colour, chunk, start)
            q, by_own, own = (
                column(new, tile, 0),
                column(by_scores, tile, 0),
                column(adjoints, tile, 0),
            )
            _gather_slopes(colour, tile, q, adjoints, by_weights, slopes)
            target = slopes if has_table else own
            for x in short_range(tile.size, N_LANES):
                mean = spread(0.0)
                for label in short_range(n_labels, 1):
                    term = get(at(q, x), label) * get(at(slopes, x), label)
                    mean += term + get(at(by_own, x), label) if is_last else term
                    fetch_next(q, tile, x, label)
                for label in short_range(n_labels, 1):
                    slope = get(at(q, x), label) * (get(at(slopes, x), label) - mean)
                    total = get(at(by_own, x), label) + slope
                    put(at(by_own, x), label, total)
                    fetch_next(by_own, tile, x, label)
                    passed = total if is_last else slope
                    put(at(target, x), label, passed if old.size else spread(0.0))
            if has_table:
                _reward(colour.tables, tile.size, slopes, own)
                _find_support(colour, tile, old, new, support)
                _subtract_products(table_sums[index], n_labels, tile.size, slopes, support)


@subroutine
def _find_support(colour: Colour, tile: Tile, old: Array, new: Array, support: View) -> None:
    for direction in short_range(colour.links.shape[1], 2):
        ahead, behind = neighbours(colour, tile, direction), neighbours(colour, tile, direction + 1)
        first, second = latest(old, new, tile, ahead, 0), latest(old, new, tile, behind, 0)
        first_weights = column(colour.weights, tile, direction >> 1)
        second_weights = column(colour.weights, behind, direction >> 1)
        for label in short_range(colour.scores.shape[2], 1):
            for x in short_range(tile.size, N_LANES):
                total = get(at(support, x), label) if direction else spread(0.0)
                total += get(at(first_weights, x), 0) * get(at(first, x), label)
                total += get(at(second_weights, x), 0) * get(at(second, x), label)
                put(at(support, x), label, total)
                fetch_next(first, tile, x, label)


@inlined
def _gather_slopes(
    colour: Colour, tile: Tile, q: View, adjoints: Array, by_weights: Array, slopes: View
) -> None:
    """Write the gradient by q, and add to that by the weights."""
    for direction in short_range(colour.links.shape[1], 1):
        others = neighbours(colour, tile, direction)
        weights = edge_column(colour, colour.weights, tile, others, direction)
        by_edges = edge_column(colour, by_weights, tile, others, direction)
        theirs = column(adjoints, others, 0)
        for x in short_range(tile.size, N_LANES):
            weight, by_weight = get(at(weights, x), 0), get(at(by_edges, x), 0)
            for label in short_range(colour.scores.shape[2], 1):
                adjoint = get(at(theirs, x), label)
                by_weight += adjoint * get(at(q, x), label)
                so_far = get(at(slopes, x), label) if direction else spread(0.0)
                put(at(slopes, x), label, so_far + weight * adjoint)
                fetch_next(theirs, tile, x, label)
            put(at(by_edges, x), 0, by_weight)


@subroutine
def _reward(tables: Array, size: int, source: View, target: View) -> None:
    """Write ``-table @ source``. Four sums at a time hide the latency of a multiply-add."""
    last = tables.shape[2] - 1
    for a in short_range(last + 1, 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        for x in short_range(size, N_LANES):
            first = second = third = fourth = spread(0.0)
            for label in short_range(last + 1, 1):
                value = get(at(source, x), label)
                first -= value * tables[0, 0, a, label]
                second -= value * tables[0, 0, b, label]
                third -= value * tables[0, 0, c, label]
                fourth -= value * tables[0, 0, d, label]
            put(at(target, x), a, first)
            put(at(target, x), b, second)
            put(at(target, x), c, third)
            put(at(target, x), d, fourth)


@inlined
def _subtract_products(sums: Array, n_labels: int, size: int, rows: View, columns: View) -> None:
    """Take ``rows[a] * columns[b]`` from each sum, two by two."""
    for a in short_range(n_labels, 2):
        next_a = min(a + 1, n_labels - 1)
        for b in short_range(n_labels, 2):
            next_b = min(b + 1, n_labels - 1)
            upper, lower = a * n_labels, next_a * n_labels
            first, second = get(sums, upper + b), get(sums, upper + next_b)
            third, fourth = get(sums, lower + b), get(sums, lower + next_b)
            for x in short_range(size, N_LANES):
                row, next_row = get(at(rows, x), a), get(at(rows, x), next_a)
                left, right = get(at(columns, x), b), get(at(columns, x), next_b)
                first -= row * left
                second -= row * right
                third -= next_row * left
                fourth -= next_row * right
            put(sums, upper + b, first)
            put(sums, upper + next_b, second)
            put(sums, lower + b, third)
            put(sums, lower + next_b, fourth)
