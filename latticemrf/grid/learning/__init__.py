"""Grid models that learn their costs from labelled images."""

from latticemrf.grid.learning.edge_features import contrast_features
from latticemrf.grid.learning.estimator import GridCRF

__all__ = ["GridCRF", "contrast_features"]
