"""Slow and obvious answers for small grids, in float64. It imports nothing from the library."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy.special import ellipk, logsumexp, softmax, xlogy

OFFSETS = [(0, 1), (1, 0), (1, 1), (1, -1)]
VOLUME_OFFSETS = [
    *[(0, 0, 1), (0, 1, 0), (1, 0, 0), (0, 1, 1), (0, 1, -1), (1, 1, 1), (1, 1, 0), (1, 1, -1)],
    *[(1, 0, 1), (1, 0, -1), (1, -1, 1), (1, -1, 0), (1, -1, -1)],
]


def offsets(connectivity):
    """Return the step that each kind of edge takes."""
    return (OFFSETS if connectivity in (4, 8) else VOLUME_OFFSETS)[: connectivity // 2]


@dataclass
class Grid:
    """Unary costs (H, W, L) or (D, H, W, L), and edges as (pixel, pixel, table)."""

    unary: np.ndarray
    edges: list
    connectivity: int

    @property
    def pixels(self):
        return list(np.ndindex(self.unary.shape[:-1]))

    def energy(self, labels):
        """Return the energy of labels (..., H, W)."""
        labels = np.asarray(labels)
        total = sum(self.unary[p][labels[..., *p]] for p in self.pixels)
        return total + sum(table[labels[..., *p], labels[..., *q]] for p, q, table in self.edges)

    def labelings(self):
        *sides, n_labels = self.unary.shape
        every = itertools.product(range(n_labels), repeat=len(self.pixels))
        return np.array(list(every)).reshape(-1, *sides)

    def minimum(self):
        return self.energy(self.labelings()).min()

    def joint(self, temperature=1.0):
        return softmax(-self.energy(self.labelings()) / temperature)

    def log_partition(self, temperature=1.0):
        return logsumexp(-self.energy(self.labelings()) / temperature)

    def marginals(self, temperature=1.0):
        one_hot = self.labelings()[..., None] == np.arange(self.unary.shape[-1])
        return np.tensordot(self.joint(temperature), one_hot, 1)

    def ends(self, pixel):
        """Yield (edge, end, neighbour, table whose row is this pixel's label)."""
        for index, (p, q, table) in enumerate(self.edges):
            if p == pixel:
                yield index, 0, q, table
            if q == pixel:
                yield index, 1, p, table.T

    def in_checkerboard_order(self):
        if self.connectivity in (4, 6):
            return sorted(self.pixels, key=lambda p: sum(p) % 2)
        return sorted(self.pixels, key=lambda p: [each % 2 for each in p])

    def conditional_costs(self, labels, pixel):
        return self.unary[pixel] + sum(table[:, labels[q]] for _, _, q, table in self.ends(pixel))

    def is_local_minimum(self, labels, slack=1e-4):
        costs = {p: self.conditional_costs(labels, p) for p in self.pixels}
        return all(costs[p][labels[p]] <= costs[p].min() + slack for p in self.pixels)

    def mean_field(self, n_sweeps):
        q = softmax(-self.unary, axis=-1)
        for pixel in self.in_checkerboard_order() * n_sweeps:
            expected = sum(table @ q[other] for _, _, other, table in self.ends(pixel))
            q[pixel] = softmax(-self.unary[pixel] - expected)
        return q

    def mean_field_bound(self, q):
        q = np.asarray(q, np.float64)
        energy = (q * np.where(q > 0, self.unary, 0)).sum()
        energy += sum(q[p] @ table @ q[n] for p, n, table in self.edges)
        return -xlogy(q, q).sum() - energy

    def belief_propagation(self, n_sweeps, *, soft=True, damping=0.0, init=None):
        """Return the cost of each belief, and messages[edge, end], the one into that end."""
        messages = np.zeros((len(self.edges), 2, self.unary.shape[-1]))
        for pixel in self.pixels if init is not None else []:
            for edge, end, _, table in self.ends(pixel):
                messages[edge, 1 - end] = table[init[pixel]]
        for pixel in self.in_checkerboard_order() * n_sweeps:
            for edge, end, _, table in self.ends(pixel):
                costs = self._cavity(messages, pixel, edge)[:, None] + table
                sent = -logsumexp(-costs, axis=0) if soft else costs.min(axis=0)
                old = messages[edge, 1 - end]
                messages[edge, 1 - end] = damping * old + (1 - damping) * (sent - sent.min())
        beliefs = [self._cavity(messages, pixel, None) for pixel in self.pixels]
        return np.reshape(beliefs, self.unary.shape), messages

    def bethe(self, messages):
        """Return Bethe's estimate of log Z at a fixed point of sum-product."""
        total = 0.0
        for pixel in self.pixels:
            degree = len(list(self.ends(pixel)))
            total += (1 - degree) * logsumexp(-self._cavity(messages, pixel, None))
        for edge, (p, q, table) in enumerate(self.edges):
            first, second = self._cavity(messages, p, edge), self._cavity(messages, q, edge)
            total += logsumexp(-first[:, None] - second - table)
        return total

    def decode_in_raster_order(self, messages):
        labels = np.full(self.unary.shape[:-1], -1)
        for pixel in self.pixels:
            costs = self.unary[pixel].copy()
            for edge, end, other, table in self.ends(pixel):
                costs += table[:, labels[other]] if labels[other] >= 0 else messages[edge, end]
            labels[pixel] = costs.argmin()
        return labels

    def _cavity(self, messages, pixel, left_out):
        others = (messages[edge, end] for edge, end, _, _ in self.ends(pixel) if edge != left_out)
        return self.unary[pixel] + sum(others)


def grid(unary, table, weights=None, connectivity=4, periodic=False):
    """Build a Grid from one table, or from a list of arrays of tables, one for each offset."""
    unary = np.asarray(unary, np.float64)
    sides, edges = unary.shape[:-1], []
    for kind, offset in enumerate(offsets(connectivity)):
        for pixel in np.ndindex(sides):
            reached = tuple(np.add(pixel, offset).tolist())
            other = tuple(np.mod(reached, sides).tolist())
            if not periodic and other != reached:
                continue
            place = pixel if periodic else tuple(map(min, pixel, other))
            costs = np.asarray(table[kind][place] if isinstance(table, list) else table, np.float64)
            weight = 1.0 if weights is None else float(weights[kind][place])
            edges.append((pixel, other, weight * costs))
    return Grid(unary, edges, connectivity)


def truncated(n_labels, weight, limit, power):
    distance = np.abs(np.subtract.outer(np.arange(n_labels), np.arange(n_labels)))
    return weight * np.minimum(distance**power, limit)


def seam_tables(images, connectivity, periodic):
    """Return an array of tables for each offset, from images (L, H, W, C)."""
    gaps = np.linalg.norm(images[:, None] - images[None], axis=-1).transpose(2, 3, 0, 1)
    tables = [gaps + np.roll(gaps, (-dy, -dx), (0, 1)) for dy, dx in OFFSETS]
    if not periodic:
        tables = [tables[0][:, :-1], tables[1][:-1], tables[2][:-1, :-1], tables[3][:-1, 1:]]
    return tables[: connectivity // 2]


def onsager_energy(coupling):
    """Return the mean of -sum s_p s_q for each site of the infinite square Ising model."""
    modulus = 2 * np.sinh(2 * coupling) / np.cosh(2 * coupling) ** 2
    tanh = np.tanh(2 * coupling)
    return -(1 + 2 / np.pi * (2 * tanh**2 - 1) * ellipk(modulus**2)) / tanh
