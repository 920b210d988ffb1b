"""Read a `MoveModel`'s exact costs from compiled code."""

import math
from typing import ClassVar, NamedTuple

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import inlined
from latticemrf.backends.cpu.reals import as_bytes, real_at
from latticemrf.grid.graph_cut.move_model import MoveModel
from latticemrf.maxflow.cpu.network import unsigned


class CostArrays(NamedTuple):
    """The arrays of a `MoveModel`, with empty ones for those that are absent.

    The costs are viewed `as_bytes`. A volume's rows are numbered through its slices, and an
    image is a volume of one slice.
    """

    steps: Array  # (kinds, 3): each kind of edge's offset
    height: int  # of a slice
    max_arc: int
    unary: Array  # (batch, rows, columns, labels)
    weights: tuple[Array, ...]  # of shape (batch, rows, columns)
    table: Array  # flat: V(a, b) is at a * table_steps[0] + b * table_steps[1] + table_steps[2]
    table_steps: tuple[int, int, int]
    edge_tables: tuple[Array, ...]  # of shape (batch, rows, columns, labels * labels)
    photos: Array
    has_table: bool


class SharedCosts(CostArrays):
    """Most models have one table, and their steps compile without the other forms."""

    possible: ClassVar = {"has_table": [True]}


class EdgeRow(NamedTuple):
    """The edges of one kind that leave one row. Edge i leaves column ``first + i``."""

    y: int
    next_y: int
    place: int  # the row in the arrays of that kind of edge
    first: int
    next_first: int
    size: int


def as_cost_arrays(model: MoveModel) -> CostArrays:
    n_axes, offsets = model.neighbourhood.n_axes, model.neighbourhood.offsets[::2]

    def by_row(array: Array, *tail: int) -> Array:
        rows = math.prod(array.shape[1:n_axes])
        return as_bytes(array.reshape(len(array), rows, array.shape[n_axes], *tail))

    def padded(arrays: list[Array], ndim: int) -> tuple[Array, ...]:
        """Return four arrays or more, so that most models share their compiled code."""
        absent = as_bytes(np.zeros((0,) * ndim))
        return (*arrays, *[absent] * (max(len(offsets), 4) - len(arrays)))

    return (CostArrays if model.table is None else SharedCosts)(
        np.array([(0, *offset)[-3:] for offset in offsets], np.int64),
        model.shape[-2],
        model.max_arc,
        by_row(model.unary, model.n_labels),
        padded([by_row(each) for each in model.weights], 3),
        *_flat_table(model.table),
        padded([by_row(each, model.n_labels**2) for each in model.edge_tables], 4),
        as_bytes(np.zeros((0,) * 4) if model.photos is None else model.photos),
        model.table is not None,
    )


def _flat_table(table: Array | None) -> tuple[Array, tuple[int, int, int]]:
    if table is None:
        return np.zeros(0), (0, 0, 0)
    if table.ndim == 2:
        return table.ravel(), (len(table), 1, 0)
    return np.concatenate([table[:0:-1], table]), (1, -1, len(table) - 1)


def rows_reached(costs: CostArrays) -> int:
    """Return how many rows ahead an edge can lead."""
    return int((costs.steps[:, 0] * costs.height + costs.steps[:, 1]).max())


@inlined
def edge_row(costs: CostArrays, kind: int, row: int) -> EdgeRow:
    dz, dy, dx = costs.steps[kind, 0], costs.steps[kind, 1], costs.steps[kind, 2]
    (z, y), (_, n_rows, width, _, _) = divmod(row, costs.height), costs.unary.shape
    onward, place = row + dz * costs.height + dy, row - z * abs(dy) + min(dy, 0)
    if onward >= n_rows or not 0 <= y + dy < costs.height:
        return EdgeRow(row, row, 0, 0, 0, 0)
    return EdgeRow(row, onward, place, max(-dx, 0), max(dx, 0), width - abs(dx))


@inlined
def item_of(array: Array, item: int) -> np.uintp:
    """Return the index of an item in an array that a batch may share."""
    return unsigned(min(item, len(array) - 1))


@inlined
def label_row(labels: Array, item: int, y: int) -> tuple[np.uintp, np.uintp]:
    """Return the index of a row of labels. A constant labeling has only one."""
    return item_of(labels, item), unsigned(min(y, labels.shape[1] - 1))


@inlined
def pair_cost(
    costs: CostArrays, tables: Array, item: int, row: EdgeRow, edge: int, first: int, second: int
) -> float:
    """Return V on one edge, unweighted. `tables` is the `edge_tables` of its kind."""
    if costs.has_table:
        down, along, origin = costs.table_steps
        return float(costs.table[unsigned(first * down + second * along + origin)])
    if len(tables):
        entry = first * costs.unary.shape[3] + second
        return float(real_at(tables, (item_of(tables, item), row.place, edge, entry)))
    here = _gap(costs.photos, row.y, row.first + edge, first, second)
    return here + _gap(costs.photos, row.next_y, row.next_first + edge, first, second)


@inlined
def _gap(photos: Array, y: int, x: int, first: int, second: int) -> float:
    total = 0.0
    for channel in range(photos.shape[3] if first != second else 0):
        gap = real_at(photos, (y, x, first, channel)) - real_at(photos, (y, x, second, channel))
        total += gap * gap
    return float(np.sqrt(total))
