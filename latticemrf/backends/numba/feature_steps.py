"""The products of features and weights, which `reference.feature_steps` defines."""

from latticemrf.backends.numba.dense_features import dense_gradient, dense_scores
from latticemrf.backends.numba.sparse_features import emission_scores, lay_out, weight_gradient

__all__ = ["dense_gradient", "dense_scores", "emission_scores", "lay_out", "weight_gradient"]
