"""Random models, each built twice: for the library and for the oracle."""

from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

import latticemrf as lm
from tests import oracle

FORMS = ["binary", "potts", "linear", "quadratic", "table", "edge_tables", "seam"]


@dataclass
class Case:
    unary: np.ndarray
    pairwise: object
    table: object  # the same costs, written out for the oracle
    weights: list | None
    connectivity: int
    periodic: bool

    def mrf(self, unary=None):
        return lm.GridMRF(
            self.unary if unary is None else unary,
            self.pairwise,
            weights=self.weights,
            connectivity=self.connectivity,
            periodic=self.periodic,
        )

    def oracle(self, item=()):
        def pick(values, core):
            return [array[item] if array.ndim > core else array for array in values]

        n_axes = len(oracle.offsets(self.connectivity)[0])
        table = pick(self.table, n_axes + 2) if isinstance(self.table, list) else self.table
        weights = self.weights and pick(self.weights, n_axes)
        return oracle.grid(self.unary[item], table, weights, self.connectivity, self.periodic)


def make_case(
    form,
    shape,
    n_labels=4,
    *,
    seed=0,
    strength=1.0,
    weights=None,
    forbidden=False,
    integers=False,
    connectivity=4,
    periodic=False,
    limit=None,
):
    """`weights` is None, "positive", "mixed" in sign, or "shared" across a batch."""
    rng = np.random.default_rng(seed)
    n_labels = 2 if form == "binary" else n_labels

    def draw(size, low=0.0):
        if integers:
            return rng.integers(low, 3, size).astype(float)
        return rng.uniform(low, 1.5, size)

    unary = draw((*shape, n_labels))
    if forbidden:
        banned = rng.random(unary.shape) < 0.4
        unary[banned & ~banned.all(axis=-1, keepdims=True)] = np.inf
    offsets = oracle.offsets(connectivity)
    batch, sides = shape[: -len(offsets[0])], shape[-len(offsets[0]) :]
    sizes = [
        (*([] if weights == "shared" else batch), *(sides - np.abs(offset) * (not periodic)))
        for offset in offsets
    ]
    if form == "table":
        pairwise = table = strength * draw((n_labels, n_labels), -1)
    elif form == "edge_tables":
        table = [strength * draw((*size, n_labels, n_labels), -1) for size in sizes]
        pairwise = lm.EdgeTables(*table)
    elif form == "seam":
        # One channel keeps integer costs exact.
        images = abs(strength) * draw((n_labels, *sides, 1 if integers else 3)) / 2
        pairwise, table = lm.Seam(images), oracle.seam_tables(images, connectivity, periodic)
    elif form in ("binary", "potts"):
        pairwise, table = lm.Potts(strength), oracle.truncated(n_labels, strength, 1, 1)
    else:
        power, kind = (1, lm.TruncatedLinear) if form == "linear" else (2, lm.TruncatedQuadratic)
        limit = limit or (2.5, 5)[power - 1]
        pairwise = kind(strength / 2, limit)
        table = oracle.truncated(n_labels, strength / 2, limit, power)
    edge_weights = weights and [draw(size, -1 if weights == "mixed" else 0) for size in sizes]
    return Case(unary, pairwise, table, edge_weights, connectivity, periodic)


@st.composite
def small_cases(draw, form, *, chain=False, **fixed):
    """Draw a model that is small enough to enumerate."""
    lines = [(1, 1), (1, 2), (1, 5), (2, 1), (5, 1)]
    shape = draw(st.sampled_from(lines if chain else [(2, 3), (3, 3), (2, 2), (2, 4), *lines]))
    even = shape[0] % 2 == shape[1] % 2 == 0
    most_labels = 3 if shape[0] * shape[1] > 6 else 5
    options = {
        "n_labels": draw(st.integers(1, most_labels).map(lambda n: most_labels + 1 - n)),
        "seed": draw(st.integers(0, 1 << 16)),
        "strength": draw(st.sampled_from([1.0, -1.0, 2.0])),
        "weights": draw(st.sampled_from([None, "positive", "mixed"])),
        "forbidden": draw(st.booleans()),
        "connectivity": draw(st.sampled_from([4, 8])),
        "periodic": even and draw(st.booleans()),
    }
    return make_case(form, shape, **options | fixed)
