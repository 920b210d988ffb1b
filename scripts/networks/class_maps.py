"""Generate class maps, and the mistakes that classifiers make in them."""

import numpy as np
from noise import strength
from numpy.random import Generator
from numpy.typing import NDArray
from pictures import SIDE, drawing, figures, handwriting, log_uniform, silhouette, smooth_field
from scipy import ndimage, spatial

Labels = NDArray[np.integer]


def class_map(rng: Generator) -> Labels:
    """Return cells, patches, bands or figures, which thin lines may cross."""
    n_classes, kind = round(log_uniform(rng, 2, 14)), rng.random()
    if kind < 0.35:
        places = np.mgrid[:SIDE, :SIDE].astype(float)
        if rng.random() < 0.5:
            places += [rng.uniform(1, 5) * smooth_field(rng, rng.uniform(4, 15)) for _ in range(2)]
        centres = rng.uniform(0, SIDE, (round(log_uniform(rng, 4, 90)), 2))
        _, cells = spatial.KDTree(centres).query(np.moveaxis(places, 0, -1))
        labels = rng.integers(n_classes, size=len(centres))[cells]
    elif kind < 0.6:
        width = log_uniform(rng, 5, 30)
        labels = np.argmax([smooth_field(rng, width) for _ in range(n_classes)], axis=0)
    elif kind < 0.77:
        width = log_uniform(rng, 3, 25)
        field = smooth_field(rng, width) + rng.uniform(0, 0.4) * smooth_field(rng, width / 3)
        labels = np.digitize(field, np.linspace(-1.2, 1.2, min(n_classes, 5) + 1)[1:-1])
    else:
        labels = np.zeros((SIDE, SIDE), int)
        for label in range(1, min(n_classes, 6)):
            labels[(figures if kind < 0.92 else silhouette)(rng)] = label
    if rng.random() < 0.25:
        labels[(drawing if rng.random() < 0.8 else handwriting)(rng)] = rng.integers(n_classes + 1)
    return labels.astype(np.uint8)


def mistaken(rng: Generator, labels: Labels) -> Labels:
    """Replace labels one by one or in patches, or classify noisy scores."""
    side, kind = len(labels), rng.random()
    n_classes = max(int(labels.max()) + 1, 2)
    local = strength(rng, side)
    width = rng.choice([0.1, rng.uniform(0.5, 3.6)], p=[0.2, 0.8])
    if kind < 0.11:
        return labels
    if kind < 0.46:
        block = rng.choice([1, 1, 1, 1, 1, 2, 3, 4])
        index = (np.arange(side) + rng.integers(block)) // block
        rate = rng.choice([log_uniform(rng, 0.005, 0.2), rng.uniform(0.1, 0.7 - 0.5 / n_classes)])
        is_hit = rng.random((side + 1,) * 2)[index][:, index] < rate * local / block**0.4
        others = rng.integers(n_classes, size=(side + 1,) * 2)[index][:, index]
        if rng.random() < 0.25:
            others = (labels + rng.integers(1, n_classes)) % n_classes
        return np.where(is_hit, others, labels)
    if kind < 0.62:
        is_hit = smooth_field(rng, width, side) * local**0.4 > rng.uniform(0.6, 2)
        patches, n_patches = ndimage.label(is_hit)
        others = rng.integers(n_classes, size=n_patches + 1)[patches]
        if rng.random() < 0.3:
            others = (labels + 1) % n_classes
        return np.where(is_hit, others, labels)
    if kind < 0.7:  # classes in order, as by brightness
        shades = labels + smooth_field(rng, width, side) * rng.uniform(0.2, 0.6) * local**0.4
        return np.rint(shades).clip(0, n_classes - 1).astype(int)
    scores = (labels == np.arange(n_classes)[:, None, None]).astype(np.float32)
    if rng.random() < 0.3:
        scores = ndimage.gaussian_filter(scores, rng.uniform(0.5, 1.5), axes=(1, 2))
    sigma = rng.uniform(0.25, 0.75 if width < 1.5 else 0.6) * local**0.4
    return np.argmax([plane + sigma * smooth_field(rng, width, side) for plane in scores], axis=0)
