"""Measure how firmly a table holds a chain that moves one variable at a time."""

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.graphs.loopy.factors import BOTTOM


def spans(tables: Array) -> Array:
    """Return the range of each log table, whose largest entry is 0. A zero makes it inf."""
    return -tables.reshape(len(tables), -1).min(axis=1)


def gaps(tables: Array) -> Array:
    """Return the widest gap among each table's sorted logs. Entries below a wide one act like 0."""
    ordered = np.sort(tables.reshape(len(tables), -1), axis=1)
    return np.diff(np.maximum(ordered, BOTTOM), axis=1).max(axis=1)


def barriers(tables: Array) -> Array:
    """Return how far the log potential must dip, on the way from any entry to a largest one.

    A step changes one variable. So an equality or a logic gate has an infinite barrier, and a
    hard-core constraint has none.
    """
    flat, rows = tables.reshape(len(tables), -1), np.arange(len(tables))
    passes = np.full(tables.shape, -np.inf)  # the lowest point of the best path so far
    passes.reshape(flat.shape)[rows, flat.argmax(axis=1)] = 0
    while len(rows):
        heights, before = tables[rows], passes[rows]
        after = before
        for axis in range(1, tables.ndim):
            after = np.minimum(heights, after.max(axis=axis, keepdims=True))
        passes[rows] = after
        rows = rows[(after != before).reshape(len(rows), -1).any(axis=1)]
    dips = np.subtract(tables, passes, out=np.zeros(tables.shape), where=tables > -np.inf)
    return dips.reshape(flat.shape).max(axis=1)
