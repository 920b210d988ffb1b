"""Chains on a caller's own arrays, for a layer that runs at every step of training.

Nothing large is copied, unless tags are partly known: their likelihood needs a clamped copy of the
emissions. Bad values are replaced by harmless ones and reported after the steps have run, so that
a call waits for the GPU once.
"""

import numpy as np

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array, ArrayLike, Origin
from latticemrf.backends.memory import require_memory
from latticemrf.chain.padded import SCORE_RULE, PaddedChains, kept_tokens, require_shape
from latticemrf.chain.sequences import clamp
from latticemrf.chain.solver import Inference, open_inference

IGNORED_TAG = -100


class BorrowedChains:
    """One query on contiguous `emissions`, and a `table` ``(L + 2, L)`` of the same type.

    The table holds the transitions, then the start scores, then the end scores. Results are on
    the backend that computed them.
    """

    def __init__(
        self,
        emissions: Array,
        table: Array,
        lengths: ArrayLike | None,
        mask: ArrayLike | None,
        origin: Origin,
        backend: str | None,
    ) -> None:
        self._emissions, self._origin, self._backend = emissions, origin, backend
        self._faults: list[tuple[Array, Array, str, str]] = []
        self._xp, is_bad = arrays.namespace(emissions), ~(table < np.inf)
        for rows, name in (
            (slice(-2), "transitions"),
            (-2, "start_transitions"),
            (-1, "end_transitions"),
        ):
            self._record_fault(is_bad[rows], table[rows], name, SCORE_RULE)
        self._table = self._xp.where(is_bad, self._xp.zeros((), table.dtype), table)
        self._kept = kept_tokens(emissions, lengths, mask, self._record_fault)

    def decode(self) -> Array:
        """Return the best tags."""
        padded = _padded(self._emissions, self._table, self._kept)
        with open_inference(padded, self._origin, self._backend) as inference:
            tags, totals = inference.viterbi()
            if self._has_failed(totals):
                padded.require_paths(totals)
            return tags.reshape(padded.shape)

    def marginals(self) -> Array:
        """Return each label's probability at each token."""
        padded = _padded(self._emissions, self._table, self._kept)
        with open_inference(padded, self._origin, self._backend) as inference:
            alphas, totals = inference.forward()
            if self._has_failed(totals):
                padded.require_paths(totals)
            return inference.backward(alphas)[0].reshape(padded.emissions.shape)

    def log_likelihood(self, tags: ArrayLike, unlabelled: int | None) -> tuple[Array, ...]:
        """Return each sequence's log-likelihood and the mask of its labelled tokens.

        The arguments of `gradients` from `kept` on follow them.
        """
        kept, tags = self._check_tags(tags, unlabelled)
        padded, is_partial = _padded(self._emissions, self._table, kept), tags.dtype == bool
        with open_inference(padded, self._origin, self._backend) as inference:
            alphas, totals = inference.forward()
            if is_partial:
                clamped = _padded(_clamped(self._emissions, tags), self._table, kept)
                clamped_alphas, scores = Inference(clamped, inference.backend).forward()
                labelled, saved = kept & ~tags.all(axis=-1), [alphas, clamped_alphas]
            else:
                scores, labelled, saved = inference.score(tags), kept, [alphas]
            values = (scores - totals).astype(alphas.dtype)
            if self._has_failed(values):
                padded.require_paths(totals)
                _refuse_forbidden(padded, tags, values)
            # Rounding must not put a probability above 1.
            values = inference.backend.xp.minimum(values, alphas.dtype.type(0))
            return values.reshape(padded.shape[:-1]), labelled, kept, tags, *saved

    def _check_tags(self, value: ArrayLike, unlabelled: int | None) -> tuple[Array, Array]:
        """Return the kept tokens, and int32 tags or else booleans for the allowed labels."""
        xp, n_labels = self._xp, self._emissions.shape[-1]
        tags = arrays.beside(arrays.take_in(value, "tags")[0], self._emissions)
        if tags.shape == self._emissions.shape:
            return self._check_candidates(tags)
        require_shape(tags, "tags", self._emissions.shape[:-1])
        wide = tags.astype(np.float64, order="C")
        kept = (wide != IGNORED_TAG) | (unlabelled == IGNORED_TAG)
        if self._kept is not None:
            kept &= self._kept
        is_label = (wide >= 0) & (wide < n_labels) & (xp.floor(wide) == wide)
        rule = f"a tag is a whole number from 0 to {n_labels - 1}"
        if unlabelled != IGNORED_TAG:
            rule += f", or {IGNORED_TAG} to skip a token"
        if unlabelled is None:
            rule += ". For tokens that have no label, give the layer a marker as unlabelled="
            self._record_fault(kept & ~is_label, tags, "tags", rule)
            return kept, xp.where(is_label, wide, 0.0).astype(np.int32)
        rule += f", or {unlabelled} for a token with no label"
        self._record_fault(kept & ~is_label & (wide != unlabelled), tags, "tags", rule)
        return kept, (wide[..., None] == xp.arange(n_labels)) | ~is_label[..., None]

    def _check_candidates(self, allowed: Array) -> tuple[Array, Array]:
        if allowed.dtype != bool:
            raise TypeError(
                f"tags must have shape {allowed.shape[:-1]}, or else be booleans that mark each "
                f"token's candidates, not {allowed.dtype} of shape {allowed.shape}"
            )
        has_any = allowed.any(axis=-1)
        kept = self._xp.ones(has_any.shape, bool) if self._kept is None else self._kept
        rule = "a kept token needs a candidate. One that has no label is True for all"
        self._record_fault(kept & ~has_any, has_any, "tags", rule)
        return kept, allowed.astype(bool, order="C", copy=True)

    def _record_fault(self, bad: Array, values: Array, name: str, rule: str) -> None:
        self._faults.append((bad, values, name, rule))

    def _has_failed(self, totals: Array) -> bool:
        """Raise about a bad argument, or else tell whether some total is not finite."""
        xp = self._xp
        flags = [bad.reshape(-1) for bad, *_ in self._faults]
        flags.append(~xp.isfinite(arrays.beside(totals, self._emissions)))
        if not bool(xp.concatenate(flags).any()):
            return False
        for fault in self._faults:
            checks.refuse_where(*fault)
        return True


def gradients(
    emissions: Array,
    table: Array,
    weights: Array,
    kept: Array,
    tags: Array,
    alphas: Array,
    clamped_alphas: Array | None = None,
    *,
    origin: Origin,
    backend: str | None,
    with_table: bool,
) -> tuple[Array, Array | None]:
    """Differentiate the weighted sum of the log-likelihoods by `emissions`, and by `table`.

    With `clamped_alphas`, `tags` marks the allowed labels.
    """
    with open_inference(_padded(emissions, table, kept), origin, backend) as inference:
        chosen, (length, n_labels) = inference.backend, emissions.shape[-2:]
        xp, batch = chosen.xp, inference.sequences.batch
        weights = weights.reshape(batch).astype(np.float64)
        pair_shape = (1, 1) if with_table else None
        by_emission, by_transition = inference.backward(
            chosen.asarray(alphas),
            weights=-weights,
            tags=tags if clamped_alphas is None else None,
            pair_shape=pair_shape,
        )
        if clamped_alphas is not None:
            clamped = Inference(_padded(_clamped(emissions, tags), table, kept), chosen)
            marginals, pair_marginals = clamped.backward(
                chosen.asarray(clamped_alphas), weights=weights, pair_shape=pair_shape
            )
            by_emission += marginals
            if by_transition is not None:
                by_transition += pair_marginals
        if by_transition is None:
            return by_emission.reshape(emissions.shape), None
        by_table = xp.zeros(table.shape, table.dtype)
        by_table[:-2] = by_transition[0, 0]
        if by_emission.size:
            # Start and end scores act as emissions of the first and the last kept token.
            kept = chosen.asarray(kept).reshape(batch, length)
            ends = xp.stack([kept.argmax(axis=1), length - 1 - kept[:, ::-1].argmax(axis=1)])
            rows = by_emission.reshape(batch, length, n_labels)[xp.arange(batch), ends]
            by_table[-2:] = rows.sum(axis=1, dtype=np.float64)
        return by_emission.reshape(emissions.shape), by_table


def _padded(emissions: Array, table: Array, kept: Array | None) -> PaddedChains:
    return PaddedChains(emissions, table[None, None, :-2], table[-2:-1], table[-1:], kept)


def _clamped(emissions: Array, allowed: Array) -> Array:
    require_memory(arrays.namespace(emissions), emissions.nbytes, "a copy of emissions")
    return clamp(emissions, allowed)


def _refuse_forbidden(padded: PaddedChains, tags: Array, values: Array) -> None:
    """Raise about the first token that no path gets past, in the first sequence with one."""
    item = int(np.isfinite(arrays.to_host(values)).argmin())
    at = (item,) if len(padded.shape) > 1 else ()
    assert padded.mask is not None
    places, allowed = np.flatnonzero(arrays.to_host(padded.mask[at])), arrays.to_host(tags[at])
    if allowed.dtype != bool:
        allowed = allowed[:, None] == np.arange(padded.n_labels)
    emissions, transitions, start, end = (
        arrays.to_host(scores) > -np.inf
        for scores in (padded.emissions[at], padded.transitions[0, 0], padded.start, padded.end)
    )
    arrival = "no sequence may start with it", start[0]
    for place in places.tolist():
        rules, possible = [("emissions forbid it there", emissions[place]), arrival], allowed[place]
        if place == places[-1]:
            rules.append(("no sequence may end with it", end[0]))
        for cause, permitted in rules:
            if not (possible := possible & permitted).any():
                given = np.flatnonzero(allowed[place]).tolist()
                raise ValueError(
                    f"tags is {given[0] if len(given) == 1 else f'one of {given}'} at index "
                    f"{(*at, place)}: {cause}, so the tags of {padded.sequence_name(item)} have "
                    "probability 0"
                )
        is_known = allowed[place].sum() == 1
        before = "the tag before it" if is_known else "any tag that is possible before it"
        arrival = f"it may not follow {before}", transitions[possible].any(axis=0)
    raise padded.overflow(item)
