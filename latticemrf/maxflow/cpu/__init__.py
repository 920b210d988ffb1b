"""Search trees on grids and sparse graphs, compiled by Numba."""
