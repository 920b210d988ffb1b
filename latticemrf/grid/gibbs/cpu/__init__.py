"""The steps, compiled by Numba."""

from latticemrf.grid.gibbs.cpu.updates import draw_sweeps, improve_labels

__all__ = ["draw_sweeps", "improve_labels"]
