"""Undirected models on any graph."""

from latticemrf.graphs.factor_graph import FactorGraph
from latticemrf.graphs.results import GraphLabeling, GraphMarginals

__all__ = ["FactorGraph", "GraphLabeling", "GraphMarginals"]
