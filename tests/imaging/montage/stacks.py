"""Stacks whose truth is known."""

import numpy as np
from scipy import ndimage
from skimage import data


def psnr(image, truth):
    return 10 * np.log10(255**2 / max(np.mean((image.astype(float) - truth) ** 2), 1e-9))


def noisy(photos, sigma):
    noise = np.random.default_rng(0).normal(0, sigma, np.shape(photos))
    return np.clip(np.rint(photos + noise), 0, 255).astype(np.uint8)


def focus_stack(truth, count, sigma):
    """Each photo is sharp in one of `count` rings."""
    y, x = np.indices(truth.shape[:2]) / np.reshape(truth.shape[:2], (2, 1, 1))
    rings = np.minimum(np.hypot(y - 0.4, x - 0.3) * 1.4 * count, count - 1).astype(int)
    photos = np.stack([ndimage.gaussian_filter(truth, sigma, axes=(0, 1))] * count)
    photos[rings, *np.indices(rings.shape)] = truth
    return photos


def scene(height=48, width=64):
    return data.astronaut()[80 : 80 + height, 150 : 150 + width]
