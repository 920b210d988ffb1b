"""A grid CRF's losses by listing every labeling, in float64. It uses nothing from the library."""

import itertools

import numpy as np
from scipy.special import softmax

STEPS = ((0, 1), (1, 0), (1, 1), (1, -1))


def random_image(rng, shape, connectivity=4, n_features=2):
    """Return pixel features far from 0, and two features an edge."""
    height, width = shape
    steps = STEPS[: connectivity // 2]
    edges = tuple(rng.random((height - dy, width - abs(dx), 2)) for dy, dx in steps)
    return 3 + 2 * rng.normal(size=(height, width, n_features)), edges


def energies(weights, image, labelings):
    (coef, intercept, edge_coef), (pixels, edges) = weights, image
    height, width, _ = pixels.shape
    total = np.zeros(len(labelings))
    for y, x in np.ndindex(height, width):
        own = labelings[:, y, x]
        total -= (coef @ pixels[y, x] + intercept)[own]
        for kind, (dy, dx) in enumerate(STEPS[: len(edges)]):
            if y + dy < height and 0 <= x + dx < width:
                other, features = labelings[:, y + dy, x + dx], edges[kind][y, x + min(dx, 0)]
                if edge_coef.ndim == 1:
                    total += (edge_coef @ features) * (own != other)
                else:
                    total += (edge_coef[kind] @ features)[own, other]
    return total


def every_labeling(shape, n_labels):
    return np.reshape(list(itertools.product(range(n_labels), repeat=np.prod(shape))), (-1, *shape))


def marginal_loss(weights, image, labels):
    """Sum -log P(a pixel's label) over the labels that are not -1."""
    labelings = every_labeling(labels.shape, len(weights[1]))
    chances = softmax(-energies(weights, image, labelings))
    return -np.log(np.tensordot(chances, labelings == labels, 1)[labels != -1]).sum()


def slopes(function, position, step=1e-5):
    moves = step * np.eye(len(position))
    return np.array([function(position + d) - function(position - d) for d in moves]) / (2 * step)
