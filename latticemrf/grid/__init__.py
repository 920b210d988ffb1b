"""Markov random fields on a grid, and their solvers."""
