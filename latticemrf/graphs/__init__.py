"""Undirected models on any graph."""

from latticemrf.graphs.factor_graph import FactorGraph
from latticemrf.graphs.gaussian.model import GaussianMRF
from latticemrf.graphs.learning import learn_weights
from latticemrf.graphs.results import GraphLabeling, GraphMarginals

__all__ = ["FactorGraph", "GaussianMRF", "GraphLabeling", "GraphMarginals", "learn_weights"]
