"""The chain model and its exact queries."""

import math
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array, ArrayLike
from latticemrf.backends.public_calls import public_methods
from latticemrf.chain.padded import check_padded, check_tags
from latticemrf.chain.solver import Inference, open_inference


@public_methods
class Chain:
    """A linear-chain conditional random field, or a batch of them.

    The score of tags y, and their probability, are::

        s(y) = start[y_0] + sum_t emissions[t, y_t]
               + sum_(t>0) transitions[t - 1, y_(t-1), y_t] + end[y_last]
        P(y) = exp(s(y)) / Z

    Skipped tokens are left out, whatever they hold, so their neighbours are joined. A score of
    ``-inf`` forbids a label or a transition, and every query raises `ValueError` if a sequence
    has no allowed path. Each query is exact, and takes O(B T L²) time.

    The model keeps its own copy of the arrays, on the device of `emissions`. It works in float64
    if `emissions` is float64, and otherwise in float32. Results come back as the same kind of
    array as `emissions`: NumPy, CuPy or torch. They carry no gradient.

    Parameters
    ----------
    emissions : array_like of shape (B, T, L) or (T, L)
        The score of each label at each token. Higher is likelier. With no batch axis here,
        no other argument or result has one.
    transitions : array_like of shape (L, L), or (..., L, L) that broadcasts to (B, T - 1, L, L)
        The score of going from the row's label to the column's. Entry ``t - 1`` is the one into
        token t, from the kept token before it.
    start, end : array_like of shape (L,) or (B, L), optional
        Scores added at the first and the last kept token.
    lengths : array_like of shape (B,), optional
        How many leading tokens each sequence keeps, from 0 to T.
    mask : array_like of shape (B, T), optional
        True or 1 at the kept tokens, in any pattern. It takes the place of `lengths`.

    Attributes
    ----------
    emissions, transitions, start, end, mask
        Copies of the model's arrays, from which the constructor rebuilds it. `mask` stands for
        `lengths` too, and is None if neither was given.

    References
    ----------
    Lafferty, McCallum and Pereira, "Conditional random fields: probabilistic models for segmenting
    and labeling sequence data", ICML 2001.

    Examples
    --------
    >>> from latticemrf.chain import Chain
    >>> chain = Chain([[2.0, 0.0], [0.0, 1.0], [2.0, 0.0]], [[1.0, -1.0], [-1.0, 1.0]])
    >>> chain.viterbi().tolist()
    [0, 0, 0]
    >>> chain.marginals()[:, 0].round(2).tolist()
    [0.9, 0.84, 0.9]
    """

    def __init__(
        self,
        emissions: ArrayLike,
        transitions: ArrayLike,
        *,
        start: ArrayLike | None = None,
        end: ArrayLike | None = None,
        lengths: ArrayLike | None = None,
        mask: ArrayLike | None = None,
    ) -> None:
        emissions, self._origin = arrays.take_in(emissions, "emissions")
        with arrays.device_of(emissions):
            self._padded = check_padded(emissions, transitions, start, end, lengths, mask)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the tags, ``(B, T)`` or ``(T,)``."""
        return self._padded.shape

    @property
    def n_labels(self) -> int:
        """The number of labels, L."""
        return self._padded.n_labels

    @property
    def emissions(self) -> ArrayLike:
        """A copy of the emissions, which are 0 at skipped tokens."""
        return self._copy_out(self._padded.emissions, self._padded.emissions.ndim)

    @property
    def transitions(self) -> ArrayLike:
        """A copy of the transitions, without the leading axes over which they are shared."""
        return self._copy_out(self._padded.transitions, 2)

    @property
    def start(self) -> ArrayLike:
        """A copy of the start scores, which are 0 if none were given."""
        return self._copy_out(self._padded.start, 1)

    @property
    def end(self) -> ArrayLike:
        """A copy of the end scores, which are 0 if none were given."""
        return self._copy_out(self._padded.end, 1)

    @property
    def mask(self) -> ArrayLike | None:
        """A copy of the boolean mask of kept tokens, or None if there is none."""
        mask = self._padded.mask
        return None if mask is None else self._copy_out(mask, mask.ndim)

    def log_partition(self, *, backend: str | None = None) -> ArrayLike:
        """Return ``log Z = log sum_y exp(s(y))``, which is 0 for an empty sequence.

        Parameters
        ----------
        backend : {"cuda", "numba", "numpy"}, optional
            Where to work. By default, the fastest that suits the data.

        Returns
        -------
        float64 array of shape (B,)

        References
        ----------
        Rabiner, "A tutorial on hidden Markov models and selected applications in speech
        recognition", Proceedings of the IEEE, 1989.
        """
        with self._open(backend) as inference:
            _, totals = self._forward(inference)
            return self._give_back(totals, self.shape[:-1])

    def marginals(self, *, backend: str | None = None) -> ArrayLike:
        """Return ``P(y_t = label)``, which is 0 at a skipped token.

        Parameters
        ----------
        backend : str, optional
            As for `log_partition`.

        Returns
        -------
        array of shape (B, T, L)

        References
        ----------
        Rabiner, "A tutorial on hidden Markov models and selected applications in speech
        recognition", Proceedings of the IEEE, 1989.
        """
        with self._open(backend) as inference:
            alphas, _ = self._forward(inference)
            return self._give_back(inference.backward(alphas)[0], (*self.shape, self.n_labels))

    def pair_marginals(self, *, backend: str | None = None) -> ArrayLike:
        """Return the probability of each transition, indexed as `transitions` is.

        Entry ``[b, t - 1, i, j]`` is the probability that token t has label j and the kept token
        before it has label i. It is 0 if token t is skipped, or is the first one kept.

        Parameters
        ----------
        backend : str, optional
            As for `log_partition`.

        Returns
        -------
        array of shape (B, T - 1, L, L)

        References
        ----------
        Rabiner, "A tutorial on hidden Markov models and selected applications in speech
        recognition", Proceedings of the IEEE, 1989.
        """
        batch, n_pairs = self.shape[:-1], max(self.shape[-1] - 1, 0)
        shape = (*batch, n_pairs, self.n_labels, self.n_labels)
        with self._open(backend) as inference:
            inference.require_pairs(math.prod(shape[:-2]), "pair_marginals")
            alphas, _ = self._forward(inference)
            if 0 in shape:
                return self._give_back(np.zeros(shape, alphas.dtype), shape)
            _, pairs = inference.backward(alphas, pair_shape=(math.prod(batch), n_pairs))
            return self._give_back(pairs, shape)

    def viterbi(self, *, backend: str | None = None) -> ArrayLike:
        """Return the likeliest tags, ``argmax_y s(y)``, with -1 at skipped tokens.

        Ties go to the lowest label, from the last token backwards.

        Parameters
        ----------
        backend : str, optional
            As for `log_partition`.

        Returns
        -------
        int32 array of shape (B, T)

        References
        ----------
        Viterbi, "Error bounds for convolutional codes and an asymptotically optimum decoding
        algorithm", IEEE Transactions on Information Theory, 1967.
        """
        with self._open(backend) as inference:
            tags, totals = inference.viterbi()
            self._padded.require_paths(totals)
            return self._give_back(tags, self.shape)

    def log_prob(self, tags: ArrayLike, *, backend: str | None = None) -> ArrayLike:
        """Return ``log P(tags) = s(tags) - log Z``, which is ``-inf`` for forbidden tags.

        Parameters
        ----------
        tags : array_like of shape (..., B, T)
            Whole numbers from 0 to L - 1, and anything at skipped tokens. Leading axes hold
            several choices, such as samples.
        backend : str, optional
            As for `log_partition`.

        Returns
        -------
        float64 array of shape (..., B)

        References
        ----------
        Lafferty, McCallum and Pereira, "Conditional random fields: probabilistic models for
        segmenting and labeling sequence data", ICML 2001.
        """
        padded = self._padded
        with arrays.device_of(padded.emissions):
            tags = arrays.beside(arrays.take_in(tags, "tags")[0], padded.emissions)
            if tags.shape[-len(self.shape) :] != self.shape:
                raise ValueError(f"tags must have shape {self.shape}, not {tags.shape}")
            tags = check_tags(tags, padded.mask, self.n_labels)
        n_choices = math.prod(tags.shape[: -len(self.shape)])
        choices = tags.reshape(n_choices, math.prod(self.shape))
        with self._open(backend) as inference:
            _, totals = self._forward(inference)
            scores = inference.backend.xp.empty((n_choices, len(totals)))
            for choice in range(n_choices):
                scores[choice] = inference.score(choices[choice])
            # Rounding must not put a probability above 1.
            log_prob = inference.backend.xp.minimum(scores - totals, 0.0)
            return self._give_back(log_prob, tags.shape[:-1])

    def sample(
        self, *, n_samples: int | None = None, rng: Any = None, backend: str | None = None
    ) -> ArrayLike:
        """Draw tags from P exactly, with -1 at skipped tokens.

        Parameters
        ----------
        n_samples : int, optional
            The number of independent draws. With None there is one, and no axis for it.
        rng : int or numpy.random.Generator, optional
            The seed. Every backend uses the same random numbers.
        backend : str, optional
            As for `log_partition`.

        Returns
        -------
        int32 array of shape (B, T) or (n_samples, B, T)

        References
        ----------
        Carter and Kohn, "On Gibbs sampling for state space models", Biometrika, 1994.
        """
        draws = () if n_samples is None else (checks.whole_number(n_samples, "n_samples"),)
        generator = checks.generator(rng)
        with self._open(backend) as inference:
            inference.require_draws(math.prod(draws))
            alphas, _ = self._forward(inference)
            tags = inference.draw(alphas, math.prod(draws), generator)
            return self._give_back(tags, (*draws, *self.shape))

    def __repr__(self) -> str:
        return f"Chain(shape={self.shape}, n_labels={self.n_labels})"

    def _open(self, backend: str | None) -> AbstractContextManager[Inference]:
        return open_inference(self._padded, self._origin, backend)

    def _forward(self, inference: Inference) -> tuple[Array, Array]:
        alphas, totals = inference.forward()
        self._padded.require_paths(totals)
        return alphas, totals

    def _give_back(self, array: Array, shape: tuple[int, ...]) -> ArrayLike:
        return self._origin.give_back(array.reshape(shape))

    def _copy_out(self, array: Array, least_axes: int) -> ArrayLike:
        while array.ndim > least_axes and len(array) == 1:
            array = array[0]
        with arrays.device_of(array):
            return self._origin.give_back(array.copy())
