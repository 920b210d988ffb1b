"""Undirected models on any graph."""

from latticemrf.graphs.factor_graph import FactorGraph
from latticemrf.graphs.gaussian.model import GaussianMRF
from latticemrf.graphs.results import GraphLabeling, GraphMarginals

__all__ = ["FactorGraph", "GaussianMRF", "GraphLabeling", "GraphMarginals"]
