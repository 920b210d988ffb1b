"""Small composites whose alpha is known."""

import numpy as np
from scipy import ndimage

SHAPE = (120, 140)
ROWS, COLUMNS = np.indices(SHAPE)
RADIUS, ANGLE = np.hypot(ROWS - 60, COLUMNS - 70), np.arctan2(ROWS - 60, COLUMNS - 70)
CRISP = np.clip(30.5 - RADIUS, 0, 1)
BLURRED = np.clip((40 - RADIUS) / 20, 0, 1)
# Strands that are too faint to be in the mask, and reach 20 pixels beyond it.
HAIRY = np.maximum(CRISP, 0.45 * np.clip(1.5 - RADIUS * abs(np.sin(12 * ANGLE)) / 12, 0, 1))
HAIRY *= RADIUS < 50


def texture(colour, seed, shape=SHAPE):
    noise = np.random.default_rng(seed).normal(0, 0.15, (*shape, 3))
    return colour + ndimage.gaussian_filter(noise, (2, 2, 0))


FRONT, BACK = texture([0.8, 0.6, 0.3], 0), texture([0.2, 0.35, 0.6], 1)


def composite(alpha, front=FRONT, back=BACK):
    return np.uint8(np.rint(255 * (back + alpha[..., None] * (front - back))))
