"""The fully connected CRF by its O(N²) sums, in float64. It imports nothing from the library."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

# The settings of pydensecrf's example.
PUBLISHED = {"spatial_sigma": 3, "spatial_weight": 3, "bilateral_sigma": 80, "bilateral_weight": 10}


def kernel(image, widths, intensity=None):
    """The symmetrically normalised Gaussian between all pixels. The channels are last."""
    features = np.indices(image.shape[:-1]).reshape(len(widths), -1).T / widths
    if intensity is not None:
        features = np.hstack([features, image.reshape(len(features), -1) / intensity])
    gaussian = np.exp(-cdist(features, features, "sqeuclidean") / 2)
    root = np.sqrt(gaussian.sum(axis=1))
    return gaussian / root / root[:, None]


def mean_field(probabilities, coupling, compatibility, n_iter):
    scores = np.log(np.maximum(probabilities, 1e-5, dtype=float)).reshape(len(coupling), -1)
    beliefs = softmax(scores, axis=1)
    for _ in range(n_iter):
        beliefs = softmax(scores - coupling @ beliefs @ compatibility, axis=1)
    return beliefs.reshape(probabilities.shape)


def scene(height, width, n_labels, n_channels=3, seed=0):
    """Noisy probabilities of some coloured cells, their uint8 picture and their true labels."""
    rng = np.random.default_rng(seed)
    pixels = np.indices((height, width)).reshape(2, -1).T
    centres = rng.uniform(0, (height, width), (n_labels, 2))
    truth = cdist(pixels, centres).argmin(axis=1).reshape(height, width)
    shades = np.tile(np.linspace(30, 220, n_labels)[:, None], n_channels)
    image = rng.permuted(shades, axis=0)[truth] + rng.normal(0, 3, (height, width, n_channels))
    scores = 1.5 * np.eye(n_labels)[truth] + rng.normal(size=(height, width, n_labels))
    return softmax(scores, axis=-1).astype(np.float32), image.astype(np.uint8), truth
