"""The steps of a convolutional RBM, which `reference.convolution_steps` defines."""

from latticemrf.backends.numba.correlation import correlations
from latticemrf.backends.numba.pooling import infer
from latticemrf.backends.numba.projection import project

__all__ = ["correlations", "infer", "project"]
