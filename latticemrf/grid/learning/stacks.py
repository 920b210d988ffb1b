"""Training images in stacks of one shape, laid out for unrolled sweeps."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.grid.learning.images import Image
from latticemrf.grid.learning.targets import count_known
from latticemrf.grid.learning.weights import Coordinates
from latticemrf.grid.unrolled.solver import Unrolling


@dataclass(frozen=True)
class Stack:
    """Whitened float32 features, and labels. All are 0 outside the images."""

    unrolling: Unrolling
    pixels: Array  # (B, subgrids, F + 1, pitch)
    edges: Array  # (B, subgrids, kinds, G, pitch)
    chosen: Array  # (B, subgrids, L, pitch) bool: the true label, if it is known
    n_known: int


def make_stacks(
    images: Sequence[Image],
    labels: Sequence[Array],
    plans: Sequence[Unrolling],
    coordinates: Coordinates,
) -> Iterator[Stack]:
    """Stack the images that have any label. `plans` has the sweeps of each image."""
    by_shape = defaultdict(list)
    for index, image in enumerate(images):
        if count_known(labels[index]):
            by_shape[image.sides].append(index)
    for members in by_shape.values():
        plan = plans[members[0]]
        for first in range(0, len(members), plan.items_at_once):
            own = members[first : first + plan.items_at_once]
            yield _stack([images[k] for k in own], [labels[k] for k in own], plan, coordinates)


def _stack(
    images: list[Image], labels: list[Array], plan: Unrolling, coordinates: Coordinates
) -> Stack:
    layout, xp = plan.layout, plan.backend.xp
    n_features, n_edge_features = len(coordinates.pixels.centre), len(coordinates.edges.centre)
    neighbourhood, batch, sides = layout.neighbourhood, len(images), layout.sides
    pixels = xp.ones((batch, n_features + 1, *sides), np.float32)
    edges = xp.zeros((batch, neighbourhood.n_kinds, n_edge_features, *sides), np.float32)
    for index, image in enumerate(images):
        coordinates.pixels.planes(image.pixels, pixels[index, :-1])
        for kind, given in enumerate(image.edges or ()):
            leaving = neighbourhood.leaving_pixels(kind)
            coordinates.edges.planes(given, edges[(index, kind, slice(None), *leaving)])
    packed = layout.pack(edges.reshape(batch, -1, *sides))
    numbers = xp.stack([plan.backend.asarray(each) for each in labels])[:, None]
    return Stack(
        plan,
        layout.pack(pixels),
        packed.reshape(*packed.shape[:2], *edges.shape[1:3], -1),
        layout.pack(numbers == xp.arange(plan.n_labels).reshape(-1, *[1] * len(sides))),
        sum(map(count_known, labels)),
    )
