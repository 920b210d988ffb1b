"""The steps of unrolled sweeps, and of their backward pass.

A step updates one colour. It writes the state `new`, and reads the colours before its own from
`new` and the others from `old`, which may be the same array. Mean-field's state is each site's
distribution. Sum-product's is the messages that each site sends, L planes per direction. They are
not logarithms, so they are 1 along an edge of weight 0, and in the margins.

The reverse steps run in the opposite order, with the same states. Each neighbour is updated once
between two updates of a site, so one array of `adjoints` carries the gradient from step to step,
and a site only ever reads its neighbours' part of it.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.grid.unrolled.model import MAX_PAIR_COST, Gradients, Model

__all__ = [
    "reverse_distributions",
    "reverse_messages",
    "send_messages",
    "table_sums",
    "update_distributions",
]


class _Link(NamedTuple):
    """Indices, for one direction, into arrays of the layout. Each gives ``(B, planes, sites)``."""

    direction: int
    is_earlier: bool  # whether a sweep updates the neighbours first
    neighbours: Any
    weights: Any
    here: Any  # the sites' planes for this direction
    there: Any  # the neighbours' planes for the way back


def table_sums(model: Model) -> Array:
    """Return zeros ``(any, tables.size, any)``, in which to add up the tables' gradient."""
    assert model.tables is not None
    return model.xp.zeros((1, model.tables.size, 1), model.scores.dtype)


def update_distributions(
    model: Model, colour: int, old: Array | None, new: Array, beliefs: Array | None
) -> None:
    """Set q to the softmax of the scores minus the expected pair costs, and `beliefs` to its log.

    With no `old`, the pair costs are left out.
    """
    for own, links in _subgrids(model, colour):
        totals = model.scores[own]
        if old is not None:
            totals = totals + _reward(model, _support(model, links, old, new))
        new[own] = _softmax(totals)
        if beliefs is not None:
            totals = totals - totals.max(axis=1, keepdims=True)
            beliefs[own] = totals + model.xp.log(new[own].max(axis=1, keepdims=True))


def reverse_distributions(
    model: Model,
    colour: int,
    old: Array | None,
    new: Array,
    adjoints: Array,
    gradients: Gradients,
    is_last: bool,
) -> None:
    """Undo `update_distributions`. `adjoints` is the gradient by each site's support.

    In the last sweep, ``gradients.scores`` still holds the gradient by the beliefs. The model's
    scores are not read.
    """
    for own, links in _subgrids(model, colour):
        q = new[own]
        by_q = sum(model.weights[link.weights] * adjoints[link.neighbours] for link in links)
        for link in links:
            gradients.weights[link.weights] += _dot(q, adjoints[link.neighbours])
        mean = _dot(q, by_q)
        if is_last:
            mean += gradients.scores[own].sum(axis=1, keepdims=True)
        by_totals = q * (by_q - mean)
        gradients.scores[own] += by_totals
        if is_last:
            by_totals = gradients.scores[own]
        adjoints[own] = 0 if old is None else _reward(model, by_totals)
        if old is not None and gradients.tables is not None:
            products = by_totals @ _support(model, links, old, new).swapaxes(1, 2)
            gradients.tables[0, :, 0] -= products.sum(axis=0).reshape(-1)


def send_messages(model: Model, colour: int, old: Array, new: Array) -> None:
    """Send each neighbour ``sum_a cavity(a) exp(-V(a, b))``, for a cavity that sums to 1."""
    for own, links in _subgrids(model, colour):
        for link, cavity in _cavities(model, own, links, old, new):
            new[link.here] = _message(model, link, cavity)


def reverse_messages(
    model: Model,
    colour: int,
    old: Array,
    new: Array,
    adjoints: Array,
    gradients: Gradients,
    is_last: bool,
) -> None:
    """Undo `send_messages`. `adjoints` is the gradient by the logs of the messages received.

    It starts as the gradient by the beliefs. Those read the last sweep's messages, so a site that
    has read one too adds to its gradient. The clipping of Potts weights is left to the caller.
    """
    for own, links in _subgrids(model, colour):
        by_cavities = [
            _reverse_message(model, link, cavity, adjoints[link.there], gradients)
            for link, cavity in _cavities(model, own, links, old, new)
        ]
        by_totals = sum(by_cavities)
        gradients.scores[own] += by_totals
        for link, by_cavity in zip(links, by_cavities, strict=True):
            kept = adjoints[link.here] if is_last and link.is_earlier else 0
            adjoints[link.here] = by_totals - by_cavity + kept


def message_beliefs(model: Model, messages: Array) -> Array:
    """Return each site's scores plus the logs of the messages that it receives."""
    beliefs = model.scores.copy()
    for colour in model.layout.neighbourhood.colours:
        for own, links in _subgrids(model, colour):
            totals = beliefs[own]
            for ahead, behind in zip(links[::2], links[1::2], strict=True):
                totals += model.xp.log(messages[ahead.there] * messages[behind.there])
    return beliefs


def _subgrids(model: Model, colour: int) -> Iterator[tuple[Any, list[_Link]]]:
    """Yield the index of each subgrid's sites, and their links."""
    layout, every, n_labels = model.layout, slice(None), model.n_labels

    def planes(index: int, count: int) -> slice:
        return slice(index * count, (index + 1) * count)

    for subgrid in layout.subgrids(colour):
        own, links = layout.sites(), []
        for direction, (other, shift) in enumerate(layout.links[subgrid].tolist()):
            across = layout.sites(shift)
            holder, held = (other, across) if direction % 2 else (subgrid, own)
            link = _Link(
                direction,
                is_earlier=other < subgrid,
                neighbours=(every, other, every, across),
                weights=(every, holder, planes(direction // 2, model.n_features), held),
                here=(every, subgrid, planes(direction, n_labels), own),
                there=(every, other, planes(direction ^ 1, n_labels), across),
            )
            links.append(link)
        yield (every, subgrid, every, own), links


def _softmax(totals: Array) -> Array:
    shares = arrays.namespace(totals).exp(totals - totals.max(axis=1, keepdims=True))
    return shares / shares.sum(axis=1, keepdims=True)


def _dot(first: Array, second: Array) -> Array:
    return (first * second).sum(axis=1, keepdims=True)


def _support(model: Model, links: list[_Link], old: Array, new: Array) -> Array:
    """Return the weighted sum of the neighbours' distributions."""
    return sum(
        model.weights[link.weights] * (new if link.is_earlier else old)[link.neighbours]
        for link in links
    )


def _reward(model: Model, support: Array) -> Array:
    """Return minus the expected pair costs, up to a constant. The map is its own transpose."""
    return support if model.tables is None else -model.tables[0, 0] @ support


def _cavities(
    model: Model, own: Any, links: list[_Link], old: Array, new: Array
) -> Iterator[tuple[_Link, Array]]:
    """Yield each site's distribution without the message from each direction."""
    received = [model.xp.log((new if link.is_earlier else old)[link.there]) for link in links]
    totals = sum(received, model.scores[own])
    for link, message in zip(links, received, strict=True):
        yield link, _softmax(totals - message)


def _table_factors(model: Model, link: _Link) -> tuple[Array, Array]:
    """Return ``exp(-V)`` as ``(B, sender's L, L, sites)``, and where V is not clipped."""
    assert model.tables is not None
    tables = model.tables[link.direction // 2].reshape(model.n_features, -1)
    costs = tables.T @ model.weights[link.weights]
    costs = costs.reshape(model.batch, model.n_labels, model.n_labels, -1)
    costs = costs.swapaxes(1, 2) if link.direction % 2 else costs
    return model.xp.exp(-costs.clip(-MAX_PAIR_COST, MAX_PAIR_COST)), abs(costs) < MAX_PAIR_COST


def _message(model: Model, link: _Link, cavity: Array) -> Array:
    if model.tables is None:
        return cavity + model.potts_factors[link.weights] * (1 - cavity)
    return (cavity[:, :, None] * _table_factors(model, link)[0]).sum(axis=1)


def _reverse_message(
    model: Model, link: _Link, cavity: Array, by_message: Array, gradients: Gradients
) -> Array:
    """Add to the gradients of an edge's costs, and return that of the log cavity."""
    ratios = by_message / _message(model, link, cavity)
    if model.tables is None:
        factors = model.potts_factors[link.weights]
        gradients.weights[link.weights] -= factors * _dot(ratios, 1 - cavity)
        return (1 - factors) * cavity * (ratios - _dot(cavity, ratios))
    factors, is_free = _table_factors(model, link)
    flows = cavity[:, :, None] * factors * ratios[:, None]
    by_costs = -flows * is_free
    by_costs = by_costs.swapaxes(1, 2) if link.direction % 2 else by_costs
    by_costs, kind = by_costs.reshape(model.batch, model.n_labels**2, -1), link.direction // 2
    gradients.weights[link.weights] += model.tables[kind].reshape(model.n_features, -1) @ by_costs
    assert gradients.tables is not None
    by_tables = gradients.tables.reshape(len(model.tables), model.n_features, -1)
    by_tables[kind] += (model.weights[link.weights] @ by_costs.swapaxes(1, 2)).sum(axis=0)
    return flows.sum(axis=2) - cavity * by_message.sum(axis=1, keepdims=True)
