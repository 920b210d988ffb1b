"""Small seeded corpora, and the loss by enumeration."""

import numpy as np

from tests.chain.oracle import Enumeration


def make_corpus(lengths=(3, 0, 1, 4, 2, 4, 3), n_features=5, n_labels=3, seed=0):
    """Return arrays of which half is 0, and labels that partly follow from them."""
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(n_features, n_labels))
    shapes = [(length, n_features) for length in lengths]
    X = [rng.integers(-4, 5, shape) / 4 * (rng.random(shape) < 0.5) for shape in shapes]
    y = [(2 * x @ table + rng.gumbel(size=(len(x), n_labels))).argmax(axis=1).tolist() for x in X]
    return X, y


def as_dicts(X):
    return [[{str(f): value for f, value in enumerate(row) if value} for row in x] for x in X]


def tables(crf, n_features):
    """Return W and A of a model whose labels count from 0."""
    n_labels = len(crf.classes_)
    states, transitions = np.zeros((n_features, n_labels)), np.zeros((n_labels, n_labels))
    for table, weights in ((states, crf.state_features_), (transitions, crf.transition_features_)):
        for (row, label), weight in weights.items():
            table[int(row), label] = weight
    return states, transitions


def enumerated_loss(X, y, states, transitions, c2):
    chains = [Enumeration(x @ states, transitions) for x in X]
    likelihood = sum(chain.log_prob(tags) for chain, tags in zip(chains, y, strict=True))
    return c2 * ((states**2).sum() + (transitions**2).sum()) - likelihood
