"""Exact inference on any factors, which grids and factor graphs share.

`ordering` finds an order of elimination, `planning` builds its tree of cliques from the scopes
alone, and `propagation` does the sums. These modules import SciPy, so import them on first use.
"""
