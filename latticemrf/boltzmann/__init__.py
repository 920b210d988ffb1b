"""Boltzmann machines, as scikit-learn estimators."""

from latticemrf.boltzmann.hopfield import Hopfield
from latticemrf.boltzmann.partition import PartitionEstimate
from latticemrf.boltzmann.rbm import RBM

__all__ = ["RBM", "Hopfield", "PartitionEstimate"]
