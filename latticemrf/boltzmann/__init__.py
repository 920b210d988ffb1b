"""Boltzmann machines, as scikit-learn estimators."""

from latticemrf.boltzmann.partition import PartitionEstimate
from latticemrf.boltzmann.rbm import RBM

__all__ = ["RBM", "PartitionEstimate"]
