"""Markov random fields on image lattices."""

__version__ = "0.1.0"
