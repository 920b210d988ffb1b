"""Boltzmann machines, as scikit-learn estimators."""

from latticemrf.boltzmann.conv_rbm import ConvRBM
from latticemrf.boltzmann.deep import DeepBeliefNetwork
from latticemrf.boltzmann.hopfield import Hopfield
from latticemrf.boltzmann.machine import BoltzmannMachine
from latticemrf.boltzmann.partition import PartitionEstimate
from latticemrf.boltzmann.rbm import RBM

__all__ = [
    "RBM",
    "BoltzmannMachine",
    "ConvRBM",
    "DeepBeliefNetwork",
    "Hopfield",
    "PartitionEstimate",
]
