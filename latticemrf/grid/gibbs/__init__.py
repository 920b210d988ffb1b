"""Solvers that keep one label per site: sampling, annealing and ICM."""
