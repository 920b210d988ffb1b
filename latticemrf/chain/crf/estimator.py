"""The scikit-learn estimator for linear-chain conditional random fields."""

import functools
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array
from latticemrf.backends.lbfgs import MEMORY
from latticemrf.backends.memory import require_memory
from latticemrf.backends.progress import progress_bar
from latticemrf.backends.public_calls import public_methods, warn
from latticemrf.backends.random_state import read_random_state
from latticemrf.backends.selection import Backend, choose_backend
from latticemrf.chain.crf.corpus import Corpus, read_features, read_labels
from latticemrf.chain.crf.design import drop_absent_features, make_design
from latticemrf.chain.crf.features import Support
from latticemrf.chain.crf.labels import Labels, accuracy, check_marker, number_labels
from latticemrf.chain.crf.lbfgs import lbfgs, owlqn
from latticemrf.chain.crf.objective import Problem, as_sequences
from latticemrf.chain.crf.problem import pose
from latticemrf.chain.crf.sgd import sgd
from latticemrf.chain.crf.stopping import Iterate
from latticemrf.chain.sequences import Sequences

_DEFAULT_TOLS = {"lbfgs": 1e-5, "sgd": 1e-3}
_STALLS = {
    "lbfgs": "no step lowers the loss: scale the features",
    "sgd": "SGD stalled well above the least loss: centre the features, or use algorithm='lbfgs'",
}
# A smaller change of the loss is lost in float32's rounding.
_LEAST_FLOAT32_TOL = 1e-6


@public_methods
class ChainCRF(BaseEstimator):  # type: ignore[misc]
    """A linear-chain conditional random field that tags sequences.

    With features ``x[t, f]``, tags y score
    ``sum_t sum_f x[t, f] W[f, y_t] + sum_t A[y_(t-1), y_t]``, and P(y | x) is proportional to the
    exponential of that. Training minimises ``-sum log P(y | x) + c1 |w|_1 + c2 |w|^2``, where w
    holds W and A. That is CRFsuite's loss.

    ``X`` is a list of sequences. A sequence is a dense or sparse array of shape
    ``(tokens, features)``, or a list of tokens as in sklearn-crfsuite: each a list of strings, or
    a dict whose values are strings, bools, numbers, dicts, or lists or sets of strings.
    ``y`` has a list of labels for each sequence. A token may have None in place of its label, or
    a set of candidates. P(y | x) is then summed over the tags that agree with what is given.

    Parameters
    ----------
    c1 : float
        The weight of the L1 penalty, at least 0. It sets many weights to 0, and the model drops
        them. It needs ``algorithm="lbfgs"``, which then runs as OWL-QN.
    c2 : float
        The weight of the L2 penalty, at least 0.
    algorithm : {"lbfgs", "sgd"}
        L-BFGS on all the data, or stochastic gradient descent on minibatches.
    all_possible_states : bool
        Give each feature a weight for every label, and not only those that it was seen with.
    all_possible_transitions : bool
        Give every pair of labels a weight. Otherwise a pair that was never seen scores 0.
    ignore_label : object
        What stands in ``y`` for a token with no label, such as None, ``"?"``, -100 or NaN. It is
        never a class. NaN stands for None and ``pandas.NA`` too.
    max_iter : int
        The most iterations of L-BFGS, or passes of SGD over the data.
    tol : float or None
        Stop once the loss changes by less than this share of itself in 10 iterations. None is
        1e-5 for L-BFGS and 1e-3 for SGD. With 0, run to `max_iter` or until no step helps.
    batch_size : int
        The sequences in a minibatch of SGD.
    random_state : int, RandomState, Generator or None
        It shuffles the minibatches.
    backend : {"cuda", "numba", "numpy"} or None
    progress : bool
        Draw a bar while training.

    Attributes
    ----------
    classes_ : list
        The labels, sorted.
    attributes_ : list of str, or None
        The names of the features, or None after training on arrays. With `c1`, only those that
        kept a weight.
    feature_names_in_ : ndarray of str
        The columns, after training on data frames. Later frames must have them in that order.
    state_features_ : dict
        W, as ``{(feature, label): weight}``. A feature of an array is its column's index.
    transition_features_ : dict
        A, as ``{(label, next label): weight}``.
    loss_ : float
        The loss at these weights.
    n_iter_ : int
        The iterations or passes that were run.

    References
    ----------
    Lafferty, McCallum and Pereira, "Conditional random fields: probabilistic models for segmenting
    and labeling sequence data", ICML 2001.

    Liu and Nocedal, "On the limited memory BFGS method for large scale optimization", Mathematical
    Programming, 1989.

    Andrew and Gao, "Scalable training of L1-regularized log-linear models", ICML 2007.

    Tsuboi, Kashima, Mori, Oda and Matsumoto, "Training conditional random fields using incomplete
    annotations", COLING 2008.

    Duchi, Hazan and Singer, "Adaptive subgradient methods for online learning and stochastic
    optimization", JMLR, 2011.

    Examples
    --------
    >>> from latticemrf.chain import ChainCRF
    >>> X = [[{"word": "dogs"}, {"word": "bark"}], [{"word": "cats"}, {"word": "sleep"}]]
    >>> y = [["noun", "verb"], ["noun", "verb"]]
    >>> ChainCRF(c2=0.1).fit(X, y).predict([[{"word": "cats"}, {"word": "purr"}]])
    [['noun', 'verb']]
    """

    # A pickle may lack these options.
    c1: float = 0.0
    ignore_label: Any = None

    # The whole fitted state. Anything else is derived from it.
    classes_: list[Any]
    attributes_: list[str] | None
    feature_names_in_: Array
    loss_: float
    n_iter_: int
    _state_starts: Array  # (features + 1,) int64: where each feature's weights begin
    _state_labels: Array  # (weights,) int32, ascending within a feature
    _state_weights: Array  # (weights,) float64
    _transition_cells: Array  # (pairs,) int64: from * L + to, ascending
    _transition_weights: Array  # (pairs,) float64

    def __init__(
        self,
        *,
        c1: float = 0.0,
        c2: float = 1.0,
        algorithm: str = "lbfgs",
        all_possible_states: bool = False,
        all_possible_transitions: bool = False,
        ignore_label: Any = None,
        max_iter: int = 1000,
        tol: float | None = None,
        batch_size: int = 32,
        random_state: Any = None,
        backend: str | None = None,
        progress: bool = False,
    ) -> None:
        self.c1 = c1
        self.c2 = c2
        self.algorithm = algorithm
        self.all_possible_states = all_possible_states
        self.all_possible_transitions = all_possible_transitions
        self.ignore_label = ignore_label
        self.max_iter = max_iter
        self.tol = tol
        self.batch_size = batch_size
        self.random_state = random_state
        self.backend = backend
        self.progress = progress

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the weights from sequences `X` and their labels `y`.

        Warns
        -----
        ConvergenceWarning
            If training stops before it meets `tol`.
        """
        self._check_parameters()
        corpus = read_features(X)
        given = read_labels(y, np.diff(corpus.offsets).tolist())
        if not given:
            raise ValueError("X has no tokens to learn from")
        labels = number_labels(given, corpus.offsets, self.ignore_label)
        with self._open(corpus, len(labels.classes)) as backend:
            problem = self._make_problem(corpus, labels, backend)
            n_iter, last = self._optimise(problem, backend)
            weights = arrays.to_host(last.weights)
        self.classes_, self.loss_, self.n_iter_ = labels.classes, last.loss, n_iter
        self.attributes_ = None if corpus.columns is None else list(corpus.columns)
        self._state_starts, self._state_labels = problem.support.starts, problem.support.labels
        self._state_weights, self._transition_weights = np.split(weights, [len(problem.support)])
        self._transition_cells = problem.transitions
        if self.c1:
            self._drop_zeros()
        for stale in ("_columns", "state_features_", "transition_features_", "feature_names_in_"):
            self.__dict__.pop(stale, None)
        if corpus.headings:
            self.feature_names_in_ = np.array(corpus.headings, object)
        return self

    def predict(self, X: Any) -> list[list[Any]]:
        """Return the likeliest labels of each sequence. Unseen features are ignored.

        References
        ----------
        Viterbi, "Error bounds for convolutional codes and an asymptotically optimum decoding
        algorithm", IEEE Transactions on Information Theory, 1967.
        """
        corpus = self._read(X)
        if not corpus.n_tokens:
            return corpus.split([])
        with self._open(corpus, len(self.classes_)) as backend:
            tags, scores = backend.steps("chain").viterbi(self._chains(corpus, backend))
            _refuse_overflow(scores)
            return corpus.split([self.classes_[tag] for tag in tags.tolist()])

    def predict_marginals(self, X: Any) -> list[list[dict[Any, float]]]:
        """Return ``{label: P(y_t = label | x)}`` for each token of each sequence.

        References
        ----------
        Rabiner, "A tutorial on hidden Markov models and selected applications in speech
        recognition", Proceedings of the IEEE, 1989.
        """
        corpus = self._read(X)
        if not corpus.n_tokens:
            return corpus.split([])
        with self._open(corpus, len(self.classes_)) as backend:
            steps, chains = backend.steps("chain"), self._chains(corpus, backend)
            alphas, log_partitions = steps.forward(chains)
            _refuse_overflow(log_partitions)
            marginals, _ = steps.backward(chains, alphas, backend.xp.ones(chains.batch), None, None)
            rows = arrays.to_host(marginals)
        return corpus.split([dict(zip(self.classes_, row.tolist(), strict=True)) for row in rows])

    def score(self, X: Any, y: Any) -> float:
        """Return the share of labelled tokens that `predict` labels as `y` does.

        Any member of a set of candidates is right.
        """
        predicted = self.predict(X)
        lengths = list(map(len, predicted))
        labels = read_labels(y, lengths)
        if not labels:
            raise ValueError("X has no tokens to score")
        check_marker(self.ignore_label, self.classes_)
        guesses = [label for sequence in predicted for label in sequence]
        return accuracy(guesses, labels, np.cumsum([0, *lengths]), self.ignore_label)

    @functools.cached_property
    def state_features_(self) -> dict[tuple[Any, Any], float]:
        """The weights W, as ``{(feature, label): weight}``."""
        check_is_fitted(self)
        features = self._support.features().tolist()
        if self.attributes_ is not None:
            features = [self.attributes_[feature] for feature in features]
        labels = [self.classes_[label] for label in self._state_labels.tolist()]
        pairs = zip(features, labels, strict=True)
        return dict(zip(pairs, self._state_weights.tolist(), strict=True))

    @functools.cached_property
    def transition_features_(self) -> dict[tuple[Any, Any], float]:
        """The weights A, as ``{(label, next label): weight}``."""
        check_is_fitted(self)
        cells = (divmod(cell, len(self.classes_)) for cell in self._transition_cells.tolist())
        pairs = ((self.classes_[before], self.classes_[after]) for before, after in cells)
        return dict(zip(pairs, self._transition_weights.tolist(), strict=True))

    @functools.cached_property
    def _columns(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.attributes_ or ())}

    @property
    def _support(self) -> Support:
        return Support(self._state_starts, self._state_labels, len(self.classes_))

    @property
    def _tol(self) -> float:
        return _DEFAULT_TOLS[self.algorithm] if self.tol is None else float(self.tol)

    def _check_parameters(self) -> None:
        for name in ("c1", "c2") if self.tol is None else ("c1", "c2", "tol"):
            if checks.real_number(getattr(self, name), name) < 0:
                raise ValueError(f"{name} must be at least 0, not {getattr(self, name)}")
        for name in ("all_possible_states", "all_possible_transitions", "progress"):
            checks.flag(getattr(self, name), name)
        checks.whole_number(self.max_iter, "max_iter")
        checks.whole_number(self.batch_size, "batch_size", 1)
        read_random_state(self.random_state)
        if self.algorithm not in ("lbfgs", "sgd"):
            raise ValueError(f"algorithm must be 'lbfgs' or 'sgd', not {self.algorithm!r}")
        if self.c1 and self.algorithm == "sgd":
            raise ValueError(
                f"c1 must be 0 with algorithm='sgd', not {self.c1}: use algorithm='lbfgs'"
            )
        check_marker(self.ignore_label)

    @contextmanager
    def _open(self, corpus: Corpus, n_labels: int) -> Iterator[Backend]:
        backend = choose_backend(self.backend, corpus.origin, corpus.n_tokens * n_labels)
        with arrays.device_of(corpus.matrix), backend.activate(), np.errstate(invalid="ignore"):
            n_scores = 3 * corpus.n_tokens * n_labels + 8 * n_labels**2
            purpose = f"tagging {corpus.n_tokens:,} tokens with {n_labels:,} labels"
            require_memory(backend.xp, n_scores * corpus.matrix.dtype.itemsize, purpose)
            yield backend

    def _make_problem(self, corpus: Corpus, labels: Labels, backend: Backend) -> Problem:
        matrix = corpus.matrix
        if 0 < self._tol < _LEAST_FLOAT32_TOL:
            matrix = matrix.astype(np.float64, copy=False)
        elif sparse.issparse(matrix) and (matrix.data.astype(np.float32) == matrix.data).all():
            matrix = matrix.astype(np.float32)
        problem = pose(
            matrix, corpus.offsets, labels, self.all_possible_states, self.all_possible_transitions
        )
        n_vectors = 10 + 2 * MEMORY + (8 if self.algorithm == "sgd" else 0)  # SGD ends with a check
        if self.c1:
            n_vectors += 8 + 2 * MEMORY  # the free weights' part of the history is a copy
        n_bytes, purpose = 8 * n_vectors * problem.n_weights, f"{problem.n_weights:,} weights"
        if problem.allowed is not None:
            n_bytes += problem.allowed.size * (1 + 6 * matrix.dtype.itemsize)
            purpose += f" on {len(problem.tags):,} partly labelled tokens"
        require_memory(backend.xp, n_bytes, f"training {purpose}")
        return problem

    def _optimise(self, problem: Problem, backend: Backend) -> tuple[int, Iterate]:
        c2, tol = float(self.c2), self._tol
        if self.c1:
            iterates = owlqn(problem, backend, float(self.c1), c2, tol)
        elif self.algorithm == "lbfgs":
            iterates = lbfgs(problem, backend, c2, tol)
        else:
            rng = read_random_state(self.random_state)
            iterates = sgd(problem, backend, c2, tol, self.batch_size, rng)
        with progress_bar("ChainCRF", self.max_iter, self.progress) as advance:
            for n_iter, last in enumerate(iterates):
                if last.converged or n_iter == self.max_iter:
                    break
                advance()
        if tol and not last.converged:
            cause = f"at max_iter={n_iter}: raise it"
            if n_iter < self.max_iter:
                cause = f"after {n_iter} iterations, as {_STALLS[self.algorithm]}"
            message = f"ChainCRF stopped short of tol={tol:g} {cause}"
            warn(message, ConvergenceWarning)
        return n_iter, last

    def _drop_zeros(self) -> None:
        """Forget the weights of 0, and the names of the features that have no other."""
        states, transitions = self._state_weights != 0, self._transition_weights != 0
        support = self._support.keep(states)
        if self.attributes_ is not None:
            has_weights = np.diff(support.starts) > 0
            support, _ = support.select(np.flatnonzero(has_weights))
            self.attributes_ = list(itertools.compress(self.attributes_, has_weights))
        self._state_starts, self._state_labels = support.starts, support.labels
        self._state_weights = self._state_weights[states]
        self._transition_cells = self._transition_cells[transitions]
        self._transition_weights = self._transition_weights[transitions]

    def _read(self, X: Any) -> Corpus:
        check_is_fitted(self)
        corpus, width = read_features(X, self._columns), len(self._state_starts) - 1
        trained, given = (
            f"arrays of {count:,} features" if names is None else "named features"
            for names, count in (
                (self.attributes_, width),
                (corpus.columns, corpus.matrix.shape[1]),
            )
        )
        if corpus.n_tokens and given != trained:
            raise ValueError(f"X has {given}, but this ChainCRF was trained on {trained}")
        for name, known in zip(
            corpus.headings or (), getattr(self, "feature_names_in_", ()), strict=False
        ):
            if name != known:
                raise ValueError(
                    f"X has the column {name!r} where training had {known!r}: "
                    "pass frame[crf.feature_names_in_]"
                )
        return corpus

    def _chains(self, corpus: Corpus, backend: Backend) -> Sequences:
        matrix, support, weights = corpus.matrix, self._support, self._state_weights
        if sparse.issparse(matrix):
            matrix, support, places = drop_absent_features(matrix, support)
            weights = weights[places]
        emissions = make_design(matrix, support, backend).emissions(backend.asarray(weights))
        table = np.zeros((support.n_labels, support.n_labels))
        table.flat[self._transition_cells] = self._transition_weights
        return as_sequences(emissions, backend.asarray(corpus.offsets), backend.asarray(table))


def _refuse_overflow(totals: Array) -> None:
    if bad := arrays.first_index(~np.isfinite(arrays.to_host(totals))):
        raise ValueError(f"X, sequence {bad[0]}: the features are so large that scores overflow")
