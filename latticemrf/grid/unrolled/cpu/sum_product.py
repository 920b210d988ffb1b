"""Sum-product's step and its reverse. For Potts, ``colour.weights`` holds exp(-weight)."""

import math
from typing import NamedTuple

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import entry_point, inlined, subroutine
from latticemrf.backends.cpu.functions import decay
from latticemrf.backends.cpu.lanes import (
    N_LANES,
    Lanes,
    View,
    absolute,
    exponent,
    get,
    mantissa,
    maximum,
    minimum,
    put,
    spread,
    view,
    where,
)
from latticemrf.backends.cpu.short_loops import short_range
from latticemrf.grid.unrolled.cpu.tiles import (
    EXP_WORK,
    NO_SUMS,
    Colour,
    Tile,
    add,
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
from latticemrf.grid.unrolled.model import MAX_PAIR_COST, Gradients, Model

_LN2 = math.log(2)


class _Edges(NamedTuple):
    """What the reverse of one vector of messages reads and writes."""

    weights: View
    by_weights: View
    by_message: View
    shares: View
    by_cavity: View


def send_messages(model: Model, colour: int, old: Array, new: Array) -> None:
    for_each_chunk(_send, model, _weights(model), colour, _site_work(model), old, new)


def reverse_messages(
    model: Model,
    colour: int,
    old: Array,
    new: Array,
    adjoints: Array,
    gradients: Gradients,
    is_last: bool,
) -> None:
    sums = NO_SUMS if gradients.tables is None else gradients.tables
    arguments = old, new, adjoints, *gradients[:2], sums, is_last
    for_each_chunk(_reverse, model, _weights(model), colour, _site_work(model), *arguments)


def _weights(model: Model) -> Array:
    return model.potts_factors if model.tables is None else model.weights


def _site_work(model: Model) -> int:
    per_label = 1 if model.tables is None else 1 + model.n_labels
    return EXP_WORK * per_label * model.n_labels * model.layout.neighbourhood.n_directions


@entry_point
def _send(colour: Colour, first: int, stop: int, scratch: Array, old: Array, new: Array) -> None:
    n_labels = colour.scores.shape[2]
    belief, shares = view(scratch, (0, 0, 0)), view(scratch, (1, 0, 0))
    for index in range(first, stop):
        chunk = chunk_at(colour, index)
        for start in short_range(chunk.size, colour.tile_size):
            tile = tile_at(colour, chunk, start)
            _find_belief(colour, tile, old, new, belief, shares)
            for direction in short_range(colour.links.shape[1], 1):
                others = neighbours(colour, tile, direction)
                received = latest(old, new, tile, others, (direction ^ 1) * n_labels)
                weights = edge_column(colour, colour.weights, tile, others, direction)
                sent = column(new, tile, direction * n_labels)
                for x in short_range(tile.size, N_LANES):
                    mass = _find_shares(n_labels, at(belief, x), at(received, x), shares)
                    scale, edge = 1.0 / mass, at(weights, x)
                    if colour.tables.size:
                        for b in short_range(n_labels, 1):
                            message = spread(0.0)
                            for a in short_range(n_labels, 1):
                                cost = _pair_cost(colour, edge, direction, a, b)
                                message += get(shares, a) * _factor(cost)
                            put(at(sent, x), b, message * scale)
                    else:
                        factor = get(edge, 0)
                        for b in short_range(n_labels, 1):
                            message = get(shares, b) + factor * (mass - get(shares, b))
                            put(at(sent, x), b, message * scale)
                            fetch_next(sent, tile, x, b)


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
    n_labels, n_directions = colour.scores.shape[2], colour.links.shape[1]
    belief, by_totals = view(scratch, (0, 0, 0)), view(scratch, (1, 0, 0))
    # These hold one vector of sites, and `terms` two.
    shares, by_cavity = view(scratch, (2, 0, 0)), view(scratch, (2, 0, N_LANES))
    terms = view(scratch, (2, 0, 2 * N_LANES))
    for index in range(first, stop):
        chunk = chunk_at(colour, index)
        for start in short_range(chunk.size, colour.tile_size):
            tile = tile_at(colour, chunk, start)
            _find_belief(colour, tile, old, new, belief, by_totals)
            # A message is in every cavity but its own. The sum over all of them is added below.
            for direction in short_range(n_directions, 1):
                others, back = neighbours(colour, tile, direction), (direction ^ 1) * n_labels
                received, by_sent = (
                    latest(old, new, tile, others, back),
                    column(adjoints, others, back),
                )
                weights = edge_column(colour, colour.weights, tile, others, direction)
                by_edges = edge_column(colour, by_weights, tile, others, direction)
                own = column(adjoints, tile, direction * n_labels)
                keeps = is_last and others.subgrid < tile.subgrid
                for x in short_range(tile.size, N_LANES):
                    mass = _find_shares(n_labels, at(belief, x), at(received, x), shares)
                    edges = _Edges(
                        at(weights, x), at(by_edges, x), at(by_sent, x), shares, by_cavity
                    )
                    if colour.tables.size:
                        _reverse_table(colour, direction, edges, mass, terms, table_sums[index])
                    else:
                        _reverse_potts(n_labels, edges, mass)
                    for label in short_range(n_labels, 1):
                        slope = get(by_cavity, label)
                        kept = get(at(own, x), label) if keeps else spread(0.0)
                        put(at(own, x), label, kept - slope)
                        so_far = get(at(by_totals, x), label) if direction else spread(0.0)
                        put(at(by_totals, x), label, so_far + slope)
                        fetch_next(by_sent, tile, x, label)
                        fetch_next(own, tile, x, label)
            for direction in short_range(n_directions + 1, 1):
                target = column(by_scores, tile, 0)
                if direction < n_directions:
                    target = column(adjoints, tile, direction * n_labels)
                for label in short_range(n_labels, 1):
                    for x in short_range(tile.size, N_LANES):
                        add(at(target, x), label, get(at(by_totals, x), label))


@subroutine
def _find_belief(
    colour: Colour, tile: Tile, old: Array, new: Array, belief: View, logs: View
) -> None:
    """Write exp(scores) times the messages received, scaled so that the largest is near 1.

    A product of two messages is in range. Its exponent then joins the scores, in place of a log.
    """
    n_labels, scores = colour.scores.shape[2], column(colour.scores, tile, 0)
    for direction in short_range(colour.links.shape[1], 2):
        ahead, behind = neighbours(colour, tile, direction), neighbours(colour, tile, direction + 1)
        first = latest(old, new, tile, ahead, (direction + 1) * n_labels)
        second = latest(old, new, tile, behind, direction * n_labels)
        so_far = logs if direction else scores
        for label in short_range(n_labels, 1):
            for x in short_range(tile.size, N_LANES):
                product = get(at(first, x), label) * get(at(second, x), label)
                if direction:
                    product *= get(at(belief, x), label)
                put(at(logs, x), label, get(at(so_far, x), label) + exponent(product) * _LN2)
                put(at(belief, x), label, mantissa(product))
                fetch_next(first, tile, x, label)
                fetch_next(second, tile, x, label)
    for x in short_range(tile.size, N_LANES):
        top = spread(-math.inf)
        for label in short_range(n_labels, 1):
            top = maximum(top, get(at(logs, x), label))
        for label in short_range(n_labels, 1):
            share = share_of(top - get(at(logs, x), label))
            put(at(belief, x), label, get(at(belief, x), label) * share)
            fetch_next(scores, tile, x, label)


@inlined
def _find_shares(n_labels: int, belief: View, received: View, shares: View) -> Lanes:
    """Write a cavity that is not normalised, and return its sum."""
    mass = spread(0.0)
    for label in short_range(n_labels, 1):
        share = get(belief, label) / get(received, label)
        put(shares, label, share)
        mass += share
    return mass


@inlined
def _factor(cost: Lanes) -> Lanes:
    """Return exp(-cost), or 0 for NaN, which makes the beliefs NaN."""
    return decay(minimum(MAX_PAIR_COST, maximum(-MAX_PAIR_COST, cost)))


@inlined
def _pair_cost(colour: Colour, weights: View, direction: int, sender: int, receiver: int) -> Lanes:
    a, b = (receiver, sender) if direction & 1 else (sender, receiver)
    cost = spread(0.0)
    for feature in short_range(colour.n_features, 1):
        cost += get(weights, feature) * colour.tables[direction >> 1, feature, a, b]
    return cost


@inlined
def _reverse_potts(n_labels: int, edges: _Edges, mass: Lanes) -> None:
    factor, by_factor, mean = get(edges.weights, 0), spread(0.0), spread(0.0)
    for label in short_range(n_labels, 1):
        share = get(edges.shares, label)
        ratio = get(edges.by_message, label) / (share + factor * (mass - share))
        by_factor += ratio * (mass - share)
        put(edges.by_cavity, label, ratio * share)
        mean += ratio * share
    put(edges.by_weights, 0, get(edges.by_weights, 0) - factor * by_factor)
    mean /= mass
    for label in short_range(n_labels, 1):
        slope = get(edges.by_cavity, label) - get(edges.shares, label) * mean
        put(edges.by_cavity, label, (1.0 - factor) * slope)


@inlined
def _reverse_table(
    colour: Colour, direction: int, edges: _Edges, mass: Lanes, terms: View, sums: Array
) -> None:
    n_labels, kind, free_terms = colour.scores.shape[2], direction >> 1, at(terms, N_LANES)
    total = spread(0.0)
    for b in short_range(n_labels, 1):
        total += get(edges.by_message, b)
    total /= mass
    for a in short_range(n_labels, 1):
        put(edges.by_cavity, a, 0.0 - get(edges.shares, a) * total)
    for b in short_range(n_labels, 1):
        message = spread(0.0)
        for a in short_range(n_labels, 1):
            cost = _pair_cost(colour, edges.weights, direction, a, b)
            term = get(edges.shares, a) * _factor(cost)
            put(terms, a, term)
            put(free_terms, a, where(absolute(cost) < MAX_PAIR_COST, term, 0.0))
            message += term
        ratio = get(edges.by_message, b) / message
        for a in short_range(n_labels, 1):
            add(edges.by_cavity, a, get(terms, a) * ratio)
        for feature in short_range(colour.n_features, 1):
            by_weight, weight = spread(0.0), get(edges.weights, feature)
            for a in short_range(n_labels, 1):
                row, other = (b, a) if direction & 1 else (a, b)
                flow = get(free_terms, a) * ratio
                by_weight -= flow * colour.tables[kind, feature, row, other]
                entry = ((kind * colour.n_features + feature) * n_labels + row) * n_labels + other
                put(sums, entry, get(sums, entry) - flow * weight)
            add(edges.by_weights, feature, by_weight)
