"""Exact inference on chains. Every backend offers these names and signatures."""

from typing import Any

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.backends.sequences import NO_TAG, Sequences

__all__ = ["backward", "draw_paths", "forward", "score_paths", "viterbi"]


def forward(sequences: Sequences) -> tuple[Array, Array]:
    """Return the log forward scores ``(rows, L)``, and each log partition in float64.

    A row's forward scores are shifted to a largest value of 0, and leave out `end`. Those of a
    skipped row are 0. The log partition is 0 for an empty sequence, -inf for one with no allowed
    path, and NaN for one with an emission that is NaN or +inf.
    """
    alphas, totals, _ = _sweep(sequences, maximise=False)
    return alphas, totals


def viterbi(sequences: Sequences) -> tuple[Array, Array]:
    """Return the best tags ``(rows,)`` as int32, and their scores, which fail as `forward` does.

    Ties go to the lowest label, from the last token backwards. Skipped rows get `NO_TAG`.
    """
    xp = sequences.xp
    alphas, totals, tokens = _sweep(sequences, maximise=True)
    tags = xp.full(sequences.n_rows, NO_TAG, np.int32)
    for rank in reversed(range(tokens.longest)):
        tags[tokens.rows(rank)] = _given_next(tokens, alphas, tags, rank).argmax(axis=1)
    return tags, totals


def draw_paths(sequences: Sequences, alphas: Array, uniforms: Array) -> Array:
    """Draw tags from the last token backwards, given `forward`'s scores.

    `uniforms` has shape ``(draws, rows)``, as the int32 result has, with float64 values in
    [0, 1). A row takes the first label whose cumulative probability is above its number.
    """
    xp, tokens = sequences.xp, _Tokens(sequences)
    tags = xp.full(uniforms.shape, NO_TAG, np.int32)
    for rank in reversed(range(tokens.longest)):
        rows = tokens.rows(rank)
        running = _softmax(xp, _given_next(tokens, alphas, tags, rank), -1).cumsum(axis=-1)
        tags[:, rows] = (running <= uniforms[:, rows][..., None] * running[..., -1:]).sum(axis=-1)
    return tags


def score_paths(sequences: Sequences, tags: Array) -> Array:
    """Return each sequence's score in float64, for int32 tags ``(rows,)`` that are in range."""
    xp, tokens = sequences.xp, _Tokens(sequences)
    totals = xp.zeros(len(tokens.items))
    for rank in range(tokens.longest):
        rows, stay = tokens.rows(rank), tokens.count(rank + 1)
        here, each = tags[rows], xp.arange(len(rows))
        totals[: len(rows)] += sequences.emissions[rows, here]
        if rank:
            before = tags[tokens.rows(rank - 1)[: len(rows)]]
            totals[: len(rows)] += tokens.transitions(rank)[each, before, here]
        else:
            totals += tokens.start[each, here]
        totals[stay : len(rows)] += tokens.end[each, here][stay:]
    return tokens.by_sequence(totals)


def backward(
    sequences: Sequences,
    alphas: Array,
    weights: Array,
    tags: Array | None,
    pair_shape: tuple[int, int] | None,
) -> tuple[Array, Array | None]:
    """Differentiate ``sum_b weights[b] * (log Z_b - score_b(tags))``, given `forward`'s scores.

    With weights of 1 and no `tags`, the results are the marginals. Every log partition must be
    finite, and `weights` is float64.

    Returns
    -------
    by_emission : ``(rows, L)``
        It is 0 at skipped rows.
    by_transition : ``(*pair_shape, L, L)``, or None if `pair_shape` is
        It is indexed as `transitions` is, and summed in float64, in a fixed order, over each axis
        of length 1. Both results have the type of the scores.
    """
    xp, tokens, n_labels = sequences.xp, _Tokens(sequences), sequences.n_labels
    by_emission, labels = xp.zeros(alphas.shape, alphas.dtype), xp.arange(n_labels)
    by_transition: Array = pair_shape and xp.zeros((*pair_shape, n_labels, n_labels))
    weights, carried = weights[tokens.items], xp.zeros((0, n_labels))
    for rank in reversed(range(tokens.longest)):
        rows = tokens.rows(rank)
        ending = slice(len(carried), len(rows))
        last = _softmax(xp, alphas[rows[ending]] + tokens.end[ending], 1)
        marginals, weight = xp.concatenate([carried, last]), weights[: len(rows), None]
        chosen = 0 if tags is None else tags[rows][:, None] == labels
        by_emission[rows] = weight * (marginals - chosen)
        if rank == 0:
            break
        before = tokens.rows(rank - 1)[: len(rows)]
        pairs = _softmax(xp, alphas[before][:, :, None] + tokens.transitions(rank), 1)
        pairs *= marginals[:, None]
        carried = pairs.sum(axis=2)
        if tags is not None:
            pairs[xp.arange(len(rows)), tags[before], tags[rows]] -= 1
        if pair_shape:
            _add_at(xp, by_transition, tokens.places(rank, pair_shape), weight[..., None] * pairs)
    return by_emission, by_transition.astype(alphas.dtype) if pair_shape else None


class _Tokens:
    """The kept rows by rank in their sequence. Longer sequences come first, and no empty one."""

    def __init__(self, sequences: Sequences) -> None:
        xp, self.sequences = sequences.xp, sequences
        offsets, kept = arrays.to_host(sequences.offsets), np.arange(sequences.n_rows)
        if sequences.mask is not None:
            kept = np.flatnonzero(arrays.to_host(sequences.mask))
        firsts: Array = np.searchsorted(kept, offsets)
        lengths = np.diff(firsts)
        items = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
        self.longest = int(lengths.max(initial=0))
        self._counts = np.searchsorted(-lengths[items], -np.arange(self.longest + 1))
        self.items, self._kept, self._firsts = map(xp.asarray, (items, kept, firsts[items]))
        self.start, self.end = (
            scores[self.items % len(scores)].astype(np.float64)
            for scores in (sequences.start, sequences.end)
        )

    def count(self, rank: int) -> int:
        return int(self._counts[rank])

    def rows(self, rank: int) -> Array:
        return self._kept[self._firsts[: self.count(rank)] + rank]

    def places(self, rank: int, shape: tuple[int, ...]) -> tuple[Array, Array]:
        """Index the transitions into a rank, in an array with these two leading axes."""
        items = self.items[: self.count(rank)]
        return items % shape[0], (self.rows(rank) - self.sequences.offsets[items] - 1) % shape[1]

    def transitions(self, rank: int) -> Array:
        table = self.sequences.transitions
        return table[self.places(rank, table.shape)].astype(np.float64)

    def by_sequence(self, totals: Array) -> Array:
        result = self.sequences.xp.zeros(self.sequences.batch)
        result[self.items] = totals
        return result


def _sweep(sequences: Sequences, maximise: bool) -> tuple[Array, Array, _Tokens]:
    xp, tokens = sequences.xp, _Tokens(sequences)
    # Rounded scores could lead the way back onto a path that is not the best.
    dtype = np.float64 if maximise else sequences.emissions.dtype
    alphas = xp.zeros(sequences.emissions.shape, dtype)
    totals, scores = xp.zeros(len(tokens.items)), tokens.start
    for rank in range(tokens.longest):
        rows, stay = tokens.rows(rank), tokens.count(rank + 1)
        if rank:
            scores = _total(xp, scores[: len(rows), :, None] + tokens.transitions(rank), maximise)
        emissions = sequences.emissions[rows]
        is_valid = emissions < np.inf
        scores = scores + xp.where(is_valid, emissions, 0)
        top = scores.max(axis=1)
        alphas[rows] = scores = scores - _finite(xp, top)[:, None]
        totals[: len(rows)] += xp.where(is_valid.all(axis=1), top, np.nan)
        if stay < len(rows):
            ending = slice(stay, len(rows))
            totals[ending] += _total(xp, scores[ending] + tokens.end[ending], maximise)
    return alphas, tokens.by_sequence(totals), tokens


def _given_next(tokens: _Tokens, alphas: Array, tags: Array, rank: int) -> Array:
    """Return the scores ``(..., sequences, L)`` of a rank's labels, given the tags after it."""
    xp, rows, stay = tokens.sequences.xp, tokens.rows(rank), tokens.count(rank + 1)
    scores = xp.zeros((*tags.shape[:-1], len(rows), alphas.shape[1]))
    scores[..., stay:, :] = tokens.end[stay : len(rows)]
    if stay:
        into = tokens.transitions(rank + 1).swapaxes(1, 2)
        scores[..., :stay, :] = into[xp.arange(stay), tags[..., tokens.rows(rank + 1)]]
    return scores + alphas[rows]


def _finite(xp: Any, top: Array) -> Array:
    return xp.where(top > -np.inf, top, 0.0)


def _total(xp: Any, scores: Array, maximise: bool) -> Array:
    """Return the maximum or the log-sum-exp over axis 1."""
    top = scores.max(axis=1)
    if maximise:
        return top
    mass = xp.exp(scores - _finite(xp, top)[:, None]).sum(axis=1)
    return top + xp.log(xp.maximum(mass, 1.0))


def _softmax(xp: Any, scores: Array, axis: int) -> Array:
    """Normalise exp(scores), giving zeros where all are -inf."""
    mass = xp.exp(scores - _finite(xp, scores.max(axis=axis, keepdims=True)))
    return mass / xp.maximum(mass.sum(axis=axis, keepdims=True), 1.0)


def _add_at(xp: Any, sums: Array, places: tuple[Array, Array], values: Array) -> None:
    """Add one table a sequence. CuPy's `add.at` has no fixed order."""
    if len(sums) > 1:
        sums[places] += values
        return
    for position in np.unique(arrays.to_host(places[1])).tolist():
        sums[0, position] += values[places[1] == position].sum(axis=0)
