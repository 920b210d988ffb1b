"""One linear chain by enumeration, in float64. Nothing here comes from the library."""

import itertools
from functools import cached_property

import numpy as np
from scipy.special import logsumexp


class Enumeration:
    """Every path through one sequence, whose emissions have shape (T, L).

    `transitions` is (from, to), or (T - 1, from, to) where entry t - 1 leads into token t from the
    kept token before it. Tokens that `mask` leaves out have the tag -1 and marginals of 0.
    """

    def __init__(self, emissions, transitions, start=None, end=None, mask=None):
        self.emissions = np.asarray(emissions, np.float64)
        self.length, self.n_labels = length, n_labels = self.emissions.shape
        shape = max(length - 1, 0), n_labels, n_labels
        self.transitions = np.broadcast_to(np.asarray(transitions, np.float64), shape)
        self.start, self.end = (
            np.zeros(n_labels) if scores is None else np.asarray(scores, np.float64)
            for scores in (start, end)
        )
        self.kept = np.arange(length) if mask is None else np.flatnonzero(mask)

    def score(self, tags):
        """Return the scores of tags (..., T), whatever they hold at skipped tokens."""
        tags = np.asarray(tags)
        total = np.zeros(tags.shape[:-1])
        for t in self.kept:
            total += self.emissions[t, tags[..., t]]
        for before, t in itertools.pairwise(self.kept):
            total += self.transitions[t - 1, tags[..., before], tags[..., t]]
        if len(self.kept):
            total += self.start[tags[..., self.kept[0]]] + self.end[tags[..., self.kept[-1]]]
        return total[()]

    def log_prob(self, tags):
        return self.score(tags) - self.log_partition

    @cached_property
    def paths(self):
        """(paths, T), in the order that breaks ties: the last token changes slowest."""
        choices = list(itertools.product(range(self.n_labels), repeat=len(self.kept)))
        paths = np.full((len(choices), self.length), -1)
        paths[:, self.kept[::-1]] = choices
        return paths

    @cached_property
    def scores(self):
        return self.score(self.paths)

    @cached_property
    def log_partition(self):
        return logsumexp(self.scores)

    @cached_property
    def probabilities(self):
        """One for each of `paths`."""
        return np.exp(self.scores - self.log_partition)

    @property
    def best_path(self):
        return self.paths[self.scores.argmax()]

    @property
    def best_score(self):
        return self.scores.max()

    @cached_property
    def marginals(self):
        """(T, L)."""
        result = np.zeros(self.emissions.shape)
        for t in self.kept:
            np.add.at(result[t], self.paths[:, t], self.probabilities)
        return result

    @cached_property
    def pair_marginals(self):
        """(T - 1, from, to), indexed as `transitions` is."""
        result = np.zeros(self.transitions.shape)
        for before, t in itertools.pairwise(self.kept):
            np.add.at(result[t - 1], (self.paths[:, before], self.paths[:, t]), self.probabilities)
        return result
